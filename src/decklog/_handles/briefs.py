"""Making a brief: the search, which may call a model, a look at the disk, and then one snapshot of the store."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from decklog._briefing import brief, knowledge
from decklog._briefing.brief import Brief
from decklog._handles import tracking
from decklog._handles.core import Core
from decklog._memory import memories, recall
from decklog._memory.memories import Memory
from decklog._search.query import checked_query
from decklog._storage import values
from decklog._storage.scopes import Address
from decklog.errors import InvalidInput

if TYPE_CHECKING:
    from decklog._search.finder import Found

_MAX_NEEDS = 1000


def for_scope(core: Core, scope: Address, task: str, *, budget: int, needs: Iterable[str], run: str | None) -> Brief:
    return make(core, scope, task, budget=budget, needs=needs, run=run)[0]


def make(
    core: Core, scope: Address, task: str, *, budget: int, needs: Iterable[str], run: str | None
) -> tuple[Brief, list[Memory]]:
    """The brief, and the memories that its text shows."""
    asked = brief.Request(
        run=None if run is None else values.name(run, "run's key"),
        budget=values.count(budget, "budget", least=1),
        needs=list(dict.fromkeys(values.names(needs, "needs"))),
    )
    if len(asked.needs) > _MAX_NEEDS:
        raise InvalidInput(f"`needs` names {len(asked.needs):,} keys. Name at most {_MAX_NEEDS:,}.")
    found = _search(core, scope, checked_query(task, "task"))
    on_disk = tracking.check(core, scope)
    return core.database.read(lambda tx: brief.compose(tx, scope, asked, found, on_disk))


def _search(core: Core, scope: Address, task: str) -> "Found | None":
    """NumPy and the model are slow to load, so neither is unless it has something to do."""
    kinds = core.database.read(lambda tx: knowledge.kinds_to_search(tx, scope)) if task else ()
    if not kinds:
        return None
    from decklog._search.finder import Finder, Request

    request = Request(task, unasked=True, labels=kinds)
    if kinds == memories.STANDING:  # Only the rules of siblings, which are few. Their words will do.
        return Finder(core.database, None).find(recall.CORPUS, list(scope.visible.values()), request)
    return core.searching.find(recall.CORPUS, scope, request)
