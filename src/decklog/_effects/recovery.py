"""Recovery: where it is decided whether an effect that may have happened can be sent again.

With a `Token` or `Repeat`, `require_safe_to_resend` decides. With a `Probe`, `probe_request` says how long to wait,
`ask_probe` asks, and `apply_finding` decides. A person's word is in `decisions`.
"""

from dataclasses import dataclass

from decklog._effects import arguments, records, transitions
from decklog._effects.options import Absent, Failed, Happened, Intent, Pending, Probe, ProbeFinding, Token
from decklog._effects.records import EffectRow
from decklog._runtime import exceptions, monotonic
from decklog._runtime.flows import Call, Flow, Sleep
from decklog._state import readings
from decklog._storage import Address, CommitThenRaise, Transaction, values
from decklog._trail import alerts
from decklog.errors import EffectFailed, InvalidInput


@dataclass(frozen=True)
class ProbeRequest:
    """The outside world must be asked, about the stored arguments or the handle, before anything is sent."""

    probe: Probe
    version: int
    args: str | None
    handle: str | None
    accepted: bool
    wait: int | None
    """How long until an absence would count (rule 1). It is `None` while some attempt may still act."""
    first: bool = False
    """Whether the probe is asked only because of `always=True`. Its answer then comes back with the intent."""


def require_safe_to_resend(tx: Transaction, effect: EffectRow, intent: Intent) -> None:
    """Return only if an effect in doubt may be sent again without asking the outside world."""
    if (obstacle := _obstacle_to_resending(tx, effect, intent)) is not None:
        transitions.raise_needs_review(tx, effect, obstacle)


def _obstacle_to_resending(tx: Transaction, effect: EffectRow, intent: Intent) -> str | None:
    recover = intent.options.recover
    if effect.status == "accepted":
        return "This call has no Probe with which to ask how it went."
    if recover is None:
        return ""  # It is in doubt, and there is no more to say.
    if isinstance(recover, Token):
        if effect.token_at is None or any(attempt.recover != recover._label for attempt in effect.attempts_in_doubt):
            return "It was sent without this token, so the callee could not tell a duplicate."
        if _has_token_expired(tx, effect, recover):
            return "Its token has expired, so the callee could not tell a duplicate."
    if (intent.options.approval or effect.approval is not None) and not effect.is_approved(tx.now):
        return "No approval holds for sending it again."
    return None


def probe_request(tx: Transaction, effect: EffectRow, probe: Probe) -> ProbeRequest:
    """What to ask the probe of an effect in doubt, and how much of `settle` is left to wait."""
    over_after = None if probe.over_after is None else values.parse_duration(probe.over_after, "over_after", zero=True)
    ends = [attempt.over_since(tx.now, over_after) for attempt in effect.attempts_in_doubt]
    known = [end for end in ends if end is not None]
    wait = None
    if len(known) == len(ends):
        # The store's clock may have jumped forward, so only time that this host has seen pass counts.
        if (waited := monotonic.elapsed(effect.over_mark)) is None:
            effect.over_mark, waited = monotonic.mark(), 0
        waited = max(0, min(waited, tx.now - max(known, default=0)))
        wait = max(0, values.parse_duration(probe.settle, "settle", zero=True) - waited)
    records.TABLE.save(tx, effect)
    return ProbeRequest(probe, effect.version, effect.args, effect.handle, effect.status == "accepted", wait)


def ask_probe(key: str, request: ProbeRequest) -> Flow[tuple[ProbeFinding, InvalidInput | None]]:
    """Wait as long as the request says, and ask the outside world."""
    # Rule 1: an absence counts only from a probe that began after the wait. What was accepted is seldom absent, so
    # it is asked at once, and again after the wait if need be.
    answer = (yield from _call_probe(request)) if request.accepted or not request.wait else Absent()
    if request.wait and isinstance(answer, Absent):
        yield Sleep(request.wait / values.SECOND)
        answer = yield from _call_probe(request)
    return _to_finding(key, answer)


def _call_probe(request: ProbeRequest) -> Flow[object]:
    handle = values.from_json(request.handle)
    if handle is not None and request.probe.poll is not None:
        call = Call(request.probe.poll, args=(handle,))
    else:
        call = Call(request.probe.fn, values.from_json(request.args) or {})
    try:
        return (yield call)
    except Exception as error:
        return error


def _to_finding(key: str, answer: object) -> tuple[ProbeFinding, InvalidInput | None]:
    match answer:
        case Happened(result):
            encoded, unstorable = transitions.encode_result(key, result)
            return ProbeFinding("happened", encoded), unstorable
        case Pending(handle):
            encoded, unstorable = (None, None) if handle is None else transitions.encode_result(key, handle)
            return ProbeFinding("pending", encoded), unstorable
        case Absent():
            return ProbeFinding("absent"), None
        case Failed(reason):
            said = values.excerpt(values.safe_text(reason), exceptions.MAX_ERROR_LENGTH)
            return ProbeFinding("failed", said or "no reason was given"), None
        case Exception():
            return ProbeFinding("unclear", f"it raised {exceptions.describe(answer)}"), None
    shown = values.excerpt(values.safe_text(answer, repr), 80)
    return ProbeFinding("unclear", f"it returned {shown}, not Happened(), Absent(), Pending() or Failed()"), None


