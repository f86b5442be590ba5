"""Schedules as they are stored, and as they read. Each belongs to an agent-wide scope."""

import shlex
from dataclasses import dataclass
from datetime import datetime

from decklog._storage import Address, Transaction, scopes, values
from decklog._storage.rows import FLAG, ScopedRow, Table

GRACE = 5 * 60 * values.SECOND  # This outlasts a deploy, during which no worker may be alive.


@dataclass(frozen=True)
class Schedule:
    """A schedule as it stands."""

    name: str
    """The name of its task."""
    cron: str
    zone: str
    paused: bool
    last_tick: datetime | None
    """The latest tick for which every subject has its run."""
    next_tick: datetime | None
    """The first tick that has not been made. It is `None` while the schedule is paused."""
    overdue: bool
    """Whether that tick is more than five minutes late: no worker has the task, or its subjects cannot be listed."""


@dataclass
class ScheduleRow(ScopedRow):
    name: str
    cron: str
    zone: str
    next_tick: int
    paused: bool = False
    last_tick: int | None = None

    def command(self, verb: str) -> str:
        """The command line by which an operator pauses, resumes or removes it."""
        _, *words = scopes.command_words(verb, self.name, self.scope.flags)
        return shlex.join(["decklog", "schedules", *words])


TABLE = Table("decklog_schedules", ScheduleRow, "name cron zone next_tick paused last_tick", codecs={"paused": FLAG})
_ALL = f"SELECT {TABLE.columns} FROM decklog_schedules WHERE scope = ? ORDER BY name"


def lock(tx: Transaction, agent: Address, name: str) -> ScheduleRow | None:
    tx.lock(agent.id, "schedule", name)
    return TABLE.get(tx, agent, name)


def prefetch_rows(tx: Transaction, agent: Address) -> None:
    tx.prefetch(_ALL, agent.id)


def list_rows(tx: Transaction, agent: Address) -> list[ScheduleRow]:
    return [TABLE.build(agent, row) for row in tx.all(_ALL, agent.id)]


def to_schedule(row: ScheduleRow, now: int) -> Schedule:
    upcoming = None if row.paused else values.to_datetime(row.next_tick)
    overdue = not row.paused and now - row.next_tick > GRACE
    return Schedule(row.name, row.cron, row.zone, row.paused, values.to_datetime(row.last_tick), upcoming, overdue)
