"""Intents: the one transaction that decides whether an effect is called, and records that before it is."""

from dataclasses import dataclass
from typing import NoReturn

from decklog._storage import remnants, values
from decklog._storage.scopes import Address
from decklog._storage.transaction import CommitThenRaise, Transaction
from decklog._work import alerts, approvals, arguments, attempts, claims, effects, leases, readings, runs
from decklog._work.attempts import Attempt
from decklog._work.effects import StoredEffect
from decklog._work.leases import Bid
from decklog._work.readings import Reading
from decklog._work.recovery import Probe, Recovery, Repeat, Token
from decklog._work.runs import StoredRun
from decklog.errors import Busy, DecklogError, NeedsReview, NotFound, Refused


@dataclass(frozen=True)
class Intent:
    """A caller's wish that an effect happen, with its options already checked."""

    store_id: str
    scope: Address
    key: str
    args: str
    may_vary: tuple[str, ...]
    recover: Recovery | None
    approval: bool
    after: tuple[str, ...]
    requires: tuple[Reading, ...]
    invalidates: tuple[str, ...]
    holds: str | None
    says: bool
    """Whether it comes with a text, which the handle reserves in the same transaction."""
    reason: str | None
    run_ticket: str | None
    claim_tickets: tuple[tuple[Address, str], ...]
    bid: Bid


@dataclass(frozen=True)
class Go:
    """The attempt is recorded. Call with these arguments, and with the token if the intent has one."""

    args: str
    token: str | None
    attempt: int
    resent: bool
    """An earlier attempt is still in doubt."""


@dataclass(frozen=True)
class Replay:
    """The effect is done."""

    result: str | None


@dataclass(frozen=True)
class Ask:
    """The outside world must be asked first, about the stored arguments or the handle."""

    probe: Probe
    version: int
    args: str | None
    handle: str | None
    accepted: bool
    wait: int | None
    """How long until an absence would count (rule 1). `None` if some attempt is not over, so that none would."""


def decide(tx: Transaction, intent: Intent) -> Go | Replay | Ask:
    if intent.run_ticket is not None and not intent.claim_tickets:
        # The usual case takes its two locks now, in the same order as below, so that one round trip reads all it needs.
        tx.lock(intent.scope.id, "run", leases.name_on(intent.run_ticket))
        tx.lock(intent.scope.id, "effect", intent.key)
        effects.TABLE.expect(tx, intent.scope, intent.key)
    elif intent.run_ticket is None and not intent.claim_tickets:
        remnants.expect(tx, intent.scope, "effect", intent.key)
    run = None if intent.run_ticket is None else runs.check_held(tx, intent.scope, intent.run_ticket).run
    for scope, ticket in intent.claim_tickets:
        claims.check_held(tx, scope, ticket)
    effect = effects.lock(tx, intent.scope, intent.key)
    if effect.status == "started" and effect.status_at(tx.now) == "unknown":
        effects.lapse(tx, effect)

    probing = isinstance(intent.recover, Probe) and effect.status in ("unknown", "accepted")
    takes_new_args = probing or effect.status in (*effects.UNSENT, "denied")
    if not takes_new_args and not arguments.same(effect.args, intent.args, intent.may_vary):
        raise CommitThenRaise(arguments.changed(effect.key, effect.status, effect.args, intent.args))
    if effect.status == "started":
        holder = str(effect.attempts[-1].holder)
        raise Busy(f"Effect {effect.key!r} is being carried out by {holder}. Try again later.", holder=holder)

    if run is not None:
        effect.run = run.key
    if effect.status == "done":
        effects.TABLE.save(tx, effect)
        return Replay(effect.result)
    effect.reason = intent.reason or (run and run.reason) or effect.reason
    if probing and isinstance(intent.recover, Probe):
        return _ask(tx, effect, intent.recover)
    if effect.status in ("unknown", "accepted"):
        _require_leave_to_resend(tx, effect, intent)
    elif intent.approval or effect.approval is not None:
        _require_approval(tx, effect, intent)
    return _start(tx, effect, intent, run)


def needs_review(tx: Transaction, effect: StoredEffect, obstacle: str = "") -> NoReturn:
    message = effects.review_message(effect, obstacle)
    effects.TABLE.save(tx, effect)
    alerts.sound(tx, effect.scope, "unknown_effect", effect.key, message)
    raise CommitThenRaise(NeedsReview(message))


def _ask(tx: Transaction, effect: StoredEffect, probe: Probe) -> Ask:
    over_after = None if probe.over_after is None else values.duration(probe.over_after, "over_after", zero=True)
    ends = [attempt.over_since(tx.now, over_after) for attempt in effect.doubtful]
    known = [end for end in ends if end is not None]
    wait = None
    if len(known) == len(ends):
        settle = values.duration(probe.settle, "settle", zero=True)
        wait = max(0, min(max(known, default=0) - tx.now, 0) + settle)
    effects.TABLE.save(tx, effect)
    return Ask(probe, effect.version, effect.args, effect.handle, effect.status == "accepted", wait)


