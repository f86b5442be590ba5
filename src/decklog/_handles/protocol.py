"""The effect protocol: record the intent, call, record the outcome; and after a doubt, ask before calling again."""

import functools
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

from decklog._handles import saying
from decklog._handles.core import Core
from decklog._handles.flows import Call, Flow, Sleep
from decklog._storage import values
from decklog._storage.transaction import Transaction
from decklog._work import arguments, outcomes
from decklog._work.effects import StoredEffect
from decklog._work.intents import Ask, Go, Intent, Replay
from decklog._work.outcomes import Finding, Report
from decklog._work.recovery import Absent, Failed, Happened, Pending, Token
from decklog.errors import CommitInDoubt, DecklogError, InvalidInput, Refused, StoreUnavailable

if TYPE_CHECKING:
    from decklog._memory.said import Say

SafeErrors: TypeAlias = tuple[type[BaseException], ...]

_ERROR_LENGTH = 500
_OUTAGE_LEASE = 3 * values.SECOND  # Makes the heartbeat try an outcome again every second.
_NOT_SENT = Report("failed", error="it was not sent")


def carry_out(
    core: Core, intent: Intent, say: "Say | None", fn: Callable[..., Any], safe_errors: SafeErrors
) -> Flow[Any]:
    leave = None
    core.presence.call_began(intent.bid.nonce)  # Before the intent, or closing the store would pass for a death.
    try:
        leave = yield from obtain_leave(core, intent, say)
    finally:
        if not isinstance(leave, Go):
            core.presence.call_ended(intent.bid.nonce)
    if not isinstance(leave, Go):
        return answer_of(leave)
    attempt = _Attempt(core, intent, Call(fn, call_arguments(intent, leave)), safe_errors)
    try:
        result = yield attempt.call
    except BaseException as error:
        attempt.interrupted(error)
        raise
    return attempt.ended(result, None)


def obtain_leave(core: Core, intent: Intent, say: "Say | None") -> Flow[Go | Replay | Pending]:
    """Record a new attempt, unless the effect is done or under way. Any doubt is settled first."""
    commit = functools.partial(_commit, core, intent)
    while isinstance(decision := (yield from saying.decide(core, intent, say, commit)), Ask):
        settled = yield from _probe(core, intent, decision)
        if settled is not None:
            return settled
    return decision


def call_arguments(intent: Intent, go: Go) -> dict[str, Any]:
    kwargs: dict[str, Any] = values.from_json(go.args)
    if isinstance(intent.recover, Token):
        kwargs[intent.recover.name] = go.token
    return kwargs


def answer_of(settled: Replay | Pending) -> Any:
    return settled if isinstance(settled, Pending) else values.from_json(settled.result)


def describe(error: BaseException) -> str:
    said = str(error)
    return values.excerpt(f"{type(error).__name__}: {said}" if said else type(error).__name__, _ERROR_LENGTH)


def _commit(core: Core, intent: Intent, decide: saying.Decide) -> Go | Replay | Ask:
    try:
        return core.database.write(decide)
    except CommitInDoubt as doubt:  # Rule 6.
        _report_or_defer(core, intent, _NOT_SENT)
        raise CommitInDoubt(f"This call did not send {intent.key!r}, so it is safe to call again. {doubt}") from doubt
    except (KeyboardInterrupt, SystemExit):
        _report_or_defer(core, intent, _NOT_SENT)
        raise


class _Attempt:
    """One call of the user's function, from its recorded intent to its recorded outcome."""

    def __init__(self, core: Core, intent: Intent, call: Call, safe_errors: SafeErrors) -> None:
        self.call = call
        self._core = core
        self._intent = intent
        self._safe_errors = safe_errors
        self._name = (intent.scope, intent.key, intent.bid.nonce)
        self._pid = os.getpid()
        call.on_late_end = self.ended
        self._beat = core.heartbeat.start(intent.bid.duration, self._renew)

    def interrupted(self, error: BaseException) -> None:
        if self.call.state == "waiting":
            self._record(_NOT_SENT)
        elif self.call.state == "ended":
            self.ended(None, error)
        else:  # Cancellation does not prove that the call ended (rule 2).
            self._core.heartbeat.stop(self._beat)
            with suppress(StoreUnavailable):  # With no heartbeat it soon reads as unknown anyway.
                self._core.database.write(lambda tx: outcomes.abandon(tx, *self._name), synced=False, repeatable=True)

    def ended(self, result: Any, error: BaseException | None) -> Any:
        if os.getpid() != self._pid:
            return result  # The function forked, and this is the child: the outcome is the parent's to tell.
        if error is not None:
            safe = _is_listed(error, self._safe_errors) or _was_never_entered(self.call, error)
            over = not self._core.presence.has_live_commands()
            self._record(Report("failed" if safe else "unknown", error=describe(error), over=over))
            return None
        pending = isinstance(result, Pending)
        encoded, refusal = _encode_result(self._intent.key, result.handle if pending else result)
        stored = self._record(Report("accepted" if pending else "done", encoded))
        if isinstance(stored, StoreUnavailable):
            raise StoreUnavailable(
                f"Effect {self._intent.key!r} was carried out, but that is not stored yet. This process keeps trying "
                f"while the store is open; failing that, the effect reads as unknown. {stored}"
            ) from stored
        if refusal is not None:
            raise refusal
        if stored is not None and stored.status == "done":
            return values.from_json(stored.result)
        return Pending(values.from_json(encoded)) if pending else values.from_json(encoded)

    def _record(self, report: Report) -> StoredEffect | StoreUnavailable | None:
        try:
            return _report_or_defer(self._core, self._intent, report)
        finally:
            self._core.heartbeat.stop(self._beat)
            self._core.presence.call_ended(self._intent.bid.nonce)

    def _renew(self) -> bool:
        return self._core.database.write(lambda tx: outcomes.beat(tx, *self._name), synced=False, repeatable=True)


