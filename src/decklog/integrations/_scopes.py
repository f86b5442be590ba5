"""The scope that an adapter was given, sync or async, and the run of it that the caller is in."""

from typing import TYPE_CHECKING, TypeAlias

from decklog._leases import blocks
from decklog._store.run import Run
from decklog._store.scope import Scope
from decklog.errors import InvalidInput

if TYPE_CHECKING:
    from decklog import aio

AnyScope: TypeAlias = "Scope | aio.Scope"

_TASK_LENGTH = 2000  # In characters. A request says what it is about in its opening; the rest is pasted material.


def plain_scope(scope: AnyScope) -> Scope:
    handle = getattr(scope, "_handle", scope)
    if not isinstance(handle, Scope):
        raise InvalidInput(
            f"This needs a scope, not a {type(scope).__name__}. Pass store.agent(...) or its subject(...); a run of "
            "that scope is found when the call is made."
        )
    return handle


def current_run(scope: Scope) -> Run | None:
    """The innermost run of exactly this scope. One of another scope would move the key, and so allow a repeat."""
    for hold in reversed(blocks.open_blocks("run")):
        if hold.scope == scope._address and hold.core.database.identity == scope._core.database.identity:
            run: Run = hold.value
            return run
    return None


def brief_for(scope: Scope, request: str, budget: int) -> str:
    """The text of the brief for a user's request, with the current run's progress if there is one."""
    task = request[:_TASK_LENGTH].replace("\0", " ").encode(errors="replace").decode()
    return (current_run(scope) or scope).brief(task, budget=budget).text
