"""The term index of one corpus in one scope. Whoever changes it holds a lock on that corpus."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from decklog._search import analyser
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction

Document: TypeAlias = tuple[int, str]
"""A row's `seq`, and the text that it is found by."""


@dataclass(frozen=True)
class Corpus:
    """One kind of document, and the table whose rows they are."""

    name: str
    table: str


def outdated(tx: Transaction, corpus: Corpus, scopes: Sequence[Address]) -> list[Address]:
    """The scopes whose index another analyser built. `add` and `remove` need a `rebuild` there first."""
    marks = ", ".join("?" * len(scopes))
    query = f"SELECT scope FROM decklog_indexes WHERE scope IN ({marks}) AND corpus = ? AND analyser <> ?"
    found = tx.all(query, *(scope.id for scope in scopes), corpus.name, analyser.version())
    return [scope for scope in scopes if (scope.id,) in found]


def add(tx: Transaction, corpus: Corpus, scope: Address, documents: Iterable[Document]) -> None:
    count = length = 0
    for doc, text in documents:
        terms = analyser.terms(text)
        tx.insert(
            "decklog_postings (scope, corpus, term, doc, frequency, length)",
            [(scope.id, corpus.name, term, doc, frequency, len(terms)) for term, frequency in Counter(terms).items()],
        )
        count, length = count + 1, length + len(terms)
    _tally(tx, corpus, scope, count, length)


def remove(tx: Transaction, corpus: Corpus, scope: Address, document: Document) -> None:
    """Take out a document, given the text that it was added with. That spares a second index, by document."""
    doc, text = document
    terms = analyser.terms(text)
    query = "DELETE FROM decklog_postings WHERE scope = ? AND corpus = ? AND term = ? AND doc = ?"
    for term in set(terms):
        tx.execute(query, scope.id, corpus.name, term, doc)
    _tally(tx, corpus, scope, -1, -len(terms))


def rebuild(tx: Transaction, corpus: Corpus, scope: Address, documents: Iterable[Document]) -> None:
    for table in ("decklog_postings", "decklog_indexes"):
        tx.execute(f"DELETE FROM {table} WHERE scope = ? AND corpus = ?", scope.id, corpus.name)
    add(tx, corpus, scope, documents)


def _tally(tx: Transaction, corpus: Corpus, scope: Address, documents: int, length: int) -> None:
    tx.insert(
        "decklog_indexes (scope, corpus, analyser, documents, length)",
        [(scope.id, corpus.name, analyser.version(), documents, length)],
        "ON CONFLICT (scope, corpus) DO UPDATE SET documents = decklog_indexes.documents + excluded.documents, "
        "length = decklog_indexes.length + excluded.length",
    )
