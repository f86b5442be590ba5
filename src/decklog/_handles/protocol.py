"""The effect protocol: record the intent, call, record the outcome; and after a doubt, ask before calling again."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from decklog._handles import failures, saying
from decklog._handles.core import Core
from decklog._handles.flows import Call, Flow, Sleep, UnrunResult
from decklog._handles.heartbeat import Beat
from decklog._storage import plain, values
from decklog._storage.transaction import Transaction
from decklog._work import arguments, outcomes
from decklog._work.effects import StoredEffect
from decklog._work.intents import Ask, Decision, Go, Intent, Replay
from decklog._work.outcomes import Report
from decklog._work.recovery import Absent, Failed, Finding, Happened, Pending, Token
from decklog.errors import CommitInDoubt, DecklogError, InvalidInput, Refused, StoreUnavailable

if TYPE_CHECKING:
    from decklog._memory.said import Say

SafeErrors: TypeAlias = tuple[type[BaseException], ...]
MakeCall: TypeAlias = Callable[[dict[str, Any]], Call]
"""Turns the arguments that are to be sent into a call of the user's function. If it raises, nothing was sent."""

_OUTAGE_LEASE = 3 * values.SECOND  # Makes the heartbeat try an outcome again every second.


def carry_out(core: Core, intent: Intent, say: Say | None, make_call: MakeCall, safe_errors: SafeErrors) -> Flow[Any]:
    attempt = _Attempt(core, intent, safe_errors)

    def act() -> Flow[Any]:
        core.presence.call_began(intent.bid.nonce)  # Before the intent, or closing the store would pass for a death.
        leave = yield from attempt.obtain_leave(say)
        if not isinstance(leave, Go):
            return answer_of(leave)
        return (yield from attempt.make(make_call(call_arguments(intent, leave))))

    return attempt.guard(act())


def begin(core: Core, intent: Intent, say: Say | None) -> Flow[Go | Replay | Pending]:
    """Record the intent for a caller that acts itself, and reports the outcome with its ticket."""
    attempt = _Attempt(core, intent, ())

    def hand_over() -> Flow[Go | Replay | Pending]:
        leave = yield from attempt.obtain_leave(say)
        attempt.owes_outcome = False
        return leave

    return attempt.guard(hand_over())


def call_arguments(intent: Intent, go: Go) -> dict[str, Any]:
    kwargs: dict[str, Any] = values.from_json(go.args)
    if isinstance(intent.recover, Token):
        kwargs[intent.recover.name] = go.token
    return kwargs


def answer_of(settled: Replay | Pending) -> Any:
    return settled if isinstance(settled, Pending) else values.from_json(settled.result)


