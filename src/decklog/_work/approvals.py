"""Approvals: a person's consent to one effect with one set of arguments."""

from decklog._storage import scopes, values
from decklog._storage.scopes import Address
from decklog._storage.transaction import CommitThenRaise, Transaction
from decklog._work import alerts, arguments, effects
from decklog._work.effects import Effect, StoredEffect
from decklog.errors import ApprovalPending, Denied, Refused

OPEN = ("awaiting_approval", "approved")


def require(tx: Transaction, effect: StoredEffect, args: str, tolerance: arguments.Tolerance) -> None:
    """Return only if these arguments are approved. Otherwise store the request, or repeat the denial."""
    if effect.is_approved(tx.now) and arguments.same(effect.args, args, tolerance):
        return
    for denied, reason in effect.denials:
        if arguments.same(denied, args, tolerance):
            because = f": {reason}" if reason else ""
            message = f"Effect {effect.key!r} was denied{because}. Do not try it again with these arguments."
            raise CommitThenRaise(Denied(message, reason=reason))
    if effect.status != "awaiting_approval":
        effect.args, effect.approval, effect.error = args, "required", None
        effects.move(tx, effect, "awaiting_approval")
    pending = ApprovalPending(
        f"Effect {effect.key!r} waits for approval, with arguments {values.excerpt(str(effect.args), 1000)}.",
        advice="Call it again once a person has denied it, or has run",
        command=scopes.command(effect.scope, "approve", effect.key, "--version", str(effect.version)),
    )
    alerts.sound(tx, effect.scope, "approval", effect.key, str(pending))
    raise CommitThenRaise(pending)


def note_other_arguments(tx: Transaction, effect: StoredEffect) -> None:
    """Tell a person that an approval is stranded. Code whose arguments have changed would retry for ever."""
    command = scopes.command(effect.scope, "deny", effect.key, "--version", str(effect.version))
    message = (
        f"Effect {effect.key!r} was approved, but is now called with other arguments, so it cannot go ahead. To let "
        f"the agent ask again with the new ones, take the approval back: {command}"
    )
    alerts.sound(tx, effect.scope, "arguments_changed", effect.key, message)


def approve(tx: Transaction, scope: Address, key: str, version: int, ttl: int | None, reason: str | None) -> Effect:
    effect = effects.lock_for_decision(tx, scope, key, version)
    if effect.status not in (*OPEN, "denied"):
        raise _nothing_to_decide(tx, effect)
    effect.approval, effect.approved_until = "granted", None if ttl is None else tx.now + ttl
    effect.denials = [denial for denial in effect.denials if denial[0] != effect.args]
    effect.error = None
    effects.decide(tx, effect, "approved", reason)
    return effects.record(effect, tx.now)


def deny(tx: Transaction, scope: Address, key: str, version: int | None, reason: str | None) -> Effect:
    """Refuse a request, or take back an approval that has not been used."""
    effect = effects.lock_for_decision(tx, scope, key, version)
    if effect.status in OPEN or (effect.status == "failed" and effect.approval == "granted"):
        void(effect)
        effect.denials.append((str(effect.args), reason))
        effect.error = reason
        effects.decide(tx, effect, "denied", reason)
    elif effect.status != "denied":
        raise _nothing_to_decide(tx, effect)
    return effects.record(effect, tx.now)


def void(effect: StoredEffect) -> None:
    """Take away any approval. That one is required stays, so that nothing gets round it."""
    if effect.approval is not None:
        effect.approval, effect.approved_until = "required", None


def _nothing_to_decide(tx: Transaction, effect: StoredEffect) -> Refused:
    return Refused(
        f"Effect {effect.key!r} is {effect.status_at(tx.now)}, so it has no request to approve or deny.",
        advice="See what is waiting with",
        command="decklog status",
    )
