"""A person's decisions on an effect: approving it, denying it, and saying whether it happened."""

from contextlib import suppress

from decklog._effects import records, transitions
from decklog._effects.records import Attempt, Effect, EffectRow
from decklog._leases import claims
from decklog._leases.leases import LeaseRequest
from decklog._storage import Address, Transaction, values
from decklog._trail import alerts, events
from decklog.errors import Busy, Refused

_SAID_NOT_HAPPENED = "said that it did not happen"


def approve(tx: Transaction, scope: Address, key: str, version: int, ttl: int | None, reason: str | None) -> Effect:
    effect = records.lock_for_decision(tx, scope, key, version)
    if effect.status not in (*records.APPROVAL_STATUSES, "denied"):
        raise _nothing_to_decide(tx, effect)
    effect.approval, effect.approved_until = "granted", None if ttl is None else tx.now + ttl
    effect.denials = [denial for denial in effect.denials if denial[0] != effect.args]
    effect.error = None
    transitions.change_status_with_reason(tx, effect, "approved", reason)
    return records.to_effect(effect, tx.now)


def deny(tx: Transaction, scope: Address, key: str, version: int | None, reason: str | None) -> Effect:
    """Refuse a request, or take back an approval that has not been used."""
    effect = records.lock_for_decision(tx, scope, key, version)
    if effect.status in records.APPROVAL_STATUSES or (effect.status == "failed" and effect.approval == "granted"):
        void_approval(effect)
        effect.denials.append((str(effect.args), reason))
        effect.error = reason
        transitions.change_status_with_reason(tx, effect, "denied", reason)
    elif effect.status != "denied":
        raise _nothing_to_decide(tx, effect)
    return records.to_effect(effect, tx.now)


def withdraw_approval(tx: Transaction, scope: Address, key: str, version: int, reason: str | None) -> Effect:
    """Take back an approval without denying the effect, so that its next attempt waits for a new one."""
    effect = records.lock_for_decision(tx, scope, key, version)
    if effect.approval != "granted" or effect.status == "done":
        raise Refused(f"Effect {key!r} is {effect.status_at(tx.now)}, and has no approval to withdraw.")
    void_approval(effect)
    if effect.status in ("approved", "failed"):
        transitions.change_status_with_reason(tx, effect, "awaiting_approval", reason, cause="approval_withdrawn")
    else:
        records.TABLE.save(tx, effect)
        events.record(tx, scope, "effect.approval_withdrawn", key, run=effect.run, reason=reason)
    return records.to_effect(effect, tx.now)


def withdraw_denial(tx: Transaction, scope: Address, key: str, version: int, reason: str | None) -> Effect:
    effect = records.lock_for_decision(tx, scope, key, version)
    if effect.status != "denied":
        raise Refused(f"Effect {key!r} is {effect.status_at(tx.now)}, so it has no denial to take back.")
    effect.denials, effect.error = [denial for denial in effect.denials if denial[0] != effect.args], None
    transitions.change_status_with_reason(tx, effect, "awaiting_approval", reason, cause="denial_withdrawn")
    return records.to_effect(effect, tx.now)


def void_approval(effect: EffectRow) -> None:
    """Take away any approval. The effect still requires one, so that no later call can do without."""
    if effect.approval is not None:
        effect.approval, effect.approved_until = "required", None


def _nothing_to_decide(tx: Transaction, effect: EffectRow) -> Refused:
    return Refused(
        f"Effect {effect.key!r} is {effect.status_at(tx.now)}, so it has no request to approve or deny.",
        advice="See what is waiting with",
        command="decklog status",
    )


