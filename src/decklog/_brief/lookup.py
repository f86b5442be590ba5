"""Does the part of a brief that may need the model, before its transaction. NumPy and the model load only if needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from decklog._core import Core
from decklog._memory import recall
from decklog._memory.memories import STANDING_KINDS, TOPICAL_KINDS
from decklog._memory.related import Comparer
from decklog._storage import Address, Transaction, placeholders

if TYPE_CHECKING:
    from decklog._search.affinity import Affinity
    from decklog._search.finder import Results

_FEWEST_TO_GROUP = 3  # Two rules stand together whatever their topics.
_LABEL_LENGTH = 40
_TOKENS_PER_CHARACTER = 3  # Hardly any text costs more.


@dataclass(frozen=True)
class Lookup:
    comparer: Comparer
    found: "Results | None" = None
    affinity: "Affinity | None" = None


class _Stock(NamedTuple):
    has_topical: bool
    has_siblings_rules: bool
    standing: int
    preferences_may_not_fit: bool


def look_up(core: Core, scope: Address, task: str, budget: int) -> Lookup:
    stock = core.database.read(lambda tx: _take_stock(tx, scope, budget))
    groups = stock.standing >= _FEWEST_TO_GROUP
    if not task or not (stock.has_topical or stock.has_siblings_rules or stock.preferences_may_not_fit):
        return Lookup(Comparer.load(core, scope) if groups else Comparer())
    from decklog._search.affinity import Affinity
    from decklog._search.finder import Finder, SearchRequest

    kinds = TOPICAL_KINDS + STANDING_KINDS * (stock.has_siblings_rules or not stock.has_topical)
    request = SearchRequest(task, for_brief=True, labels=kinds)
    if stock.has_topical or stock.preferences_may_not_fit or groups:
        found = core.search.find(recall.CORPUS, scope, request)
    else:  # Only the few rules of sibling agents can match, so keywords suffice.
        found = Finder(core.database, None, core.zone).find(recall.CORPUS, list(scope.visible.values()), request)
    if found.scored is None:
        return Lookup(Comparer(), found)
    affinity = Affinity(found.scored, core.search.embedder)
    return Lookup(Comparer(affinity.neighbours), found, affinity)


def _take_stock(tx: Transaction, scope: Address, budget: int) -> _Stock:
    def live(kinds: Sequence[str], owners: Sequence[str]) -> str:
        return (
            f"FROM decklog_memories WHERE scope IN ({placeholders(owners)}) AND kind IN ({placeholders(kinds)}) "
            "AND ended_at IS NULL AND expires_at > ? AND trusted = 1"
        )

    def has_any(kinds: Sequence[str], owners: Sequence[str]) -> bool:
        return bool(owners and tx.one(f"SELECT 1 {live(kinds, owners)} LIMIT 1", *owners, *kinds, tx.now))

    own = [owner.id for owner in scope.visible.values() if owner.agent == scope.agent]
    siblings = [owner for owner in scope.visible if owner not in own]
    standing = tx.all(f"SELECT kind, LENGTH(text) {live(STANDING_KINDS, own)}", *own, *STANDING_KINDS, tx.now)
    may_not_fit = _TOKENS_PER_CHARACTER * sum(length + _LABEL_LENGTH for _, length in standing) > budget
    return _Stock(
        has_any(TOPICAL_KINDS, list(scope.visible)),
        has_any(STANDING_KINDS, siblings),
        len(standing),
        may_not_fit and sum(kind == "preference" for kind, _ in standing) > 1,
    )
