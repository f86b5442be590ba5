"""Making a brief: the search, which may call a model, and then one snapshot of the store."""

from collections.abc import Iterable

from decklog._briefing import brief
from decklog._briefing.brief import Brief
from decklog._handles.core import Core
from decklog._memory import memories, recall
from decklog._search.finder import Request
from decklog._search.query import checked_query
from decklog._storage import values
from decklog._storage.scopes import Address


def for_scope(core: Core, scope: Address, task: str, *, budget: int, needs: Iterable[str], run: str | None) -> Brief:
    needed = values.names(needs, "needs")
    found = core.searching.find(recall.CORPUS, scope, Request(checked_query(task, "task"), labels=memories.TOPICAL))
    return core.database.read(lambda tx: brief.compose(tx, scope, found, run=run, budget=budget, needs=needed))
