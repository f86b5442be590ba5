"""Runs: the record of one piece of work, and how it is entered, ended and stopped."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from decklog._storage import events, remnants, scopes, values
from decklog._storage.listing import Listing, Selection, newest_of
from decklog._storage.rows import DICT, FLAG, OPTIONAL_LIST, Stored, Table
from decklog._storage.scopes import Address
from decklog._storage.transaction import CommitThenRaise, Row, Transaction
from decklog._work import alerts, approvals, effects, leases, plans
from decklog._work.effects import StoredEffect
from decklog._work.leases import Bid, Lease
from decklog.errors import AlreadyDone, Busy, Cancelled, LeaseLost, NotFound, Refused, Unfinished

# Every stored status, and where a run can go from it.
MOVES: dict[str, tuple[str, ...]] = {
    "pending": ("in_progress", "cancelled"),
    "in_progress": ("success", "waiting", "failed", "cancelled"),
    "waiting": ("in_progress", "cancelled", "pending"),
    "failed": ("in_progress", "cancelled"),
    "success": ("pending",),
    "cancelled": ("pending",),
}
# This one is never stored: it is how a failed run reads for as long as an effect of it needs a person.
STATUSES = (*MOVES, "failed_with_side_effects")
IS_OPEN = "status <> 'success' AND status <> 'cancelled'"

_KEEPS_WAITING = (*approvals.OPEN, "accepted")
_UNFINISHED = ("planned", "started", "unknown")
_KEYS_NAMED = 10
_ERRORS_KEPT = 20


@dataclass(frozen=True)
class RunError:
    """What went wrong in one attempt at a run."""

    attempt: int
    at: datetime
    error: str
    """The exception, followed by those that caused it."""
    step: str | None
    """The key of the step, query or effect that raised it, if one did."""


@dataclass(frozen=True)
class RunRecord:
    """A run as it stands."""

    key: str
    status: str
    input: Any
    result: Any
    attempts: int
    """How many times it has been entered."""
    error: str | None
    holder: str | None
    reason: str | None
    created_at: datetime
    started_at: datetime | None
    """When the latest attempt began."""
    finished_at: datetime | None
    errors: tuple[RunError, ...] = ()
    """Of its first attempt that went wrong and the latest 19, oldest first. They stay after it has succeeded."""


@dataclass
class StoredRun(Stored):
    key: str
    created_at: int
    status: str = "pending"
    input: str | None = None
    result: str | None = None
    error: str | None = None
    reason: str | None = None
    attempts: int = 0
    failures: int = 0
    """Failed attempts since it was last reopened. Resuming from `waiting` uses none up."""
    max_attempts: int | None = None
    paused: bool = False
    interrupted: bool = False
    """The last attempt that ended did so because its holder vanished."""
    repeats: dict[str, int] = field(default_factory=dict)
    """How often each answer to a query has come since the last progress."""
    started_at: int | None = None
    finished_at: int | None = None
    awaits: list[str] = field(default_factory=list)
    """The effects that its latest attempt may have to wait for. Another run that calls one becomes its owner."""
    errors: list[tuple[int, int, str, str | None]] = field(default_factory=list)
    """The attempt, the time, the error and the step of each `RunError`."""


@dataclass(frozen=True)
class Failure:
    """Why an attempt failed."""

    error: str
    step: str | None = None
    """The key of the step, query or effect that raised it, if one did."""
    is_wait: bool = False
    """It only stopped for an approval, which a quick person may have given already."""


@dataclass(frozen=True)
class Entry:
    """What a worker has once it has entered a run."""

    run: StoredRun
    lease: Lease
    ticket: str


TABLE = Table(
    "decklog_runs",
    StoredRun,
    "key created_at status input result error reason attempts failures max_attempts paused interrupted repeats "
    "started_at finished_at awaits errors",
    codecs={
        "paused": FLAG,
        "interrupted": FLAG,
        "repeats": DICT,
        "awaits": OPTIONAL_LIST,
        "errors": OPTIONAL_LIST,
    },
)


def get(tx: Transaction, scope: Address, key: str) -> RunRecord | None:
    run = TABLE.get(tx, scope, key)
    return None if run is None else record(tx, run)


def listed(
    tx: Transaction, scope: Address, *, status: str | None = None, prefix: str | None = None, limit: int | None
) -> Listing[RunRecord]:
    def from_row(row: Row) -> RunRecord:
        return record(tx, TABLE.build(scope, row))

    runs = Selection(TABLE.columns, TABLE.name).equal("scope", scope.id).starting("key", prefix)
    if status not in ("in_progress", "failed", "failed_with_side_effects"):
        return runs.equal("status", status).newest(tx, from_row, limit)
    runs.where(IS_OPEN).among("status", ["in_progress", "failed"])
    return newest_of([run for run in runs.newest(tx, from_row, None) if run.status == status], limit)


def record(tx: Transaction, run: StoredRun) -> RunRecord:
    status, error, holder = run.status, run.error, None
    if status == "in_progress":
        lease = leases.read(tx, run.scope, "run", run.key)
        if lease.is_live(tx.now):
            holder = str(lease.holder)
        else:
            status, error = "failed", _vanished(lease)
    if status == "failed" and needing_review(tx, run):
        status = "failed_with_side_effects"
    return RunRecord(
        key=run.key,
        status=status,
        input=values.from_json(run.input),
        result=values.from_json(run.result),
        attempts=run.attempts,
        error=error,
        holder=holder,
        reason=run.reason,
        created_at=values.moment(run.created_at),
        started_at=values.moment(run.started_at),
        finished_at=values.moment(run.finished_at),
        errors=tuple(RunError(attempt, values.moment(at), text, step) for attempt, at, text, step in run.errors),
    )


def needing_review(tx: Transaction, run: StoredRun) -> list[StoredEffect]:
    """The run's unknown effects that were started without `recover`."""
    found = effects.open_in(tx, run.scope, run.key)
    return [effect for effect in found if effect.status_at(tx.now) == "unknown" and not effect.can_recover]


