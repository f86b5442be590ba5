"""Lists and counts the runs in view."""

from dataclasses import dataclass
from datetime import datetime

from decklog._runs import backlog, records, transitions, unfinished
from decklog._runs.records import RunRecord
from decklog._server.console.model import lists
from decklog._server.console.model.lists import Criteria
from decklog._server.console.model.viewer import Page, Viewer
from decklog._storage import Address, Select, Transaction, values

STATUSES = (*transitions.TRANSITIONS, "due", "overdue")

_LARGE_COLUMNS = ("input", "result")


@dataclass(frozen=True)
class DueRun:
    scope: Address
    key: str
    since: datetime


def list_runs(
    tx: Transaction, viewer: Viewer, criteria: Criteria, queue: str | None, start: int
) -> Page[tuple[Address, RunRecord]]:
    """`failed` includes runs that failed with side effects, and `queue` keeps those that wait under one limit."""
    found = lists.matching(tx, viewer, records.TABLE.name, records.LAST_CHANGE, criteria)
    if criteria.status is not None:
        _keep_status(tx, viewer, found, values.check_choice(criteria.status, "status", STATUSES))
    if queue is not None:
        waiters = "SELECT scope, run FROM decklog_limit_waiters WHERE queue = ?"
        found.where(f"(scope, key) IN ({waiters})", values.check_name(queue, "limit's queue"))
    page = lists.load_page(tx, records.TABLE, found, start, _LARGE_COLUMNS)
    return page.map(lambda run: (run.scope, records.to_record(tx, run)))


def status_now(tx: Transaction, viewer: Viewer) -> str:
    """Return SQL for a run's status as it reads now. One whose holder has vanished has failed."""
    live = [seq for seq, lease in lists.held_leases(tx, viewer, "run") if seq and lease.is_live(tx.now)]
    return f"CASE WHEN status = 'in_progress' AND NOT {lists.among(live)} THEN 'failed' ELSE status END"


def count_open(tx: Transaction, viewer: Viewer) -> dict[str, int]:
    """Count the runs that are not over, by each of the `STATUSES` that has any."""
    condition, params = viewer.covers()
    query = f"SELECT {status_now(tx, viewer)}, COUNT(*) FROM decklog_runs t WHERE {records.IS_OPEN} AND {condition}"
    counts = dict(tx.all(f"{query} GROUP BY 1", *params))
    for status in ("due", "overdue"):
        found = lists.select_seqs(viewer, records.TABLE.name)
        counts[status] = lists.count(tx, _keep_status(tx, viewer, found, status))
    return counts


def oldest_due(tx: Transaction, viewer: Viewer) -> DueRun | None:
    due = _outside_queue(tx, viewer)
    (covered, names), (queued, times) = viewer.covers(), _in_queue(tx)
    in_view = f"FROM decklog_runs t WHERE {records.IS_OPEN} AND {covered}"
    candidates = [(due[seq], seq) for (seq,) in tx.all(f"SELECT seq {in_view} AND {lists.among(due)}", *names)]
    candidates += tx.all(f"SELECT due_at, seq {in_view} AND ({queued}) ORDER BY due_at, seq LIMIT 1", *names, *times)
    if not candidates:
        return None
    since, seq = min(candidates)
    [run] = lists.load_rows(tx, records.TABLE, [seq], _LARGE_COLUMNS)
    return DueRun(run.scope, run.key, values.to_datetime(since))


def _keep_status(tx: Transaction, viewer: Viewer, found: Select, status: str) -> Select:
    if status in ("success", "cancelled"):
        return found.equal("status", status)
    found.where(records.IS_OPEN)
    if status == "overdue":
        return found.where(f"seq IN ({unfinished.overdue_runs_query(tx.now)})")
    if status == "due":
        queued, times = _in_queue(tx)
        return found.where(f"({queued} OR {lists.among(_outside_queue(tx, viewer))})", *times)
    return found.equal(status_now(tx, viewer), status)


def _in_queue(tx: Transaction) -> tuple[str, list[int]]:
    parts = backlog.in_queue(tx.now)
    return " OR ".join(condition for condition, _ in parts), [time for _, times in parts for time in times]


def _outside_queue(tx: Transaction, viewer: Viewer) -> dict[int, int]:
    """This has the runs of the agents' other subjects too, so it only ever narrows a query of the runs in view."""
    return {seq: since for agent in viewer.agents(tx) for seq, since in backlog.outside_queue(tx, agent).items()}
