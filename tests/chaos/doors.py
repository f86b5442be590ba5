"""Lets one worker, written as a coroutine, use the sync API as well as `decklog.aio`."""

import asyncio
import inspect
from collections.abc import Coroutine
from typing import Any


def drive(work: Coroutine[Any, Any, None], *, aio: bool) -> None:
    """Run the coroutine to its end. With the sync API it never waits, so there is no event loop."""
    if aio:
        asyncio.run(work)
        return
    try:
        work.send(None)
    except StopIteration:
        return
    raise RuntimeError("A worker of the sync API awaited something.")


async def got(answer: Any) -> Any:
    """What a call of either API returns."""
    return await answer if inspect.isawaitable(answer) else answer


class Entered:
    """A block of either API, for `async with`."""

    def __init__(self, block: Any) -> None:
        self._block = block
        self._is_async = hasattr(block, "__aenter__")

    async def __aenter__(self) -> Any:
        return await self._block.__aenter__() if self._is_async else self._block.__enter__()

    async def __aexit__(self, *exception: object) -> Any:
        return await self._block.__aexit__(*exception) if self._is_async else self._block.__exit__(*exception)
