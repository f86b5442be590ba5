"""Where a run can go from each status: how it is created, entered, ended and stopped."""

from collections.abc import Sequence
from typing import Any

from decklog._effects import plans, records as effect_records, transitions as effect_transitions
from decklog._leases import leases
from decklog._leases.leases import Lease, LeaseRequest
from decklog._limits import room
from decklog._runs import due, endings, records
from decklog._runs.endings import Blocked, Ending
from decklog._runs.records import Failure, HeldRun, RunRecord, RunRow
from decklog._storage import Address, CommitThenRaise, Transaction, scopes, tombstones, values
from decklog._trail import alerts, changes, events
from decklog._trail.changes import Change
from decklog._waits import timers, wakeups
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

_EVENTS_OF_ENDINGS = {"success": "run.succeeded", "waiting": "run.waiting", "failed": "run.failed"}
_ERRORS_KEPT = 20


def create(
    tx: Transaction,
    scope: Address,
    key: str,
    given: str | None,
    reason: str | None,
    *,
    not_before: int | None = None,
    tick: int | None = None,
) -> RunRecord:
    run, lease = records.lock_with_tombstone(tx, scope, key)
    if run is not None and run.stored_row is None:
        return records.to_record(tx, run)  # It was pruned, and its input with it.
    if run is None:
        if lease.fence:
            leases.TABLE.save(tx, lease)
        run = RunRow(
            scope, key, tx.now, input=given, reason=reason, agent=scope.agent, task=records.task_of(key), tick=tick
        )
        due.set_time(tx, run, max(tx.now, not_before or 0))
        scopes.register(tx, scope)
        _change_status(tx, run, "pending", "run.created", reason)
    elif (
        given is not None
        and tick is None
        and values.canonical_json(run.input or "null") != values.canonical_json(given)
    ):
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
        if run.tick is not None:
            _refuse_if_another_tick_is_held(tx, run)
    run.reason = reason or run.reason
    return start_attempt(tx, run, lease, request)


def start_attempt(
    tx: Transaction, run: RunRow, lease: Lease, request: LeaseRequest, *, backoff: Sequence[int] = ()
) -> HeldRun:
    """Only a worker passes `backoff`, and its rules then decide how the attempt ends."""
    leases.grant(tx, lease, request)
    run.attempts, run.paused, run.started_at, run.finished_at = run.attempts + 1, False, tx.now, None
    run.awaits, run.backoff = [], list(backoff)
    if run.is_under_worker:
        run.repeats = {}  # A task starts from the top after each wait, so asking again is no sign of a loop.
    due.forget_waits(tx, run)
    due.set_time(tx, run, None)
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


def finish(
    tx: Transaction, scope: Address, ticket: str, result: str, failure: Failure | None, blocked: Blocked
) -> tuple[RunRow, bool]:
    """End the attempt as the stored state says, and return the run and whether this call made it a success."""
    effect_records.prefetch_open_in_run(tx, scope, leases.name_in_ticket(ticket))
    run, lease = _lock_for_holder(tx, scope, ticket)
    succeeded = False
    if lease.holder is not None:
        leases.release(tx, lease)
        _end_attempt(tx, run, result, failure, blocked)
        succeeded = run.status == "success"
    if run.status == "failed" and failure is None and not run.is_under_worker:
        raise CommitThenRaise(Unfinished(f"Run {run.key!r} has failed: {run.error}"))
    return run, succeeded


def time_out(tx: Transaction, scope: Address, ticket: str, error: str) -> None:
    """End an attempt whose function is still running, as a failure."""
    run, lease = records.lock(tx, scope, leases.name_in_ticket(ticket))
    if run is not None and lease.is_held_with(ticket):
        _fail_without_holder(tx, run, lease, "run.failed", error, run.reason)


def hand_back(tx: Transaction, scope: Address, ticket: str) -> None:
    """End an attempt whose worker is shutting down before its function has returned. That is no failure."""
    run, lease = records.lock(tx, scope, leases.name_in_ticket(ticket))
    if run is not None and lease.is_held_with(ticket):
        _oust(tx, run, lease)
        _end_attempt(tx, run, "null", Failure("its worker shut down before it had ended", cause="shutdown"), {})


