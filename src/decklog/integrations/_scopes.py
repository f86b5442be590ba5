"""Finds the scope and the run in which a tool is called."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

from decklog._effects import ownership
from decklog._leases import blocks
from decklog._runtime import worker_context
from decklog._storage import values
from decklog._store.run import Run
from decklog._store.scope import Scope
from decklog.errors import InvalidInput, Refused

if TYPE_CHECKING:
    from decklog import aio
    from decklog._worker.worker import BaseWorker

AnyScope: TypeAlias = "Scope | aio.Scope | BaseWorker"


def scope_finder(given: AnyScope) -> Callable[[], Scope]:
    """Check what a tool is being defined with, and return a function that gives the scope of each call."""
    if values.is_instance(given, "decklog._worker.worker", "BaseWorker"):
        return partial(_scope_of_current_run, cast("BaseWorker", given)._agent)
    handle = getattr(given, "_handle", given)
    if not isinstance(handle, Scope):
        raise InvalidInput(
            f"This needs a scope or a worker, not a {type(given).__name__}. Pass store.agent(...), its subject(...) or "
            "a decklog.Worker; the run is found when the call is made."
        )
    return partial(_own_scope, handle)


def current_run(scope: Scope) -> Run | None:
    """Return the innermost run of exactly this scope. Another scope's run would allow a repeat of the key."""
    for run in _open_runs(scope):
        if run._address == scope._address:
            return run
    return scope._worker_run


def _open_runs(scope: Scope) -> list[Run]:
    """The runs of the scope's store that the caller is in, the innermost first."""
    runs: list[Run | None] = [block.value for block in reversed(blocks.open_blocks("run"))]
    runs.append(worker_context.current_run.get())
    return [run for run in runs if run and run._core.database.identity == scope._core.database.identity]


def _own_scope(scope: Scope) -> Scope:
    if current_run(scope) is None:
        ownership.worker_run_for(scope._core, scope._address, "This tool")
    return scope


def _scope_of_current_run(agent: Scope) -> Scope:
    for run in _open_runs(agent):
        if run._address.agent == agent.agent_name:
            return run.scope
    raise Refused(
        f"This tool acts in the scope of the current run of {agent.agent_name}, and there is none. Call it from a "
        "task. A thread that the task starts needs its context: use contextvars.copy_context().run."
    )
