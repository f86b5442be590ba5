"""The stored index of one corpus in one scope: an entry for each document, with its terms and its vectors.

Whoever changes a corpus takes its `lock` first, so the entries of one index become visible in the order of their `seq`.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import NamedTuple

from decklog._search import analyser, embedding, vocabulary
from decklog._search.embedding import Signature
from decklog._storage import values
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction

COLUMNS = "doc, label, speaker, at, traits, terms, vectors"
UNFINISHED = ""
"""In place of an analyser's version, while entries are missing or come from several."""

_NAME_OR_NUMBER = re.compile(r"""\b[a-z]+ ["A-Z0-9][a-z0-9]""")  # Within a sentence, and not a greeting's.
_OF_INDEX = "scope = ? AND corpus = ?"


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


class Head(NamedTuple):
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
        Trait.TELLS_TIME: not vocabulary.TIME_WORDS.isdisjoint(words),
        Trait.NAMES_SOMETHING: _NAME_OR_NUMBER.search(document.text) is not None,
        Trait.ABOUT_THE_LISTENER: words["you"] + words["your"] > words["i"] + words["my"] + words["me"] + words["we"],
    }
    traits = sum(trait.value for trait, present in has.items() if present)
    terms = b"".join(map(analyser.code, analyser.terms(document.text)))
    return Entry(label_code(document.label), document.speaker, document.at, traits, terms, vectors)


def head(tx: Transaction, corpus: Corpus, scope: Address) -> Head | None:
    return heads(tx, corpus, [scope]).get(scope.id)


def heads(tx: Transaction, corpus: Corpus, scopes: Sequence[Address]) -> dict[str, Head]:
    marks = ", ".join("?" * len(scopes))
    query = f"SELECT scope, {', '.join(Head._fields)} FROM decklog_indexes WHERE scope IN ({marks}) AND corpus = ?"
    return {row[0]: Head(*row[1:]) for row in tx.all(query, *(scope.id for scope in scopes), corpus.name)}


def save_head(tx: Transaction, corpus: Corpus, scope: Address, new: Head) -> None:
    updates = ", ".join(f"{name} = excluded.{name}" for name in Head._fields)
    tx.insert(
        f"decklog_indexes (scope, corpus, {', '.join(Head._fields)})",
        [(scope.id, corpus.name, *new)],
        f"ON CONFLICT (scope, corpus) DO UPDATE SET {updates}",
    )


def add(
    tx: Transaction, corpus: Corpus, scope: Address, entries: dict[int, Entry], signature: Signature | None = None
) -> None:
    """Index new documents. Vectors are left out if another embedder made those that are there."""
    version = analyser.version()
    old = head(tx, corpus, scope) or Head(version, None, values.new_id(), 0)
    model = old.model
    if signature is not None and signature.matches(model):
        model = model or signature.vector
    else:
        entries = {doc: entry._replace(vectors=None) for doc, entry in entries.items()}
    tx.insert(
        f"decklog_entries (scope, corpus, {COLUMNS})",
        [(scope.id, corpus.name, doc, *entry) for doc, entry in entries.items()],
    )
    built_by = version if old.analyser == version else UNFINISHED
    save_head(tx, corpus, scope, Head(built_by, model, old.generation, old.changes + 1))


def replace(
    tx: Transaction, corpus: Corpus, scope: Address, entries: dict[int, Entry], signature: Signature | None = None
) -> None:
    """As `add`, for documents that may have an entry already."""
    query = f"SELECT seq FROM decklog_entries WHERE {_OF_INDEX} AND doc IN ({numbers(list(entries))})"
    old = [seq for (seq,) in tx.all(query, scope.id, corpus.name)]
    add(tx, corpus, scope, entries, signature)  # First, since SQLite would reuse the highest `seq` if it were deleted.
    tx.execute(f"DELETE FROM decklog_entries WHERE seq IN ({numbers(old)})")


def withdraw(tx: Transaction, corpus: Corpus, scope: Address, doc: int) -> None:
    """Stop finding a document whose row stays. Cached copies catch up cheaply."""
    replace(tx, corpus, scope, {doc: Entry(0, None, 0, 0, None, None)})


def erase(tx: Transaction, corpus: Corpus, scope: Address, docs: Sequence[int]) -> None:
    """Forget documents whose rows are being deleted. Every cached copy is read again, and so forgets them too."""
    index = (scope.id, corpus.name)
    tx.execute(f"DELETE FROM decklog_entries WHERE {_OF_INDEX} AND doc IN ({numbers(docs)})", *index)
    tx.execute(f"UPDATE decklog_indexes SET generation = ? WHERE {_OF_INDEX}", values.new_id(), *index)
    remaining = f"SELECT 1 FROM decklog_entries WHERE {_OF_INDEX}"
    tx.execute(f"DELETE FROM decklog_indexes WHERE {_OF_INDEX} AND NOT EXISTS ({remaining})", *index, *index)


def numbers(seqs: Sequence[int]) -> str:
    """Row numbers, for `IN (...)`."""
    return ", ".join(str(int(seq)) for seq in seqs) or "NULL"
