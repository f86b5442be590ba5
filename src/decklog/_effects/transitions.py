"""Where an effect can go from each status, and how far the outcome that an attempt reports is believed."""

from typing import Any, NamedTuple, NoReturn

from decklog._effects import records
from decklog._effects.records import Attempt, EffectRow, OutcomeKind
from decklog._leases import claims
from decklog._limits import ledger
from decklog._runtime import exceptions, monotonic
from decklog._state import readings
from decklog._storage import Address, CommitThenRaise, Transaction, scopes, values
from decklog._trail import alerts, changes, events
from decklog._trail.changes import Change
from decklog._waits import wakeups
from decklog.errors import InvalidInput, NeedsReview, Rejected

# A probe that is always asked can find, in any status before sending, an attempt that the store has forgotten.
_FOUND = ("done", "accepted", "unknown")

# Every status, and where an effect can go from it. A person may say that any effect happened, and take that back.
TRANSITIONS: dict[str, tuple[str, ...]] = {
    records.NEW: ("planned", "awaiting_approval", "started", "dropped", *_FOUND),
    "planned": ("planned", "awaiting_approval", "started", "dropped", *_FOUND),
    "dropped": ("planned", "awaiting_approval", "started", *_FOUND),
    "awaiting_approval": ("approved", "denied", "dropped", *_FOUND),
    "approved": ("approved", "awaiting_approval", "denied", "started", "dropped", *_FOUND),
    "denied": ("approved", "awaiting_approval", *_FOUND),
    "started": ("done", "failed", "rejected", "unknown", "accepted"),
    "accepted": ("done", "failed", "rejected", "accepted"),
    "unknown": ("done", "failed", "rejected", "unknown", "accepted", "started"),
    "failed": ("failed", "planned", "awaiting_approval", "denied", "started", "dropped", *_FOUND),
    "rejected": ("failed", "awaiting_approval", "started", *_FOUND),
    "done": ("done", "failed", "unknown"),
}
STATUSES = tuple(status for status in TRANSITIONS if status != records.NEW)


class Outcome(NamedTuple):
    """How an attempt ended, as its worker reports it. `value` is the result or the handle, as JSON."""

    kind: OutcomeKind
    value: str | None = None
    error: str | None = None
    over: bool = True
    """This is false if a process that the attempt started may still act."""
    sent: bool = True
    """This is false if the attempt failed before the function was called."""
    final: bool = False
    """Whether it failed in such a way that asking again will not help."""


def change_status(tx: Transaction, effect: EffectRow, status: str, **detail: Any) -> None:
    """Change the status as part of the agent's work, so that the trail gives the agent's own reason."""
    change_status_with_reason(tx, effect, status, effect.reason, **detail)


def change_status_with_reason(
    tx: Transaction, effect: EffectRow, status: str, reason: str | None, **detail: Any
) -> None:
    """Change the status for this reason, and bring the effect's readings, spending and claim into line."""
    before = effect.status
    if status not in TRANSITIONS[before]:
        raise AssertionError(f"an effect cannot go from {before} to {status}")
    if before == records.NEW and effect.run is None:  # Inside a run, the scope is registered already.
        scopes.register(tx, effect.scope)
    if effect.invalidates and (before in records.UNDER_WAY or status in (*records.UNDER_WAY, "done")):
        readings.invalidate(tx, effect.scope, effect.key, effect.invalidates, starting=status == "started")
    if effect.spends:
        _update_spending(tx, effect, is_spent=status in (*records.UNDER_WAY, "done"))
    if effect.holds is not None and status not in records.UNDER_WAY:
        claims.release_for_effect(tx, effect.scope, effect.holds, effect.key)
        if detail.get("by") != "person":  # A person's word can be taken back, and the claim with it.
            effect.holds = None
    if status in records.UNDER_WAY and before not in records.UNDER_WAY:
        effect.sent_at = tx.now
    effect.status, effect.version, effect.updated_at = status, effect.version + 1, tx.now
    _store_change(tx, effect, before, reason, detail)


def mark_holder_lost(tx: Transaction, effect: EffectRow) -> None:
    """Store that a started effect has lost its holder. It already read as unknown, so its version and time stay."""
    attempt = effect.attempts[-1]
    effect.status = "unknown"
    effect.error = f"its worker, {attempt.holder}, was lost before it reported back"
    attempt.over_since(tx.now)
    _store_change(tx, effect, "started", None, {"attempt": attempt.number, "cause": "holder_lost"})


