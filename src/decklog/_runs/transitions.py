"""Where a run can go from each status: how it is created, entered, ended and stopped."""

from typing import Any

from decklog._effects import plans, records as effect_records, transitions as effect_transitions
from decklog._effects.records import EffectRow
from decklog._leases import leases
from decklog._leases.leases import Lease, LeaseRequest
from decklog._runs import records
from decklog._runs.records import Failure, HeldRun, RunRecord, RunRow
from decklog._storage import Address, CommitThenRaise, Transaction, scopes, tombstones, values
from decklog._trail import alerts, changes, events
from decklog._trail.changes import Change
from decklog.errors import AlreadyDone, Busy, Cancelled, LeaseLost, Refused, Unfinished

# Every stored status, and where a run can go from it.
TRANSITIONS: dict[str, tuple[str, ...]] = {
    "pending": ("in_progress", "cancelled"),
    "in_progress": ("success", "waiting", "failed", "cancelled"),
    "waiting": ("in_progress", "cancelled", "pending"),
    "failed": ("in_progress", "cancelled"),
    "success": ("pending",),
    "cancelled": ("pending",),
}

# The extra status is never stored. A failed run reads so for as long as one of its effects needs a person.
STATUSES = (*TRANSITIONS, "failed_with_side_effects")

_KEEPS_WAITING = (*effect_records.APPROVAL_STATUSES, "accepted")
_UNFINISHED = ("planned", "started", "unknown")
_KEYS_NAMED = 10
_ERRORS_KEPT = 20


def create(tx: Transaction, scope: Address, key: str, given: str | None, reason: str | None) -> RunRecord:
    run, lease = records.lock_with_tombstone(tx, scope, key)
    if run is not None and run.stored_row is None:
        return records.to_record(tx, run)  # It was pruned, and its input with it.
    if run is None:
        if lease.fence:
            leases.TABLE.save(tx, lease)
        run = RunRow(scope, key, tx.now, input=given, reason=reason)
        scopes.register(tx, scope)
        _change_status(tx, run, "pending", "run.created", reason)
    elif given is not None and values.canonical_json(run.input or "null") != values.canonical_json(given):
        raise Refused(f"Run {key!r} already exists, with other input. Give different work its own key.")
    return records.to_record(tx, run)


def enter(
    tx: Transaction, scope: Address, key: str, request: LeaseRequest, *, allow_unknown: bool, reason: str | None
) -> HeldRun:
    run, lease = records.lock_with_tombstone(tx, scope, key)
    if run is None:
        run = RunRow(scope, key, tx.now)
        scopes.register(tx, scope)
    elif lease.is_held_with(request.ticket(key)):
        return HeldRun(run, lease, request.ticket(key))  # The commit that was in doubt had gone through.
    else:
        _refuse_if_closed_or_held(tx, run, lease)
        fail_if_abandoned(tx, run, lease)
        if run.status == "failed" and not allow_unknown:
            _refuse_if_review_is_needed(tx, run)
    run.reason = reason or run.reason
    return start_attempt(tx, run, lease, request)


def start_attempt(tx: Transaction, run: RunRow, lease: Lease, request: LeaseRequest) -> HeldRun:
    leases.grant(tx, lease, request)
    run.attempts, run.paused, run.started_at, run.finished_at = run.attempts + 1, False, tx.now, None
    run.awaits = []
    _change_status(tx, run, "in_progress", "run.started", run.reason, attempt=run.attempts, fence=lease.fence)
    return HeldRun(run, lease, request.ticket(run.key))


def fail_if_abandoned(tx: Transaction, run: RunRow, lease: Lease) -> None:
    """Store that a run has failed, if its holder is gone."""
    if run.status == "in_progress" and not lease.is_live(tx.now):
        _fail_without_holder(tx, run, lease, "run.interrupted", records.vanished_message(lease), None)


def check_held(tx: Transaction, scope: Address, ticket: str) -> HeldRun:
    """Raise unless the ticket still holds its run, and keep it so until the transaction ends (rule 7)."""
    run, lease = _lock_for_holder(tx, scope, ticket)
    if lease.holder is None:
        raise Refused(f"This attempt at run {run.key!r} has ended, as {run.status}. Enter the run again to go on.")
    leases.touch(tx, lease)
    return HeldRun(run, lease, ticket)


def lock_held(tx: Transaction, scope: Address, ticket: str) -> RunRow:
    """Check the ticket as `check_held` does, and return the run alone."""
    return check_held(tx, scope, ticket).run


