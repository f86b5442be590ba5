"""The intent's transaction, which decides whether an effect is called and records the attempt before it is."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from decklog._effects import arguments, ordering, records, recovery, transitions
from decklog._effects.options import Intent, OwningRun, Pending, Probe, ProbeFinding
from decklog._effects.records import EffectRow
from decklog._effects.recovery import ProbeRequest
from decklog._leases import claims, leases
from decklog._limits import room
from decklog._state import readings
from decklog._storage import CommitThenRaise, Transaction, tombstones, values
from decklog._trail import alerts
from decklog.errors import ApprovalPending, Busy, Denied, Refused


class Proceed(NamedTuple):
    """The attempt is recorded. Call with these arguments, and with the token if the intent has one."""

    args: str
    token: str | None
    attempt: int
    resent: bool
    """Whether an earlier attempt is still in doubt."""


@dataclass(frozen=True)
class Replay:
    """The effect is done, and this is its saved result."""

    result: str | None


Decision: TypeAlias = Proceed | Replay | Pending | ProbeRequest


def decide(tx: Transaction, intent: Intent) -> Decision:
    """Replay a saved result, send the caller to its probe, or start an attempt. Anything else raises."""
    effect, run = _lock(tx, intent)
    _repeat_refusal(effect, intent, run)
    probe = intent.options.recover if isinstance(intent.options.recover, Probe) else None
    is_in_doubt = effect.status in records.IN_DOUBT
    if not ((probe and is_in_doubt) or effect.status in (*records.UNSENT, "denied")):
        _require_same_arguments(tx, effect, intent)
    if effect.status == "started":
        holder = str(effect.attempts[-1].holder)
        raise Busy(f"Effect {effect.key!r} is being carried out by {holder}. Try again later.", holder=holder)
    if run is not None:
        effect.run = run.key
    if effect.status == "done":
        if effect.vouched:
            ordering.record_forgotten_undo(tx, effect, intent)
        records.TABLE.save(tx, effect)
        return Replay(effect.result)

    effect.reason = intent.options.reason or (run.reason if run else None) or effect.reason
    needs_approval = intent.options.approval or effect.approval is not None
    if run is not None and (needs_approval or effect.status == "accepted"):
        run.note_wait(tx, effect.key)
    if is_in_doubt:
        if probe:
            return recovery.probe_request(tx, effect, probe)
        recovery.require_safe_to_resend(tx, effect, intent)
    if run is not None:
        run.refuse_if_waiting(effect.key)
    if is_in_doubt:
        return start_attempt(tx, effect, intent, run)

    found = recovery.preflight_finding(tx, effect, intent, probe) if probe and probe.always else None
    if isinstance(found, ProbeRequest):
        return found
    if found and found.answer in ("happened", "pending"):
        return _record_forgotten_attempt(tx, effect, intent, found)
    if needs_approval:
        _require_approval(tx, effect, intent)
    if found and found.answer == "unclear":
        _record_forgotten_attempt(tx, effect, intent, found)
        transitions.raise_needs_review(tx, effect, "This call did not send it.")
    return start_attempt(tx, effect, intent, run)


def start_attempt(tx: Transaction, effect: EffectRow, intent: Intent, run: OwningRun | None) -> Proceed:
    """Check `after`, `undoes`, `requires`, `spends` and `holds`, and record the attempt."""
    earlier = ordering.lock_earlier(tx, intent) if intent.options.after or intent.options.undoes else []
    ordering.require_order(tx, intent, earlier)
    if intent.options.requires or intent.options.invalidates or effect.invalidates:
        _check_readings(tx, effect, intent)
    # `OverLimit` commits the run's wait, so nothing that belongs to the attempt may be written before it.
    if effect.spending is None:
        effect.spends = _amounts_to_spend(tx, effect, intent)
        effect.spending = room.take(tx, intent.scope, effect.key, effect.spends, run) if effect.spends else None
    _take_claim(tx, effect, intent)
    if earlier or effect.follows:
        ordering.record_order(tx, effect, intent, earlier)

    resent, recover, request = effect.status == "unknown", intent.options.recover, intent.lease_request
    if recover is None and effect.approval is None:
        effect.args, effect.token, effect.token_at, effect.token_mark = intent.args, None, None, None
    else:
        recovery.choose_arguments_and_token(tx, effect, intent)
    label = None if recover is None else recover._label
    attempt = effect.add_attempt(request.nonce, request.holder, request.duration, tx.now, label, intent.run_ticket)
    effect.handle = effect.error = None
    transitions.change_status(tx, effect, "started", attempt=attempt.number, **({"resent": label} if resent else {}))
    if run is not None:
        run.note_progress(tx)
    return Proceed(str(effect.args), effect.token, attempt.number, resent)


def _amounts_to_spend(tx: Transaction, effect: EffectRow, intent: Intent) -> dict[str, int]:
    """If stored arguments are sent in place of this call's, which `may_vary` allows, so are their amounts spent."""
    if effect.spends:
        sent = recovery.args_to_send(tx, effect, intent)
        if values.canonical_json(sent) != values.canonical_json(intent.args):
            return effect.spends
    return intent.options.amounts


