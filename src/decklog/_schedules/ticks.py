"""Makes the runs of a tick. Any number of workers may do so at once, since a run's key names its tick."""

from collections.abc import Sequence
from dataclasses import dataclass

from decklog._runs import transitions
from decklog._schedules import records
from decklog._schedules.cron import Cron
from decklog._schedules.records import ScheduleRow
from decklog._storage import Address, Transaction, scopes, values
from decklog._trail import alerts, events


@dataclass(frozen=True)
class Tick:
    """The latest tick of a schedule that is due."""

    schedule: ScheduleRow
    at: int
    missed: int
    """How many ticks before it were not made."""

    @property
    def label(self) -> str:
        return f"{values.to_datetime(self.at):%Y-%m-%dT%H:%MZ}"


def register(tx: Transaction, agent: Address, name: str, cron: Cron) -> None:
    """Store a task's schedule. One that is there keeps its pause, and its next tick unless its times have changed."""
    row = records.lock(tx, agent, name)
    if row is None or Cron(row.cron, row.zone) != cron:
        row = row or ScheduleRow(agent, name, cron.line, cron.zone, 0)
        row.cron, row.zone, row.next_tick = cron.line, cron.zone, cron.next_tick(max(tx.now, row.last_tick or 0))
        scopes.register(tx, agent)
        records.TABLE.save(tx, row)
        events.record(tx, agent, "schedule.set", name, cron=cron.line, zone=cron.zone)


def latest(schedule: ScheduleRow, now: int) -> Tick:
    return Tick(schedule, *Cron(schedule.cron, schedule.zone).latest_tick(schedule.next_tick, now))


def make_runs(tx: Transaction, tick: Tick, targets: Sequence[Address], *, is_last: bool) -> bool:
    """Create the tick's run in these scopes, and with `is_last` complete the tick.

    It does nothing and returns false if another worker has completed the tick, or the schedule has changed.
    """
    seen = tick.schedule
    for scope in sorted(targets, key=lambda scope: scope.id):  # Subjects are locked before their agent, in one order.
        tx.lock(scope.id, "run", f"{seen.name}:{tick.label}")
    row = records.lock(tx, seen.scope, seen.name)
    if row is None or row.stored_row != seen.stored_row:
        return False
    for scope in targets:
        transitions.create(tx, scope, f"{row.name}:{tick.label}", f'"{tick.label}"', None, tick=tick.at)
    if is_last:
        row.last_tick, row.next_tick = tick.at, Cron(row.cron, row.zone).next_tick(tick.at)
        records.TABLE.save(tx, row)
        events.record(tx, row.scope, "schedule.ticked", row.name, tick=tick.label, missed=tick.missed)
        alerts.settle(tx, row.scope, row.name, ("failing_schedule",))
    return True


def report_failure(tx: Transaction, tick: Tick, error: str) -> None:
    row = records.lock(tx, tick.schedule.scope, tick.schedule.name)
    if row is not None and row.stored_row == tick.schedule.stored_row:
        message = (
            f"Schedule {row.name!r} could not list its subjects, so it has made no runs since "
            f"{values.format_time(row.next_tick)}: {error.rstrip('.')}. It is being tried again. Mend the cause, or "
            f"run: {row.command('pause')}"
        )
        alerts.raise_alert(tx, row.scope, "failing_schedule", row.name, message)
