"""Lets one worker, written as a coroutine, use the sync API as well as `decklog.aio`."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


def drive(work: Coroutine[Any, Any, Any], *, aio: bool) -> Any:
    """Run the coroutine to its end. With the sync API it never waits, so there is no event loop."""
    if aio:
        return asyncio.run(work)
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("A worker of the sync API awaited something.")


async def got(answer: Any) -> Any:
    """What a call of either API returns."""
    return await answer if inspect.isawaitable(answer) else answer


@asynccontextmanager
async def entered(block: Any) -> AsyncIterator[Any]:
    """A block of either API, for `async with`."""
    if hasattr(block, "__aenter__"):
        async with block as value:
            yield value
    else:
        with block as value:
            yield value
