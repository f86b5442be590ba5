"""Lists the schedules of the agents in view."""

from dataclasses import dataclass

from decklog._audit.findings import split_off_fix
from decklog._schedules import records
from decklog._schedules.records import Schedule
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Address, Transaction, values
from decklog._trail import alerts


@dataclass(frozen=True)
class ListedSchedule:
    scope: Address
    schedule: Schedule
    failure: str | None
    """Why it cannot list its subjects."""

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.schedule)

    @property
    def state(self) -> str:
        if self.schedule.paused:
            return "paused"
        return "overdue" if self.schedule.overdue or self.failure else "active"


STATES = ("overdue", "paused", "active")


def fingerprint(schedule: Schedule) -> str:
    """A tick is no change, or a schedule that ticks every minute could hardly be paused."""
    return values.digest(schedule.cron, schedule.zone, str(schedule.paused))


def list_schedules(tx: Transaction, viewer: Viewer) -> list[ListedSchedule]:
    """Those that make no runs come first. A schedule serves all subjects, so a caller bound to one sees none."""
    found = []
    for agent in map(Address, viewer.agents(tx) if viewer.caller.subject is None else ()):
        rows = records.list_rows(tx, agent)
        raised = alerts.list_alerts(tx, agent, None) if rows else []
        failures = {alert.key: split_off_fix(alert.message)[0] for alert in raised if alert.kind == "failing_schedule"}
        found += [ListedSchedule(agent, records.to_schedule(row, tx.now), failures.get(row.name)) for row in rows]
    return sorted(found, key=lambda listed: STATES.index(listed.state))
