"""One attempt at an effect: record the intent, call the function, record the outcome.

It is written once, as a flow, for the sync and the async API.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from decklog._core import Core
from decklog._effects import arguments, conditions, ownership, recovery, reservations, signatures, transitions
from decklog._effects.arguments import Tolerance
from decklog._effects.conditions import Decision, Proceed, Replay
from decklog._effects.options import (
    EffectOptions,
    ErrorClasses,
    Intent,
    LockRun,
    Options,
    Pending,
    Probe,
    ProbeFinding,
    Token,
)
from decklog._effects.records import EffectRow, OutcomeKind
from decklog._effects.recovery import ProbeRequest
from decklog._effects.transitions import Outcome
from decklog._leases import blocks, claims, leases
from decklog._leases.leases import LeaseRequest
from decklog._runtime import exceptions, flows, tracing
from decklog._runtime.flows import Call, Flow, UnrunResult
from decklog._runtime.heartbeat import Renewal
from decklog._storage import Address, Transaction, Work, values
from decklog.errors import CommitInDoubt, DecklogError, InvalidInput, Refused, StoreUnavailable

T = TypeVar("T")

MakeCall: TypeAlias = Callable[[dict[str, Any]], Call]
"""It turns the arguments that are to be sent into a call of the user's function. If it raises, nothing was sent."""

_OUTAGE_LEASE = 3 * values.SECOND  # With this, the heartbeat tries to store an outcome again every second.


class EffectCaller:
    """What scopes and runs have in common: they can carry out effects."""

    _core: Core
    _address: Address
    _lock_run: LockRun
    _lease: int = leases.DEFAULT_LEASE_SECONDS * values.SECOND

    @signatures.saved_call_with(EffectOptions)
    @flows.blocking
    def effect(self, key: str, fn: Callable[..., Any], **options: Any) -> Flow[Any]:
        """Call `fn(**args)` once for this key in this scope, and return its result, now and on every later call.

        Derive `key` from the business, as in `refund:4711`. The intent is on disk before the call. An exception in
        `safe_errors` means that nothing happened, and allows another try. After any other, or a crash, the effect is
        unknown: later calls raise `NeedsReview` unless `recover` can settle it. `says` reserves a text with
        the intent, or raises `Repeated`. Under a worker, the effect belongs to the run that is being worked on.

        The call raises `Busy` while a live process is carrying the effect out. Outside a worker, `scope.effect` belongs
        to no run, even inside a run's block; `run.effect` does.

        The result may hold pydantic models, dataclasses, enums, sets, dates, durations, decimals, UUIDs and paths. It
        comes back as JSON has it, from the first call too. One that cannot be stored leaves the effect done with
        `None`, and that call raises.
        """
        flows.check_callable(fn, "An effect's `fn`")
        return (yield from self._execute_effect(key, lambda kwargs: Call(fn, kwargs), EffectOptions(**options)))

    def _execute_effect(
        self, key: str, make_call: MakeCall, options: EffectOptions, tolerance: Tolerance = arguments.EXACT
    ) -> Flow[Any]:
        if (owner := self._owner(key)) is not None:
            return owner._execute_effect(key, make_call, options, tolerance)
        ticket, core = self._run_ticket(), self._core
        request = LeaseRequest(core.process_lock.holder(), self._lease, values.new_id())
        intent = make_intent(core, self._address, key, options, request, ticket, self._lock_run, tolerance=tolerance)
        attempt = _AttemptRunner(core, intent, options.safe_classes, options.final_classes)
        return tracing.traced(attempt.guard(attempt.execute(make_call)), "effect", self._address, key, intent.args)

    def _owner(self, key: str) -> EffectCaller | None:
        """The run that must carry out this handle's effects in its place, if there is one."""
        owner: EffectCaller | None = ownership.worker_run_for(self._core, self._address, f"Effect {key!r}")
        return owner

    def _run_ticket(self) -> str | None:
        return None