def apply_finding(
    tx: Transaction, scope: Address, key: str, request: ProbeRequest, finding: ProbeFinding
) -> EffectRow | None:
    """Apply a probe's finding. Returns `None` if the effect changed while the probe ran, so that it does not count."""
    effect = records.lock(tx, scope, key)
    if finding.answer == "happened" and effect.status != records.NEW:
        if effect.status != "done" or effect.vouched:
            transitions.mark_done(tx, effect, finding.value, by="probe")
        return effect
    if effect.version != request.version:
        return None
    if finding.answer == "unclear":
        transitions.raise_needs_review(tx, effect, f"Its probe gave no answer: {finding.value}.")
    if finding.answer == "pending":
        _record_pending(tx, effect, finding.value)
        return effect
    if request.wait is None:
        transitions.raise_needs_review(
            tx, effect, "Its probe found nothing, but its worker is not known to have stopped, and may yet act."
        )
    reason = finding.value or "its probe found no trace of it"
    if finding.answer == "failed":
        transitions.count_refusal(effect)
    transitions.mark_not_happened(tx, effect, reason, effect.reason, by="probe")
    if finding.answer == "failed":
        raise CommitThenRaise(EffectFailed(f"Effect {key!r} failed: {reason}. It may be called again.", reason=reason))
    return effect


def _record_pending(tx: Transaction, effect: EffectRow, handle: str | None) -> None:
    handle = handle or effect.handle
    if effect.status == "accepted" and handle == effect.handle:
        alerts.settle(tx, effect.scope, effect.key, alerts.STATUS_KINDS)
    else:
        effect.handle, effect.error = handle, None
        transitions.change_status(tx, effect, "accepted", by="probe")


def preflight_finding(tx: Transaction, effect: EffectRow, intent: Intent, probe: Probe) -> ProbeFinding | ProbeRequest:
    """What a probe that is always asked has found of the effect as it is now, or else the request to ask it."""
    if intent.preflight_finding is not None and intent.preflight_finding[0] == effect.version:
        return intent.preflight_finding[1]
    return ProbeRequest(probe, effect.version, args_to_send(tx, effect, intent), None, False, 0, first=True)


def record_forgotten_attempt(tx: Transaction, effect: EffectRow, intent: Intent, finding: ProbeFinding) -> None:
    """Record an attempt that a probe with `always=True` has found or could not rule out, as after a restore."""
    effect.args, effect.error = args_to_send(tx, effect, intent), None
    effect.token = effect.token_at = effect.token_mark = None
    effect.invalidates = readings.invalidation_targets(
        intent.scope, intent.options.invalidates, intent.options.requires
    )
    if finding.answer == "happened":
        transitions.mark_done(tx, effect, finding.value, by="probe")
        return
    attempt = effect.add_attempt(values.new_id(), intent.lease_request.holder, 0, tx.now, Probe._label, None)
    if finding.answer == "pending":
        attempt.outcome, effect.handle = "accepted", finding.value
    else:
        attempt.outcome = "unknown"
        effect.error = f"its probe, which is always asked first, gave no answer: {finding.value}"
    attempt.over_at = tx.now
    transitions.change_status(tx, effect, attempt.outcome, by="probe")


def choose_arguments_and_token(tx: Transaction, effect: EffectRow, intent: Intent) -> None:
    """Set what the attempt that is about to start will send."""
    recover = intent.options.recover
    if effect.status == "unknown":  # It is being sent again, under the token that it has.
        if effect.token is None and not effect.is_approved(tx.now):
            effect.args = intent.args
        return
    args = args_to_send(tx, effect, intent)
    if not isinstance(recover, Token):
        effect.token = effect.token_at = effect.token_mark = None
    elif not _is_token_remembered(tx, effect, intent):
        effect.token = _derive_token(effect, intent, recover, arguments.identity(intent.args, intent.tolerance))
        effect.token_at, effect.token_mark = tx.now, monotonic.mark()
    effect.args = args


def args_to_send(tx: Transaction, effect: EffectRow, intent: Intent) -> str:
    """Return the stored arguments if they were shown for approval or sent under this token, and else this call's."""
    is_known = effect.status in records.APPROVAL_STATUSES or effect.is_approved(tx.now)
    is_known |= effect.status != "dropped" and _is_token_remembered(tx, effect, intent)
    if effect.args is not None and is_known and arguments.same(effect.args, intent.args, intent.tolerance):
        return effect.args
    return intent.args


def _derive_token(effect: EffectRow, intent: Intent, recover: Token, args: str) -> str:
    """Derive the token rather than draw it, so that it is the same even if a restore has taken the intent away.

    Callees refuse a token that comes back with another request, so the arguments that may not vary are part of it.
    """
    refusals = [str(effect.refusals)] if recover.new_after_failure and effect.refusals else []
    return values.digest(intent.store_id, intent.scope.id, effect.key, args, *refusals)


def _is_token_remembered(tx: Transaction, effect: EffectRow, intent: Intent) -> bool:
    """Whether the stored token is this call's. The callee counts its time from the first request, failed or not."""
    recover = intent.options.recover
    if not isinstance(recover, Token) or effect.token is None or _has_token_expired(tx, effect, recover):
        return False
    spellings = [arguments.identity(intent.args, intent.tolerance)]
    if effect.args is not None and arguments.same(effect.args, intent.args, intent.tolerance):
        spellings.append(values.canonical_json(effect.args))  # Format 1 derived its tokens from all the arguments.
    return any(effect.token == _derive_token(effect, intent, recover, args) for args in spellings)


def _has_token_expired(tx: Transaction, effect: EffectRow, recover: Token) -> bool:
    """The store's clock may have jumped back, so the longer of two measures counts."""
    age = max(tx.now - (effect.token_at or 0), monotonic.elapsed(effect.token_mark) or 0)
    return age >= values.parse_duration(recover.ttl, "ttl")
