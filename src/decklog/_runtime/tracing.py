"""OpenTelemetry spans for attempts, steps and effects.

Spans go nowhere until a program has set up a provider, and to do so it must have loaded the library. So decklog never
loads it, and costs nothing in a program that does not trace.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from decklog._runtime.flows import Flow
from decklog._storage import Address, values
from decklog.errors import ApprovalPending, DecklogError, OverLimit, Waiting

T = TypeVar("T")

_LIBRARY = "opentelemetry.trace"
_ARGS_LENGTH = 4000


def traced(flow: Flow[T], kind: str, scope: Address, key: str, args: str) -> Flow[T]:
    return _in_span(flow, kind, scope, key, args) if _LIBRARY in sys.modules else flow


@contextmanager
def span(kind: str, scope: Address, key: str, **attributes: str | int) -> Iterator[None]:
    """A span has the type of an error and never its message, which may quote the arguments."""
    trace = sys.modules.get(_LIBRARY)
    if trace is None or not hasattr(trace, "use_span"):  # Another thread may be halfway through loading it.
        yield
        return
    given = {"agent": scope.agent, "subject": scope.subject, "key": key, **attributes}
    with trace.get_tracer("decklog").start_as_current_span(
        f"{kind} {key.partition(':')[0]}",
        attributes={f"decklog.{name}": value for name, value in given.items() if value is not None},
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield
        except BaseException as error:
            if isinstance(error, DecklogError):
                current.set_attribute("decklog.outcome", error.code)
            if not isinstance(error, Waiting | ApprovalPending | OverLimit):
                current.set_attribute("error.type", type(error).__name__)
                current.set_status(trace.StatusCode.ERROR)
            raise


def _in_span(flow: Flow[T], kind: str, scope: Address, key: str, args: str) -> Flow[T]:
    shown = {"args": values.excerpt(args, _ARGS_LENGTH)} if os.environ.get("DECKLOG_TRACE_ARGS") == "1" else {}
    with span(kind, scope, key, **shown):
        return (yield from flow)