def _lock(tx: Transaction, intent: Intent) -> tuple[EffectRow, OwningRun | None]:
    """Lock the run, the claims and the effect, in that order, and raise if the caller has lost any (rule 7)."""
    scope, ticket = intent.scope, intent.run_ticket
    # In the usual cases, everything that is read below is fetched in one round trip.
    if ticket is not None and not intent.claim_tickets:
        tx.lock(scope.id, "run", leases.name_in_ticket(ticket))
        tx.lock(scope.id, "effect", intent.key)
        records.TABLE.prefetch(tx, scope, intent.key)
    elif not intent.claim_tickets:
        tombstones.prefetch_effect(tx, scope, intent.key)
    run = None if ticket is None else intent.lock_run(tx, scope, ticket)
    for claim_scope, claim_ticket in intent.claim_tickets:
        claims.check_held(tx, claim_scope, claim_ticket)
    effect = records.lock(tx, scope, intent.key)
    if effect.status != records.NEW:
        tx.stop_assuming()  # What follows an earlier attempt or an approval is decided by the server's own clock.
    if effect.status == "started" and effect.status_at(tx.now) == "unknown":
        transitions.mark_holder_lost(tx, effect)
    return effect, run


def _require_same_arguments(tx: Transaction, effect: EffectRow, intent: Intent) -> None:
    if arguments.same(effect.args, intent.args, intent.tolerance):
        return
    if effect.status == "approved":  # Without an alert, code whose arguments have changed would retry for ever.
        message = (
            f"Effect {effect.key!r} was approved, but is now called with other arguments, so it cannot go ahead. To "
            f"let the agent ask again with the new ones, take the approval back: {effect.command('deny')}"
        )
        alerts.raise_alert(tx, effect.scope, "arguments_changed", effect.key, message)
    raise CommitThenRaise(arguments.changed_error(effect.key, effect.status, effect.args, intent.args))


def _require_approval(tx: Transaction, effect: EffectRow, intent: Intent) -> None:
    """Return only if these arguments are approved. Otherwise store the request, or repeat the denial."""
    if effect.status != records.NEW:
        records.TABLE.save(tx, effect)  # The run owns it even if the call goes no further.
    if effect.is_approved(tx.now) and arguments.same(effect.args, intent.args, intent.tolerance):
        return
    _repeat_denial(effect, intent)  # This comes first, since the answer to it may have undone what it comes after.
    ordering.lock_earlier(tx, intent)  # What could never start is refused before a person is asked.
    room.require_possible(tx, intent.scope, intent.key, intent.options.amounts)
    if effect.status != "awaiting_approval":
        effect.args, effect.approval, effect.error = intent.args, "required", None
        effect.spends = intent.options.amounts
        transitions.change_status(tx, effect, "awaiting_approval")
    pending = ApprovalPending(
        f"Effect {effect.key!r} waits for approval, with arguments {values.excerpt(str(effect.args), 1000)}.",
        advice="Call it again once a person has denied it, or has run",
        command=effect.command("approve"),
    )
    alerts.raise_alert(tx, effect.scope, "approval", effect.key, str(pending))
    raise CommitThenRaise(pending)


def _repeat_refusal(effect: EffectRow, intent: Intent, run: OwningRun | None) -> None:
    """Answer as before, even if other arguments have gone ahead since, so that a resumed run takes the same branch."""
    for rejected, error in effect.rejections:
        has_happened = effect.status == "done" and rejected == effect.args  # A person or a late report says so.
        if not has_happened and arguments.same(rejected, intent.args, intent.tolerance):
            raise CommitThenRaise(transitions.rejected_error(effect.key, error))
    if (
        effect.denials
        and run
        and run.is_under_worker
        and not arguments.same(effect.args, intent.args, intent.tolerance)
    ):
        _repeat_denial(effect, intent)


def _repeat_denial(effect: EffectRow, intent: Intent) -> None:
    for denied, reason in effect.denials:
        if arguments.same(denied, intent.args, intent.tolerance):
            because = f": {reason}" if reason else ""
            message = f"Effect {effect.key!r} was denied{because}. Do not try it again with these arguments."
            raise CommitThenRaise(Denied(message, reason=reason))


def _check_readings(tx: Transaction, effect: EffectRow, intent: Intent) -> None:
    options = intent.options
    earlier = [(owner, key) for owner, key in effect.invalidates if effect.status == "unknown"]
    named = readings.invalidation_targets(intent.scope, options.invalidates, options.requires)
    effect.invalidates = sorted({*earlier, *named})
    readings.lock_in_order(tx, options.requires, effect.invalidates)
    for reading in options.requires:
        readings.require(tx, intent.scope, reading, effect.key)


def _take_claim(tx: Transaction, effect: EffectRow, intent: Intent) -> None:
    if effect.status not in records.UNDER_WAY:
        effect.holds = None
    if (name := intent.options.holds) is not None:
        if effect.holds not in (None, name):
            raise Refused(f"Effect {effect.key!r} holds claim {effect.holds!r} until settled. Pass that as `holds`.")
        claims.take(tx, intent.scope, name, intent.lease_request, effect=effect.key)
        effect.holds = name


def _record_forgotten_attempt(
    tx: Transaction, effect: EffectRow, intent: Intent, found: ProbeFinding
) -> Replay | Pending:
    # It has begun whatever the conditions say, so it is counted and put in order without a check.
    effect.spends, effect.follows = intent.options.amounts, list(intent.options.after)
    ordering.record_forgotten_undo(tx, effect, intent)
    if found.answer == "pending":
        _take_claim(tx, effect, intent)
    recovery.record_forgotten_attempt(tx, effect, intent, found)
    return Replay(effect.result) if effect.status == "done" else Pending(values.from_json(effect.handle))