def signal(tx: Transaction, scope: Address, key: str, name: str, value: str) -> bool:
    """Keep a signal for the run, and wake it if it waits for that. An attempt that is under way looks when it ends."""
    run, _ = records.lock_existing(tx, scope, key)
    if run.status in ("success", "cancelled") or not timers.store_signal(tx, scope, key, name, value):
        return False
    if run.status == "waiting" and any(wait[:2] == ("signal", name) for wait in run.waits):
        wakeups.wake(tx, scope, key)
    return True


def cancel(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    run, lease = records.lock_existing(tx, scope, key)
    if run.status == "success":
        raise Refused(f"Run {key!r} has already succeeded, so there is nothing to cancel. Its effects stay done.")
    if run.status != "cancelled":
        fail_if_abandoned(tx, run, lease)  # This is the last chance to notice an effect that lost its worker.
        leases.revoke(tx, lease)
        plans.drop_all(tx, scope, key, reason)
        if run.is_under_worker:
            _report_effects_left_open(tx, run)
        due.forget_waits(tx, run)
        room.keep_places(tx, scope, key, ())
        due.set_time(tx, run, None)
        if run.tick is not None:
            due.unblock_ticks(tx, run)
        run.finished_at = tx.now
        _change_status(tx, run, "cancelled", "run.cancelled", reason)
    return records.to_record(tx, run)


def reopen(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    """Let a run be entered again, with no failures counted. Its steps and effects stay as they are.

    A wait for a signal that has timed out begins again, unless the run has acted on that.
    """
    run, lease = records.lock_existing(tx, scope, key)
    if lease.is_live(tx.now):
        raise _busy_error(run, lease)
    if run.stored_row is None:
        scopes.register(tx, scope)
        tombstones.delete(tx, scope, "run", key)
    fail_if_abandoned(tx, run, lease)
    leases.revoke(tx, lease)
    run.failures, run.repeats, run.result, run.finished_at = 0, {}, None, None
    last_sent_at = tx.value("SELECT MAX(sent_at) FROM decklog_effects WHERE scope = ? AND run = ?", scope.id, key)
    uncaught = next((step for attempt, _, _, step in run.errors[-1:] if attempt == run.attempts), None)
    timers.restart_expired(tx, scope, key, last_sent_at, uncaught)
    due.forget_waits(tx, run)
    due.set_time(tx, run, max(tx.now, run.due_at or 0) if run.status == "pending" else tx.now)
    _change_status(tx, run, "failed" if run.status == "failed" else "pending", "run.reopened", reason)
    return records.to_record(tx, run)


def release(tx: Transaction, scope: Address, key: str, reason: str | None) -> RunRecord:
    run, lease = records.lock_existing(tx, scope, key)
    if run.status == "in_progress":
        error = f"its holder, {lease.holder}, was ousted by {tx.actor}"
        _fail_without_holder(tx, run, lease, "run.released", error, reason)
    return records.to_record(tx, run)


def give_up(tx: Transaction, run: RunRow, failure: Failure | None = None) -> None:
    if failure is not None and failure.cause == "final":
        why = f"at once, since another attempt would end the same way: {failure.error.rstrip('.')}"
    else:
        why = f"after {run.failures} failed attempts{f', the last with: {run.error}' if run.error else ''}"
    reopen = scopes.command_line(run.scope, "reopen", run.key)
    mend = "Mend the cause"
    if failure is not None and failure.error.startswith(("Rejected:", "Denied:")):
        lift = "resolve it as not happened" if failure.error.startswith("Rejected:") else "approve it"
        mend = f"To let that effect be sent after all, first {lift}. Mend the cause"
    message = f"Run {run.key!r} was given up {why}. {mend}, then cancel it or run: {reopen}"
    alerts.raise_alert(tx, run.scope, "gave_up", run.key, message)


def _report_effects_left_open(tx: Transaction, run: RunRow) -> None:
    """No worker will recover or poll them any more, so only a person can settle them."""
    for effect in effect_records.open_in_run(tx, run.scope, run.key):
        if effect.status in effect_records.IN_DOUBT:
            error = effect_transitions.review_error(effect, f"Its run {run.key!r} was cancelled, so nothing will ask.")
            kind: alerts.Kind = "unwatched_effect" if effect.status == "accepted" else "unknown_effect"
            alerts.raise_alert(tx, run.scope, kind, effect.key, str(error))


def _end_attempt(tx: Transaction, run: RunRow, result: str, failure: Failure | None, blocked: Blocked) -> None:
    has_called_wait = bool(run.waits)
    ending = endings.decide(tx, run, failure, blocked)
    is_plain_wait = failure is not None and failure.cause == "wait" and (has_called_wait or run.is_under_worker)
    run.error = failure.error if failure and not (is_plain_wait and ending.status == "waiting") else None
    run.interrupted, run.finished_at = False, tx.now
    if ending.status == "success":
        run.result, run.repeats = result, {}
        tx.execute("DELETE FROM decklog_answers WHERE scope = ? AND run = ?", run.scope.id, run.key)
    _leave(tx, run, ending, _EVENTS_OF_ENDINGS[ending.status], run.reason)


def _oust(tx: Transaction, run: RunRow, lease: Lease) -> None:
    """Take the run from a holder that cannot be asked to stop. What it has under way becomes unknown."""
    for found in effect_records.open_in_run(tx, run.scope, run.key):
        if found.status == "started":
            effect = effect_records.lock(tx, run.scope, found.key)
            if effect.status == "started" and effect.attempts[-1].run_ticket == lease.ticket:
                effect_transitions.mark_holder_lost(tx, effect)
    leases.revoke(tx, lease)
    run.interrupted, run.finished_at, run.retried_since = True, tx.now, None


def _fail_without_holder(
    tx: Transaction, run: RunRow, lease: Lease, event: str, error: str, reason: str | None
) -> None:
    # The lease is about to be cleared, and nothing else tells how long its holder had been silent.
    silence = {} if lease.renewed_at is None else {"since_renewal": (tx.now - lease.renewed_at) / values.SECOND}
    _oust(tx, run, lease)
    _leave(tx, run, Ending("failed", Failure(error), endings.review_waits(tx, run)), event, reason, **silence)


def _leave(tx: Transaction, run: RunRow, ending: Ending, event: str, reason: str | None, **detail: Any) -> None:
    """Store how an attempt has ended, and when the next one is due."""
    waits, due_at = ending.waits, ending.due_at
    if ending.failure is not None:
        _count_failure(tx, run, ending.failure)
        # A crash is seldom the run's fault, so it goes on at once. If it crashes again, it rests like any failure.
        is_first_crash = event == "run.interrupted" and run.failures == 1
        due_at = tx.now + (0 if is_first_crash else due.rest_after_failure(run))
    if ending.failure is not None and run.is_given_up:
        waits, due_at = (), None
    elif ending.status == "failed" and waits and records.effects_needing_review(tx, run):
        due_at = None
    due.park(tx, run, waits, due_at)
    if run.tick is not None:
        due.unblock_ticks(tx, run)
    if ending.status == "failed":
        detail["attempt"] = run.attempts
    _change_status(tx, run, ending.status, event, reason, **detail)


def _count_failure(tx: Transaction, run: RunRow, failure: Failure) -> None:
    if run.is_under_worker:
        due.reset_failures_after_progress(tx, run)
    run.error, run.failures = failure.error, run.failures + 1
    run.errors = [*run.errors, (run.attempts, tx.now, failure.error, failure.step)]
    del run.errors[1 : -_ERRORS_KEPT + 1]  # The first error is often the cause of the rest.
    if run.is_under_worker and failure.cause == "final":
        run.max_attempts = run.failures
    if run.is_given_up:
        give_up(tx, run, failure if run.is_under_worker else None)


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


def _refuse_if_another_tick_is_held(tx: Transaction, run: RunRow) -> None:
    tx.lock(*due.ticks_lock(run))
    if (other := due.other_tick_held(tx, run)) is not None:
        raise Busy(
            f"Run {run.key!r} cannot be entered while {other!r}, another tick of its schedule, has a holder.",
            holder=str(leases.read(tx, run.scope, "run", other).holder),
            advice="Wait, or if that has hung, run",
            command=scopes.command_line(run.scope, "release", other),
        )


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
