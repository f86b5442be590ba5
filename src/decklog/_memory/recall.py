"""Finding memories, and keeping the index in step with those that are live."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from decklog._memory import memories, summaries
from decklog._memory.memories import TABLE, Memory, MemoryRow
from decklog._search import index
from decklog._search.embedding import Embedded
from decklog._search.index import Document
from decklog._storage.database import Transaction
from decklog._storage.listing import Listing
from decklog._storage.scopes import Address

if TYPE_CHECKING:
    from decklog._search.finder import Results

_PER_QUERY = 500
_SPARE = 20  # The index does not know what has expired or is shadowed, so this many more matches are looked at.


def _documents(tx: Transaction, scope: Address, picked: str) -> list[tuple[int, Document]]:
    query = f"SELECT seq, {TABLE.columns} FROM {TABLE.name} WHERE scope = ? AND ended_at IS NULL AND {picked}"
    return [(row[0], _document(TABLE.build(scope, row[1:]))) for row in tx.all(query, scope.id)]


CORPUS = index.Corpus("memory", _documents)


def best(
    tx: Transaction,
    scope: Address,
    found: "Results",
    limit: int,
    wanted: Callable[[MemoryRow], bool] = lambda memory: True,
) -> Listing[Memory]:
    """The first `limit` of the matches that are in force and wanted. `omitted` may count far ones that are not."""
    kept: list[MemoryRow] = []
    checked = 0
    while checked < len(found) and len(kept) <= limit:
        docs = found.docs(4 * checked + limit + _SPARE)[checked:]
        for start in range(0, len(docs), _PER_QUERY):
            kept += filter(wanted, memories.in_force_by_seq(tx, scope, docs[start : start + _PER_QUERY]))
        checked += len(docs)
    shown = summaries.without_old_values(tx, scope, [memory.record() for memory in kept[:limit]])
    return Listing(shown, len(kept) - len(shown) + len(found) - checked)


def lock_for_change(tx: Transaction, scope: Address) -> None:
    index.lock(tx, CORPUS, scope)


def add(tx: Transaction, memory: MemoryRow, embedded: Embedded | None) -> None:
    entry = index.prepare(_document(memory), embedded.vectors[0] if embedded else None)
    index.add(tx, CORPUS, memory.scope, {_seq(tx, memory): entry}, embedded.signature if embedded else None)


def remove(tx: Transaction, memory: MemoryRow) -> None:
    index.withdraw(tx, CORPUS, memory.scope, _seq(tx, memory))


def wording(text: str, kind: str, key: str | None, about: str | None, source: str | None) -> str:
    """The text that a memory is found by."""
    return " ".join(filter(None, [text, key, about, source if kind == "belief" else None]))


def _document(memory: MemoryRow) -> Document:
    text = wording(memory.text, memory.kind, memory.key, memory.about, memory.source)
    return Document(text, memory.kind, memory.source if memory.kind == "belief" else None, memory.at)


def _seq(tx: Transaction, memory: MemoryRow) -> int:
    return int(tx.value("SELECT seq FROM decklog_memories WHERE scope = ? AND id = ?", memory.scope.id, memory.id))
