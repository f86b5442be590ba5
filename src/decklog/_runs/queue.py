"""Runs as a queue: which one a worker of a fleet takes next."""

from collections.abc import Iterator
from dataclasses import dataclass

from decklog._leases import leases
from decklog._leases.leases import LeaseRequest
from decklog._limits import room
from decklog._runs import due, records, transitions
from decklog._runs.records import HeldRun, RunRow
from decklog._storage import Address, CommitThenRaise, Select, Transaction
from decklog._waits.records import CALLED_KINDS
from decklog.errors import NotFound

_PAGE = 32
_GIVEN_UP = "SELECT key FROM decklog_alerts WHERE scope = ? AND kind = 'gave_up'"
# Nothing but its due time says when such a run is ready, so it is passed over without being read.
_IS_NOT_DUE = (
    "task IS NOT NULL AND COALESCE(due_at > ?, TRUE) AND (status = 'pending' AND COALESCE(queue_state, '') = 'resting' "
    "OR status = 'waiting' AND waits IS NOT NULL AND awaits IS NULL)"
)


@dataclass(frozen=True)
class QueueFilter:
    prefix: str | None
    max_attempts: int
    retry_after: int | None


def take_next(tx: Transaction, scope: Address, criteria: QueueFilter, request: LeaseRequest) -> HeldRun | None:
    """Enter the oldest run that is ready. It gives `None` if it first had to give out room under a limit."""
    review_at = tx.value(room.NEXT_REVIEW, scope.agent)
    if review_at is not None and review_at <= tx.now and room.review_due(tx, scope):
        return None
    for candidate in _candidates(tx, scope, criteria):
        # It is checked before it is locked, so that workers do not queue behind runs that none of them can take.
        is_out_of_attempts = candidate.failures >= criteria.max_attempts
        if not (is_out_of_attempts or _is_ready(tx, candidate, criteria)):
            continue
        run, lease = records.lock(tx, scope, candidate.key)
        if run is None or lease.is_live(tx.now) or _must_stay(tx, run):
            continue
        run.max_attempts = criteria.max_attempts
        transitions.fail_if_abandoned(tx, run, lease)
        if _is_ready(tx, run, criteria):
            return transitions.start_attempt(tx, run, lease, request)
        if run.failures >= criteria.max_attempts and run.status in ("failed", "waiting"):
            due.forget_waits(tx, run)  # Its attempts were used up outside the queue, or under a higher limit.
            due.park(tx, run, [], None)
            records.TABLE.save(tx, run)
            transitions.give_up(tx, run)
    raise CommitThenRaise(NotFound(f"No run in {scope} can be entered now. Create one, or try again later."))


def _candidates(tx: Transaction, scope: Address, criteria: QueueFilter) -> Iterator[RunRow]:
    after = 0
    while True:
        page = Select(f"seq, {records.TABLE.columns}", records.TABLE.name).equal("scope", scope.id)
        page.where(records.IS_OPEN).starting_with("key", criteria.prefix).where("seq > ?", after)
        page.where(f"(failures < ? OR key NOT IN ({_GIVEN_UP}))", criteria.max_attempts, scope.id)
        page.where(f"NOT ({_IS_NOT_DUE})", tx.now)
        rows = page.oldest(tx, _PAGE)
        yield from (records.TABLE.build(scope, row[1:]) for row in rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1][0]


def _must_stay(tx: Transaction, run: RunRow) -> bool:
    """Whether a worker has given the run up, or another tick of its schedule is being worked on."""
    if run.tick is not None and (not tx.try_locks([due.ticks_lock(run)])[0] or due.other_tick_held(tx, run)):
        return True
    return run.is_under_worker and run.is_given_up


def _is_ready(tx: Transaction, run: RunRow, criteria: QueueFilter) -> bool:
    def has_rested(default: int) -> bool:
        rest = default if criteria.retry_after is None else criteria.retry_after
        # If the clock has stepped back, the last attempt seems to end in the future.
        return run.finished_at is None or max(tx.now - run.finished_at, 0) >= rest

    if run.failures >= criteria.max_attempts:
        return False
    if run.status == "in_progress":
        return not leases.read(tx, run.scope, "run", run.key).is_live(tx.now)
    if run.status == "failed":
        return has_rested(0) and not records.effects_needing_review(tx, run)
    is_due = run.due_at is not None and run.due_at <= tx.now
    if run.status == "waiting" and any(wait.kind in (*CALLED_KINDS, "retry") for wait in run.waits):
        is_outside_queues = run.task is None and any(wait.kind == "limit" for wait in run.waits)
        return is_due or (is_outside_queues and room.has_room(tx, run.scope, run.key))
    if run.status == "waiting":
        effects = records.open_effects(tx, run)
        if any(effect.key in run.awaits and effect.status_at(tx.now) == "started" for effect in effects):
            return False  # Another run that waited for the same approval is carrying it out.
        if any(effect.status == "approved" and effect.updated_at >= (run.started_at or 0) for effect in effects):
            return True
        statuses = {effect.status for effect in effects}
        if statuses & {"accepted", "approved"}:
            return has_rested(due.PAUSE_REST)
        return "awaiting_approval" not in statuses and (not run.paused or has_rested(due.PAUSE_REST))
    return run.status == "pending" and (is_due or run.due_at is None or run.queue_state == "ready")
