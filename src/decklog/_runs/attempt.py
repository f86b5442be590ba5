"""A run as its holder has it. `decklog.Run` adds the brief and tracking to this."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from decklog._core import Core
from decklog._effects import plans, signatures
from decklog._effects.arguments import EXACT, Tolerance
from decklog._effects.attempt import EffectCaller, MakeCall
from decklog._effects.options import EffectOptions, encode_args
from decklog._runs import loop_guard, steps, transitions
from decklog._runs.records import Failure, HeldRun, RunRow
from decklog._runtime import exceptions, flows
from decklog._runtime.flows import Call, Flow
from decklog._storage import Transaction, values
from decklog.errors import ApprovalPending, InvalidInput, Refused

T = TypeVar("T")


class BaseRun(EffectCaller):
    key: str
    input: Any
    """What `runs.create` was given."""
    attempt: int
    """1 the first time that the run is entered."""
    fence: int
    """Higher than any earlier holder's."""
    ticket: str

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
        saved = self._as_holder(lambda tx, run: steps.saved_result(tx, run, key, digest), synced=False)
        if saved is None:
            result = yield from self._tracking_errors(key, _call_to_json(fn, encoded, f"result of step {key!r}"))
            saved = self._as_holder(lambda tx, run: steps.save(tx, run, key, digest, result))
        return values.from_json(saved)

    @flows.blocking
    def query(
        self, name: str, fn: Callable[..., Any], *, args: Mapping[str, Any] | None = None, poll: bool = False
    ) -> Flow[Any]:
        """Call a read-only tool. The fourth equal answer with no progress between raises `Looping`, unless `poll`."""
        values.check_name(name, "query's name")
        flows.check_callable(fn, "A query's `fn`")
        values.check_flag(poll, "poll")
        encoded = encode_args(args)
        self._as_holder(lambda tx, run: None, synced=False)
        answer = yield from self._tracking_errors(name, _call_to_json(fn, encoded, f"answer of query {name!r}"))
        count = partial(loop_guard.count_answer, name=name, args=encoded, answer=answer, poll=poll)
        self._as_holder(count, synced=False, repeatable=False)
        return values.from_json(answer)

    def plan(self, effects: Mapping[str, Mapping[str, Any] | None], *, reason: str | None = None) -> None:
        """Record intended effects, as keys with their `args`. The run cannot succeed until each is done or dropped."""
        if not isinstance(effects, Mapping):
            raise InvalidInput("A plan maps effect keys to their args, such as {'refund:4711': {'order': 4711}}.")
        intended = {values.check_name(key, "effect's key"): encode_args(args) for key, args in effects.items()}
        why = values.check_reason(reason)
        self._as_holder(lambda tx, run: plans.plan(tx, run.scope, run.key, intended, why or run.reason))

    def drop(self, key: str, reason: str) -> None:
        """Take back an effect that is planned or failed, or withdraw its request for approval."""
        values.check_name(key, "effect's key")
        values.check_reason(reason)
        self._as_holder(lambda tx, run: plans.drop(tx, run.scope, key, reason, run=run.key))

    def pause(self, reason: str | None = None) -> None:
        """Leave the run `waiting` when its block ends, with its notes intact. A signal's handler may call it."""
        if self._ended and exceptions.is_in_signal_handler():
            return  # A signal cannot choose its moment, and there is nothing left to pause.
        ticket, why = self._run_ticket(), values.check_reason(reason)
        self._core.database.write_or_defer(lambda tx: transitions.pause(tx, self._address, ticket, why))

    def note(
        self, text: str, *, kind: str = "note", key: str | None = None, keep: bool = False, trusted: bool = True
    ) -> None:
        """Write to this run's own layer of memory, which no other run sees.

        A correction becomes a memory at once. Any other kind of memory, or `keep=True`, does if the run succeeds.
        """
        from decklog._memory import notes

        self._as_holder(
            lambda tx, run: notes.write(tx, run.scope, run.key, text, kind=kind, key=key, keep=keep, trusted=trusted)
        )

    def summarize(self, text: str) -> None:
        """Say what the next run should be told, instead of a list of what this one did."""
        from decklog._memory import notes

        self._as_holder(lambda tx, run: notes.set_summary(tx, run.scope, run.key, text))

    def _execute_effect(
        self, key: str, make_call: MakeCall, options: EffectOptions, tolerance: Tolerance = EXACT
    ) -> Flow[Any]:
        return self._tracking_errors(key, super()._execute_effect(key, make_call, options, tolerance))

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
        return Failure(exceptions.describe(error), step, is_wait=isinstance(error, ApprovalPending))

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


def _call_to_json(fn: Callable[..., Any], args: str, what: str) -> Flow[str]:
    return values.result_to_json((yield Call(fn, values.from_json(args))), what)