def open_effects(tx: Transaction, run: StoredRun) -> list[StoredEffect]:
    """The effects that the run owns and that are not done, and those of other runs that it waits for."""
    owned = effects.open_in(tx, run.scope, run.key)
    others = (effects.TABLE.get(tx, run.scope, key) for key in set(run.awaits) - {effect.key for effect in owned})
    return owned + [effect for effect in others if effect is not None and effect.status != "done"]


def lock(tx: Transaction, scope: Address, key: str) -> tuple[StoredRun | None, Lease]:
    """The run and its lease, which one lock covers."""
    TABLE.expect(tx, scope, key)
    lease = leases.lock(tx, scope, "run", key)
    return TABLE.get(tx, scope, key), lease


def create(tx: Transaction, scope: Address, key: str, given: str | None, reason: str | None) -> RunRecord:
    run, lease = _lock_or_revive(tx, scope, key)
    if run is not None and run.as_read is None:
        return record(tx, run)  # It was pruned, and its input with it.
    if run is None:
        if lease.fence:
            leases.TABLE.save(tx, lease)
        run = StoredRun(scope, key, tx.now, input=given, reason=reason)
        scopes.register(tx, scope)
        TABLE.save(tx, run)
        events.record(tx, scope, "run.created", key, run=key, reason=reason)
    elif given is not None and values.canonical(run.input or "null") != values.canonical(given):
        raise Refused(f"Run {key!r} already exists, with other input. Give different work its own key.")
    return record(tx, run)


