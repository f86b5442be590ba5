"""Runs a command in its own process group, and passes signals and the terminal through to it."""

import contextlib
import errno
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

_TERMINATING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_FORWARDED_SIGNALS = (*_TERMINATING_SIGNALS, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH)
_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)
_ORPHAN_PAUSE = 0.1  # An orphaned job cannot be stopped, and would otherwise spin on a command that wants input.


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

    def start(self, *, stdout: int | None, register_group: Callable[[], None]) -> None:
        """Start the command. `register_group` is called in the child, between fork and exec."""
        self._terminal = _Terminal()
        self._catch_signals()

        def prepare() -> None:
            register_group()
            self._terminal.take_in_child()

        try:
            self._child = _spawn(self._argv, stdout, prepare)
        except (OSError, subprocess.SubprocessError) as error:
            self._terminal.close()
            raise NotStarted(self._argv[0], error) from None
        for number in self._early_signals:
            self._forward(number)

    def wait(self) -> int:
        """Return the exit code, which is 128 + N for death by signal N."""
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
        # If SIGCHLD were ignored, the system would discard the exit code.
        self._handlers[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number in (*_FORWARDED_SIGNALS, signal.SIGTSTP) if self._terminal.present else _FORWARDED_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # What `nohup` ignores stays ignored in the command.
                self._handlers[number] = signal.signal(number, self._forward)

    def _forward(self, number: int, frame: object = None) -> None:
        if self._child is None:
            self._early_signals.append(number)
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)
            if number in _TERMINATING_SIGNALS:  # A stopped command would never act on it.
                os.killpg(self._child.pid, signal.SIGCONT)


class _Terminal:
    """Lends the controlling terminal to the command, which cannot otherwise read it from its own process group.

    Without a terminal, as under cron, every method does nothing.
    """

    def __init__(self) -> None:
        self._own_group = os.getpgrp()
        try:
            self._descriptor: int | None = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY)
        except OSError:
            self._descriptor = None
        # In a pipeline a neighbour such as a pager may be using the terminal, so there the command has to ask first.
        self._command_needs_it = os.isatty(0) and os.isatty(1)
        self._lent = self._command_needs_it and self._foreground() == self._own_group

    def take_in_child(self) -> None:
        """Call this between fork and exec, so that an interactive command starts in the foreground."""
        if self._lent:
            self._set_foreground(os.getpgrp())

    def command_stopped(self, group: int, cause: int) -> None:
        """Lend the terminal if the command needs it. Otherwise stop too, so that the shell sees its job stop."""
        if self._descriptor is None or cause == signal.SIGSTOP:
            return
        self._command_needs_it |= cause in _WANTS_TERMINAL
        if cause not in _WANTS_TERMINAL or self._foreground() != self._own_group:
            self._take_back()
            self._stop_own_job(cause)
        if self._command_needs_it and self._foreground() == self._own_group:
            self._lent = True
            self._set_foreground(group)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGCONT)

    def close(self) -> None:
        self._take_back()
        if self._descriptor is not None:
            os.close(self._descriptor)

    @property
    def present(self) -> bool:
        return self._descriptor is not None

    def _stop_own_job(self, cause: int) -> None:
        handler = signal.signal(cause, signal.SIG_DFL)
        os.killpg(self._own_group, cause)
        time.sleep(_ORPHAN_PAUSE)
        signal.signal(cause, handler)

    def _take_back(self) -> None:
        if self._lent:
            self._lent = False
            self._set_foreground(self._own_group)

    def _foreground(self) -> int | None:
        try:
            return None if self._descriptor is None else os.tcgetpgrp(self._descriptor)
        except OSError:
            return None

    def _set_foreground(self, group: int) -> None:
        if self._descriptor is None:
            return
        # A background process that sets the foreground group is stopped for it, unless it blocks the signal.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        with contextlib.suppress(OSError):
            os.tcsetpgrp(self._descriptor, group)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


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
