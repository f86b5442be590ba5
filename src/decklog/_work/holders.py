"""Who holds a lease or an attempt, and whether that process is known to be dead.

Each process locks a file of its own for as long as it lives. Dead means: same host, same file, lock free. Anything
less proves nothing, since a frozen process can wake and act.
"""

import json
import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO

from decklog._storage import locks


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
            return locks.is_free(file.fileno())

    def is_gone(self) -> bool:
        """Whether the process is dead, and so is every command that it started."""
        if (file := self._open()) is None:
            return False
        with file:
            return locks.is_free(file.fileno()) and not any_group_lives(file.read())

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
