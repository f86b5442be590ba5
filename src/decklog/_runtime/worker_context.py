"""Which run the calling code works for, if a worker started it."""

from contextvars import ContextVar
from typing import Any

current_run: ContextVar[Any] = ContextVar("worker_run", default=None)
"""A task's own threads and async tasks keep this after its attempt has ended, so what they try later is refused."""
