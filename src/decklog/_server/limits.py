"""Limits the size and rate of requests."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
from starlette.requests import ClientDisconnect, Request

from decklog._server.problems import Problem
from decklog._storage import values

MAX_BODY_BYTES = values.MAX_VALUE_BYTES + 1024 * 1024  # The largest storable value must fit, with its call.
MAX_STRANGERS_BODY_BYTES = 256 * 1024  # A form from a session that has ended is read, to hand its text back.
BODY_SECONDS = 30
MAX_OPEN_REQUESTS = 256


class Throttle:
    """Each token's bucket holds one second's requests. Only the event loop may use this."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._buckets: dict[str, tuple[float, float]] = {}
        self._open: Counter[str] = Counter()

    @contextmanager
    def admit(self, name: str) -> Iterator[None]:
        now = time.monotonic()
        remaining, updated_at = self._buckets.get(name, (self._rate, now))
        remaining = min(self._rate, remaining + (now - updated_at) * self._rate)
        if remaining < 1 or self._open[name] >= MAX_OPEN_REQUESTS:
            raise Problem(
                429,
                "too_many_requests",
                f"A token may make {self._rate:,} requests a second, and have {MAX_OPEN_REQUESTS} open. Slow down.",
                headers={"Retry-After": str(math.ceil(1 / self._rate))},
            )
        self._buckets[name] = (remaining - 1, now)
        self._open[name] += 1
        try:
            yield
        finally:
            self._open[name] -= 1


async def read_body(request: Request, most: int = MAX_BODY_BYTES) -> bytes:
    """A body that declares itself too large is refused unread."""
    if int(request.headers.get("content-length", 0)) > most:
        raise _too_large(most)
    body = bytearray()
    try:
        with anyio.fail_after(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise _too_large(most)
    except (TimeoutError, ClientDisconnect):
        raise Problem(408, "too_slow", f"The body did not arrive within {BODY_SECONDS} s. Send it again.") from None
    return bytes(body)


def _too_large(most: int) -> Problem:
    return Problem(413, "too_large", f"A body may have at most {most:,} bytes. Send less at a time.")
