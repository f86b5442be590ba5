"""Intents: the one transaction that decides whether an effect is called, and records that before it is."""

from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from decklog._storage import values
from decklog._storage.scopes import Address
from decklog._storage.transaction import CommitThenRaise, Transaction
from decklog._work import alerts, approvals, arguments, attempts, claims, effects, leases, readings, runs, stopwatch
from decklog._work.attempts import Attempt, Outcome
from decklog._work.effects import StoredEffect
from decklog._work.leases import Bid
from decklog._work.readings import Reading
from decklog._work.recovery import Finding, Pending, Probe, Recovery, Repeat, Token
from decklog._work.runs import StoredRun
from decklog.errors import Busy, DecklogError, NotFound, Refused


@dataclass(frozen=True)
class Intent:
    """A caller's wish that an effect happen, with its options already checked."""

    store_id: str
    scope: Address
    key: str
    args: str
    tolerance: arguments.Tolerance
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
    first_answer: tuple[int, Finding] | None = None
    """What a probe that is always asked has said, with the version of the effect that it was asked about."""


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
    first: bool = False
    """Nothing is in doubt, but the probe is always asked. Its answer comes back with the intent."""


Decision: TypeAlias = Go | Replay | Pending | Ask


def decide(tx: Transaction, intent: Intent) -> Decision:
    if intent.run_ticket is not None and not intent.claim_tickets:
        # The usual case takes its two locks now, in the same order as below, so that one round trip reads all it needs.
        tx.lock(intent.scope.id, "run", leases.name_on(intent.run_ticket))
        tx.lock(intent.scope.id, "effect", intent.key)
        effects.TABLE.expect(tx, intent.scope, intent.key)
    elif intent.run_ticket is None and not intent.claim_tickets:
        effects.expect_remnant(tx, intent.scope, intent.key)
    run = None if intent.run_ticket is None else runs.check_held(tx, intent.scope, intent.run_ticket).run
    for scope, ticket in intent.claim_tickets:
        claims.check_held(tx, scope, ticket)
    effect = effects.lock(tx, intent.scope, intent.key)
    if effect.status == "started" and effect.status_at(tx.now) == "unknown":
        effects.lapse(tx, effect)

    probing = isinstance(intent.recover, Probe) and effect.status in ("unknown", "accepted")
    takes_new_args = probing or effect.status in (*effects.UNSENT, "denied")
    if not takes_new_args and not arguments.same(effect.args, intent.args, intent.tolerance):
        if effect.status == "approved":
            approvals.note_other_arguments(tx, effect)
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
    needs_approval = intent.approval or effect.approval is not None
    if run is not None and (needs_approval or effect.status == "accepted"):
        runs.note_wait(tx, run, effect.key)
    if probing and isinstance(intent.recover, Probe):
        return _ask(tx, effect, intent.recover)
    if effect.status in ("unknown", "accepted"):
        _require_leave_to_resend(tx, effect, intent)
        return _start(tx, effect, intent, run)
    found = Finding("absent")
    if isinstance(intent.recover, Probe) and intent.recover.always:
        if intent.first_answer is None or intent.first_answer[0] != effect.version:
            return Ask(intent.recover, effect.version, _args_to_send(tx, effect, intent), None, False, 0, first=True)
        found = intent.first_answer[1]
    if found.answer in ("happened", "pending"):
        return _record_forgotten(tx, effect, intent, found)
    if needs_approval:
        _require_approval(tx, effect, intent)
    if found.answer == "unclear":
        _record_forgotten(tx, effect, intent, found)
        needs_review(tx, effect, "This call did not send it.")
    return _start(tx, effect, intent, run)


def needs_review(tx: Transaction, effect: StoredEffect, obstacle: str = "") -> NoReturn:
    error = effects.review_error(effect, obstacle)
    effects.TABLE.save(tx, effect)
    kind: alerts.Kind = "unwatched_effect" if effect.status == "accepted" else "unknown_effect"
    alerts.sound(tx, effect.scope, kind, effect.key, str(error))
    raise CommitThenRaise(error)


def _ask(tx: Transaction, effect: StoredEffect, probe: Probe) -> Ask:
    over_after = None if probe.over_after is None else values.duration(probe.over_after, "over_after", zero=True)
    ends = [attempt.over_since(tx.now, over_after) for attempt in effect.doubtful]
    known = [end for end in ends if end is not None]
    wait = None
    if len(known) == len(ends):
        # The store's clock may have jumped forward, so only time that this host has seen pass counts.
        if (waited := stopwatch.elapsed(effect.over_mark)) is None:
            effect.over_mark, waited = stopwatch.mark(), 0
        waited = max(0, min(waited, tx.now - max(known, default=0)))
        wait = max(0, values.duration(probe.settle, "settle", zero=True) - waited)
    effects.TABLE.save(tx, effect)
    return Ask(probe, effect.version, effect.args, effect.handle, effect.status == "accepted", wait)


def _record_forgotten(tx: Transaction, effect: StoredEffect, intent: Intent, found: Finding) -> Replay | Pending:
    """Store what a probe has found, or could not rule out, of an attempt that the store does not know."""
    effect.args, effect.error = _args_to_send(tx, effect, intent), None
    effect.token = effect.token_at = effect.token_mark = None
    effect.invalidates = readings.targets(intent.scope, intent.invalidates, intent.requires)
    if found.answer == "happened":
        effect.result = found.value
        effects.move(tx, effect, "done", by="probe")
        return Replay(effect.result)
    status: Outcome = "accepted" if found.answer == "pending" else "unknown"
    if status == "accepted":
        effect.handle = found.value
        _take_claim(tx, effect, intent)
    else:
        effect.error = f"its probe, which is always asked first, gave no answer: {found.value}"
    attempt = Attempt(
        values.new_id(), _next_number(effect), intent.bid.holder, 0, tx.now, "probe", None, status, tx.now
    )
    effect.attempts = [*attempts.pruned(effect.attempts), attempt]
    effects.move(tx, effect, status, by="probe")
    return Pending(values.from_json(effect.handle))


