"""Identifies the holder of a lease or an attempt, and proves when its process is dead.

Each process locks its own file for as long as it lives. Only that same file, found unlocked on the same host, proves
death: a process that is merely frozen can wake and act. A missing file proves nothing, and nor does the death of a
server that acts for a remote caller.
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
from typing import Any, NamedTuple

from decklog import _log
from decklog._storage import Database, Work, forking, locks, values

_SUFFIX = ".holder"
_SWEEP_AFTER_SECONDS = 60  # A younger file that is not locked may be about to be.
_RELOCK_SECONDS = 0.1  # Another process that tests the lock holds it for far less.

# A call that may be under way keeps its lock file locked, even if its store is closed or forgotten.
_running_calls: dict[str, "ProcessLock"] = {}
_released_holders: list["Holder"] = []


@dataclass(frozen=True)
class Holder:
    """A process, or a caller with a ticket, which has only an `actor` and is never known to be dead."""

    actor: str
    host: str | None = None
    pid: int | None = None
    file: str | None = None
    device: int | None = None
    inode: int | None = None

    def __str__(self) -> str:
        return self.actor if self.pid is None else f"{self.actor} (process {self.pid} on {self.host})"

    def is_dead(self) -> bool:
        return self._read_if_unlocked() is not None

    def is_dead_with_commands(self) -> bool:
        """Whether the process is dead, and so is every command that it started."""
        groups = self._read_if_unlocked()
        return groups is not None and not _any_group_is_alive(groups)

    def _read_if_unlocked(self) -> bytes | None:
        if self.file is None or self.host != host_name():
            return None
        try:
            found = os.stat(self.file)
            if (found.st_dev, found.st_ino) != (self.device, self.inode):
                return None  # Something else has taken the name, and must not be opened.
            file = open(self.file, "rb")  # noqa: SIM115
        except OSError:
            return None
        with file:
            return file.read() if locks.is_file_unlocked(file.fileno()) else None


class _LockFile(NamedTuple):
    holder: Holder
    file: io.FileIO | None = None


class ProcessLock:
    """The file that this process locks to show one store that it is alive."""

    def __init__(self, database: Database, holders_in_use: Work[list[Holder | None]]) -> None:
        self._database = database
        self._holders_in_use = holders_in_use
        # Racing threads and signal handlers each make a file and the first counts, so nobody waits.
        self._files: list[_LockFile] = []
        self._has_commands = False
        self._closed = False
        forking.reset_after_fork(self)

    def holder(self) -> Holder:
        if not self._files:
            self._files.append(self._create_file())
        return self._files[0].holder

    @property
    def _descriptor(self) -> int | None:
        file = self._files[0].file if self._files else None
        return None if file is None or file.closed else file.fileno()

    def call_began(self, attempt_id: str) -> None:
        _running_calls[attempt_id] = self

    def call_ended(self, attempt_id: str) -> None:
        _running_calls.pop(attempt_id, None)
        if self._closed:
            self.close()

    @contextmanager
    def command_group(self) -> Iterator[Callable[[], None]]:
        """Yield a function that a child runs before its command, to list its process group in our file."""
        self.holder()
        if self._descriptor is None:
            yield lambda: None
            return
        # The child has this copy until its command starts, so the lock is never free while the group is unlisted.
        shared = os.dup(self._descriptor)
        self._has_commands = True

        def register_group() -> None:
            os.write(shared, _group_line(os.getpid()))

        try:
            yield register_group
        finally:
            os.close(shared)

    def has_live_commands(self) -> bool:
        if not self._has_commands or self._descriptor is None:
            return False
        return _any_group_is_alive(os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0))

    def close(self) -> None:
        self._closed = True
        if self not in list(_running_calls.values()):
            self._close_files()

    def release_descriptor(self) -> None:
        """After `close`, release the descriptor that a cancelled call would keep open for ever.

        The call may still be running, so this process's group is listed in the file, as a command's would be.
        """
        if self._descriptor is None or self._has_commands:
            return
        with suppress(OSError):
            os.write(self._descriptor, _group_line(os.getpgrp()))
            _released_holders.append(self._files[0].holder)
            self._close_files()
            for attempt_id in [each for each, lock in _running_calls.copy().items() if lock is self]:
                _running_calls.pop(attempt_id, None)

    def reset_in_child(self) -> None:
        self._close_files()  # The parent's copies keep the lock.
        self._files = []
        self._has_commands = False

    def _close_files(self) -> None:
        for _, file in self._files:
            if file is not None:
                file.close()

    def _create_file(self) -> _LockFile:
        process = (self._database.actor, host_name(), os.getpid())
        folder = self._database.lock_folder()
        path = os.path.join(folder, values.new_id() + _SUFFIX)
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            self._remove_abandoned_files(folder)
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
        status = os.fstat(file.fileno())
        return _LockFile(Holder(*process, path, status.st_dev, status.st_ino), file)

    def _remove_abandoned_files(self, folder: str) -> None:
        """Remove the files of dead processes, but not one that is still the proof that some holder is dead."""
        dead = [entry for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX) and _is_abandoned(entry)]
        if dead:
            in_use = self._database.read(self._holders_in_use)
            needed = {os.path.basename(holder.file) for holder in in_use if holder and holder.file}
            for entry in dead:
                if entry.name not in needed:
                    with suppress(OSError):
                        os.unlink(entry)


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
    return _shared(stored["actor"], stored["host"], stored["pid"], stored["file"], stored["device"], stored["inode"])


@lru_cache(maxsize=256)
def _shared(actor: str, host: str, pid: int, file: str, device: int, inode: int) -> Holder:
    return Holder(actor=actor, host=host, pid=pid, file=file, device=device, inode=inode)


def host_name() -> str:
    return os.uname().nodename


def _group_line(group: int) -> bytes:
    return f"{group} {_pid_namespace()}\n".encode()


def _any_group_is_alive(lines: bytes) -> bool:
    return any(_is_group_alive(*map(int, line.split())) for line in lines.splitlines())


def _is_group_alive(group: int, namespace: int) -> bool:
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


@atexit.register
def _relock_at_exit() -> None:
    """The listed group may outlive this process, so take the lock again and clear the list."""
    for holder in _released_holders:
        if holder.pid == os.getpid() and holder.file is not None:
            with suppress(OSError):
                descriptor = os.open(holder.file, os.O_RDWR)
                if locks.lock_file(descriptor, time.monotonic() + _RELOCK_SECONDS):
                    os.ftruncate(descriptor, 0)


def _is_abandoned(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        if time.time() - entry.stat().st_mtime > _SWEEP_AFTER_SECONDS:
            with open(entry, "rb") as file:
                return locks.is_file_unlocked(file.fileno())
    return False