def make_intent(
    core: Core,
    scope: Address,
    key: str,
    options: Options,
    request: LeaseRequest,
    run_ticket: str | None,
    lock_run: LockRun,
    *,
    claim_tickets: Iterable[str] = (),
    tolerance: Tolerance = arguments.EXACT,
) -> Intent:
    values.check_name(key, "effect's key")
    if options.undoes == key:
        raise InvalidInput(f"Effect {key!r} cannot undo itself. Give the undo a key of its own, such as 'undo:{key}'.")
    if isinstance(options.recover, Probe):
        flows.check_callable(options.recover.fn, "The probe")
        if options.recover.poll is not None:
            flows.check_callable(options.recover.poll, "The probe's `poll`")
    if options.may_vary:
        tolerance = replace(tolerance, varying=(*tolerance.varying, *((name,) for name in options.may_vary)))
    held = (*_claims_of_open_blocks(core), *((scope, ticket) for ticket in claim_tickets))
    if options.holds is not None and (scope, options.holds) in [(at, leases.name_in_ticket(each)) for at, each in held]:
        raise Refused(
            f"Effect {key!r} cannot hold claim {options.holds!r} inside that same claim: it would lock out its own "
            "recovery. Use either the claim's block or `holds`."
        )
    store_id, args = core.database.store_id, options.encoded_args
    return Intent(store_id, scope, key, options, args, tolerance, request, run_ticket, lock_run, held)


def begin(core: Core, intent: Intent) -> Flow[Proceed | Replay | Pending]:
    """Record the intent for a caller that acts itself, and reports the outcome with its ticket."""
    attempt = _AttemptRunner(core, intent, (), ())

    def issue_ticket() -> Flow[Proceed | Replay | Pending]:
        decision = yield from attempt.record_intent()
        attempt.must_store_outcome = False
        return decision

    return attempt.guard(issue_ticket())


def call_arguments(intent: Intent, decision: Proceed) -> dict[str, Any]:
    kwargs: dict[str, Any] = values.from_json(decision.args)
    if isinstance(intent.options.recover, Token):
        kwargs[intent.options.recover.name] = decision.token
    return kwargs


def replayed_result(decision: Replay | Pending) -> Any:
    return decision if isinstance(decision, Pending) else values.from_json(decision.result)