def enter(tx: Transaction, scope: Address, key: str, bid: Bid, *, allow_unknown: bool, reason: str | None) -> Entry:
    run, lease = _lock_or_revive(tx, scope, key)
    if run is None:
        run = StoredRun(scope, key, tx.now)
        scopes.register(tx, scope)
    elif lease.is_held_with(bid.ticket(key)):
        return Entry(run, lease, bid.ticket(key))  # The commit that was in doubt had gone through.
    else:
        _refuse_if_closed_or_held(tx, run, lease)
        reap(tx, run, lease)
        if run.status == "failed" and not allow_unknown:
            _refuse_if_review_is_needed(tx, run)
    run.reason = reason or run.reason
    return start(tx, run, lease, bid)


def start(tx: Transaction, run: StoredRun, lease: Lease, bid: Bid) -> Entry:
    leases.grant(tx, lease, bid)
    if run.failures:
        alerts.settle(tx, run.scope, run.key, ("gave_up",))
    run.attempts, run.paused, run.started_at, run.finished_at = run.attempts + 1, False, tx.now, None
    run.awaits = []
    _move(tx, run, "in_progress", "run.started", run.reason, attempt=run.attempts, fence=lease.fence)
    return Entry(run, lease, bid.ticket(run.key))


def reap(tx: Transaction, run: StoredRun, lease: Lease) -> None:
    """Store that a run has failed, if its holder is gone."""
    if run.status == "in_progress" and not lease.is_live(tx.now):
        _oust(tx, run, lease, "run.interrupted", _vanished(lease), None)


def check_held(tx: Transaction, scope: Address, ticket: str) -> Entry:
    """Raise unless the ticket still holds its run, and keep it so until the transaction ends (rule 7)."""
    run, lease = _lock_for_holder(tx, scope, ticket)
    if lease.holder is None:
        raise Refused(f"This attempt at run {run.key!r} has ended, as {run.status}. Enter the run again to go on.")
    leases.touch(tx, lease)
    return Entry(run, lease, ticket)


def note_progress(tx: Transaction, run: StoredRun) -> None:
    if run.repeats:
        run.repeats = {}
        TABLE.save(tx, run)


def note_wait(tx: Transaction, run: StoredRun, effect: str) -> None:
    if effect not in run.awaits:
        run.awaits = [*run.awaits, effect]
        TABLE.save(tx, run)


def pause(tx: Transaction, scope: Address, ticket: str, reason: str | None) -> None:
    run = check_held(tx, scope, ticket).run
    run.paused = True
    TABLE.save(tx, run)
    events.record(tx, scope, "run.paused", run.key, run=run.key, reason=reason)


def finish(
    tx: Transaction, scope: Address, ticket: str, result: str, failure: Failure | None
) -> tuple[StoredRun, bool]:
    """End the attempt as the stored state says, and return the run and whether this call made it a success."""
    run, lease = _lock_for_holder(tx, scope, ticket)
    succeeded = False
    if lease.holder is not None:
        leases.let_go(tx, lease)
        succeeded = _conclude(tx, run, result, failure)
    if run.status == "failed" and failure is None:
        raise CommitThenRaise(Unfinished(f"Run {run.key!r} has failed: {run.error}"))
    return run, succeeded


