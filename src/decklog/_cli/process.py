"""One command in a process group of its own, with signals and the terminal passed through to it."""

import contextlib
import errno
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from typing import Any, Self

from decklog._cli.terminal import Terminal

_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_FORWARDED = (*_ENDING, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH)


class NotStarted(Exception):
    """The command could not be started, so it did nothing. `exit_code` is what a shell would give."""

    def __init__(self, program: str, cause: Exception) -> None:
        super().__init__(f"Cannot run {program!r}: {getattr(cause, 'strerror', None) or cause}.")
        self.exit_code = 127 if isinstance(cause, FileNotFoundError) else 126


class Process:
    """From `start` to the end of its block, signals go to the command and not to this process.

    The block should include recording the outcome, so that a signal just after the command's end cannot lose it.
    """

    def __init__(self, argv: Sequence[str]) -> None:
        self._argv = list(argv)
        self._child: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []
        self._handlers: dict[int, Any] = {}

    def start(self, *, stdout: int | None, enrol: Callable[[], None]) -> None:
        """`enrol` is called in the new process, before the command replaces it."""
        self._terminal = Terminal()
        self._catch_signals()

        def prepare() -> None:
            enrol()
            self._terminal.take_in_child()

        try:
            self._child = _spawn(self._argv, stdout, prepare)
        except (OSError, subprocess.SubprocessError) as error:
            self._terminal.close()
            raise NotStarted(self._argv[0], error) from None
        for number in self._early_signals:
            self._forward(number)

    def wait(self) -> int:
        """The exit code, which is 128 + N for death by signal N."""
        assert self._child is not None
        while os.WIFSTOPPED(status := os.waitpid(self._child.pid, os.WUNTRACED)[1]):
            self._terminal.command_stopped(self._child.pid, os.WSTOPSIG(status))
        code = self._child.returncode = os.waitstatus_to_exitcode(status)
        self._terminal.close()
        return code if code >= 0 else 128 - code

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _catch_signals(self) -> None:
        # Were it ignored, the system would discard the command's exit code.
        self._handlers[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number in (*_FORWARDED, signal.SIGTSTP) if self._terminal.present else _FORWARDED:
            if signal.getsignal(number) != signal.SIG_IGN:  # What `nohup` ignores stays ignored in the command.
                self._handlers[number] = signal.signal(number, self._forward)

    def _forward(self, number: int, frame: object = None) -> None:
        if self._child is None:
            self._early_signals.append(number)
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)
            if number in _ENDING:  # A stopped command would never act on it.
                os.killpg(self._child.pid, signal.SIGCONT)


def _spawn(argv: list[str], stdout: int | None, prepare: Callable[[], None]) -> subprocess.Popen[bytes]:
    # Descriptors that the caller passed stay open for the command. This process's own close on exec.
    options: dict[str, Any] = {"stdout": stdout, "process_group": 0, "preexec_fn": prepare, "close_fds": False}
    try:
        return subprocess.Popen(argv, **options)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    import shutil  # Slow to load, and seldom needed.

    # Like execvp, take an executable with no #! line for a shell script.
    return subprocess.Popen(["/bin/sh", shutil.which(argv[0]) or argv[0], *argv[1:]], **options)