class _AttemptRunner:
    """One call of the user's function, from its intent to its recorded outcome.

    In its methods, `unstorable` is the error about a result that cannot be stored. It is raised only once it is on
    record that the effect happened.
    """

    def __init__(self, core: Core, intent: Intent, safe_errors: ErrorClasses, final_errors: ErrorClasses) -> None:
        self.must_store_outcome = False
        """True from the moment that the intent may be stored, until its outcome is stored or left to the heartbeat."""
        self._core = core
        self._intent = intent
        self._safe_errors = safe_errors
        self._final_errors = final_errors
        self._id = (intent.scope, intent.key, intent.lease_request.nonce)
        self._is_plain = intent.is_plain
        self._pid = os.getpid()
        self._call: Call | None = None
        self._renewal: Renewal | None = None
        self._outcome: Outcome | None = None
        self._stored: EffectRow | StoreUnavailable | None = None
        self._caller_has_returned = False

    def guard(self, flow: Flow[Any]) -> Flow[Any]:
        """Run the flow, and see that its outcome is stored however it ends.

        A signal's handler can raise at any line, these included. So there are three chances to store the outcome: when
        the error arrives, on the way out, and at the next heartbeat.
        """
        try:
            return (yield from flow)
        except BaseException as error:
            self._conclude(error)
            raise
        finally:
            self._caller_has_returned = True
            self._conclude(None)

    def execute(self, make_call: MakeCall) -> Flow[Any]:
        # The call is registered first, so that closing the store keeps the process lock and nobody takes us for dead.
        self._core.process_lock.call_began(self._intent.lease_request.nonce)
        decision = yield from self.record_intent()
        if not isinstance(decision, Proceed):
            return replayed_result(decision)
        return (yield from self._call_function(make_call(call_arguments(self._intent, decision))))

    def record_intent(self) -> Flow[Proceed | Replay | Pending]:
        """Record a new attempt, unless the effect is done or under way. Any doubt is settled first."""
        intent, unstorable = self._intent, None
        while isinstance(decision := (yield from self._decide(intent)), ProbeRequest):
            finding, unstorable = yield from recovery.ask_probe(intent.key, decision)
            if decision.first:
                intent = intent._replace(preflight_finding=(decision.version, finding))
                continue
            effect = self._apply_finding(decision, finding)
            if unstorable is not None:
                raise unstorable
            if effect is None:
                continue
            is_same = arguments.same(effect.args, intent.args, intent.tolerance)
            if effect.status == "failed":
                intent = intent._replace(preflight_finding=(effect.version, finding) if is_same else None)
            elif not is_same:
                raise arguments.changed_error(effect.key, effect.status, effect.args, intent.args)
            else:
                return Replay(effect.result) if effect.status == "done" else Pending(values.from_json(effect.handle))
        if unstorable is not None and not isinstance(decision, Proceed):
            raise unstorable
        return decision

    def _call_function(self, call: Call) -> Flow[Any]:
        """Make the call, while the heartbeat keeps the attempt's lease alive."""
        self._call, call.on_late_end = call, self._ended_late
        self._renewal = self._core.heartbeat.start(self._intent.lease_request.duration, self._renew)
        try:
            result = yield call
        except BaseException as error:
            self._conclude(error)
            if isinstance(self._stored, EffectRow) and self._stored.status == "rejected":
                raise transitions.rejected_error(self._intent.key, self._stored.error) from error
            if isinstance(self._stored, StoreUnavailable) and self._outcome is not None and self._outcome.final:
                raise self._stored from error  # Until the rejection is stored, a resumed run could take another branch.
            raise
        return self._returned(result)

    def _returned(self, result: Any) -> Any:
        """Store the function's result, and give it as it is stored."""
        if os.getpid() != self._pid:
            return result  # The function forked, and this is the child: the outcome is the parent's to tell.
        self._outcome, unstorable = _outcome_of(self._intent.key, result)
        stored = self._store(self._outcome)
        if isinstance(stored, StoreUnavailable):
            raise StoreUnavailable(
                f"Effect {self._intent.key!r} was carried out, but that is not stored yet. This process keeps trying "
                f"while the store is open; failing that, the effect reads as unknown. {stored.problem}"
            ) from stored
        if unstorable is not None:
            raise unstorable
        if stored is not None and stored.status == "done":
            return values.from_json(stored.result)
        value = values.from_json(self._outcome.value)
        return Pending(value) if isinstance(result, Pending) else value

    def _decide(self, intent: Intent) -> Flow[Decision]:
        def decide(tx: Transaction) -> Decision:
            decision = conditions.decide(tx, intent)
            if isinstance(decision, Proceed) and decision.attempt > 1:
                reservations.delete_released_reservation(tx, intent)
            return decision

        if (say := intent.options.say) is None:
            return self._commit(decide)
        return (yield from reservations.decide_and_reserve(self._core, intent, say, decide, self._commit))

    def _commit(self, decide: Work[Decision]) -> Decision:
        def decide_and_note(tx: Transaction) -> Decision:
            self.must_store_outcome = False  # If this has run before, nothing of that was stored.
            decision = decide(tx)
            self.must_store_outcome = isinstance(decision, Proceed)
            return decision

        try:
            return self._core.database.write(decide_and_note, optimistic=self._is_plain)
        except CommitInDoubt as doubt:  # Rule 6.
            message = f"This call did not send {self._intent.key!r}, so it is safe to call again. {doubt.problem}"
            raise CommitInDoubt(message) from doubt

    def _apply_finding(self, asked: ProbeRequest, finding: ProbeFinding) -> EffectRow | None:
        scope, key, _ = self._id
        apply = reservations.updating_reservation(
            scope, key, lambda tx: recovery.apply_finding(tx, scope, key, asked, finding)
        )
        # A failure that was applied twice would look like someone else's change, and the effect would be sent again.
        return self._core.database.write(apply, synced=False, repeatable=finding.answer != "failed")

    def _conclude(self, error: BaseException | None) -> None:
        """Store what is known of the attempt, unless that has been done."""
        if os.getpid() != self._pid:
            return
        if self._call is not None and self._call.state == "running" and self._outcome is None:
            self._abandon()
            return
        if self.must_store_outcome:
            self._outcome = self._outcome or self._outcome_after(error)
            self._stored = self._store(self._outcome)
        self._clean_up()

    def _outcome_after(self, error: BaseException | None) -> Outcome:
        call = self._call
        if call is None or call.state == "waiting":
            why = f": {error.problem}" if isinstance(error, InvalidInput) else ""
            return Outcome("failed", error=f"it was not sent{why}", sent=False)
        if call.state == "returned":
            return _outcome_of(self._intent.key, call.result)[0]
        over = not self._core.process_lock.has_live_commands()
        if error is None:
            return Outcome("unknown", error="its caller was interrupted", over=over)
        if _was_never_entered(call, error):
            return Outcome("failed", error=exceptions.describe(error), sent=False)
        final = _is_listed(error, self._final_errors)
        kind: OutcomeKind = "failed" if final or _is_listed(error, self._safe_errors) else "unknown"
        return Outcome(kind, error=exceptions.describe(error), over=over, final=final)

    def _abandon(self) -> None:
        """The caller was cancelled, which does not prove that the call has ended (rule 2)."""
        if self.must_store_outcome:
            self.must_store_outcome = False
            self._stop_renewal()
            with suppress(StoreUnavailable, Refused):  # With no heartbeat it soon reads as unknown anyway.
                self._write(lambda tx: transitions.abandon_attempt(tx, *self._id))

    def _ended_late(self, result: Any, error: BaseException | None) -> None:
        """Store the outcome of a call that went on after its async caller was cancelled."""
        self._outcome = _outcome_of(self._intent.key, result)[0] if error is None else self._outcome_after(error)
        self._store(self._outcome)
        self._clean_up()

    def _store(self, outcome: Outcome) -> EffectRow | StoreUnavailable | None:
        """Store an outcome. In an outage, leave it to the heartbeat, and return the error."""
        (scope, key, _), says = self._id, self._intent.options.say is not None

        def record(tx: Transaction) -> EffectRow | None:
            return transitions.record_outcome(tx, *self._id, outcome)

        def store() -> EffectRow | None:
            return self._write(reservations.updating_reservation(scope, key, record) if says else record)

        def store_once() -> bool:
            store()
            return False

        stored: EffectRow | StoreUnavailable | None
        try:
            stored = store()
        except StoreUnavailable as outage:
            self._core.heartbeat.start(_OUTAGE_LEASE, store_once)
            stored = outage
        except Refused as closed:
            if exceptions.is_interruption(closed):
                raise
            stored = StoreUnavailable(closed.problem)
        self.must_store_outcome = False
        return stored

    def _clean_up(self) -> None:
        self._stop_renewal()
        self._core.process_lock.call_ended(self._intent.lease_request.nonce)

    def _stop_renewal(self) -> None:
        if self._renewal is not None:
            self._core.heartbeat.stop(self._renewal)

    def _renew(self) -> bool:
        if self._caller_has_returned:
            self._conclude(None)
            return False
        return self._write(lambda tx: transitions.renew_attempt(tx, *self._id))

    def _write(self, work: Work[T]) -> T:
        """Only the intent is synced to disk. Losing anything later to a power cut just turns it into `unknown`."""
        return self._core.database.write(work, synced=False, repeatable=True, optimistic=self._is_plain)


