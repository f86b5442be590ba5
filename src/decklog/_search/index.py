"""Stores the index of one corpus in one scope, as an entry of terms and vectors for each document.

Every writer takes `lock` first, so the entries of one index become visible in the order of their `seq`.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import Any, NamedTuple

from decklog._search import analyser, damage, embedding, forms, languages, lexicon, lineage
from decklog._search.damage import CheckedEntry
from decklog._search.embedding import Signature
from decklog._storage import Address, Row, Transaction, placeholders, values

UNFINISHED = ""
"""This replaces the analyser's version while entries are missing or come from several versions."""

# The lower-case word before it rules out a sentence's first word and a greeting's name.
_NAME_OR_NUMBER = re.compile(r"""\b[a-z]+ ["A-Z0-9][a-z0-9]""")
_IN_INDEX = "scope = ? AND corpus = ?"
_ENTRIES_PER_CHECK = 2048


class Trait(IntFlag):
    QUESTION = 1
    HAS_TIME = 2
    HAS_NAME = 4
    SECOND_PERSON = 8
    # An entry with neither of these comes from the first release, and lacks the terms that `forms.py` adds.
    MAY_BE_ENGLISH = 64
    MAY_BE_OTHER = 128


@dataclass(frozen=True)
class Document:
    text: str
    label: str
    """This is its conversation, kind of memory or channel."""
    speaker: str | None
    at: int


@dataclass(frozen=True)
class Corpus:
    """A corpus is one kind of document."""

    name: str
    read: Callable[[Transaction, Address, str], list[tuple[int, Document]]]
    """This returns documents with their `seq`, given the end of a query, such as "seq > 7 LIMIT 9"."""
    chunks: Callable[[str], list[str]] = embedding.chunks
    """Each chunk of a text gets its own vector."""


class Entry(NamedTuple):
    label: int
    speaker: str | None
    at: int
    traits: int
    terms: bytes | None
    vectors: bytes | None


_INTO_ENTRIES = f"decklog_entries (scope, corpus, {', '.join(Entry._fields)}, checksum, stamps, doc)"


class IndexHeader(NamedTuple):
    analyser: str
    model: bytes | None
    """This is the signature of the embedder that made the vectors."""
    generation: str
    changes: int


def lock(tx: Transaction, corpus: Corpus, scope: Address) -> None:
    tx.lock(scope.id, corpus.name)


def label_code(label: str) -> int:
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), signed=True)


def build_entry(document: Document, vectors: bytes | None = None) -> Entry:
    """Analyse a document. This is the slow part of indexing, and needs no transaction."""
    in_order = analyser.words(document.text)
    words, language = Counter(in_order), languages.guess(document.text, in_order)
    detected = {
        Trait.QUESTION: any(mark in document.text for mark in "?？؟"),
        Trait.HAS_TIME: not lexicon.TIME_WORDS.isdisjoint(words),
        Trait.HAS_NAME: _NAME_OR_NUMBER.search(document.text) is not None,
        Trait.SECOND_PERSON: words["you"] + words["your"] > words["i"] + words["my"] + words["me"] + words["we"],
        Trait.MAY_BE_ENGLISH: language.kind is not languages.Kind.OTHER,
        Trait.MAY_BE_OTHER: language.kind is not languages.Kind.ENGLISH,
    }
    traits = sum(trait.value for trait, present in detected.items() if present)
    terms = b"".join(map(analyser.term_code, forms.document_terms(document.text, in_order, language)))
    return Entry(label_code(document.label), document.speaker, document.at, traits, terms, vectors)


def read_header(tx: Transaction, corpus: Corpus, scope: Address) -> IndexHeader | None:
    return read_headers(tx, corpus, [scope]).get(scope.id)


def prefetch_header(tx: Transaction, corpus: Corpus, scope: Address) -> None:
    tx.prefetch(*_headers_query(corpus, [scope]))


def read_headers(tx: Transaction, corpus: Corpus, scopes: Sequence[Address]) -> dict[str, IndexHeader]:
    return {row[0]: IndexHeader(*row[1:]) for row in tx.all(*_headers_query(corpus, scopes))}


def _headers_query(corpus: Corpus, scopes: Sequence[Address]) -> tuple[Any, ...]:
    query = (
        f"SELECT scope, analyser, {damage.blob('model')}, generation, changes FROM decklog_indexes "
        f"WHERE scope IN ({placeholders(scopes)}) AND corpus = ?"
    )
    return query, *damage.BLOB_PARAMETERS, *(scope.id for scope in scopes), corpus.name


def read_entries(
    tx: Transaction, corpus: Corpus, scope: Address, header: IndexHeader, docs: Sequence[int]
) -> list[CheckedEntry]:
    return _select_entries(tx, corpus, scope, header, f"doc IN ({sql_list(docs)})")


def entries_after(
    tx: Transaction, corpus: Corpus, scope: Address, header: IndexHeader, last_seq: int, batch: int
) -> Iterator[list[CheckedEntry]]:
    """Yield the entries whose `seq` is above `last_seq`, in order and in batches."""
    while entries := _select_entries(tx, corpus, scope, header, f"seq > {last_seq} ORDER BY seq LIMIT {batch}"):
        yield entries
        if len(entries) < batch:
            return
        last_seq = entries[-1].seq


