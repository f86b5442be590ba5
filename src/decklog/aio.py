"""The async API: the same names, with calls awaited and blocks entered by `async with`.

Making a handle needs no `await`. A function passed in may be async, and so may `on_alert`; a plain one runs on a
thread. The sync API refuses an async function before it records anything.

Transactions run on threads too, so the event loop is never blocked. Each store has 16 threads that record outcomes, 16
for memory, history and briefs, 16 for other transactions, and 64 for plain functions. A thread that waits for your
embedder, judge or `on_alert` is replaced meanwhile, up to 512 of each kind.

A transaction is never cut short, so a cancellation takes effect when it has ended. Cancelling an effect during its call
leaves it unknown. A plain function runs on to its end, and its outcome is then recorded.

`Store.close` waits up to 30 seconds for an async `on_alert`, and an alert that takes longer is passed again later.
`Worker.run` is awaited, and runs async tasks on the caller's event loop. Cancelling it shuts the worker down as SIGTERM
does.

No coroutine can raise `StopIteration`. One from a plain function is stored, and matched against `safe_errors`, as
itself, and reaches the caller as the cause of a `RuntimeError`.
"""

import asyncio
import os
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from decklog._effects.handle import Effects
from decklog._history.handle import History
from decklog._leases import claims
from decklog._limits.handle import Limits
from decklog._memory.handle import Memories
from decklog._repetition.handle import Said
from decklog._runtime import flows, thread_pools
from decklog._runtime.async_driver import run_in_thread
from decklog._schedules.handle import Schedules
from decklog._search import model
from decklog._state.handle import State
from decklog._storage import Duration, Listing, values
from decklog._storage.locks import cached_property
from decklog._store import run, scope, store
from decklog._store.async_methods import awaited, awaited_as, awaited_keyed_call, awaited_saved_call, block_as, plain_as
from decklog._trail.alerts import Alert
from decklog._trail.async_alerts import AlertRelay
from decklog._worker.worker import DEFAULT_GRACE_SECONDS, BaseWorker

__all__ = ["Run", "Scope", "Store", "Worker", "open"]

_H = TypeVar("_H")


class _Async(Generic[_H]):
    def __init__(self, handle: _H) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<async {repr(self._handle)[1:]}"


class Run(_Async[run.Run]):
    """The async form of `decklog.Run`."""

    def __init__(self, handle: run.Run) -> None:
        super().__init__(handle)
        self.key = handle.key
        self.input = handle.input
        self.attempt = handle.attempt
        self.fence = handle.fence
        self.ticket = handle.ticket

    @property
    def result(self) -> Any:
        return self._handle.result

    @result.setter
    def result(self, value: Any) -> None:
        self._handle.result = value

    @cached_property
    def scope(self) -> "Scope":
        """The scope that the run is in."""
        return Scope(self._handle.scope)

    sleep = awaited(run.Run.sleep)
    wait_for = awaited(run.Run.wait_for)
    effect = awaited_saved_call(run.Run.effect)
    step = awaited_saved_call(run.Run.step)
    query = awaited(run.Run.query)
    plan = awaited(run.Run.plan)
    drop = awaited(run.Run.drop)
    pause = awaited(run.Run.pause, "outcomes")
    note = awaited(run.Run.note)
    summarize = awaited(run.Run.summarize)
    brief = awaited(run.Run.brief, "search")
    track = awaited(run.Run.track)
    untrack = awaited(run.Run.untrack)


class _Runs(_Async[run.Runs]):
    get = awaited(run.Runs.get)
    all = awaited(run.Runs.all)
    briefs = awaited(run.Runs.briefs)
    create = awaited(run.Runs.create)
    signal = awaited(run.Runs.signal)
    next = block_as(run.Runs.next, Run)
    cancel = awaited(run.Runs.cancel)
    reopen = awaited(run.Runs.reopen)
    release = awaited(run.Runs.release, "outcomes")
    begin = awaited_as(run.Runs.begin, Run)
    resume = awaited_as(run.Runs.resume, Run)
    finish = awaited(run.Runs.finish, "outcomes")


class _Effects(_Async[Effects]):
    get = awaited(Effects.get)
    all = awaited(Effects.all)
    approve = awaited(Effects.approve)
    deny = awaited(Effects.deny)
    drop = awaited(Effects.drop)
    resolve = awaited(Effects.resolve, "outcomes")
    begin = awaited_keyed_call(Effects.begin)
    renew = awaited(Effects.renew, "outcomes")
    finish = awaited(Effects.finish, "outcomes")


class _Limits(_Async[Limits]):
    set = awaited(Limits.set)
    get = awaited(Limits.get)
    all = awaited(Limits.all)
    remove = awaited(Limits.remove)


class _Schedules(_Async[Schedules]):
    get = awaited(Schedules.get)
    all = awaited(Schedules.all)
    pause = awaited(Schedules.pause)
    resume = awaited(Schedules.resume)
    remove = awaited(Schedules.remove)


class _Claims(_Async[claims.Claims]):
    get = awaited(claims.Claims.get)
    all = awaited(claims.Claims.all)
    release = awaited(claims.Claims.release, "outcomes")
    begin = awaited(claims.Claims.begin)
    renew = awaited(claims.Claims.renew, "outcomes")
    finish = awaited(claims.Claims.finish, "outcomes")


