"""Under a worker, whatever a task does belongs to the task's run."""

from typing import Any

from decklog._core import Core
from decklog._runtime import worker_context
from decklog._storage import Address
from decklog.errors import Refused


def worker_run_for(core: Core, scope: Address, what: str) -> Any:
    """The run that the calling task works on, or `None` outside a worker. Another scope's work is refused."""
    run = worker_context.current_run.get()
    if run is None or (run._address == scope and run._core.database.identity == core.database.identity):
        return run
    where = "another store" if run._address == scope else scope
    raise Refused(
        f"{what} is of {where}, but was called in run {run.key!r} of {run._address}, which cannot own it. Use the run "
        "itself or `run.scope`, define tools with the worker in place of a scope, or create a run in that scope."
    )
