"""A run as its holder has it. `decklog.Run` adds the brief and tracking to this."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from decklog._core import Core
from decklog._effects import plans, signatures
from decklog._effects.arguments import EXACT, Tolerance
from decklog._effects.attempt import EffectCaller, MakeCall
from decklog._effects.options import EffectOptions, Pending, encode_args
from decklog._limits import room
from decklog._runs import forgone, loop_guard, steps, transitions
from decklog._runs.calls import CallsUnderWay
from decklog._runs.records import Cause, Failure, HeldRun, RunRow
from decklog._runtime import exceptions, flows, tracing, worker_context
from decklog._runtime.flows import Call, Flow
from decklog._storage import Duration, Transaction, signal_handlers, values
from decklog._waits import timers
from decklog._waits.records import Kind
from decklog.errors import (
    ApprovalPending,
    Busy,
    Denied,
    InvalidInput,
    NeedsReview,
    NotFound,
    OverLimit,
    Refused,
    Rejected,
    StoreUnavailable,
    TimedOut,
    Waiting,
)

T = TypeVar("T")

_WAIT_AFTER: dict[str, Kind] = {ApprovalPending.code: "approval", NeedsReview.code: "review", Busy.code: "retry"}
_GRAVEST_FIRST: tuple[Cause, ...] = ("final", "error", "retry", "wait")


class BaseRun(EffectCaller):
    key: str
    input: Any
    """What `runs.create` was given."""
    attempt: int
    """1 the first time that the run is entered."""
    fence: int
    """Higher than any earlier holder's."""
    ticket: str

    _is_held_by_model = False
    """A model's tool sets this, so that what becomes of the run's notes is known to be the model's."""

    def __init__(self, core: Core, held: HeldRun) -> None:
        self.key = held.run.key
        self.input = values.from_json(held.run.input)
        self.attempt = held.run.attempts
        self.fence = held.lease.fence
        self.ticket = held.ticket
        self._core = core
        self._address = held.run.scope
        self._lock_run = transitions.lock_held
        self._lease = held.lease.duration
        self._result: Any = None
        self._pid = os.getpid()
        self._ended = False
        self._last_raised: tuple[BaseException, str] | None = None
        self._blocked: dict[str, Kind] = {}
        self._calls: CallsUnderWay | None = None
        self._forgone = forgone.Forgone(held.run) if held.run.is_under_worker else None

    def __repr__(self) -> str:
        return f"<Run {self.key!r} in {self._address}, attempt {self.attempt}>"

    @property
    def result(self) -> Any:
        """Assign a JSON value, which is stored if the run succeeds and comes back in `AlreadyDone.result`."""
        return self._result

    @result.setter
    def result(self, value: Any) -> None:
        self._run_ticket()
        values.result_to_json(value, "run's result")
        self._result = value

    @signatures.saved_call
    @flows.blocking
    def step(self, key: str, fn: Callable[..., Any], *, args: Mapping[str, Any] | None = None) -> Flow[Any]:
        """Return the saved result of `fn(**args)`, calling it only if there is none for these `args`.

        A crash before the result is saved calls it again, so it must be safe to repeat. If not, use `effect`.
        """
        values.check_name(key, "step's key")
        flows.check_callable(fn, "A step's `fn`")
        encoded = encode_args(args)
        digest = values.digest(values.canonical_json(encoded))
        with self._under_way():
            saved = self._as_holder(lambda tx, run: steps.saved_result(tx, run, key, digest), synced=False)
            if saved is None:
                call = tracing.traced(
                    _call_to_json(fn, encoded, f"result of step {key!r}"), "step", self._address, key, encoded
                )
                result = yield from self._tracking_errors(key, call)
                saved = self._as_holder(lambda tx, run: steps.save(tx, run, key, digest, result))
        return values.from_json(saved)

    @flows.blocking
    def query(
        self, name: str, fn: Callable[..., Any], *, args: Mapping[str, Any] | None = None, poll: bool = False
    ) -> Flow[Any]:
        """Call a read-only tool. The fourth equal answer with no progress between raises `Looping`, unless `poll`.

        It always calls `fn`. Progress is a new effect, a new step, or an answer that the run has never had, so a cycle
        of calls is caught too. The count survives a restart.
        """
        values.check_name(name, "query's name")
        flows.check_callable(fn, "A query's `fn`")
        values.check_flag(poll, "poll")
        encoded = encode_args(args)
        self._as_holder(lambda tx, run: None, synced=False)
        answer = yield from self._tracking_errors(name, _call_to_json(fn, encoded, f"answer of query {name!r}"))
        count = partial(loop_guard.count_answer, name=name, args=encoded, answer=answer, poll=poll)
        self._as_holder(count, synced=False, repeatable=False)
        return values.from_json(answer)

    def sleep(self, name: str, duration: Duration | None = None, *, until: datetime | str | None = None) -> None:
        """Return once the time has passed, and until then raise `Waiting`. The first call of a name fixes the time.

        The run holds no thread or lease meanwhile. When it is resumed, its function starts from the top.

        `until` must have a time zone. After `Waiting`, the attempt starts no new effect, but may meet more waits. The
        first of those that is met wakes the run, and only the latest attempt's waits count.
        """
        values.check_name(name, "sleep's name")
        if (duration is None) == (until is None):
            raise InvalidInput(f"Sleep {name!r} needs either a duration or `until`, as in run.sleep('retry', 3600).")
        length = 0 if duration is None else values.parse_duration(duration, "duration", zero=True)
        end = None if until is None else values.parse_zoned_timestamp(until, "until")
        self._as_holder(
            lambda tx, run: timers.sleep(tx, run, name, tx.now + length if end is None else end), synced=False
        )

    def wait_for(self, name: str, *, timeout: Duration | None = None) -> Any:
        """Return the value of `runs.signal(key, name, value)`, and until it has come raise `Waiting`.

        The first call fixes the deadline. If no signal was stored by then, this and every later call raise `TimedOut`,
        until the run is reopened. A run that has caught it and acted since keeps it even then.

        Otherwise `reopen` starts the wait again, and a signal that came late counts then.
        """
        values.check_name(name, "signal's name")
        length = None if timeout is None else values.parse_duration(timeout, "timeout", zero=True)

        def wait(tx: Transaction, run: RunRow) -> str:
            return timers.wait_for(tx, run, name, None if length is None else tx.now + length)

        try:
            return values.from_json(self._as_holder(wait, synced=False))
        except TimedOut as error:
            self._last_raised = (error, name)
            raise

    def plan(self, effects: Mapping[str, Mapping[str, Any] | None], *, reason: str | None = None) -> None:
        """Record intended effects, as keys with their `args`. The run cannot succeed until each is done or dropped."""
        if not isinstance(effects, Mapping):
            raise InvalidInput("A plan maps effect keys to their args, such as {'refund:4711': {'order': 4711}}.")
        intended = {values.check_name(key, "effect's key"): encode_args(args) for key, args in effects.items()}
        why = values.check_reason(reason)
        self._as_holder(lambda tx, run: plans.plan(tx, run.scope, run.key, intended, why or run.reason))

    def drop(self, key: str, reason: str) -> None:
        """Take back an effect that is planned or failed, or that waits for approval or for room under a limit.

        Under a worker, a resumed task must take the same branch. So if the effect had raised `OverLimit`,
        `ApprovalPending`, `Busy` or one of its `safe_errors`, each later attempt gets that error again with no call,
        once for each drop. It has the first error's class, but not its message or attributes. If you need the message,
        use `final_errors`.
        """
        values.check_name(key, "effect's key")
        values.check_reason(reason)

        def drop(tx: Transaction, run: RunRow) -> None:
            if self._forgone is not None and self._forgone.is_to_be_repeated(key):
                return
            tx.lock(run.scope.id, "effect", key)  # An effect is always locked before the limits.
            has_waited = room.leave_queue(tx, run.scope, run.key, key)
            if has_waited:
                run.remove_wait(tx, "limit", key)
            if has_waited or (run.is_under_worker and self._blocked.get(key) == "retry"):
                plans.drop_unstarted(tx, run.scope, key, reason, run.key)
            else:
                plans.drop(tx, run.scope, key, reason, run=run.key)
            if self._forgone is not None and self._forgone.has_failed(key):
                self._forgone.save_drop(tx, run, key)

        self._as_holder(drop)
        self._blocked.pop(key, None)
        if self._forgone is not None:
            self._forgone.note_drop(key)

    def pause(self, reason: str | None = None) -> None:
        """Leave the run `waiting` when its block ends, with its notes intact. A signal's handler may call it."""
        if self._ended and signal_handlers.is_running():
            return  # A signal cannot choose its moment, and there is nothing left to pause.
        ticket, why = self._run_ticket(), values.check_reason(reason)
        self._core.database.write_or_defer(lambda tx: transitions.pause(tx, self._address, ticket, why))

    def note(
        self,
        text: str,
        *,
        kind: str = "note",
        key: str | None = None,
        keep: bool = False,
        trusted: bool = True,
        ttl: Duration | None = None,
        due: datetime | str | None = None,
    ) -> None:
        """Write to this run's own layer of memory, which no other run sees.

        A correction becomes a memory at once. Any other kind of memory, or `keep=True`, does if the run succeeds.
        `ttl` counts from now, for the note and for its memory. `due` is for a `todo`.

        The text may have 64 KiB. A note replaces the run's earlier one with the same key, and writing it again after a
        resume changes nothing. Its memory keeps the note's date, so it does not replace what someone has said since. A
        correction that meets a lock raises `Refused`. Any other note that meets one is dropped when the run succeeds,
        with the event `note.overruled`.
        """
        from decklog._memory import notes

        self._as_holder(
            lambda tx, run: notes.write(
                tx,
                run.scope,
                run.key,
                text,
                kind=kind,
                key=key,
                keep=keep,
                trusted=trusted,
                ttl=ttl,
                due=due,
                zone=self._core.zone,
                by_model=self._is_held_by_model,
            )
        )
        self._warn_if_too_long(kind, text, key)

    def _warn_if_too_long(self, kind: str, text: str, key: str | None) -> None:
        """`decklog._store.run`, which knows the brief, warns here of a rule that would not fit into one."""

    def summarize(self, text: str) -> None:
        """Say what the next run should be told, instead of a list of what this one did.

        The text may have 64 KiB. When a summary is read, a sentence that restates a key's replaced, retired or expired
        value is withheld. That check compares words with the last 200 changes, so it misses a paraphrase.
        """
        from decklog._memory import notes

        self._as_holder(
            lambda tx, run: notes.set_summary(tx, run.scope, run.key, text, by_model=self._is_held_by_model)
        )

    def _execute_effect(
        self, key: str, make_call: MakeCall, options: EffectOptions, tolerance: Tolerance = EXACT
    ) -> Flow[Any]:
        self._blocked.pop(key, None)
        if self._forgone is not None:
            self._forgone.begin_call(key, options.safe_classes)
        was_called = False

        def note_call(arguments: dict[str, Any]) -> Call:
            nonlocal was_called
            was_called = True
            return make_call(arguments)

        with self._under_way():
            try:
                flow = super()._execute_effect(key, note_call, options, tolerance)
                result = yield from self._tracking_errors(key, flow)
            except Exception as error:
                if not was_called:  # An error from inside its function is about something else.
                    self._note_obstacle(key, error, options)
                droppable = options.safe_classes if was_called else forgone.WAITS
                if self._forgone is not None and isinstance(error, droppable):
                    self._forgone.note_error(key, error)
                raise
            if isinstance(result, Pending):
                self._blocked[key] = "operation"
        return result

    def _note_obstacle(self, key: str, error: Exception, options: EffectOptions) -> None:
        def plan_if_it_waited(tx: Transaction, run: RunRow) -> None:
            if run.is_under_worker and room.is_waiting(tx, run.scope, run.key, key):
                plans.plan(tx, run.scope, run.key, {key: options.encoded_args}, run.reason)

        if isinstance(error, ApprovalPending | NeedsReview | Busy):
            self._blocked[key] = _WAIT_AFTER[error.code]
        elif options.amounts and isinstance(error, Refused | NotFound) and not self._ended:
            # Its limit was lowered or removed while it waited. As a plan it is not lost if this error is swallowed.
            self._as_holder(plan_if_it_waited)

    def _under_way(self) -> AbstractContextManager[object]:
        return nullcontext() if self._calls is None else self._calls

    def _owner(self, key: str) -> None:
        """A run owns its effects. One that a task has entered by itself may act only while the task's attempt may."""
        if (outer := worker_context.current_run.get()) not in (None, self):
            outer._as_holder(lambda tx, run: run.refuse_if_waiting(key), synced=False)

    def _tracking_errors(self, key: str, flow: Flow[T]) -> Flow[T]:
        """Remember where an error came from, in case it ends the run."""
        try:
            return (yield from flow)
        except Exception as error:
            renamed = isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration)
            self._last_raised = (error.__cause__ if renamed and error.__cause__ else error, key)
            raise

    def _failure(self, error: BaseException) -> Failure:
        raised, self._last_raised = self._last_raised, None
        step = raised[1] if raised is not None and exceptions.is_cause_of(raised[0], error) else None
        return Failure(exceptions.describe(error), step, _cause_of(error))

    def _check_held(self, tx: Transaction) -> None:
        transitions.check_held(tx, self._address, self.ticket)

    def _as_holder(
        self, work: Callable[[Transaction, RunRow], T], *, synced: bool = True, repeatable: bool = True
    ) -> T:
        ticket = self._run_ticket()
        return self._core.database.write(
            lambda tx: work(tx, transitions.lock_held(tx, self._address, ticket)), synced=synced, repeatable=repeatable
        )

    def _run_ticket(self) -> str:
        if self._ended:
            raise Refused(f"The block of run {self.key!r} has ended. Do this inside the block, or enter the run again.")
        if self._pid != os.getpid():
            raise Refused(f"Run {self.key!r} does not carry across a fork. Enter a run of its own in each process.")
        return self.ticket


def _cause_of(error: BaseException) -> Cause:
    if isinstance(error, BaseExceptionGroup):
        causes = {_cause_of(each) for each in error.exceptions}
        return next(cause for cause in _GRAVEST_FIRST if cause in causes)
    if isinstance(error, Waiting | ApprovalPending | OverLimit):
        return "wait"
    if isinstance(error, Rejected | Denied | TimedOut):
        return "final"
    return "retry" if isinstance(error, Busy | StoreUnavailable) else "error"


def _call_to_json(fn: Callable[..., Any], args: str, what: str) -> Flow[str]:
    return values.result_to_json((yield Call(fn, values.from_json(args))), what)