def _report_or_defer(core: Core, intent: Intent, report: Report) -> StoredEffect | StoreUnavailable | None:
    """Store an outcome. In an outage, leave it to the heartbeat, and return the error."""

    def record(tx: Transaction) -> StoredEffect | None:
        return outcomes.report(tx, intent.scope, intent.key, intent.bid.nonce, report)

    def store() -> StoredEffect | None:
        # Unsynced: losing an outcome to a power cut only turns it into `unknown`.
        work = saying.followed(intent.scope, intent.key, record) if intent.says else record
        return core.database.write(work, synced=False, repeatable=True)

    def store_once() -> bool:
        store()
        return False

    try:
        return store()
    except StoreUnavailable as outage:
        core.heartbeat.start(_OUTAGE_LEASE, store_once)
        return outage
    except Refused as closed:
        return StoreUnavailable(str(closed))


def _is_listed(error: BaseException, safe_errors: SafeErrors) -> bool:
    """A result can be refused after the function has acted, so `ValueError` does not cover `InvalidInput`."""
    if isinstance(error, InvalidInput):
        safe_errors = tuple(kind for kind in safe_errors if issubclass(kind, DecklogError))
    return isinstance(error, safe_errors)


def _was_never_entered(call: Call, error: BaseException) -> bool:
    """Whether the error is Python's refusal of the arguments, which comes before the function's first line."""
    if not isinstance(error, TypeError) or not (inspect.isfunction(call.fn) or inspect.ismethod(call.fn)):
        return False
    if hasattr(call.fn, "__signature__"):
        return False  # What it claims to take may not be what it takes.
    try:
        inspect.signature(call.fn, follow_wrapped=False).bind(**call.kwargs)
    except TypeError:
        return True
    return False


def _encode_result(key: str, result: Any) -> tuple[str | None, InvalidInput | None]:
    try:
        return values.to_json(result, "result"), None
    except InvalidInput as error:
        return None, InvalidInput(f"Effect {key!r} happened and will not be repeated, but keeps no result. {error}")


def _probe(core: Core, intent: Intent, asked: Ask) -> Flow[Replay | Pending | None]:
    """Ask the outside world. `None` means that the intent must be decided again."""
    # Rule 1: an absence counts only from a probe that began after the wait. What was accepted is seldom absent, so
    # it is asked at once, and again after the wait if need be.
    answer = (yield from _answer(asked)) if asked.accepted or not asked.wait else Absent()
    if asked.wait and isinstance(answer, Absent):
        yield Sleep(asked.wait / values.SECOND)
        answer = yield from _answer(asked)
    finding, refusal = _finding(intent.key, answer)
    # Weighed twice, a failure would look like someone else's change, and the effect would be sent instead of raising.
    repeatable = finding.answer != "failed"
    weigh = saying.followed(
        intent.scope, intent.key, lambda tx: outcomes.weigh(tx, intent.scope, intent.key, asked, finding)
    )
    effect = core.database.write(weigh, synced=False, repeatable=repeatable)
    if refusal is not None:
        raise refusal
    if effect is None or effect.status == "failed":
        return None
    if not arguments.same(effect.args, intent.args, intent.may_vary):
        raise arguments.changed(effect.key, effect.status, effect.args, intent.args)
    return Replay(effect.result) if effect.status == "done" else Pending(values.from_json(effect.handle))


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
            return Finding("failed", values.excerpt(str(reason), _ERROR_LENGTH) or "no reason was given"), None
        case Exception():
            return Finding("unclear", f"it raised {describe(answer)}"), None
    said = f"it returned {values.excerpt(repr(answer), 80)}, not Happened(), Absent(), Pending() or Failed()"
    return Finding("unclear", said), None