def _require_leave_to_resend(tx: Transaction, effect: StoredEffect, intent: Intent) -> None:
    recover = intent.recover
    if effect.status == "accepted":
        needs_review(tx, effect, "This call has no Probe with which to ask how it went.")
    if recover is None:
        needs_review(tx, effect)
    if isinstance(recover, Token):
        if effect.token_at is None or any(attempt.recover != _label(recover) for attempt in effect.doubtful):
            needs_review(tx, effect, "It was sent without this token, so the callee could not tell a duplicate.")
        if tx.now - effect.token_at >= values.duration(recover.ttl, "ttl"):
            needs_review(tx, effect, "Its token has expired, so the callee could not tell a duplicate.")
    if (intent.approval or effect.approval is not None) and not effect.is_approved(tx.now):
        needs_review(tx, effect, "No approval holds for sending it again.")


def _require_approval(tx: Transaction, effect: StoredEffect, intent: Intent) -> None:
    for key in intent.after:  # A misspelt key is refused before a person is asked. One that is not done yet can wait.
        if isinstance(error := _not_done(tx, intent, key), NotFound):
            raise error
    if effect.status != effects.NEW:
        effects.TABLE.save(tx, effect)  # The run owns it even if the call goes no further.
    approvals.require(tx, effect, intent.args, intent.may_vary)


def _start(tx: Transaction, effect: StoredEffect, intent: Intent, run: StoredRun | None) -> Go:
    resent = effect.status == "unknown"
    _pass_gates(tx, effect, intent)
    if not (effect.is_approved(tx.now) or (resent and effect.token is not None)):
        effect.args = intent.args
    if not resent:
        _issue_token(tx, effect, intent)
    bid = intent.bid
    number = effect.attempts[-1].number + 1 if effect.attempts else 1
    label = _label(intent.recover)
    attempt = Attempt(bid.nonce, number, bid.holder, bid.duration, tx.now + bid.duration, label, intent.run_ticket)
    effect.attempts = [*attempts.pruned(effect.attempts), attempt]
    effect.handle = effect.error = None
    detail = {"resent": label} if resent else {}
    effects.move(tx, effect, "started", attempt=number, **detail)
    if run is not None:
        runs.note_progress(tx, run)
    return Go(str(effect.args), effect.token, number, resent)


def _pass_gates(tx: Transaction, effect: StoredEffect, intent: Intent) -> None:
    for key in intent.after:
        if (error := _not_done(tx, intent, key)) is not None:
            raise error
    for reading in intent.requires:
        readings.require(tx, intent.scope, reading, effect.key)
    for key in intent.invalidates:
        readings.invalidate(tx, intent.scope, key, effect.key)
    if intent.holds is not None:
        if effect.holds not in (None, intent.holds):
            raise Refused(f"Effect {effect.key!r} holds claim {effect.holds!r} until settled. Pass that as `holds`.")
        claims.take(tx, intent.scope, intent.holds, intent.bid, effect=effect.key)
        effect.holds = intent.holds


def _not_done(tx: Transaction, intent: Intent, key: str) -> DecklogError | None:
    earlier = effects.TABLE.get(tx, intent.scope, key)
    opening = f"Effect {intent.key!r} must come after {key!r}, which"
    if earlier is None:
        return NotFound(f"{opening} does not exist in {intent.scope}. Check the key, or do that one first.")
    if earlier.status != "done":
        return Refused(f"{opening} is {earlier.status_at(tx.now)}. Finish that one first.")
    return None


def _issue_token(tx: Transaction, effect: StoredEffect, intent: Intent) -> None:
    """Derive the token rather than draw it, so that it is the same even if a restore has taken the intent away.

    Callees refuse a token that comes back with other arguments, so those are part of it.
    """
    if not isinstance(intent.recover, Token):
        effect.token = effect.token_at = None
        return
    token = values.digest(intent.store_id, intent.scope.id, effect.key, values.canonical(str(effect.args)))
    # The callee counts its time from the first request that it saw, even one that failed.
    remembered = effect.token == token and tx.now - (effect.token_at or 0) < values.duration(intent.recover.ttl, "ttl")
    if not remembered:
        effect.token, effect.token_at = token, tx.now


def _label(recover: Recovery | None) -> str | None:
    if isinstance(recover, Token):
        return f"token:{recover.name}"
    return None if recover is None else "repeat" if isinstance(recover, Repeat) else "probe"
