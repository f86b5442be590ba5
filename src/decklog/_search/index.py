"""The stored index of one corpus in one scope: an entry for each document, with its terms and its vectors.

Whoever changes a corpus takes its `lock` first, so the entries of one index become visible in the order of their `seq`.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import NamedTuple

from decklog._search import analyser, damage, embedding, lineage, stop_words
from decklog._search.damage import CheckedEntry
from decklog._search.embedding import Signature
from decklog._storage import values
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address

UNFINISHED = ""
"""In place of an analyser's version, while entries are missing or come from several."""

_NAME_OR_NUMBER = re.compile(r"""\b[a-z]+ ["A-Z0-9][a-z0-9]""")  # Within a sentence, and not a greeting's.
_OF_INDEX = "scope = ? AND corpus = ?"
_ENTRIES_PER_CHECK = 2048


class Trait(IntFlag):
    ASKS = 1
    TELLS_TIME = 2
    NAMES_SOMETHING = 4
    ABOUT_THE_LISTENER = 8


@dataclass(frozen=True)
class Document:
    text: str
    label: str
    """What it belongs to: a conversation, a kind of memory, a channel."""
    speaker: str | None
    at: int


@dataclass(frozen=True)
class Corpus:
    """One kind of document."""

    name: str
    read: Callable[[Transaction, Address, str], list[tuple[int, Document]]]
    """The documents to be found, each with its `seq`, in the rows that the end of a query picks: "seq > 7 LIMIT 9"."""
    pieces: Callable[[str], list[str]] = embedding.pieces
    """The parts of a text that each get a vector."""


class Entry(NamedTuple):
    label: int
    speaker: str | None
    at: int
    traits: int
    terms: bytes | None
    vectors: bytes | None


class IndexHeader(NamedTuple):
    analyser: str
    model: bytes | None
    """The signature of the embedder that made its vectors."""
    generation: str
    changes: int


def lock(tx: Transaction, corpus: Corpus, scope: Address) -> None:
    tx.lock(scope.id, corpus.name)


def label_code(label: str) -> int:
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), signed=True)


def prepare(document: Document, vectors: bytes | None = None) -> Entry:
    """The slow part of indexing, which needs no transaction."""
    words = Counter(analyser.words(document.text))
    has = {
        Trait.ASKS: any(mark in document.text for mark in "?？؟"),
        Trait.TELLS_TIME: not stop_words.TIME_WORDS.isdisjoint(words),
        Trait.NAMES_SOMETHING: _NAME_OR_NUMBER.search(document.text) is not None,
        Trait.ABOUT_THE_LISTENER: words["you"] + words["your"] > words["i"] + words["my"] + words["me"] + words["we"],
    }
    traits = sum(trait.value for trait, present in has.items() if present)
    terms = b"".join(map(analyser.code, analyser.terms(document.text)))
    return Entry(label_code(document.label), document.speaker, document.at, traits, terms, vectors)


def read_header(tx: Transaction, corpus: Corpus, scope: Address) -> IndexHeader | None:
    return read_headers(tx, corpus, [scope]).get(scope.id)


def read_headers(tx: Transaction, corpus: Corpus, scopes: Sequence[Address]) -> dict[str, IndexHeader]:
    marks = ", ".join("?" * len(scopes))
    query = (
        f"SELECT scope, analyser, {damage.blob('model')}, generation, changes FROM decklog_indexes "
        f"WHERE scope IN ({marks}) AND corpus = ?"
    )
    rows = tx.all(query, *damage.BLOB_PARAMETERS, *(scope.id for scope in scopes), corpus.name)
    return {row[0]: IndexHeader(*row[1:]) for row in rows}


def entries_of(
    tx: Transaction, corpus: Corpus, scope: Address, head: IndexHeader, docs: Sequence[int]
) -> list[CheckedEntry]:
    return _checked(tx, corpus, scope, head, f"doc IN ({numbers(docs)})")


def entries_after(
    tx: Transaction, corpus: Corpus, scope: Address, head: IndexHeader, last: int, batch: int
) -> Iterator[list[CheckedEntry]]:
    """The entries whose `seq` is above `last`, in order and in batches."""
    while entries := _checked(tx, corpus, scope, head, f"seq > {last} ORDER BY seq LIMIT {batch}"):
        yield entries
        if len(entries) < batch:
            return
        last = entries[-1].seq


def count_damaged(tx: Transaction, corpus: Corpus, scope: Address) -> int:
    """Reads the whole index."""
    stored = read_header(tx, corpus, scope)
    batches = entries_after(tx, corpus, scope, stored, 0, _ENTRIES_PER_CHECK) if stored else ()
    return sum(entry.damaged for entries in batches for entry in entries)


