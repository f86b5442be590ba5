"""Runs as a queue: which one a worker of a fleet takes next."""

from collections.abc import Iterator
from dataclasses import dataclass

from decklog._leases import leases
from decklog._leases.leases import LeaseRequest
from decklog._runs import records, transitions
from decklog._runs.records import HeldRun, RunRow
from decklog._storage import Address, CommitThenRaise, Select, Transaction, values
from decklog.errors import NotFound

_PAGE = 32
_GIVEN_UP = "SELECT key FROM decklog_alerts WHERE scope = ? AND kind = 'gave_up'"
# A run that is paused or waits on the outside world needs a rest, or a fleet would spin on it and starve the others.
_DEFAULT_REST = 60 * values.SECOND


@dataclass(frozen=True)
class QueueFilter:
    prefix: str | None
    max_attempts: int
    retry_after: int | None


def take_next(tx: Transaction, scope: Address, criteria: QueueFilter, request: LeaseRequest) -> HeldRun:
    for candidate in _candidates(tx, scope, criteria):
        # It is checked before it is locked, so that workers do not queue behind runs that none of them can take.
        is_out_of_attempts = candidate.failures >= criteria.max_attempts
        if not (is_out_of_attempts or _is_ready(tx, candidate, criteria)):
            continue
        run, lease = records.lock(tx, scope, candidate.key)
        if run is None or lease.is_live(tx.now):
            continue
        run.max_attempts = criteria.max_attempts
        transitions.fail_if_abandoned(tx, run, lease)
        if _is_ready(tx, run, criteria):
            return transitions.start_attempt(tx, run, lease, request)
        if run.failures >= criteria.max_attempts and run.status in ("failed", "waiting"):
            records.TABLE.save(tx, run)  # Its attempts were used up outside the queue, or under a higher limit.
            transitions.give_up(tx, run)
    raise CommitThenRaise(NotFound(f"No run in {scope} can be entered now. Create one, or try again later."))


def _candidates(tx: Transaction, scope: Address, criteria: QueueFilter) -> Iterator[RunRow]:
    after = 0
    while True:
        page = Select(f"seq, {records.TABLE.columns}", records.TABLE.name).equal("scope", scope.id)
        page.where(records.IS_OPEN).starting_with("key", criteria.prefix).where("seq > ?", after)
        page.where(f"(failures < ? OR key NOT IN ({_GIVEN_UP}))", criteria.max_attempts, scope.id)
        rows = page.oldest(tx, _PAGE)
        yield from (records.TABLE.build(scope, row[1:]) for row in rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1][0]


def _is_ready(tx: Transaction, run: RunRow, criteria: QueueFilter) -> bool:
    def has_rested(default: int) -> bool:
        rest = default if criteria.retry_after is None else criteria.retry_after
        return run.finished_at is None or tx.now - run.finished_at >= rest

    if run.failures >= criteria.max_attempts:
        return False
    if run.status == "in_progress":
        return not leases.read(tx, run.scope, "run", run.key).is_live(tx.now)
    if run.status == "failed":
        return has_rested(0) and not records.effects_needing_review(tx, run)
    if run.status == "waiting":
        effects = records.open_effects(tx, run)
        if any(effect.key in run.awaits and effect.status_at(tx.now) == "started" for effect in effects):
            return False  # Another run that waited for the same approval is carrying it out.
        if any(effect.status == "approved" and effect.updated_at >= (run.started_at or 0) for effect in effects):
            return True
        statuses = {effect.status for effect in effects}
        if statuses & {"accepted", "approved"}:
            return has_rested(_DEFAULT_REST)
        return "awaiting_approval" not in statuses and (not run.paused or has_rested(_DEFAULT_REST))
    return run.status == "pending"
