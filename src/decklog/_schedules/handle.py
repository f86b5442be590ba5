"""`scope.schedules`: looking at an agent's schedules, and an operator's decisions on them."""

from decklog._core import Core
from decklog._schedules import records
from decklog._schedules.records import Schedule, ScheduleRow
from decklog._storage import Address, Listing, Transaction, values
from decklog._trail import alerts, events
from decklog.errors import NotFound


class Schedules:
    """The schedules that workers have stored for an agent. A subject's scope has none of its own."""

    def __init__(self, core: Core, scope: Address) -> None:
        self._core = core
        self._scope = scope

    def get(self, name: str) -> Schedule | None:
        """The schedule of this task, or `None`."""
        values.check_name(name, "schedule's name")

        def read(tx: Transaction) -> Schedule | None:
            row = records.TABLE.get(tx, self._scope, name)
            return None if row is None else records.to_schedule(row, tx.now)

        return self._core.database.read(read)

    def all(self) -> Listing[Schedule]:
        """Every schedule, in the order of their names."""
        return self._core.database.read(
            lambda tx: Listing(records.to_schedule(row, tx.now) for row in records.list_rows(tx, self._scope))
        )

    def pause(self, name: str, reason: str | None = None) -> Schedule:
        """Make no more ticks until `resume`, even after a restart. Runs that were made already go on."""
        return self._set_paused(name, True, reason)

    def resume(self, name: str, reason: str | None = None) -> Schedule:
        """Go on with the next tick to come. Those that fell in the pause are not made up."""
        return self._set_paused(name, False, reason)

    def remove(self, name: str, reason: str | None = None) -> None:
        """Forget the schedule of a task that is gone. A worker that still has it stores it again when it starts."""
        _check_decision(name, reason)

        def delete(tx: Transaction) -> None:
            self._lock_existing(tx, name)
            records.TABLE.delete(tx, self._scope, name)
            self._record(tx, "schedule.removed", name, reason)

        self._core.database.write(delete)

    def _set_paused(self, name: str, paused: bool, reason: str | None) -> Schedule:
        from decklog._schedules.cron import Cron

        _check_decision(name, reason)

        def store(tx: Transaction) -> Schedule:
            row = self._lock_existing(tx, name)
            if row.paused != paused:
                row.paused, row.next_tick = paused, Cron(row.cron, row.zone).next_tick(max(tx.now, row.last_tick or 0))
                records.TABLE.save(tx, row)
                self._record(tx, "schedule.paused" if paused else "schedule.resumed", name, reason)
            return records.to_schedule(row, tx.now)

        return self._core.database.write(store, repeatable=True)

    def _lock_existing(self, tx: Transaction, name: str) -> ScheduleRow:
        if (row := records.lock(tx, self._scope, name)) is None:
            hint = "Check the name and the agent" if self._scope.subject is None else "Name the agent without a subject"
            raise NotFound(f"There is no schedule {name!r} in {self._scope}. {hint}.")
        return row

    def _record(self, tx: Transaction, event: str, name: str, reason: str | None) -> None:
        events.record(tx, self._scope, event, name, reason=reason)
        alerts.settle(tx, self._scope, name, ("failing_schedule",))


def _check_decision(name: str, reason: str | None) -> None:
    values.check_name(name, "schedule's name")
    values.check_reason(reason)
