"""Reads files safely, although a path may be a pipe, a device or endless."""

import errno
import os
import stat
from collections.abc import Iterator

_CHUNK_BYTES = 256 * 1024


def read_chunks(path: str, limit: int, *, follow: bool) -> Iterator[bytes]:
    """Yield up to `limit` bytes of a regular file. Anything else raises `OSError` rather than block."""
    flags = ("O_NONBLOCK", "O_NOCTTY", "O_BINARY", *(() if follow else ("O_NOFOLLOW",)))
    descriptor = os.open(path, os.O_RDONLY | sum(getattr(os, name, 0) for name in flags))
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):  # The file was swapped after the caller checked it.
            raise OSError(errno.EINVAL, "not a regular file", path)
        while limit > 0 and (chunk := os.read(descriptor, min(_CHUNK_BYTES, limit))):
            limit -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)
