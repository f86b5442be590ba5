"""Waiting for another thread or process without guessing how long it takes."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 60.0
"""Seconds after which a wait is a hang. It is long so that a busy machine fails no test."""


def wait_until(condition: Callable[[], T], timeout: float = PATIENCE) -> T:
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after {timeout} seconds")
        time.sleep(0.01)
    return value