class _Attempt:
    """One call of the user's function, from its intent to its recorded outcome."""

    def __init__(self, core: Core, intent: Intent, safe_errors: SafeErrors) -> None:
        self.owes_outcome = False
        """True from the moment that the intent may be stored, until its outcome is stored or left to the heartbeat."""
        self._core = core
        self._intent = intent
        self._safe_errors = safe_errors
        self._name = (intent.scope, intent.key, intent.bid.nonce)
        self._pid = os.getpid()
        self._call: Call | None = None
        self._beat: Beat | None = None
        self._report: Report | None = None
        self._caller_left = False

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
            self._caller_left = True
            self._conclude(None)

    def obtain_leave(self, say: Say | None) -> Flow[Go | Replay | Pending]:
        """Record a new attempt, unless the effect is done or under way. Any doubt is settled first."""
        intent, refusal = self._intent, None
        while isinstance(decision := (yield from saying.decide(self._core, intent, say, self._commit)), Ask):
            finding, refusal = yield from _probe(intent.key, decision)
            if decision.first:
                intent = replace(intent, first_answer=(decision.version, finding))
                continue
            effect = self._weigh(decision, finding)
            if refusal is not None:
                raise refusal
            if effect is None:
                continue
            is_same = arguments.same(effect.args, intent.args, intent.tolerance)
            if effect.status == "failed":
                intent = replace(intent, first_answer=(effect.version, finding) if is_same else None)
            elif not is_same:
                raise arguments.changed(effect.key, effect.status, effect.args, intent.args)
            else:
                return Replay(effect.result) if effect.status == "done" else Pending(values.from_json(effect.handle))
        if refusal is not None and not isinstance(decision, Go):
            raise refusal
        return decision

    def make(self, call: Call) -> Flow[Any]:
        """Make the call, while the heartbeat keeps the attempt's lease alive."""
        self._call, call.on_late_end = call, self._ended_late
        self._beat = self._core.heartbeat.start(self._intent.bid.duration, self._renew)
        try:
            result = yield call
        except BaseException as error:
            self._conclude(error)
            raise
        return self._returned(result)

    def _returned(self, result: Any) -> Any:
        """Store the function's result, and give it as it is stored."""
        if os.getpid() != self._pid:
            return result  # The function forked, and this is the child: the outcome is the parent's to tell.
        self._report, refusal = _report_of(self._intent.key, result)
        stored = self._store(self._report)
        if isinstance(stored, StoreUnavailable):
            raise StoreUnavailable(
                f"Effect {self._intent.key!r} was carried out, but that is not stored yet. This process keeps trying "
                f"while the store is open; failing that, the effect reads as unknown. {stored.problem}"
            ) from stored
        if refusal is not None:
            raise refusal
        if stored is not None and stored.status == "done":
            return values.from_json(stored.result)
        value = values.from_json(self._report.value)
        return Pending(value) if isinstance(result, Pending) else value

    def _commit(self, decide: saying.Decide) -> Decision:
        def decide_and_note(tx: Transaction) -> Decision:
            decision = decide(tx)
            self.owes_outcome |= isinstance(decision, Go)
            return decision

        try:
            return self._core.database.write(decide_and_note)
        except CommitInDoubt as doubt:  # Rule 6.
            message = f"This call did not send {self._intent.key!r}, so it is safe to call again. {doubt.problem}"
            raise CommitInDoubt(message) from doubt

    def _weigh(self, asked: Ask, finding: Finding) -> StoredEffect | None:
        scope, key, _ = self._name
        weigh = saying.followed(scope, key, lambda tx: outcomes.weigh(tx, scope, key, asked, finding))
        # Weighed twice, a failure would look like someone else's change, and the effect would be sent, not raise.
        return self._core.database.write(weigh, synced=False, repeatable=finding.answer != "failed")

    def _conclude(self, error: BaseException | None) -> None:
        """Store what is known of the attempt, unless that has been done."""
        if os.getpid() != self._pid:
            return
        if self._call is not None and self._call.state == "running" and self._report is None:
            self._abandon()
            return
        if self.owes_outcome:
            self._report = self._report or self._report_on(error)
            self._store(self._report)
        self._let_go()

    def _report_on(self, error: BaseException | None) -> Report:
        call = self._call
        if call is None or call.state == "waiting":
            why = f": {error.problem}" if isinstance(error, InvalidInput) else ""
            return Report("failed", error=f"it was not sent{why}", sent=False)
        if call.state == "returned":
            return _report_of(self._intent.key, call.result)[0]
        over = not self._core.presence.has_live_commands()
        if error is None:
            return Report("unknown", error="its caller was interrupted", over=over)
        if _was_never_entered(call, error):
            return Report("failed", error=failures.describe(error), sent=False)
        safe = _is_safe(error, self._safe_errors)
        return Report("failed" if safe else "unknown", error=failures.describe(error), over=over)

    def _abandon(self) -> None:
        """The caller was cancelled, which does not prove that the call has ended (rule 2)."""
        if self.owes_outcome:
            self.owes_outcome = False
            self._stop_beat()
            with suppress(StoreUnavailable, Refused):  # With no heartbeat it soon reads as unknown anyway.
                self._core.database.write(lambda tx: outcomes.abandon(tx, *self._name), synced=False, repeatable=True)

    def _ended_late(self, result: Any, error: BaseException | None) -> None:
        self._report = _report_of(self._intent.key, result)[0] if error is None else self._report_on(error)
        self._store(self._report)
        self._let_go()

    def _store(self, report: Report) -> StoredEffect | StoreUnavailable | None:
        """Store an outcome. In an outage, leave it to the heartbeat, and return the error."""
        scope, key, _ = self._name

        def record(tx: Transaction) -> StoredEffect | None:
            return outcomes.report(tx, *self._name, report)

        def store() -> StoredEffect | None:
            # Unsynced: losing an outcome to a power cut only turns it into `unknown`.
            work = saying.followed(scope, key, record) if self._intent.says else record
            return self._core.database.write(work, synced=False, repeatable=True)

        def store_once() -> bool:
            store()
            return False

        stored: StoredEffect | StoreUnavailable | None
        try:
            stored = store()
        except StoreUnavailable as outage:
            self._core.heartbeat.start(_OUTAGE_LEASE, store_once)
            stored = outage
        except Refused as closed:
            if failures.is_interruption(closed):
                raise
            stored = StoreUnavailable(closed.problem)
        self.owes_outcome = False
        return stored

    def _let_go(self) -> None:
        self._stop_beat()
        self._core.presence.call_ended(self._intent.bid.nonce)

    def _stop_beat(self) -> None:
        if self._beat is not None:
            self._core.heartbeat.stop(self._beat)

    def _renew(self) -> bool:
        if self._caller_left:
            self._conclude(None)
            return False
        return self._core.database.write(lambda tx: outcomes.beat(tx, *self._name), synced=False, repeatable=True)