def review_error(effect: EffectRow, obstacle: str = "", *, opening: str = "", check: str = "Check") -> NeedsReview:
    """The error for an effect that only a person can settle."""
    if effect.status == "accepted":
        state = f"Effect {effect.key!r} was accepted, and its end has not been seen."
    else:
        state = f"Effect {effect.key!r} may or may not have happened: {effect.error}."
    return NeedsReview(
        " ".join(filter(None, [opening, state, obstacle])),
        advice=f"{check} the outside system, then run this, or the same with --not-happened",
        command=effect.command("resolve", "--happened"),
    )


def record_change(tx: Transaction, effect: EffectRow, before: str, reason: str | None, detail: dict[str, Any]) -> None:
    after, event = effect.status, f"effect.{effect.status}"
    changes.record(tx, Change("effect", effect.scope, effect.key, before, after, event, effect.run, reason, detail))


def _update_spending(tx: Transaction, effect: EffectRow, *, is_spent: bool) -> None:
    """Give back what did not happen. What turns out to have happened after all is spent, with room or without."""
    if is_spent == (effect.spending is not None):
        return
    ledger.lock(tx, effect.scope)
    if effect.spending is not None:
        ledger.give_back(tx, effect.scope, effect.spending, effect.spends)
    effect.spending = ledger.spend(tx, effect.scope, effect.spends) if is_spent else None


def _store_change(tx: Transaction, effect: EffectRow, before: str, reason: str | None, detail: dict[str, Any]) -> None:
    in_doubt = effect.status in records.IN_DOUBT
    if not in_doubt or any(attempt.over_at is None for attempt in effect.attempts_in_doubt):
        effect.over_mark = None
    elif effect.over_mark is None:
        effect.over_mark = monotonic.mark()
    if effect.awaited and effect.status not in records.BLOCKING:
        effect.awaited = False
        wakeups.wake_waiters(tx, effect.scope, effect.key)
    records.TABLE.save(tx, effect)
    record_change(tx, effect, before, reason, detail)
    if effect.status == "unknown" and not effect.can_recover:
        alerts.raise_alert(tx, effect.scope, "unknown_effect", effect.key, str(review_error(effect)))


def raise_needs_review(tx: Transaction, effect: EffectRow, obstacle: str = "") -> NoReturn:
    error = review_error(effect, obstacle)
    records.TABLE.save(tx, effect)
    kind: alerts.Kind = "unwatched_effect" if effect.status == "accepted" else "unknown_effect"
    alerts.raise_alert(tx, effect.scope, kind, effect.key, str(error))
    raise CommitThenRaise(error)


def record_outcome(tx: Transaction, scope: Address, key: str, attempt_id: str, outcome: Outcome) -> EffectRow | None:
    """Record an attempt's outcome, once, whoever holds the run by now (rule 5). Return `None` for an unknown id."""
    effect = records.lock(tx, scope, key)
    attempt = next((attempt for attempt in effect.attempts if attempt.id == attempt_id), None)
    if attempt is None:
        return None
    if attempt.outcome is None or (attempt.outcome == "accepted" and outcome.kind in ("done", "failed")):
        attempt.outcome, effect.over_mark = outcome.kind, None
        if outcome.over and attempt.over_at is None:
            attempt.over_at = tx.now
        if outcome.kind == "done":
            _record_success(tx, effect, attempt, outcome)
        else:
            _record_other_outcome(tx, effect, attempt, outcome)
    return effect


def renew_attempt(tx: Transaction, scope: Address, key: str, attempt_id: str) -> bool:
    """Renew an attempt's lease, and return whether it is still the one under way."""
    effect = _lock_if_current(tx, scope, key, attempt_id)
    if effect is not None:
        effect.attempts[-1].expires_at = tx.now + effect.attempts[-1].duration
        records.TABLE.save(tx, effect)
    return effect is not None


def abandon_attempt(tx: Transaction, scope: Address, key: str, attempt_id: str) -> None:
    """The caller has stopped waiting for a call that may go on. The attempt is not over, and can still report."""
    if (effect := _lock_if_current(tx, scope, key, attempt_id)) is not None:
        effect.error = "its caller was cancelled while the call was under way"
        change_status(tx, effect, "unknown", attempt=effect.attempts[-1].number, cause="cancelled")


