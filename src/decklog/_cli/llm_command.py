"""Makes an `llm` of a command line that reads a prompt on standard input and prints the answer."""

import os
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import IO

from decklog._storage import values
from decklog.errors import Refused, TimedOut

_MAX_OUTPUT_BYTES = 4 * 1024 * 1024
_ERROR_BYTES = 500
_NOT_FOUND = 127


def ask(command: str, timeout: float, prompt: str) -> str:
    """Run the command in a shell. The prompt is never part of the command line."""
    with tempfile.TemporaryFile() as errors:
        pipe = subprocess.PIPE
        with subprocess.Popen(command, shell=True, stdin=pipe, stdout=pipe, stderr=errors, process_group=0) as child:
            output = _exchange(child, prompt.encode(), timeout)
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _ERROR_BYTES))
        complaint = errors.read().decode(errors="replace").strip()
    name = values.excerpt(repr(command))
    kept = "What was settled before stays, and the rest will be asked again."
    if output is None:
        raise TimedOut(f"The command {name} gave no answer in {timeout:g} seconds. {kept} Raise --timeout if need be.")
    if len(output) > _MAX_OUTPUT_BYTES:
        raise Refused(f"The command {name} printed more than {_MAX_OUTPUT_BYTES:,} bytes. {kept}")
    if child.returncode != 0:
        what = "was not found" if child.returncode == _NOT_FOUND else f"failed with code {child.returncode}"
        raise Refused(f"The command {name} {what}{f' ({complaint})' if complaint else ''}. {kept} Check --llm-command.")
    return output.decode(errors="replace")


def _exchange(child: "subprocess.Popen[bytes]", prompt: bytes, timeout: float) -> bytes | None:
    """Return the output, or `None` if time ran out. Unlike `communicate`, this stops reading at a limit."""
    assert child.stdin is not None
    assert child.stdout is not None
    expired = threading.Event()

    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)

    def expire() -> None:
        expired.set()
        kill()

    timer, writer = threading.Timer(timeout, expire), threading.Thread(target=_send, args=(child.stdin, prompt))
    try:
        timer.start()
        writer.start()
        if len(output := child.stdout.read(_MAX_OUTPUT_BYTES + 1)) <= _MAX_OUTPUT_BYTES:
            child.wait()
    finally:
        timer.cancel()
        if child.returncode is None:
            kill()
    writer.join()
    return None if expired.is_set() else output


def _send(stream: IO[bytes], prompt: bytes) -> None:
    with suppress(BrokenPipeError, ValueError), stream:  # The command may end, or be ended, without reading it all.
        stream.write(prompt)
