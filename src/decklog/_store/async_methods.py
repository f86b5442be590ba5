"""Makes the async form of a handle's methods, so that `decklog.aio` holds no logic of its own."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Callable, Coroutine
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from decklog._effects.signatures import AsyncSavedCall, KeyedCall, SavedCall
from decklog._leases.blocks import Block
from decklog._runtime.async_driver import PoolName, drive, run_in_thread

P = ParamSpec("P")
T = TypeVar("T")
W = TypeVar("W")


def awaited(
    method: Callable[Concatenate[Any, P], T], pool: PoolName = "general"
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Make a method async, for a class that keeps its sync handle in `_handle`."""
    return awaited_as(method, lambda result: result, pool)


def awaited_as(
    method: Callable[Concatenate[Any, P], T], wrap: Callable[[T], W], pool: PoolName = "general"
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, W]]:
    """Make a method async, and `wrap` the handle that it returns."""
    flow = inspect.unwrap(method)

    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        handle = self._handle
        if inspect.isgeneratorfunction(flow):
            return wrap(await drive(flow(handle, *args, **kwargs), core=handle._core, pool=pool))
        return wrap(await run_in_thread(lambda: method(handle, *args, **kwargs), core=handle._core, pool=pool))

    return call


def awaited_saved_call(method: SavedCall[P]) -> AsyncSavedCall[P]:
    return cast("AsyncSavedCall[P]", awaited(cast(Any, method)))


def awaited_keyed_call(method: KeyedCall[P, T]) -> KeyedCall[P, Coroutine[Any, Any, T]]:
    return cast("KeyedCall[P, Coroutine[Any, Any, T]]", awaited(cast(Any, method)))


def plain_as(method: Callable[Concatenate[Any, P], T], wrap: Callable[[T], W]) -> Callable[Concatenate[Any, P], W]:
    """Wrap a method that only makes a handle or a block, and so is not awaited."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(method(self._handle, *args, **kwargs))

    return call


def block_as(
    method: Callable[Concatenate[Any, P], Block[T]], wrap: Callable[[T], W]
) -> Callable[Concatenate[Any, P], AsyncBlock[W]]:
    return plain_as(method, lambda block: AsyncBlock(block, wrap))


class AsyncBlock(Generic[W]):
    """A block for `async with`."""

    def __init__(self, block: Block[T], wrap: Callable[[T], W]) -> None:
        self._block: Block[Any] = block
        self._wrap: Callable[[Any], W] = wrap

    async def __aenter__(self) -> W:
        held = await drive(
            self._block._acquire(), lambda taken: taken.end(asyncio.CancelledError()), core=self._block._core
        )
        return self._wrap(self._block._open(held))

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        held = self._block._close()
        await run_in_thread(lambda: held.end(error), core=self._block._core, pool="outcomes")