def _checked(tx: Transaction, corpus: Corpus, scope: Address, head: IndexHeader, picked: str) -> list[CheckedEntry]:
    query = f"SELECT {damage.COLUMNS} FROM decklog_entries WHERE {_OF_INDEX} AND {picked}"
    return [damage.checked(row, head.model) for row in tx.all(query, *damage.PARAMETERS, scope.id, corpus.name)]


def save_header(tx: Transaction, corpus: Corpus, scope: Address, new: IndexHeader) -> None:
    updates = ", ".join(f"{name} = excluded.{name}" for name in IndexHeader._fields)
    tx.insert(
        f"decklog_indexes (scope, corpus, {', '.join(IndexHeader._fields)})",
        [(scope.id, corpus.name, *new)],
        f"ON CONFLICT (scope, corpus) DO UPDATE SET {updates}",
    )


def add(
    tx: Transaction, corpus: Corpus, scope: Address, entries: dict[int, Entry], signature: Signature | None = None
) -> None:
    """Index new documents. Vectors are left out if another embedder made those that are there."""
    _insert(tx, corpus, scope, entries, signature, {})


def _insert(
    tx: Transaction,
    corpus: Corpus,
    scope: Address,
    entries: dict[int, Entry],
    signature: Signature | None,
    replaced_stamps: Mapping[int, bytes | None],
) -> None:
    version = analyser.version()
    old = read_header(tx, corpus, scope) or IndexHeader(version, None, values.new_id(), 0)
    model = old.model
    if signature is not None and signature.matches(model):
        model = model or signature.vector
    else:
        entries = {doc: entry._replace(vectors=None) for doc, entry in entries.items()}
    tx.insert(
        f"decklog_entries (scope, corpus, doc, {', '.join(Entry._fields)}, checksum, stamps)",
        [
            (
                *(scope.id, corpus.name, doc, *entry),
                damage.checksum(entry.terms, entry.vectors),
                lineage.new_stamps(replaced_stamps.get(doc)),
            )
            for doc, entry in entries.items()
        ],
    )
    built_by = version if old.analyser == version else UNFINISHED
    save_header(tx, corpus, scope, IndexHeader(built_by, model, old.generation, old.changes + 1))


def replace(
    tx: Transaction, corpus: Corpus, scope: Address, entries: dict[int, Entry], signature: Signature | None = None
) -> None:
    """As `add`, for documents that may have an entry already."""
    docs = numbers(list(entries))
    query = f"SELECT seq, doc, {lineage.STAMPS} FROM decklog_entries WHERE {_OF_INDEX} AND doc IN ({docs})"
    old = tx.all(query, *damage.BLOB_PARAMETERS, scope.id, corpus.name)
    # Insert first, since SQLite would reuse the highest `seq` if it were deleted.
    _insert(tx, corpus, scope, entries, signature, {doc: stamps for _, doc, stamps in old})
    tx.execute(f"DELETE FROM decklog_entries WHERE seq IN ({numbers([seq for seq, _, _ in old])})")


def withdraw(tx: Transaction, corpus: Corpus, scope: Address, doc: int) -> None:
    """Stop finding a document whose row stays. Cached copies catch up cheaply."""
    replace(tx, corpus, scope, {doc: Entry(0, None, 0, 0, None, None)})


def erase(tx: Transaction, corpus: Corpus, scope: Address, docs: Sequence[int]) -> None:
    """Forget documents whose rows are being deleted. Every cached copy is read again, and so forgets them too."""
    index = (scope.id, corpus.name)
    tx.execute(f"DELETE FROM decklog_entries WHERE {_OF_INDEX} AND doc IN ({numbers(docs)})", *index)
    renew_generation(tx, corpus, scope)
    remaining = f"SELECT 1 FROM decklog_entries WHERE {_OF_INDEX}"
    tx.execute(f"DELETE FROM decklog_indexes WHERE {_OF_INDEX} AND NOT EXISTS ({remaining})", *index, *index)


def renew_generation(tx: Transaction, corpus: Corpus, scope: Address) -> None:
    """Have every cached copy read again, since entries have vanished."""
    tx.execute(f"UPDATE decklog_indexes SET generation = ? WHERE {_OF_INDEX}", values.new_id(), scope.id, corpus.name)


def numbers(seqs: Sequence[int]) -> str:
    """Row numbers, for `IN (...)`."""
    return ", ".join(str(int(seq)) for seq in seqs) or "NULL"