def _args_to_send(tx: Transaction, effect: StoredEffect, intent: Intent) -> str:
    """What a person has seen, or a callee knows under the token, is sent as it is, however this call words it."""
    is_known = effect.status in approvals.OPEN or effect.is_approved(tx.now)
    is_known |= effect.status != "dropped" and _is_token_remembered(tx, effect, intent)
    if effect.args is not None and is_known and arguments.same(effect.args, intent.args, intent.tolerance):
        return effect.args
    return intent.args


def _require_leave_to_resend(tx: Transaction, effect: StoredEffect, intent: Intent) -> None:
    recover = intent.recover
    if effect.status == "accepted":
        needs_review(tx, effect, "This call has no Probe with which to ask how it went.")
    if recover is None:
        needs_review(tx, effect)
    if isinstance(recover, Token):
        if effect.token_at is None or any(attempt.recover != _label(recover) for attempt in effect.doubtful):
            needs_review(tx, effect, "It was sent without this token, so the callee could not tell a duplicate.")
        if _has_token_expired(tx, effect, recover):
            needs_review(tx, effect, "Its token has expired, so the callee could not tell a duplicate.")
    if (intent.approval or effect.approval is not None) and not effect.is_approved(tx.now):
        needs_review(tx, effect, "No approval holds for sending it again.")


def _require_approval(tx: Transaction, effect: StoredEffect, intent: Intent) -> None:
    for key in intent.after:  # A misspelt key is refused before a person is asked. One that is not done yet can wait.
        if isinstance(error := _not_done(tx, intent, key), NotFound):
            raise error
    if effect.status != effects.NEW:
        effects.TABLE.save(tx, effect)  # The run owns it even if the call goes no further.
    approvals.require(tx, effect, intent.args, intent.tolerance)


def _start(tx: Transaction, effect: StoredEffect, intent: Intent, run: StoredRun | None) -> Go:
    resent = effect.status == "unknown"
    _pass_gates(tx, effect, intent)
    if not resent:
        args = _args_to_send(tx, effect, intent)
        _issue_token(tx, effect, intent)
        effect.args = args
    elif effect.token is None and not effect.is_approved(tx.now):
        effect.args = intent.args
    bid, number, label = intent.bid, _next_number(effect), _label(intent.recover)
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
    if intent.requires or intent.invalidates or effect.invalidates:
        _check_readings(tx, effect, intent)
    _take_claim(tx, effect, intent)


def _check_readings(tx: Transaction, effect: StoredEffect, intent: Intent) -> None:
    earlier = [(owner, key) for owner, key in effect.invalidates if effect.status == "unknown"]
    effect.invalidates = sorted({*earlier, *readings.targets(intent.scope, intent.invalidates, intent.requires)})
    readings.lock_in_order(tx, intent.requires, effect.invalidates)
    for reading in intent.requires:
        readings.require(tx, intent.scope, reading, effect.key)


def _take_claim(tx: Transaction, effect: StoredEffect, intent: Intent) -> None:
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
    if not isinstance(intent.recover, Token):
        effect.token = effect.token_at = effect.token_mark = None
    elif not _is_token_remembered(tx, effect, intent):
        effect.token = _derive_token(effect, intent, intent.recover, arguments.identity(intent.args, intent.tolerance))
        effect.token_at, effect.token_mark = tx.now, stopwatch.mark()


def _derive_token(effect: StoredEffect, intent: Intent, recover: Token, args: str) -> str:
    """Derive the token rather than draw it, so that it is the same even if a restore has taken the intent away.

    Callees refuse a token that comes back with another request, so the arguments that may not vary are part of it.
    """
    refusals = [str(effect.refusals)] if recover.new_after_failure and effect.refusals else []
    return values.digest(intent.store_id, intent.scope.id, effect.key, args, *refusals)


def _is_token_remembered(tx: Transaction, effect: StoredEffect, intent: Intent) -> bool:
    """Whether the stored token is this call's. The callee counts its time from the first request, failed or not."""
    recover = intent.recover
    if not isinstance(recover, Token) or effect.token is None or _has_token_expired(tx, effect, recover):
        return False
    spellings = [arguments.identity(intent.args, intent.tolerance)]
    if effect.args is not None and arguments.same(effect.args, intent.args, intent.tolerance):
        spellings.append(values.canonical(effect.args))  # Format 1 derived its tokens from all the arguments.
    return any(effect.token == _derive_token(effect, intent, recover, args) for args in spellings)


def _has_token_expired(tx: Transaction, effect: StoredEffect, recover: Token) -> bool:
    """The store's clock may have jumped back, so the longer of two measures counts."""
    age = max(tx.now - (effect.token_at or 0), stopwatch.elapsed(effect.token_mark) or 0)
    return age >= values.duration(recover.ttl, "ttl")


def _next_number(effect: StoredEffect) -> int:
    return effect.attempts[-1].number + 1 if effect.attempts else 1


def _label(recover: Recovery | None) -> str | None:
    if isinstance(recover, Token):
        return f"token:{recover.name}"
    return None if recover is None else "repeat" if isinstance(recover, Repeat) else "probe"
