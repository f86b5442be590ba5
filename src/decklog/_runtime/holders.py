"""Who holds a lease or an attempt, and whether that process is known to be dead.

Each process locks a file of its own for as long as it lives. Dead means: same host, same file, lock free. Anything
less proves nothing, since a frozen process can wake and act.
"""

import atexit
import errno
import io
import json
import os
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

from decklog import _log
from decklog._storage import forking, locks, values
from decklog._storage.database import Database, Work


@dataclass(frozen=True)
class Holder:
    """A process, or with only `actor` a caller that has a ticket and is never known to be dead."""

    actor: str
    host: str | None = None
    pid: int | None = None
    file: str | None = None
    device: int | None = None
    inode: int | None = None

    def __str__(self) -> str:
        return self.actor if self.pid is None else f"{self.actor} (process {self.pid} on {self.host})"

    def is_dead(self) -> bool:
        if (file := self._open()) is None:
            return False
        with file:
            return locks.is_file_unlocked(file.fileno())

    def is_gone(self) -> bool:
        """Whether the process is dead, and so is every command that it started."""
        if (file := self._open()) is None:
            return False
        with file:
            return locks.is_file_unlocked(file.fileno()) and not any_group_lives(file.read())

    def _open(self) -> BinaryIO | None:
        if self.file is None or self.host != host_name():
            return None
        try:
            found = os.stat(self.file)
            # Looked at before it is opened, so that nothing else which has taken the name is ever opened.
            return open(self.file, "rb") if (found.st_dev, found.st_ino) == (self.device, self.inode) else None
        except OSError:
            return None


@lru_cache(maxsize=256)
def encode(holder: Holder | None) -> str | None:
    return None if holder is None else json.dumps(to_stored(holder))


@lru_cache(maxsize=256)
def decode(encoded: str | None) -> Holder | None:
    return None if encoded is None else from_stored(json.loads(encoded))


def to_stored(holder: Holder) -> dict[str, Any]:
    """The names and their order are fixed: leases are looked up by this text, and format 1 reads no other name."""
    return {
        "actor": holder.actor,
        "host": holder.host,
        "pid": holder.pid,
        "file": holder.file,
        "device": holder.device,
        "inode": holder.inode,
    }


def from_stored(stored: dict[str, Any]) -> Holder:
    return Holder(
        actor=stored["actor"],
        host=stored["host"],
        pid=stored["pid"],
        file=stored["file"],
        device=stored["device"],
        inode=stored["inode"],
    )


def host_name() -> str:
    return os.uname().nodename


def group_line(group: int) -> bytes:
    """What a holder's file says about a command's process group."""
    return f"{group} {_pid_namespace()}\n".encode()


def any_group_lives(lines: bytes) -> bool:
    return any(_group_lives(*map(int, line.split())) for line in lines.splitlines())


def _group_lives(group: int, namespace: int) -> bool:
    if namespace != _pid_namespace():
        return True  # From another container the number means something else.
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def _pid_namespace() -> int:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


_SUFFIX = ".holder"
_SWEEP_AFTER_SECONDS = 60  # A younger file that is not locked may be about to be.
_LOOK_SECONDS = 0.1  # Far longer than another process holds the lock to see whether it is free.

# A call that may be under way keeps its lock file locked, even if its store is closed or forgotten.
_calls_under_way: dict[str, "ProcessLock"] = {}
_let_go: list[Holder] = []


class _LockFile(NamedTuple):
    holder: Holder
    file: io.FileIO | None = None


class ProcessLock:
    def __init__(self, database: Database, holders_in_use: Work[list[Holder | None]]) -> None:
        self._database = database
        self._holders_in_use = holders_in_use
        # Threads and signal handlers that race here each make a file, and the first counts. So nobody waits.
        self._appearances: list[_LockFile] = []
        self._has_commands = False
        self._closed = False
        forking.reset_after_fork(self)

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
            os.write(shared, group_line(os.getpid()))

        try:
            yield enrol
        finally:
            os.close(shared)

    def has_live_commands(self) -> bool:
        if not self._has_commands or self._descriptor is None:
            return False
        return any_group_lives(os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0))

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
            os.write(self._descriptor, group_line(os.getpgrp()))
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

    def _appear(self) -> _LockFile:
        process = (self._database.actor, host_name(), os.getpid())
        folder = self._database.holders_folder()
        path = os.path.join(folder, values.new_id() + _SUFFIX)
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            self._sweep(folder)
            file = locks.open_lock_file(path)
            closer = weakref.finalize(self, file.close)
            closer.atexit = False  # Other threads may still be in a call while the interpreter exits.
            if not locks.lock_file(file.fileno(), time.monotonic() + locks.LOCK_TIMEOUT):
                raise OSError(errno.ETIMEDOUT, "It is locked", path)
        except OSError as error:
            if error.errno is None:  # A signal handler's TimeoutError says nothing about the folder.
                raise
            _log.warn(
                "Cannot keep a lock file (%s), so if this process dies, others must wait out its leases, and a probe "
                "cannot show its effects to be absent. Set DECKLOG_LOCK_DIR to a local folder that it may write to.",
                error,
            )
            return _LockFile(Holder(*process))
        made = os.fstat(file.fileno())
        return _LockFile(Holder(*process, path, made.st_dev, made.st_ino), file)

    def _sweep(self, folder: str) -> None:
        """Remove the files of dead processes, but not one that is still the proof that some holder is dead."""
        dead = [entry for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX) and _is_abandoned(entry)]
        if dead:
            named = self._database.read(self._holders_in_use)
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
                if locks.lock_file(descriptor, time.monotonic() + _LOOK_SECONDS):
                    os.ftruncate(descriptor, 0)


def _is_abandoned(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        if time.time() - entry.stat().st_mtime > _SWEEP_AFTER_SECONDS:
            with open(entry, "rb") as file:
                return locks.is_file_unlocked(file.fileno())
    return False
