"""This process's lock file, by which others on the host can tell that it has died."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from decklog._handles import forks, log
from decklog._storage import locks, values
from decklog._storage.database import LOCK_TIMEOUT, Database
from decklog._work import effects, holders, leases
from decklog._work.holders import Holder

_SUFFIX = ".holder"
_SWEEP_AFTER_SECONDS = 60  # A younger file that is not locked may be about to be.

# A call that may be under way keeps its lock file locked, even if its store is closed or forgotten.
_calls_under_way: dict[str, "Presence"] = {}


class Presence:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._guard = threading.Lock()
        self._holder: Holder | None = None
        self._descriptor: int | None = None
        self._close_file: Callable[[], object] = lambda: None
        self._has_commands = False
        forks.watch(self)

    def holder(self) -> Holder:
        if self._holder is None:
            with self._guard:
                self._holder = self._holder or self._appear()
        return self._holder

    def call_began(self, attempt_id: str) -> None:
        _calls_under_way[attempt_id] = self

    def call_ended(self, attempt_id: str) -> None:
        _calls_under_way.pop(attempt_id, None)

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
        if self not in list(_calls_under_way.values()):
            self._close_file()

    def reset_in_child(self) -> None:
        self._close_file()  # Only the child's copy: the parent's keeps the lock.
        self._guard = threading.Lock()
        self._holder = self._descriptor = None
        self._has_commands = False

    def _appear(self) -> Holder:
        process = (self._database.actor, holders.host_name(), os.getpid())
        folder = self._database.holders_folder()
        path = os.path.join(folder, values.new_id() + _SUFFIX)
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            self._sweep(folder)
            descriptor = locks.open_lock(path)
            closer = weakref.finalize(self, os.close, descriptor)
            closer.atexit = False  # Other threads may still be in a call while the interpreter exits.
            if not locks.acquire(descriptor, LOCK_TIMEOUT):
                raise TimeoutError(f"{path} is locked")
        except OSError as error:
            log.warn(
                "Cannot keep a lock file (%s), so if this process dies, others must wait out its leases, and a probe "
                "cannot show its effects to be absent. Set DECKLOG_LOCK_DIR to a local folder that it may write to.",
                error,
            )
            return Holder(*process)
        self._descriptor, self._close_file = descriptor, closer
        made = os.fstat(descriptor)
        return Holder(*process, path, made.st_dev, made.st_ino)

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


def _is_abandoned(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        if time.time() - entry.stat().st_mtime > _SWEEP_AFTER_SECONDS:
            with open(entry, "rb") as file:
                return locks.is_free(file.fileno())
    return False