def pause(tx: Transaction, scope: Address, ticket: str, reason: str | None) -> None:
    run = check_held(tx, scope, ticket).run
    run.paused = True
    records.TABLE.save(tx, run)
    events.record(tx, scope, "run.paused", run.key, run=run.key, reason=reason)


def finish(tx: Transaction, scope: Address, ticket: str, result: str, failure: Failure | None) -> tuple[RunRow, bool]:
    """End the attempt as the stored state says, and return the run and whether this call made it a success."""
    run, lease = _lock_for_holder(tx, scope, ticket)
    succeeded = False
    if lease.holder is not None:
        leases.release(tx, lease)
        succeeded = _end_attempt(tx, run, result, failure)
    if run.status == "failed" and failure is None:
        raise CommitThenRaise(Unfinished(f"Run {run.key!r} has failed: {run.error}"))
    return run, succeeded


def cancel(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    run, lease = records.lock_existing(tx, scope, key)
    if run.status == "success":
        raise Refused(f"Run {key!r} has already succeeded, so there is nothing to cancel. Its effects stay done.")
    if run.status != "cancelled":
        fail_if_abandoned(tx, run, lease)  # This is the last chance to notice an effect that lost its worker.
        leases.revoke(tx, lease)
        plans.drop_all(tx, scope, key, reason)
        run.finished_at = tx.now
        _change_status(tx, run, "cancelled", "run.cancelled", reason)
    return records.to_record(tx, run)


def reopen(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    """Let a run be entered again, with no failures counted. Its steps and effects stay as they are."""
    run, lease = records.lock_existing(tx, scope, key)
    if lease.is_live(tx.now):
        raise _busy_error(run, lease)
    if run.stored_row is None:
        scopes.register(tx, scope)
        tombstones.delete(tx, scope, "run", key)
    fail_if_abandoned(tx, run, lease)
    leases.revoke(tx, lease)
    run.failures, run.repeats, run.result, run.finished_at = 0, {}, None, None
    _change_status(tx, run, "failed" if run.status == "failed" else "pending", "run.reopened", reason)
    return records.to_record(tx, run)


def release(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    run, lease = records.lock_existing(tx, scope, key)
    if run.status == "in_progress":
        error = f"its holder, {lease.holder}, was ousted by {tx.actor}"
        _fail_without_holder(tx, run, lease, "run.released", error, reason)
    return records.to_record(tx, run)


def give_up(tx: Transaction, run: RunRow) -> None:
    message = (
        f"Run {run.key!r} was given up after {run.failures} failed attempts"
        f"{f', the last with: {run.error}' if run.error else ''}. Mend the cause, then cancel it or run: "
        f"{scopes.command_line(run.scope, 'reopen', run.key)}"
    )
    alerts.raise_alert(tx, run.scope, "gave_up", run.key, message)


def _end_attempt(tx: Transaction, run: RunRow, result: str, failure: Failure | None) -> bool:
    """Decide from the run's effects whether it waits, fails or succeeds, and return whether it succeeded."""
    open_effects = records.open_effects(tx, run)
    unfinished = [effect for effect in open_effects if _is_unfinished(effect)]
    awaited = [effect for effect in open_effects if effect.status in _KEEPS_WAITING]
    run.interrupted, run.error, run.finished_at = False, failure.error if failure else None, tx.now
    run.awaits = [effect.key for effect in awaited]
    if run.paused or awaited:
        # If every approval is granted, the failure counts, or `runs.next` would retry the run for ever.
        is_free_to_go = not run.paused and all(effect.status == "approved" for effect in awaited)
        if failure is not None and not failure.is_wait and is_free_to_go:
            _count_failure(tx, run, failure)
        _change_status(tx, run, "waiting", "run.waiting", run.reason)
    elif failure is not None or unfinished:
        _fail(tx, run, "run.failed", failure or Failure(_unfinished_message(unfinished, tx.now)), run.reason)
    else:
        run.result, run.repeats = result, {}
        tx.execute("DELETE FROM decklog_answers WHERE scope = ? AND run = ?", run.scope.id, run.key)
        _change_status(tx, run, "success", "run.succeeded", run.reason)
    return run.status == "success"


def _is_unfinished(effect: EffectRow) -> bool:
    return effect.status in _UNFINISHED or (effect.status == "failed" and effect.is_expected)


def _fail_without_holder(
    tx: Transaction, run: RunRow, lease: Lease, event: str, error: str, reason: str | None
) -> None:
    for found in effect_records.open_in_run(tx, run.scope, run.key):
        if found.status == "started":
            effect = effect_records.lock(tx, run.scope, found.key)
            if effect.status == "started" and effect.attempts[-1].run_ticket == lease.ticket:
                effect_transitions.mark_holder_lost(tx, effect)
    leases.revoke(tx, lease)
    run.interrupted, run.finished_at = True, tx.now
    _fail(tx, run, event, Failure(error), reason)


def _fail(tx: Transaction, run: RunRow, event: str, failure: Failure, reason: str | None) -> None:
    run.error = failure.error
    _count_failure(tx, run, failure)
    _change_status(tx, run, "failed", event, reason, attempt=run.attempts)


def _count_failure(tx: Transaction, run: RunRow, failure: Failure) -> None:
    run.failures += 1
    run.errors = [*run.errors, (run.attempts, tx.now, failure.error, failure.step)]
    del run.errors[1 : -_ERRORS_KEPT + 1]  # The first error is often the cause of the rest.
    if run.max_attempts is not None and run.failures >= run.max_attempts:
        give_up(tx, run)


def _change_status(tx: Transaction, run: RunRow, status: str, event: str, reason: str | None, **detail: Any) -> None:
    if status != run.status and status not in TRANSITIONS[run.status]:
        raise AssertionError(f"a run cannot go from {run.status} to {status}")
    before, run.status = run.status, status
    records.TABLE.save(tx, run)
    changes.record(tx, Change("run", run.scope, run.key, before, status, event, run.key, reason, detail))


def _lock_for_holder(tx: Transaction, scope: Address, ticket: str) -> tuple[RunRow, Lease]:
    key = leases.name_in_ticket(ticket)
    run, lease = records.lock(tx, scope, key)
    if run is not None and run.status == "cancelled":
        raise _cancelled_error(run)
    if run is None or lease.ticket != ticket:
        raise LeaseLost(
            f"Run {key!r} is no longer held by this worker: it was released or taken over. Stop work on it."
        )
    return run, lease


def _refuse_if_closed_or_held(tx: Transaction, run: RunRow, lease: Lease) -> None:
    if run.status == "success":
        raise AlreadyDone(
            f"Run {run.key!r} has already succeeded. Use its result, or give new work its own key.",
            result=values.from_json(run.result),
        )
    if run.status == "cancelled":
        raise _cancelled_error(run)
    if lease.is_live(tx.now):
        raise _busy_error(run, lease)


def _refuse_if_review_is_needed(tx: Transaction, run: RunRow) -> None:
    unknown = []
    for found in records.effects_needing_review(tx, run):
        effect = effect_records.lock(tx, run.scope, found.key)
        if effect.status_at(tx.now) == "unknown":
            if effect.status == "started":
                effect_transitions.mark_holder_lost(tx, effect)
            unknown.append(effect)
            message = str(effect_transitions.review_error(effect))
            alerts.raise_alert(tx, run.scope, "unknown_effect", effect.key, message)
    if unknown:
        more = f", and {len(unknown) - 1} more" if len(unknown) > 1 else ""
        opening = f"Run {run.key!r} has an unknown effect{more}, so it was not resumed."
        advice = "Resume it with allow_unknown=True, or check"
        raise CommitThenRaise(effect_transitions.review_error(unknown[0], opening=opening, check=advice))


def _busy_error(run: RunRow, lease: Lease) -> Busy:
    return Busy(
        f"Run {run.key!r} is held by {lease.holder}.",
        holder=str(lease.holder),
        advice="Wait, or if it has hung, run",
        command=scopes.command_line(run.scope, "release", run.key),
    )


def _cancelled_error(run: RunRow) -> Cancelled:
    return Cancelled(
        f"Run {run.key!r} was cancelled. Stop work on it.",
        advice="To allow it again, a person can run",
        command=scopes.command_line(run.scope, "reopen", run.key),
    )


def _unfinished_message(open_effects: list[EffectRow], now: int) -> str:
    named = ", ".join(f"{effect.key!r} ({effect.status_at(now)})" for effect in open_effects[:_KEYS_NAMED])
    more = f" and {len(open_effects) - _KEYS_NAMED} more" if len(open_effects) > _KEYS_NAMED else ""
    return f"it left {named}{more} unfinished. Carry out, drop or resolve each, then enter the run again"