def _record_success(tx: Transaction, effect: EffectRow, attempt: Attempt, outcome: Outcome) -> None:
    if effect.status == "done" and not effect.vouched:
        _record_late_outcome(tx, effect, attempt)
    else:
        mark_done(tx, effect, outcome.value, attempt=attempt.number)
    # If a person wrongly said that this attempt was over, another may have been sent on their word.
    later = [other for other in effect.attempts if other.number > attempt.number and other.outcome != "failed"]
    had_this_token = effect.token_at is not None and effect.token_at <= attempt.expires_at - attempt.duration
    same_token = had_this_token and all(other.recover == attempt.recover for other in later)
    if attempt.cleared and later and not same_token:
        command = effect.command("resolve", "--happened")
        message = (
            f"Effect {effect.key!r} may have happened twice: attempt {attempt.number} succeeded after it had been "
            f"written off and sent again. Undo any duplicate, then run: {command}"
        )
        alerts.raise_alert(tx, effect.scope, "duplicate_effect", effect.key, message)


def _record_other_outcome(tx: Transaction, effect: EffectRow, attempt: Attempt, outcome: Outcome) -> None:
    allowed_from: tuple[str, ...] = ("started", "unknown")
    if outcome.kind != "failed":
        allowed_from += ("failed",)  # A person said too soon that it had not happened.
    elif effect.status == "accepted":
        allowed_from += () if effect.attempts_in_doubt else ("accepted",)
    if attempt is not effect.attempts[-1] or effect.status not in allowed_from:
        _record_late_outcome(tx, effect, attempt)
        return
    attempt.cleared = False
    status: str = "unknown" if outcome.kind == "failed" and effect.attempts_in_doubt else outcome.kind  # Rule 4.
    if status == outcome.kind:
        effect.error, effect.handle = outcome.error, outcome.value
        if status == "failed" and outcome.sent:
            count_refusal(effect)
        if outcome.final:
            status, effect.rejections = "rejected", [*effect.rejections, (effect.args or "{}", outcome.error)]
    else:
        effect.error = f"an earlier attempt is in doubt, though the last failed with {outcome.error}"
    change_status(tx, effect, status, attempt=attempt.number)
    if outcome.final and status == "unknown":  # Sending it again cannot settle the doubt, so a person must.
        alerts.raise_alert(tx, effect.scope, "unknown_effect", effect.key, str(review_error(effect)))


def rejected_error(key: str, error: str | None) -> Rejected:
    message = f"Effect {key!r} was rejected, and did not happen: {error}. Do not try it again with these arguments."
    return Rejected(message, reason=error or "")


def count_refusal(effect: EffectRow) -> None:
    """Note that the callee has refused the token for certain, for `Token(new_after_failure=True)`."""
    if effect.token is not None:
        effect.refusals = (effect.refusals or 0) + 1


def mark_done(tx: Transaction, effect: EffectRow, result: str | None, **detail: object) -> None:
    """Mark the effect as done, on the word of its function or its probe."""
    effect.result, effect.vouched, effect.error = result, False, None
    change_status(tx, effect, "done", **detail)


def mark_not_happened(tx: Transaction, effect: EffectRow, error: str, reason: str | None, **detail: object) -> None:
    """Mark the effect as failed, since a probe or a person has found that none of its attempts took effect."""
    for attempt in effect.attempts:
        attempt.cleared = True
    effect.result, effect.vouched, effect.handle, effect.error = None, False, None, error
    change_status_with_reason(tx, effect, "failed", reason, **detail)


def _record_late_outcome(tx: Transaction, effect: EffectRow, attempt: Attempt) -> None:
    records.TABLE.save(tx, effect)
    kind = "effect.late_outcome"
    events.record(tx, effect.scope, kind, effect.key, run=effect.run, attempt=attempt.number, outcome=attempt.outcome)


def _lock_if_current(tx: Transaction, scope: Address, key: str, attempt_id: str) -> EffectRow | None:
    effect = records.lock(tx, scope, key)
    return effect if effect.status == "started" and effect.attempts[-1].id == attempt_id else None


def encode_result(key: str, result: Any) -> tuple[str | None, InvalidInput | None]:
    """The result as JSON, or else the error to raise once it is on record that the effect happened."""
    try:
        return values.result_to_json(result, "result"), None
    except InvalidInput as error:
        if error.__context__ is not None and exceptions.is_interruption(error.__context__):
            raise error.__context__ from None
        message = f"Effect {key!r} happened and will not be repeated, but keeps no result. {error.problem}"
        return None, InvalidInput(message)
