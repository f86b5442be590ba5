"""Searches memories, and keeps their index up to date."""

from typing import TYPE_CHECKING

from decklog._memory import memories, summaries
from decklog._memory.memories import TABLE, Memory, MemoryRow
from decklog._search import index
from decklog._search.embedding import Embedded
from decklog._search.index import Document
from decklog._storage import Address, Listing, Transaction
from decklog._storage.batches import in_batches

if TYPE_CHECKING:
    from decklog._search.finder import Results

_EXTRA_MATCHES = 20  # The index also holds expired and shadowed memories, so extra matches are read.
_ROW = "FROM decklog_memories WHERE scope = ? AND id = ?"


def _read_documents(tx: Transaction, scope: Address, condition: str) -> list[tuple[int, Document]]:
    query = f"SELECT seq, {TABLE.columns} FROM {TABLE.name} WHERE scope = ? AND ended_at IS NULL AND {condition}"
    return [(row[0], _document(TABLE.build(scope, row[1:]))) for row in tx.all(query, scope.id)]


CORPUS = index.Corpus("memory", _read_documents)


def best_matches(tx: Transaction, scope: Address, found: "Results", limit: int) -> Listing[Memory]:
    """Return the best matches that are in force. `omitted` may also count unchecked ones."""
    kept: list[MemoryRow] = []
    checked = 0
    while checked < len(found) and len(kept) <= limit:
        docs = found.docs(4 * checked + limit + _EXTRA_MATCHES)[checked:]
        for batch in in_batches(docs):
            kept += memories.in_force_by_seq(tx, scope, batch)
        checked += len(docs)
    shown = summaries.redact_outdated(tx, scope, [memory.record() for memory in kept[:limit]])
    return Listing(shown, len(kept) - len(shown) + len(found) - checked)


def lock_memories(tx: Transaction, scope: Address) -> None:
    index.lock(tx, CORPUS, scope)


def add(tx: Transaction, memory: MemoryRow, embedded: Embedded | None) -> None:
    entry = index.build_entry(_document(memory), embedded.vectors[0] if embedded else None)
    row = (_ROW, memory.scope.id, memory.id)
    index.add_for_row(tx, CORPUS, memory.scope, row, entry, embedded.signature if embedded else None)


def add_again(tx: Transaction, memory: MemoryRow) -> None:
    """Index a memory that has come back or has gained a key. The next search embeds it."""
    index.replace(tx, CORPUS, memory.scope, {_seq(tx, memory): index.build_entry(_document(memory))})


def remove(tx: Transaction, memory: MemoryRow) -> None:
    index.write_tombstone(tx, CORPUS, memory.scope, _seq(tx, memory))


def searchable_text(text: str, kind: str, key: str | None, about: str | None, source: str | None) -> str:
    return " ".join(filter(None, [text, key, about, source if kind == "belief" else None]))


def _document(memory: MemoryRow) -> Document:
    text = searchable_text(memory.text, memory.kind, memory.key, memory.about, memory.source)
    return Document(text, memory.kind, memory.source if memory.kind == "belief" else None, memory.at)


def _seq(tx: Transaction, memory: MemoryRow) -> int:
    return int(tx.value(f"SELECT seq {_ROW}", memory.scope.id, memory.id))
