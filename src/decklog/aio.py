"""The async API: the same names, with calls awaited and blocks entered by `async with`.

Handles are made plainly. Functions passed in may be async, or plain, in which case they run on a thread.
"""

import os
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from decklog._handles import claims, effects, flows, history, lanes, memory, run, runs, said, scope, state, store
from decklog._handles.awaiting import AlertRelay, awaited, awaited_as, block_as, off_loop, plain_as
from decklog._search import model
from decklog._storage.listing import Listing
from decklog._work.alerts import Alert

__all__ = ["Run", "Scope", "Store", "open"]

_H = TypeVar("_H")


class _Async(Generic[_H]):
    def __init__(self, handle: _H) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<async {repr(self._handle)[1:]}"


class Run(_Async[run.Run]):
    """As `decklog.Run`."""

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

    effect = awaited(run.Run.effect)
    step = awaited(run.Run.step)
    query = awaited(run.Run.query)
    plan = awaited(run.Run.plan)
    drop = awaited(run.Run.drop)
    pause = awaited(run.Run.pause)
    note = awaited(run.Run.note)
    summarize = awaited(run.Run.summarize)
    brief = awaited(run.Run.brief)
    track = awaited(run.Run.track)
    untrack = awaited(run.Run.untrack)


class _Runs(_Async[runs.Runs]):
    get = awaited(runs.Runs.get)
    all = awaited(runs.Runs.all)
    briefs = awaited(runs.Runs.briefs)
    create = awaited(runs.Runs.create)
    next = block_as(runs.Runs.next, Run)
    cancel = awaited(runs.Runs.cancel)
    reopen = awaited(runs.Runs.reopen)
    release = awaited(runs.Runs.release)
    begin = awaited_as(runs.Runs.begin, Run)
    resume = awaited_as(runs.Runs.resume, Run)
    finish = awaited(runs.Runs.finish)


class _Effects(_Async[effects.Effects]):
    get = awaited(effects.Effects.get)
    all = awaited(effects.Effects.all)
    approve = awaited(effects.Effects.approve)
    deny = awaited(effects.Effects.deny)
    drop = awaited(effects.Effects.drop)
    resolve = awaited(effects.Effects.resolve)
    begin = awaited(effects.Effects.begin)
    renew = awaited(effects.Effects.renew)
    finish = awaited(effects.Effects.finish)


class _Claims(_Async[claims.Claims]):
    get = awaited(claims.Claims.get)
    all = awaited(claims.Claims.all)
    release = awaited(claims.Claims.release)
    begin = awaited(claims.Claims.begin)
    renew = awaited(claims.Claims.renew)
    finish = awaited(claims.Claims.finish)


class _State(_Async[state.State]):
    get = awaited(state.State.get)
    all = awaited(state.State.all)
    set = awaited(state.State.set)
    observe = awaited(state.State.observe)


class _Memories(_Async[memory.Memories]):
    remember = awaited(memory.Memories.remember)
    recall = awaited(memory.Memories.recall)
    all = awaited(memory.Memories.all)
    versions = awaited(memory.Memories.versions)
    accept = awaited(memory.Memories.accept)
    retire = awaited(memory.Memories.retire)
    erase = awaited(memory.Memories.erase)


class _History(_Async[history.History]):
    append = awaited(history.History.append)
    search = awaited(history.History.search)
    read = awaited(history.History.read)
    conversations = awaited(history.History.conversations)
    erase = awaited(history.History.erase)


class _Said(_Async[said.Said]):
    check = awaited(said.Said.check)
    reserve = awaited(said.Said.reserve)
    record = awaited(said.Said.record)
    all = awaited(said.Said.all)
    release = awaited(said.Said.release)
    dismiss = awaited(said.Said.dismiss)


def _scope(handle: scope.Scope) -> "Scope":
    return Scope(handle)


class Scope(_Async[scope.Scope]):
    """As `decklog.Scope`."""

    def __init__(self, handle: scope.Scope) -> None:
        super().__init__(handle)
        self.agent_name = handle.agent_name
        self.subject_name = handle.subject_name
        self.runs = _Runs(handle.runs)
        self.effects = _Effects(handle.effects)
        self.claims = _Claims(handle.claims)
        self.state = _State(handle.state)
        self.memory = _Memories(handle.memory)
        self.history = _History(handle.history)
        self.said = _Said(handle.said)

    subject = plain_as(scope.Scope.subject, _scope)
    subjects = awaited(scope.Scope.subjects)
    run = block_as(scope.Scope.run, Run)
    claim = block_as(scope.Scope.claim, lambda claim: claim)
    effect = awaited(scope.Scope.effect)
    brief = awaited(scope.Scope.brief)
    events = awaited(scope.Scope.events)
    alerts = awaited(scope.Scope.alerts)
    erase = awaited(scope.Scope.erase)


class Store(_Async[store.Store]):
    """As `decklog.Store`."""

    def __init__(self, handle: store.Store, relay: AlertRelay | None) -> None:
        super().__init__(handle)
        self._relay = relay

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    agent = plain_as(store.Store.agent, Scope)
    scopes = awaited_as(store.Store.scopes, lambda found: Listing(map(Scope, found)))
    reindex = awaited(store.Store.reindex)

    async def close(self) -> None:
        """Wait for calls of `on_alert` that are under way, and close the connections."""

        def close() -> None:
            self._handle.close()
            self._handle._core.presence.let_go()

        try:
            if self._relay is not None:
                await self._relay.drain()
        finally:  # A task that is cancelled closes its store all the same.
            await off_loop(close, core=self._handle._core, lane="outcomes")


async def open(
    url: str | os.PathLike[str] | None = None,
    *,
    actor: str | None = None,
    create: bool = True,
    embedder: model.Choice = model.DEFAULT,
    judge: Callable[[str, str], float] | None = None,
    clock: Callable[[], float] | None = None,
    on_alert: Callable[[Alert], object] | None = None,
) -> Store:
    """As `decklog.open`. `on_alert` may be async."""
    relay = None if on_alert is None else AlertRelay(on_alert)

    def connect() -> store.Store:
        if on_alert is not None:
            flows.admit(on_alert, "`on_alert`")
        chosen = model.choose(embedder)
        if not (chosen is None or isinstance(chosen, model.Model)):  # More threads would not speed our own model.
            chosen = lanes.aside()(chosen)
        with lanes.aside():  # One store that is slow to open holds up no other.
            return store.open(
                url, actor=actor, create=create, embedder=chosen, judge=judge, clock=clock, on_alert=relay
            )

    return Store(await off_loop(connect, undo=store.Store.close), relay)
