"""Reading a file that may turn out to be a pipe, a device, or without end."""

import errno
import os
import stat
from collections.abc import Iterator

_CHUNK = 256 * 1024


def chunks(path: str, limit: int, *, follow: bool) -> Iterator[bytes]:
    """The first `limit` bytes of a regular file. Anything else raises `OSError` rather than block."""
    names = ("O_NONBLOCK", "O_NOCTTY", "O_BINARY", *(() if follow else ("O_NOFOLLOW",)))
    file = os.open(path, os.O_RDONLY | sum(getattr(os, name, 0) for name in names))
    try:
        if not stat.S_ISREG(os.fstat(file).st_mode):  # It was swapped since it was last looked at.
            raise OSError(errno.EINVAL, "not a regular file", path)
        while limit > 0 and (chunk := os.read(file, min(_CHUNK, limit))):
            limit -= len(chunk)
            yield chunk
    finally:
        os.close(file)
