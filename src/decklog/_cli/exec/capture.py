"""Copies a command's output as it comes, and keeps it for `exec --capture` to replay."""

import base64
import contextlib
import math
import os
import select
import signal
import threading
import time
from typing import Any

MAX_BYTES = 1024 * 1024  # Even encoded, this is well under the limit on a stored value.
_LINGER_SECONDS = 1.0  # A filter may still be flushing, but a daemon that holds the pipe must not delay the outcome.
_POLL_SECONDS = 0.1
_PIPE_CAPACITY = 1024 * 1024  # The most that Linux lets a pipe hold, so that one read empties it.
_LONG_IN_JSON = bytes(byte for byte in range(32) if byte not in b"\b\t\n\f\r")


class Capture:
    """A pipe for the command to write to, which a thread copies to `destination`."""

    def __init__(self, destination: int) -> None:
        self._destination = destination
        self._read_end, self.write_end = os.pipe()
        self._kept = bytearray()
        self._omitted = 0
        self._deadline = math.inf
        self._copier = threading.Thread(target=self._copy, daemon=True)

    def start(self) -> None:
        """Call once the command has its own copy of `write_end`."""
        os.close(self.write_end)
        self._copier.start()

    def finish(self) -> dict[str, Any]:
        """Call once the command has ended. Returns the output as part of an effect's result."""
        self._deadline = time.monotonic() + _LINGER_SECONDS
        self._copier.join()
        return {**_encode(self._kept), "omitted_bytes": self._omitted}

    def _copy(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])  # The command may have the terminal.
        last = False
        while not last:
            last = time.monotonic() > self._deadline
            if not select.select([self._read_end], [], [], _POLL_SECONDS)[0]:
                continue
            chunk = os.read(self._read_end, _PIPE_CAPACITY)
            room = MAX_BYTES - len(self._kept)
            self._kept += chunk[:room]
            self._omitted += max(0, len(chunk) - room)
            if not chunk or not write(self._destination, chunk):
                break
        # If the reader has gone, the command now finds a broken pipe, as it would have without capture.
        os.close(self._read_end)


def saved_output(result: object) -> tuple[bytes, int] | None:
    """Return the output in an effect's result and the number of omitted bytes, if any was saved."""
    match result:
        case {"stdout": str(text), "omitted_bytes": int(omitted)}:
            return text.encode(), omitted
        case {"stdout_base64": str(text), "omitted_bytes": int(omitted)}:
            return base64.b64decode(text), omitted
    return None


def write(descriptor: int, data: bytes) -> bool:
    """Write all of `data`, or return `False` if the other end takes no more."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError:
            return False
    return True


def _encode(output: bytearray) -> dict[str, str]:
    """Prefer text. JSON takes six bytes for a control character, so many of them count as binary."""
    controls = len(output) - len(output.translate(None, _LONG_IN_JSON))
    if 5 * controls <= MAX_BYTES // 4:
        with contextlib.suppress(UnicodeDecodeError):
            return {"stdout": output.decode()}
    return {"stdout_base64": base64.b64encode(output).decode()}
