"""This process's lock file, by which others on the host can tell that it has died."""

import atexit
import errno
import io
import os
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from decklog._handles import forks, log
from decklog._storage import locks, turns, values
from decklog._storage.database import Database
from decklog._work import effects, holders, leases
from decklog._work.holders import Holder

_SUFFIX = ".holder"
_SWEEP_AFTER_SECONDS = 60  # A younger file that is not locked may be about to be.
_LOOK_SECONDS = 0.1  # Far longer than another process holds the lock to see whether it is free.

# A call that may be under way keeps its lock file locked, even if its store is closed or forgotten.
_calls_under_way: dict[str, "Presence"] = {}
_let_go: list[Holder] = []


class _Appearance(NamedTuple):
    holder: Holder
    file: io.FileIO | None = None


class Presence:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Threads and signal handlers that race here each make a file, and the first counts. So nobody waits.
        self._appearances: list[_Appearance] = []
        self._has_commands = False
        self._closed = False
        forks.watch(self)

    def holder(self) -> Holder:
        if not self._appearances:
            self._appearances.append(self._appear())
        return self._appearances[0].holder

    @property
    def _descriptor(self) -> int | None:
        file = self._appearances[0].file if self._appearances else None
        return None if file is None or file.closed else file.fileno()

    def call_began(self, attempt_id: str) -> None:
        _calls_under_way[attempt_id] = self

    def call_ended(self, attempt_id: str) -> None:
        _calls_under_way.pop(attempt_id, None)
        if self._closed:
            self.close()

    @contextmanager
    def command_group(self) -> Iterator[Callable[[], None]]:
        """Give a function that a child runs before its command, so that its process group counts as ours."""
        self.holder()
        if self._descriptor is None:
            yield lambda: None
            return
        # The child has this copy until its command starts, so the lock is never free while the group is unlisted.
        shared = os.dup(self._descriptor)
        self._has_commands = True

        def enrol() -> None:
            os.write(shared, holders.group_line(os.getpid()))

        try:
            yield enrol
        finally:
            os.close(shared)

    def has_live_commands(self) -> bool:
        if not self._has_commands or self._descriptor is None:
            return False
        return holders.any_group_lives(os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0))

    def close(self) -> None:
        self._closed = True
        if self not in list(_calls_under_way.values()):
            self._close_files()

    def let_go(self) -> None:
        """After `close`, give back the descriptor that a cancelled call would keep for as long as the process lives.

        The call may still be under way, so the file names this process's group, as it would a command's.
        """
        if self._descriptor is None or self._has_commands:
            return
        with suppress(OSError):
            os.write(self._descriptor, holders.group_line(os.getpgrp()))
            _let_go.append(self._appearances[0].holder)
            self._close_files()
            for attempt_id in [each for each, presence in _calls_under_way.copy().items() if presence is self]:
                _calls_under_way.pop(attempt_id, None)

    def reset_in_child(self) -> None:
        self._close_files()  # Only the child's copies: the parent's keep the lock.
        self._appearances = []
        self._has_commands = False

    def _close_files(self) -> None:
        for _, file in self._appearances:
            if file is not None:
                file.close()

    def _appear(self) -> _Appearance:
        process = (self._database.actor, holders.host_name(), os.getpid())
        folder = self._database.holders_folder()
        path = os.path.join(folder, values.new_id() + _SUFFIX)
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            self._sweep(folder)
            file = locks.open_lock(path)
            closer = weakref.finalize(self, file.close)
            closer.atexit = False  # Other threads may still be in a call while the interpreter exits.
            if not locks.acquire(file.fileno(), time.monotonic() + turns.LOCK_TIMEOUT):
                raise OSError(errno.ETIMEDOUT, "It is locked", path)
        except OSError as error:
            if error.errno is None:  # A signal handler's TimeoutError says nothing about the folder.
                raise
            log.warn(
                "Cannot keep a lock file (%s), so if this process dies, others must wait out its leases, and a probe "
                "cannot show its effects to be absent. Set DECKLOG_LOCK_DIR to a local folder that it may write to.",
                error,
            )
            return _Appearance(Holder(*process))
        made = os.fstat(file.fileno())
        return _Appearance(Holder(*process, path, made.st_dev, made.st_ino), file)

    def _sweep(self, folder: str) -> None:
        """Remove the files of dead processes, but not one that is still the proof that some holder is dead."""
        dead = [entry for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX) and _is_abandoned(entry)]
        if dead:
            named = self._database.read(lambda tx: [*leases.all_holders(tx), *effects.all_holders(tx)])
            needed = {os.path.basename(holder.file) for holder in named if holder and holder.file}
            for entry in dead:
                if entry.name not in needed:
                    with suppress(OSError):
                        os.unlink(entry)


@atexit.register
def _lock_again() -> None:
    """The group may outlive this process, so for its last moments the lock speaks for it again."""
    for holder in _let_go:
        if holder.pid == os.getpid() and holder.file is not None:
            with suppress(OSError):
                descriptor = os.open(holder.file, os.O_RDWR)
                if locks.acquire(descriptor, time.monotonic() + _LOOK_SECONDS):
                    os.ftruncate(descriptor, 0)


def _is_abandoned(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        if time.time() - entry.stat().st_mtime > _SWEEP_AFTER_SECONDS:
            with open(entry, "rb") as file:
                return locks.is_free(file.fileno())
    return False
