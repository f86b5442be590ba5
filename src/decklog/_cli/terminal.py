"""Job control for a command in a process group of its own, which cannot read the terminal unless it is lent."""

import contextlib
import os
import signal
import time

_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)
_ORPHAN_PAUSE = 0.1  # An orphaned job cannot be stopped, and would otherwise spin on a command that wants input.


class Terminal:
    """This process's controlling terminal. Without one, as under cron, every method does nothing."""

    def __init__(self) -> None:
        self._own_group = os.getpgrp()
        try:
            self._descriptor: int | None = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY)
        except OSError:
            self._descriptor = None
        # In a pipeline a neighbour such as a pager may be using the terminal, so there the command has to ask first.
        self._wanted = os.isatty(0) and os.isatty(1)
        self._lent = self._wanted and self._foreground() == self._own_group

    def take_in_child(self) -> None:
        """Called between fork and exec, so that an interactive command starts in the foreground."""
        if self._lent:
            self._give(os.getpgrp())

    def command_stopped(self, group: int, cause: int) -> None:
        """Lend the terminal if that is what it lacks. Otherwise stop too, so that the shell sees its job stop."""
        if self._descriptor is None or cause == signal.SIGSTOP:
            return
        self._wanted |= cause in _WANTS_TERMINAL
        if cause not in _WANTS_TERMINAL or self._foreground() != self._own_group:
            self._take_back()
            self._stop_own_job(cause)
        if self._wanted and self._foreground() == self._own_group:
            self._lent = True
            self._give(group)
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
            self._give(self._own_group)

    def _foreground(self) -> int | None:
        try:
            return None if self._descriptor is None else os.tcgetpgrp(self._descriptor)
        except OSError:
            return None

    def _give(self, group: int) -> None:
        if self._descriptor is None:
            return
        # A background process that sets the foreground group is stopped for it, unless it blocks the signal.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        with contextlib.suppress(OSError):
            os.tcsetpgrp(self._descriptor, group)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