class _State(_Async[State]):
    get = awaited(State.get)
    all = awaited(State.all)
    set = awaited(State.set)
    observe = awaited(State.observe)


class _Memories(_Async[Memories]):
    remember = awaited(Memories.remember, "search")
    recall = awaited(Memories.recall, "search")
    related = awaited(Memories.related, "search")
    all = awaited(Memories.all, "search")
    versions = awaited(Memories.versions, "search")
    accept = awaited(Memories.accept, "search")
    restore = awaited(Memories.restore, "search")
    consolidate = awaited(Memories.consolidate, "search")
    retire = awaited(Memories.retire, "search")
    erase = awaited(Memories.erase, "search")


class _History(_Async[History]):
    append = awaited(History.append, "search")
    search = awaited(History.search, "search")
    read = awaited(History.read, "search")
    conversations = awaited(History.conversations, "search")
    rate = awaited(History.rate, "search")
    erase = awaited(History.erase, "search")


class _Said(_Async[Said]):
    check = awaited(Said.check, "search")
    reserve = awaited(Said.reserve, "search")
    record = awaited(Said.record, "outcomes")
    all = awaited(Said.all, "search")
    release = awaited(Said.release, "outcomes")
    dismiss = awaited(Said.dismiss, "search")


def _scope(handle: scope.Scope) -> "Scope":
    return Scope(handle)


class Scope(_Async[scope.Scope]):
    """The async form of `decklog.Scope`."""

    def __init__(self, handle: scope.Scope) -> None:
        super().__init__(handle)
        self.agent_name = handle.agent_name
        self.subject_name = handle.subject_name
        self.runs = _Runs(handle.runs)
        self.effects = _Effects(handle.effects)
        self.limits = _Limits(handle.limits)
        self.schedules = _Schedules(handle.schedules)
        self.claims = _Claims(handle.claims)
        self.state = _State(handle.state)
        self.memory = _Memories(handle.memory)
        self.history = _History(handle.history)
        self.said = _Said(handle.said)

    subject = plain_as(scope.Scope.subject, _scope)
    subjects = awaited(scope.Scope.subjects)
    run = block_as(scope.Scope.run, Run)
    claim = block_as(scope.Scope.claim, lambda claim: claim)
    effect = awaited_saved_call(scope.Scope.effect)
    brief = awaited(scope.Scope.brief, "search")
    events = awaited(scope.Scope.events)
    alerts = awaited(scope.Scope.alerts)
    erase = awaited(scope.Scope.erase)


class Store(_Async[store.Store]):
    """The async form of `decklog.Store`."""

    def __init__(self, handle: store.Store, relay: AlertRelay | None) -> None:
        super().__init__(handle)
        self._relay = relay

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    agent = plain_as(store.Store.agent, Scope)
    scopes = awaited_as(store.Store.scopes, lambda found: Listing(map(Scope, found)))
    reindex = awaited(store.Store.reindex, "search")

    async def close(self) -> None:
        """Wait for calls of `on_alert` that are under way, and close the connections.

        It waits for up to 30 seconds. An alert that takes longer is passed again later.
        """

        def close() -> None:
            self._handle.close()
            self._handle._core.process_lock.release_descriptor()

        try:
            if self._relay is not None:
                await self._relay.drain()
        finally:  # A task that is cancelled closes its store all the same.
            await run_in_thread(close, core=self._handle._core, pool="outcomes")


class Worker(BaseWorker):
    """The async form of `decklog.Worker`. Its async tasks run on the caller's event loop."""

    async def run(self, *, until_idle: bool = False, grace: Duration = DEFAULT_GRACE_SECONDS) -> None:
        """Work as `decklog.Worker.run` does. Cancelling it is a shutdown too, which gives attempts their `grace`."""
        seconds = values.parse_duration(grace, "grace", zero=True) / values.SECOND
        with self._dispatching(until_idle, asyncio.get_running_loop()) as dispatcher:

            def work() -> None:
                with thread_pools.outside_pool_limit():
                    dispatcher.run(until_idle=until_idle, grace=seconds)

            working = asyncio.ensure_future(run_in_thread(work))
            try:
                await asyncio.shield(working)
            except asyncio.CancelledError:
                dispatcher.request_stop()
                working.cancel()  # It takes effect once the thread has ended.
                await working
                raise


async def open(
    url: str | os.PathLike[str] | None = None,
    *,
    actor: str | None = None,
    create: bool = True,
    embedder: model.EmbedderChoice = model.DEFAULT,
    judge: Callable[[str, str], float] | None = None,
    clock: Callable[[], float] | None = None,
    on_alert: Callable[[Alert], object] | None = None,
    zone: str | None = None,
) -> Store:
    """Open a store as `decklog.open` does. `on_alert` may be async."""
    relay = None if on_alert is None else AlertRelay(on_alert)

    def connect() -> store.Store:
        if on_alert is not None:
            flows.check_callable(on_alert, "`on_alert`")
        chosen = model.resolve_embedder(embedder)
        if not (chosen is None or isinstance(chosen, model.Model)):  # More threads would not speed our own model.
            chosen = thread_pools.outside_pool_limit()(chosen)
        with thread_pools.outside_pool_limit():  # One store that is slow to open holds up no other.
            return store.open(
                url, actor=actor, create=create, embedder=chosen, judge=judge, clock=clock, on_alert=relay, zone=zone
            )

    return Store(await run_in_thread(connect, undo=store.Store.close), relay)