def count_damaged(tx: Transaction, corpus: Corpus, scope: Address) -> int:
    """This reads the whole index."""
    stored = read_header(tx, corpus, scope)
    batches = entries_after(tx, corpus, scope, stored, 0, _ENTRIES_PER_CHECK) if stored else ()
    return sum(entry.damaged for entries in batches for entry in entries)


def _select_entries(
    tx: Transaction, corpus: Corpus, scope: Address, header: IndexHeader, condition: str
) -> list[CheckedEntry]:
    query = f"SELECT {damage.COLUMNS} FROM decklog_entries WHERE {_IN_INDEX} AND {condition}"
    return [damage.check_entry(row, header.model) for row in tx.all(query, *damage.PARAMETERS, scope.id, corpus.name)]


def save_header(tx: Transaction, corpus: Corpus, scope: Address, new: IndexHeader) -> None:
    updates = ", ".join(f"{name} = excluded.{name}" for name in IndexHeader._fields)
    tx.insert(
        f"decklog_indexes (scope, corpus, {', '.join(IndexHeader._fields)})",
        [(scope.id, corpus.name, *new)],
        f"ON CONFLICT (scope, corpus) DO UPDATE SET {updates}",
    )


def add(
    tx: Transaction,
    corpus: Corpus,
    scope: Address,
    entries: dict[int, Entry],
    signature: Signature | None = None,
    replaced_stamps: Mapping[int, bytes | None] | None = None,
) -> None:
    """Index new documents. Their vectors are dropped if another embedder built the index."""
    keeps_vectors, inherited = _count_change(tx, corpus, scope, signature), replaced_stamps or {}
    rows = [(*_to_row(corpus, scope, entry, keeps_vectors, inherited.get(doc)), doc) for doc, entry in entries.items()]
    tx.insert(_INTO_ENTRIES, rows)


def add_for_row(
    tx: Transaction, corpus: Corpus, scope: Address, source: tuple[str, ...], entry: Entry, signature: Signature | None
) -> None:
    """Index one new document without first reading its `seq`. `source` is "FROM … WHERE …", and its parameters."""
    row = _to_row(corpus, scope, entry, _count_change(tx, corpus, scope, signature), None)
    tx.execute(f"INSERT INTO {_INTO_ENTRIES} SELECT {placeholders(row)}, seq {source[0]}", *row, *source[1:])


def _count_change(tx: Transaction, corpus: Corpus, scope: Address, signature: Signature | None) -> bool:
    """Note in the header that entries are added, and return whether their vectors suit the index."""
    version = analyser.version()
    old = read_header(tx, corpus, scope) or IndexHeader(version, None, values.new_id(), 0)
    vector = signature.vector if signature is not None and signature.matches(old.model) else None
    built_by = version if old.analyser == version else UNFINISHED
    save_header(tx, corpus, scope, IndexHeader(built_by, old.model or vector, old.generation, old.changes + 1))
    return vector is not None


def _to_row(corpus: Corpus, scope: Address, entry: Entry, keeps_vectors: bool, inherited: bytes | None) -> Row:
    kept = entry if keeps_vectors else entry._replace(vectors=None)
    return scope.id, corpus.name, *kept, damage.checksum(kept.terms, kept.vectors), lineage.new_stamps(inherited)


def replace(
    tx: Transaction, corpus: Corpus, scope: Address, entries: dict[int, Entry], signature: Signature | None = None
) -> None:
    """Index documents that may have an entry already."""
    docs = sql_list(list(entries))
    query = f"SELECT seq, doc, {lineage.STAMPS} FROM decklog_entries WHERE {_IN_INDEX} AND doc IN ({docs})"
    old = tx.all(query, *damage.BLOB_PARAMETERS, scope.id, corpus.name)
    # Insert first, since SQLite would reuse the highest `seq` if it were deleted.
    add(tx, corpus, scope, entries, signature, {doc: stamps for _, doc, stamps in old})
    tx.execute(f"DELETE FROM decklog_entries WHERE seq IN ({sql_list([seq for seq, _, _ in old])})")


def write_tombstone(tx: Transaction, corpus: Corpus, scope: Address, doc: int) -> None:
    """Write a tombstone for a document whose row stays. Cached snapshots catch up cheaply."""
    replace(tx, corpus, scope, {doc: Entry(0, None, 0, 0, None, None)})


def erase(tx: Transaction, corpus: Corpus, scope: Address, docs: Sequence[int]) -> None:
    """Delete the entries of deleted rows. Every cached snapshot is reloaded, and so forgets them too."""
    index = (scope.id, corpus.name)
    tx.execute(f"DELETE FROM decklog_entries WHERE {_IN_INDEX} AND doc IN ({sql_list(docs)})", *index)
    renew_generation(tx, corpus, scope)
    remaining = f"SELECT 1 FROM decklog_entries WHERE {_IN_INDEX}"
    tx.execute(f"DELETE FROM decklog_indexes WHERE {_IN_INDEX} AND NOT EXISTS ({remaining})", *index, *index)


def renew_generation(tx: Transaction, corpus: Corpus, scope: Address) -> None:
    """Invalidate every cached snapshot."""
    tx.execute(f"UPDATE decklog_indexes SET generation = ? WHERE {_IN_INDEX}", values.new_id(), scope.id, corpus.name)


def sql_list(seqs: Sequence[int]) -> str:
    """Format integers for `IN (...)`."""
    return ", ".join(str(int(seq)) for seq in seqs) or "NULL"
