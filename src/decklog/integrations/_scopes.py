"""Unwraps a sync or async scope, and finds its current run."""

from typing import TYPE_CHECKING, TypeAlias

from decklog._leases import blocks
from decklog._store.run import Run
from decklog._store.scope import Scope
from decklog.errors import InvalidInput

if TYPE_CHECKING:
    from decklog import aio

AnyScope: TypeAlias = "Scope | aio.Scope"

_TASK_LENGTH = 2000  # A request's first characters give its topic, and the rest is usually pasted.


def to_sync_scope(scope: AnyScope) -> Scope:
    handle = getattr(scope, "_handle", scope)
    if not isinstance(handle, Scope):
        raise InvalidInput(
            f"This needs a scope, not a {type(scope).__name__}. Pass store.agent(...) or its subject(...); a run of "
            "that scope is found when the call is made."
        )
    return handle


def current_run(scope: Scope) -> Run | None:
    """Return the innermost run of exactly this scope. Another scope's run would allow a repeat of the key."""
    for block in reversed(blocks.open_blocks("run")):
        if block.scope == scope._address and block.core.database.identity == scope._core.database.identity:
            run: Run = block.value
            return run
    return None


def brief_for(scope: Scope, request: str, budget: int) -> str:
    """Return the brief for a request, with the progress of any current run."""
    task = request[:_TASK_LENGTH].replace("\0", " ").encode(errors="replace").decode()
    return (current_run(scope) or scope).brief(task, budget=budget).text
