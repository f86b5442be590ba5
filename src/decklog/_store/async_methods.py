"""Makes the async form of a handle's methods, so that `decklog.aio` holds no logic of its own."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Callable, Coroutine
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from decklog._core import Core
from decklog._effects.signatures import AsyncSavedCall, KeyedCall, SavedCall
from decklog._leases.blocks import Block
from decklog._runtime import async_driver
from decklog._runtime.async_driver import LaneName

P = ParamSpec("P")
T = TypeVar("T")
W = TypeVar("W")

_ENDINGS = {"finish", "renew", "release", "resolve", "record", "pause", "close"}
_KNOWLEDGE = ("Memories.", "History.", "Said.", "Scope.brief", "Run.brief", "Store.reindex")


def awaited(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The async form of a handle's method, for a class that keeps that handle in `_handle`."""
    return awaited_as(method, lambda result: result)


def awaited_as(
    method: Callable[Concatenate[Any, P], T], wrap: Callable[[T], W]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, W]]:
    """The same, for a method whose result is itself a handle."""
    flow = inspect.unwrap(method)
    lane: LaneName = "knowledge" if method.__qualname__.startswith(_KNOWLEDGE) else "work"
    if method.__name__ in _ENDINGS:
        lane = "outcomes"

    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        core = self._handle._core
        if inspect.isgeneratorfunction(flow):
            return wrap(await async_driver.drive(flow(self._handle, *args, **kwargs), core=core, lane=lane))
        return wrap(
            await async_driver.run_in_thread(lambda: method(self._handle, *args, **kwargs), core=core, lane=lane)
        )

    return call


def awaited_saved_call(method: SavedCall[P]) -> AsyncSavedCall[P]:
    return cast("AsyncSavedCall[P]", awaited(cast(Any, method)))


def awaited_keyed_call(method: KeyedCall[P, T]) -> KeyedCall[P, Coroutine[Any, Any, T]]:
    return cast("KeyedCall[P, Coroutine[Any, Any, T]]", awaited(cast(Any, method)))


def plain_as(method: Callable[Concatenate[Any, P], T], wrap: Callable[[T], W]) -> Callable[Concatenate[Any, P], W]:
    """The async form of a method that only makes a handle or a block, and so is not awaited."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(method(self._handle, *args, **kwargs))

    return call


def block_as(
    method: Callable[Concatenate[Any, P], Block[T]], wrap: Callable[[T], W]
) -> Callable[Concatenate[Any, P], AsyncBlock[W]]:
    """The async form of a method that makes a block."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> AsyncBlock[W]:
        return AsyncBlock(method(self._handle, *args, **kwargs), wrap, self._handle._core)

    return call


class AsyncBlock(Generic[W]):
    """A block for `async with`."""

    def __init__(self, block: Block[T], wrap: Callable[[T], W], core: Core) -> None:
        self._block: Block[Any] = block
        self._wrap: Callable[[Any], W] = wrap
        self._core = core

    async def __aenter__(self) -> W:
        hold = await async_driver.drive(
            self._block._taking(), lambda taken: taken.leave(asyncio.CancelledError()), core=self._core
        )
        return self._wrap(self._block._entered(hold))

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        hold = self._block._leaving()
        await async_driver.run_in_thread(lambda: hold.leave(error), core=self._core, lane="outcomes")