def cancel(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    run, lease = _lock_existing(tx, scope, key)
    if run.status == "success":
        raise Refused(f"Run {key!r} has already succeeded, so there is nothing to cancel. Its effects stay done.")
    if run.status != "cancelled":
        reap(tx, run, lease)  # Nobody will enter it again, so this is the last chance to notice a lost effect.
        leases.oust(tx, lease)
        plans.void_all(tx, scope, key, reason)
        alerts.settle(tx, scope, key, alerts.OF_RUNS)
        run.finished_at = tx.now
        _move(tx, run, "cancelled", "run.cancelled", reason)
    return record(tx, run)


def reopen(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    """Let a run be entered again, with all its attempts. Its steps and effects stay as they are."""
    run, lease = _lock_existing(tx, scope, key)
    if lease.is_live(tx.now):
        raise _busy(run, lease)
    if run.as_read is None:
        scopes.register(tx, scope)
        remnants.drop(tx, scope, "run", key)
    reap(tx, run, lease)
    leases.oust(tx, lease)
    alerts.settle(tx, scope, key, alerts.OF_RUNS)
    run.failures, run.repeats, run.result, run.finished_at = 0, {}, None, None
    _move(tx, run, "failed" if run.status == "failed" else "pending", "run.reopened", reason)
    return record(tx, run)


def release(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    run, lease = _lock_existing(tx, scope, key)
    if run.status == "in_progress":
        _oust(tx, run, lease, "run.released", f"its holder, {lease.holder}, was ousted by {tx.actor}", reason)
    return record(tx, run)


def give_up(tx: Transaction, run: StoredRun) -> None:
    message = (
        f"Run {run.key!r} was given up after {run.failures} failed attempts"
        f"{f', the last with: {run.error}' if run.error else ''}. Mend the cause, then cancel it or run: "
        f"{scopes.command(run.scope, 'reopen', run.key)}"
    )
    alerts.sound(tx, run.scope, "gave_up", run.key, message)


def _conclude(tx: Transaction, run: StoredRun, result: str, failure: Failure | None) -> bool:
    left = open_effects(tx, run)
    unfinished = [effect for effect in left if _is_unfinished(effect)]
    awaited = [effect for effect in left if effect.status in _KEEPS_WAITING]
    run.interrupted, run.error, run.finished_at = False, failure.error if failure else None, tx.now
    run.awaits = [effect.key for effect in awaited]
    if run.paused or awaited:
        # With its approvals in hand it waits for nobody, so an error counts, or a fleet would try it for ever.
        is_free_to_go = not run.paused and all(effect.status == "approved" for effect in awaited)
        if failure is not None and not failure.is_wait and is_free_to_go:
            _count_failure(tx, run, failure)
        _move(tx, run, "waiting", "run.waiting", run.reason)
    elif failure is not None or unfinished:
        _fail(tx, run, "run.failed", failure or Failure(_unfinished(unfinished, tx.now)), run.reason)
    else:
        run.result, run.repeats = result, {}
        alerts.settle(tx, run.scope, run.key, alerts.OF_RUNS)
        tx.execute("DELETE FROM decklog_answers WHERE scope = ? AND run = ?", run.scope.id, run.key)
        _move(tx, run, "success", "run.succeeded", run.reason)
    return run.status == "success"


def _is_unfinished(effect: StoredEffect) -> bool:
    return effect.status in _UNFINISHED or (effect.status == "failed" and effect.is_promised)


def _oust(tx: Transaction, run: StoredRun, lease: Lease, event: str, error: str, reason: str | None) -> None:
    for found in effects.open_in(tx, run.scope, run.key):
        if found.status == "started":
            effect = effects.lock(tx, run.scope, found.key)
            if effect.status == "started" and effect.attempts[-1].run_ticket == lease.ticket:
                effects.lapse(tx, effect)
    leases.oust(tx, lease)
    run.interrupted, run.finished_at = True, tx.now
    _fail(tx, run, event, Failure(error), reason)


def _fail(tx: Transaction, run: StoredRun, event: str, failure: Failure, reason: str | None) -> None:
    run.error = failure.error
    _count_failure(tx, run, failure)
    _move(tx, run, "failed", event, reason, attempt=run.attempts)


def _count_failure(tx: Transaction, run: StoredRun, failure: Failure) -> None:
    run.failures += 1
    run.errors = [*run.errors, (run.attempts, tx.now, failure.error, failure.step)]
    del run.errors[1 : -_ERRORS_KEPT + 1]  # The first error is often the cause of the rest.
    if run.max_attempts is not None and run.failures >= run.max_attempts:
        give_up(tx, run)


def _move(tx: Transaction, run: StoredRun, status: str, event: str, reason: str | None, **detail: Any) -> None:
    if status != run.status and status not in MOVES[run.status]:
        raise AssertionError(f"a run cannot go from {run.status} to {status}")
    run.status = status
    TABLE.save(tx, run)
    events.record(tx, run.scope, event, run.key, run=run.key, reason=reason, **detail)


def _lock_or_revive(tx: Transaction, scope: Address, key: str) -> tuple[StoredRun | None, Lease]:
    """As `lock`. A run that was pruned is still finished, and the fence of one that was erased grows on."""
    remnants.expect(tx, scope, "run", key)
    run, lease = lock(tx, scope, key)
    left = remnants.get(tx, scope, "run", key)
    lease.fence = max(lease.fence, left.fence)
    if run is None and left.status is not None:
        run = StoredRun(scope, key, tx.now, left.status)
    return run, lease


def _lock_existing(tx: Transaction, scope: Address, key: str) -> tuple[StoredRun, Lease]:
    run, lease = _lock_or_revive(tx, scope, key)
    if run is None:
        raise NotFound(f"There is no run {key!r} in {scope}. Check the key, the agent and the subject.")
    return run, lease


def _lock_for_holder(tx: Transaction, scope: Address, ticket: str) -> tuple[StoredRun, Lease]:
    key = leases.name_on(ticket)
    run, lease = lock(tx, scope, key)
    if run is not None and run.status == "cancelled":
        raise _cancelled(run)
    if run is None or lease.ticket != ticket:
        raise LeaseLost(
            f"Run {key!r} is no longer held by this worker: it was released or taken over. Stop work on it."
        )
    return run, lease


def _refuse_if_closed_or_held(tx: Transaction, run: StoredRun, lease: Lease) -> None:
    if run.status == "success":
        raise AlreadyDone(
            f"Run {run.key!r} has already succeeded. Use its result, or give new work its own key.",
            result=values.from_json(run.result),
        )
    if run.status == "cancelled":
        raise _cancelled(run)
    if lease.is_live(tx.now):
        raise _busy(run, lease)


def _refuse_if_review_is_needed(tx: Transaction, run: StoredRun) -> None:
    unknown = []
    for found in needing_review(tx, run):
        effect = effects.lock(tx, run.scope, found.key)
        if effect.status_at(tx.now) == "unknown":
            if effect.status == "started":
                effects.lapse(tx, effect)
            unknown.append(effect)
            alerts.sound(tx, run.scope, "unknown_effect", effect.key, str(effects.review_error(effect)))
    if unknown:
        more = f", and {len(unknown) - 1} more" if len(unknown) > 1 else ""
        opening = f"Run {run.key!r} has an unknown effect{more}, so it was not resumed."
        advice = "Resume it with allow_unknown=True, or check"
        raise CommitThenRaise(effects.review_error(unknown[0], opening=opening, check=advice))


def _busy(run: StoredRun, lease: Lease) -> Busy:
    return Busy(
        f"Run {run.key!r} is held by {lease.holder}.",
        holder=str(lease.holder),
        advice="Wait, or if it has hung, run",
        command=scopes.command(run.scope, "release", run.key),
    )


def _cancelled(run: StoredRun) -> Cancelled:
    return Cancelled(
        f"Run {run.key!r} was cancelled. Stop work on it.",
        advice="To allow it again, a person can run",
        command=scopes.command(run.scope, "reopen", run.key),
    )


def _vanished(lease: Lease) -> str:
    return f"its holder, {lease.holder}, vanished"


def _unfinished(left: list[StoredEffect], now: int) -> str:
    named = ", ".join(f"{effect.key!r} ({effect.status_at(now)})" for effect in left[:_KEYS_NAMED])
    more = f" and {len(left) - _KEYS_NAMED} more" if len(left) > _KEYS_NAMED else ""
    return f"it left {named}{more} unfinished. Carry out, drop or resolve each, then enter the run again"