def resolve_happened(
    tx: Transaction, scope: Address, key: str, version: int, result: str | None, reason: str | None
) -> Effect:
    effect = records.lock_for_decision(tx, scope, key, version)
    alerts.settle(tx, scope, key, alerts.EFFECT_KINDS)
    if effect.status != "done" or effect.vouched:
        for attempt in effect.attempts_in_doubt:
            attempt.over_since(tx.now)  # A worker's death is noted now, in case this is taken back.
        effect.result, effect.vouched, effect.error = result, True, None
        transitions.change_status_with_reason(tx, effect, "done", reason, by="person")
    else:
        events.record(tx, scope, "effect.acknowledged", key, run=effect.run, reason=reason)
    return records.to_effect(effect, tx.now)


def resolve_not_happened(
    tx: Transaction, scope: Address, key: str, version: int, worker_stopped: bool, reason: str | None
) -> Effect:
    effect = records.lock_for_decision(tx, scope, key, version)
    if effect.status == "done" and not effect.vouched:
        raise Refused(f"Effect {key!r} is done, as a call or a probe confirmed. To undo it, use an effect of its own.")
    if effect.status not in (*records.UNDER_WAY, "done", "failed", "rejected"):
        raise Refused(f"Effect {key!r} is {effect.status} and has not been sent. Deny it, or cancel its run.")
    still_running = [attempt for attempt in effect.attempts_in_doubt if attempt.over_since(tx.now) is None]
    if still_running and not worker_stopped:  # Rule 3.
        raise Refused(
            f"Effect {key!r} may yet happen: its worker, {still_running[-1].holder}, is not known to have stopped.",
            advice="Stop it, check the outside system again, then run",
            command=effect.command("resolve", "--not-happened", "--worker-stopped"),
        )
    if effect.status == "rejected":
        effect.rejections = [rejection for rejection in effect.rejections if rejection[0] != effect.args]
        transitions.change_status_with_reason(tx, effect, "failed", reason, by="person", lifted=True)
    elif effect.status == "failed" and effect.rejections:  # These were of earlier arguments.
        effect.rejections = []
        transitions.change_status_with_reason(tx, effect, "failed", reason, by="person", lifted=True)
    elif effect.status != "failed":
        error = f"{tx.actor} {_SAID_NOT_HAPPENED}"
        transitions.mark_not_happened(tx, effect, error, reason, by="person", worker_stopped=bool(still_running))
    return records.to_effect(effect, tx.now)


def can_withdraw_resolution(effect: EffectRow) -> bool:
    return bool(_settled_by_word(effect))


def withdraw_resolution(tx: Transaction, scope: Address, key: str, version: int, reason: str | None) -> Effect:
    """Take back a person's word that the effect happened, or that it did not, so that it is unknown again."""
    effect = records.lock_for_decision(tx, scope, key, version)
    if not (attempts := _settled_by_word(effect)):
        raise Refused(f"Effect {key!r} is {effect.status_at(tx.now)}, and not on a word that can be taken back.")
    for attempt in attempts:
        attempt.cleared = False
    effect.result, effect.vouched = None, False
    effect.error = f"{tx.actor} took back the word on whether it happened"
    sent_at = effect.sent_at
    transitions.change_status_with_reason(tx, effect, "unknown", reason, cause="word_withdrawn")
    effect.sent_at = sent_at  # Nothing new has been sent.
    records.TABLE.save(tx, effect)
    if effect.holds is not None:
        request = LeaseRequest(attempts[-1].holder, attempts[-1].duration, values.new_id())
        with suppress(Busy):  # The doubt is real even if another has taken the claim meanwhile.
            claims.take(tx, scope, effect.holds, request, effect=key)
    return records.to_effect(effect, tx.now)


def _settled_by_word(effect: EffectRow) -> list[Attempt]:
    """The attempts that would be in doubt but for a person's word. An attempt that starts clears the error."""
    if effect.status == "done" and effect.vouched:
        return effect.attempts_in_doubt
    if effect.status != "failed" or not (effect.error or "").endswith(_SAID_NOT_HAPPENED):
        return []
    doubtful = [attempt for attempt in effect.attempts if attempt.outcome in (None, "unknown", "accepted")]
    return [attempt for attempt in doubtful if attempt.expires_at >= (effect.sent_at or 0)]
