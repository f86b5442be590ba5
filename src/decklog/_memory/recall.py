"""Finding memories by their words, and keeping the term index in step with those that are live."""

from collections.abc import Sequence

from decklog._memory import memories, summaries
from decklog._memory.memories import KINDS, TABLE, Memory, StoredMemory
from decklog._search import index, ranking
from decklog._storage import events
from decklog._storage.listing import Listing
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction

_CORPUS = index.Corpus("memory", TABLE.name)


def search(
    tx: Transaction, scope: Address, query: str, limit: int, *, kinds: Sequence[str] = KINDS, trusted_only: bool = False
) -> Listing[Memory]:
    condition, params = memories.in_force(scope, tx.now)
    condition += f" AND m.kind IN ({', '.join('?' * len(kinds))}) AND m.trusted >= {int(trusted_only)}"
    matches = ranking.rank(tx, _CORPUS, memories.visible_from(scope), query, condition, *params, *kinds)
    best = memories.by_seq(tx, scope, [match.doc for match in matches[:limit]])
    return Listing(summaries.without_old_values(tx, scope, best), len(matches) - len(best))


def outdated(tx: Transaction, scope: Address) -> list[Address]:
    """The visible scopes in which a search may miss words, until `lock_for_change` has mended their index."""
    return index.outdated(tx, _CORPUS, memories.visible_from(scope))


def lock_for_change(tx: Transaction, scope: Address) -> None:
    """Lock the scope's memory, and build its index again if another analyser made it."""
    tx.lock(scope.id, "memory")
    if index.outdated(tx, _CORPUS, [scope]):
        rows = tx.all(f"SELECT seq, {TABLE.columns} FROM {TABLE.name} WHERE scope = ? AND ended_at IS NULL", scope.id)
        index.rebuild(tx, _CORPUS, scope, ((row[0], _wording(TABLE.build(scope, row[1:]))) for row in rows))
        events.record(tx, scope, "index.rebuilt", _CORPUS.name, documents=len(rows))


def add(tx: Transaction, memory: StoredMemory) -> None:
    index.add(tx, _CORPUS, memory.scope, [_document(tx, memory)])


def remove(tx: Transaction, memory: StoredMemory) -> None:
    index.remove(tx, _CORPUS, memory.scope, _document(tx, memory))


def _document(tx: Transaction, memory: StoredMemory) -> index.Document:
    seq = tx.value("SELECT seq FROM decklog_memories WHERE scope = ? AND id = ?", memory.scope.id, memory.id)
    return seq, _wording(memory)


def _wording(memory: StoredMemory) -> str:
    believer = memory.source if memory.kind == "belief" else None
    return " ".join(filter(None, [memory.text, memory.key, memory.about, believer]))