def _is_safe(error: BaseException, safe_errors: SafeErrors) -> bool:
    """Whether the function itself raised an error that is listed as safe.

    A result can be refused after the function has acted, so `ValueError` does not cover `InvalidInput`.
    """
    if isinstance(error, InvalidInput):
        safe_errors = tuple(kind for kind in safe_errors if issubclass(kind, DecklogError))
    return isinstance(error, safe_errors) and not isinstance(error, UnrunResult) and not failures.is_interruption(error)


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


def _report_of(key: str, result: Any) -> tuple[Report, InvalidInput | None]:
    pending = isinstance(result, Pending)
    encoded, refusal = _encode_result(key, result.handle if pending else result)
    return Report("accepted" if pending else "done", encoded), refusal


def _encode_result(key: str, result: Any) -> tuple[str | None, InvalidInput | None]:
    """The result as JSON, or else the error to raise once it is on record that the effect happened."""
    try:
        return plain.to_json(result, "result"), None
    except InvalidInput as error:
        if error.__context__ is not None and failures.is_interruption(error.__context__):
            raise error.__context__ from None
        message = f"Effect {key!r} happened and will not be repeated, but keeps no result. {error.problem}"
        return None, InvalidInput(message)


def _probe(key: str, asked: Ask) -> Flow[tuple[Finding, InvalidInput | None]]:
    """Ask the outside world."""
    # Rule 1: an absence counts only from a probe that began after the wait. What was accepted is seldom absent, so
    # it is asked at once, and again after the wait if need be.
    answer = (yield from _answer(asked)) if asked.accepted or not asked.wait else Absent()
    if asked.wait and isinstance(answer, Absent):
        yield Sleep(asked.wait / values.SECOND)
        answer = yield from _answer(asked)
    return _finding(key, answer)


def _answer(asked: Ask) -> Flow[object]:
    handle = values.from_json(asked.handle)
    if handle is not None and asked.probe.poll is not None:
        call = Call(asked.probe.poll, args=(handle,))
    else:
        call = Call(asked.probe.fn, values.from_json(asked.args) or {})
    try:
        return (yield call)
    except Exception as error:
        return error


def _finding(key: str, answer: object) -> tuple[Finding, InvalidInput | None]:
    match answer:
        case Happened(result):
            encoded, refusal = _encode_result(key, result)
            return Finding("happened", encoded), refusal
        case Pending(handle):
            encoded, refusal = (None, None) if handle is None else _encode_result(key, handle)
            return Finding("pending", encoded), refusal
        case Absent():
            return Finding("absent"), None
        case Failed(reason):
            said = values.excerpt(values.message_of(reason), failures.ERROR_LENGTH)
            return Finding("failed", said or "no reason was given"), None
        case Exception():
            return Finding("unclear", f"it raised {failures.describe(answer)}"), None
    shown = values.excerpt(values.message_of(answer, repr), 80)
    return Finding("unclear", f"it returned {shown}, not Happened(), Absent(), Pending() or Failed()"), None
