"""Real child processes, none of which outlives its test."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from support.waiting import PATIENCE, wait_until

_TESTS = Path(__file__).parent.parent


class Child:
    """A process in a group of its own, which the test talks to in lines of text."""

    def __init__(self, command: list[str], **options: Any) -> None:
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - `reap` closes it.
        self.process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
            **options,
        )
        self.pid = self.process.pid

    @property
    def stderr(self) -> str:
        """All that it has written to standard error so far."""
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def read_line(self, timeout: float = PATIENCE) -> str:
        """The next line that it prints."""
        assert select.select([self.process.stdout], [], [], timeout)[0], f"The child printed nothing.\n{self.stderr}"
        line = self.process.stdout.readline()
        assert line, f"The child ended with code {self.process.wait(timeout)}.\n{self.stderr}"
        return line.decode().removesuffix("\n")

    def send_line(self, line: str = "") -> None:
        """Answer its `input()`."""
        self.process.stdin.write(f"{line}\n".encode())

    def wait(self, timeout: float = PATIENCE) -> subprocess.CompletedProcess[str]:
        """Close its input and let it end, with any code. `stdout` is what `read_line` has not taken."""
        output, _ = self.process.communicate(timeout=timeout)
        return subprocess.CompletedProcess(self.process.args, self.process.returncode, output.decode(), self.stderr)

    def output(self, timeout: float = PATIENCE) -> str:
        """What it printed, stripped, once it has ended with code 0."""
        ended = self.wait(timeout)
        assert ended.returncode == 0, f"The child ended with code {ended.returncode}.\n{ended.stdout}{ended.stderr}"
        return ended.stdout.strip()

    def kill(self) -> None:
        """SIGKILL it, but not its own children, and return once it is dead."""
        self.process.kill()
        self.process.wait()

    def freeze(self) -> None:
        """SIGSTOP it, and return once it has stopped."""
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: os.waitpid(self.pid, os.WUNTRACED | os.WNOHANG)[0])

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def reap(self) -> None:
        """End it, with whatever it left in its group."""
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS raises the second for zombies.
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self._errors):
            stream.close()


class Children:
    """Starts processes, and ends them all on leaving its block. Options other than `env` are those of `Popen`."""

    def __init__(self) -> None:
        self._started: list[Child] = []

    def start(self, *command: object, env: Mapping[str, str] | None = None, **options: Any) -> Child:
        """Start a command, with `env` added to the environment and this Python's scripts first on the PATH."""
        inherited = {
            **os.environ,
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            "PYTHONPATH": str(_TESTS),
            "PYTHONUNBUFFERED": "1",
        }
        child = Child([str(word) for word in command], env={**inherited, **(env or {})}, **options)
        self._started.append(child)
        return child

    def python(self, code: str, *args: object, **options: Any) -> Child:
        """Start Python on `code`, which may be indented and can import `support`. `args` are its `sys.argv[1:]`."""
        return self.start(sys.executable, "-c", textwrap.dedent(code), *args, **options)

    def reap(self) -> None:
        while self._started:
            self._started.pop().reap()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.reap()
