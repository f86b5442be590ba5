"""Outcomes: what a call, a probe or a person says became of an effect, and how far each is believed."""

from dataclasses import dataclass

from decklog._storage import events, scopes
from decklog._storage.scopes import Address
from decklog._storage.transaction import CommitThenRaise, Transaction
from decklog._work import alerts, effects, intents
from decklog._work.attempts import Attempt, Outcome
from decklog._work.effects import Effect, StoredEffect
from decklog._work.intents import Ask
from decklog._work.recovery import Finding
from decklog.errors import EffectFailed, Refused


@dataclass(frozen=True)
class Report:
    """What an attempt says of itself. `value` is the result or the handle, as JSON."""

    outcome: Outcome
    value: str | None = None
    error: str | None = None
    over: bool = True
    """False if something that it started may still act."""
    sent: bool = True
    """False if it failed before the function was called."""


def report(tx: Transaction, scope: Address, key: str, attempt_id: str, said: Report) -> StoredEffect | None:
    """Record an attempt's outcome, once, whoever holds the run by now (rule 5). `None` if there is no such attempt."""
    effect = effects.lock(tx, scope, key)
    attempt = next((attempt for attempt in effect.attempts if attempt.id == attempt_id), None)
    if attempt is None:
        return None
    if attempt.outcome is None or (attempt.outcome == "accepted" and said.outcome in ("done", "failed")):
        attempt.outcome, effect.over_mark = said.outcome, None
        if said.over and attempt.over_at is None:
            attempt.over_at = tx.now
        if said.outcome == "done":
            _succeed(tx, effect, attempt, said)
        else:
            _fall_short(tx, effect, attempt, said)
    return effect


def beat(tx: Transaction, scope: Address, key: str, attempt_id: str) -> bool:
    """Renew an attempt's lease, and return whether it is still the one under way."""
    effect = _lock_if_current(tx, scope, key, attempt_id)
    if effect is not None:
        effect.attempts[-1].expires_at = tx.now + effect.attempts[-1].duration
        effects.TABLE.save(tx, effect)
    return effect is not None


def abandon(tx: Transaction, scope: Address, key: str, attempt_id: str) -> None:
    """The caller has stopped waiting for a call that may go on. The attempt is not over, and can still report."""
    if (effect := _lock_if_current(tx, scope, key, attempt_id)) is not None:
        effect.error = "its caller was cancelled while the call was under way"
        effects.move(tx, effect, "unknown", attempt=effect.attempts[-1].number, cause="cancelled")


def weigh(tx: Transaction, scope: Address, key: str, asked: Ask, found: Finding) -> StoredEffect | None:
    """Apply a probe's finding. Returns `None` if the effect changed while the probe ran, so that it does not count."""
    effect = effects.lock(tx, scope, key)
    if found.answer == "happened" and effect.status != effects.NEW:
        if effect.status != "done" or effect.vouched:
            _confirm(tx, effect, found.value, by="probe")
        return effect
    if effect.version != asked.version:
        return None
    if found.answer == "unclear":
        intents.needs_review(tx, effect, f"Its probe gave no answer: {found.value}.")
    if found.answer == "pending":
        _note_pending(tx, effect, found.value)
        return effect
    if asked.wait is None:
        intents.needs_review(
            tx, effect, "Its probe found nothing, but its worker is not known to have stopped, and may yet act."
        )
    reason = found.value or "its probe found no trace of it"
    if found.answer == "failed":
        _count_refusal(effect)
    _clear(tx, effect, reason, effect.reason, by="probe")
    if found.answer == "failed":
        raise CommitThenRaise(EffectFailed(f"Effect {key!r} failed: {reason}. It may be called again.", reason=reason))
    return effect


def say_happened(
    tx: Transaction, scope: Address, key: str, version: int, result: str | None, reason: str | None
) -> Effect:
    effect = effects.lock_for_decision(tx, scope, key, version)
    alerts.settle(tx, scope, key, alerts.OF_EFFECTS)
    if effect.status != "done" or effect.vouched:
        for attempt in effect.doubtful:
            attempt.over_since(tx.now)  # Notes a death while its proof is still on disk, in case this is taken back.
        effect.result, effect.vouched, effect.error = result, True, None
        effects.decide(tx, effect, "done", reason, by="person")
    else:
        events.record(tx, scope, "effect.acknowledged", key, run=effect.run, reason=reason)
    return effects.record(effect, tx.now)