def _is_listed(error: BaseException, classes: ErrorClasses) -> bool:
    """Whether the function itself raised an error of these classes.

    A result can be refused after the function has acted, so `ValueError` does not cover `InvalidInput`.
    """
    if isinstance(error, InvalidInput):
        classes = tuple(kind for kind in classes if issubclass(kind, DecklogError))
    is_listed = isinstance(error, classes) and not isinstance(error, UnrunResult)
    return is_listed and not exceptions.is_interruption(error)


def _was_never_entered(call: Call, error: BaseException) -> bool:
    """Whether the error is Python's refusal of the arguments, which comes before the function's first line."""
    if not isinstance(error, TypeError) or not (inspect.isfunction(call.fn) or inspect.ismethod(call.fn)):
        return False
    if hasattr(call.fn, "__signature__"):
        return False  # What it claims to take may not be what it takes.
    try:
        inspect.signature(call.fn, follow_wrapped=False).bind(*call.args, **call.kwargs)
    except TypeError:
        return True
    return False


def _outcome_of(key: str, result: Any) -> tuple[Outcome, InvalidInput | None]:
    pending = isinstance(result, Pending)
    encoded, unstorable = transitions.encode_result(key, result.handle if pending else result)
    return Outcome("accepted" if pending else "done", encoded), unstorable


def _claims_of_open_blocks(core: Core) -> list[tuple[Address, str]]:
    """The claims that the intent's transaction must check. One in another store can only be checked beforehand."""
    ours = []
    for held in blocks.open_blocks("claim"):
        if held.pid != os.getpid():
            raise Refused("A claim's block does not carry across a fork. Fork outside it, or act in the parent.")
        if held.core.database.identity == core.database.identity:
            ours.append((held.scope, held.ticket))
        else:
            claims.Claims(held.core, held.scope).renew(held.ticket)
    return ours