def say_not_happened(
    tx: Transaction, scope: Address, key: str, version: int, worker_stopped: bool, reason: str | None
) -> Effect:
    effect = effects.lock_for_decision(tx, scope, key, version)
    if effect.status == "done" and not effect.vouched:
        raise Refused(f"Effect {key!r} is done, as a call or a probe confirmed. To undo it, use an effect of its own.")
    if effect.status not in (*effects.UNDER_WAY, "done", "failed"):
        raise Refused(f"Effect {key!r} is {effect.status} and has not been sent. Deny it, or cancel its run.")
    acting = [attempt for attempt in effect.doubtful if attempt.over_since(tx.now) is None]
    if acting and not worker_stopped:  # Rule 3.
        options = ("--not-happened", "--worker-stopped", "--version", str(effect.version))
        raise Refused(
            f"Effect {key!r} may yet happen: its worker, {acting[-1].holder}, is not known to have stopped.",
            advice="Stop it, check the outside system again, then run",
            command=scopes.command(scope, "resolve", key, *options),
        )
    if effect.status != "failed":
        _clear(tx, effect, f"{tx.actor} said that it did not happen", reason, by="person", worker_stopped=bool(acting))
    return effects.record(effect, tx.now)


def _succeed(tx: Transaction, effect: StoredEffect, attempt: Attempt, said: Report) -> None:
    if effect.status == "done" and not effect.vouched:
        _note_late(tx, effect, attempt)
    else:
        _confirm(tx, effect, said.value, attempt=attempt.number)
    # Someone vouched that this attempt was over when it was not, and another was sent on their word.
    later = [other for other in effect.attempts if other.number > attempt.number and other.outcome != "failed"]
    had_this_token = effect.token_at is not None and effect.token_at <= attempt.expires_at - attempt.duration
    same_token = had_this_token and all(other.recover == attempt.recover for other in later)
    if attempt.cleared and later and not same_token:
        command = scopes.command(effect.scope, "resolve", effect.key, "--happened", "--version", str(effect.version))
        message = (
            f"Effect {effect.key!r} may have happened twice: attempt {attempt.number} succeeded after it had been "
            f"written off and sent again. Undo any duplicate, then run: {command}"
        )
        alerts.sound(tx, effect.scope, "duplicate_effect", effect.key, message)


def _fall_short(tx: Transaction, effect: StoredEffect, attempt: Attempt, said: Report) -> None:
    open_to_it: tuple[str, ...] = ("started", "unknown")
    if said.outcome != "failed":
        open_to_it += ("failed",)  # It was written off too soon.
    elif effect.status == "accepted":
        open_to_it += () if effect.doubtful else ("accepted",)
    if attempt is not effect.attempts[-1] or effect.status not in open_to_it:
        _note_late(tx, effect, attempt)
        return
    attempt.cleared = False
    status = "unknown" if said.outcome == "failed" and effect.doubtful else said.outcome  # Rule 4.
    if status == said.outcome:
        effect.error, effect.handle = said.error, said.value
        if status == "failed" and said.sent:
            _count_refusal(effect)
    else:
        effect.error = f"an earlier attempt is in doubt, though the last failed with {said.error}"
    effects.move(tx, effect, status, attempt=attempt.number)


def _count_refusal(effect: StoredEffect) -> None:
    if effect.token is not None:
        effect.refusals = (effect.refusals or 0) + 1


def _confirm(tx: Transaction, effect: StoredEffect, result: str | None, **detail: object) -> None:
    effect.result, effect.vouched, effect.error = result, False, None
    effects.move(tx, effect, "done", **detail)


def _clear(tx: Transaction, effect: StoredEffect, error: str, reason: str | None, **detail: object) -> None:
    for attempt in effect.attempts:
        attempt.cleared = True
    effect.result, effect.vouched, effect.handle, effect.error = None, False, None, error
    effects.decide(tx, effect, "failed", reason, **detail)


def _note_pending(tx: Transaction, effect: StoredEffect, handle: str | None) -> None:
    handle = handle or effect.handle
    if effect.status == "accepted" and handle == effect.handle:
        alerts.settle(tx, effect.scope, effect.key, alerts.OF_A_STATUS)
    else:
        effect.handle, effect.error = handle, None
        effects.move(tx, effect, "accepted", by="probe")


def _note_late(tx: Transaction, effect: StoredEffect, attempt: Attempt) -> None:
    effects.TABLE.save(tx, effect)
    kind = "effect.late_outcome"
    events.record(tx, effect.scope, kind, effect.key, run=effect.run, attempt=attempt.number, outcome=attempt.outcome)


def _lock_if_current(tx: Transaction, scope: Address, key: str, attempt_id: str) -> StoredEffect | None:
    effect = effects.lock(tx, scope, key)
    return effect if effect.status == "started" and effect.attempts[-1].id == attempt_id else None
