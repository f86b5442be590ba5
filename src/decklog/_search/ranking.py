"""BM25, with statistics from the visible scopes only, so that no other scope can move a result."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from decklog._search import analyser
from decklog._search.index import Corpus
from decklog._storage import values
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction

MAX_QUERY_BYTES = 1024 * 1024

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75  # BM25's k1 and b, at their customary values.
_TERMS_PER_STATEMENT = 500  # Older builds of SQLite take at most 999 parameters.

# A term is common in a scope once it is in half of the documents. Fewer than five are too few to tell.
_COMMON_SHARE, _COMMON_FROM = 0.5, 5


class Match(NamedTuple):
    doc: int
    score: float


class _Posting(NamedTuple):
    doc: int
    frequency: int
    length: int


def checked_query(query: object, what: str) -> str:
    """Any text. A blank one is no error: it finds nothing."""
    return "" if isinstance(query, str) and not query.strip() else values.text(query, what, limit=MAX_QUERY_BYTES)


def rank(
    tx: Transaction, corpus: Corpus, scopes: Sequence[Address], query: str, condition: str, *params: Any
) -> list[Match]:
    """The documents that match, best first and then newest first, among the rows `m` that meet the condition.

    A match shares with the query one distinctive term, or two that are common in these scopes, or all that it has.
    """
    terms = analyser.query_terms(query)
    postings = _postings(tx, corpus, scopes, terms, condition, params)
    if not postings:
        return []
    documents, mean_length = _size(tx, corpus, scopes)
    scores: defaultdict[int, float] = defaultdict(float)
    evidence: defaultdict[int, float] = defaultdict(float)
    shared: Counter[int] = Counter()
    for term, found in sorted(postings.items()):  # Sums of floats depend on their order.
        rarity = math.log(1 + (documents - len(found) + 0.5) / (len(found) + 0.5))
        weight = _evidence(term, len(found), documents)
        for doc, frequency, length in found:
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * length / mean_length)
            scores[doc] += rarity * frequency * (_SATURATION + 1) / (frequency + damping)
            evidence[doc] += weight
            shared[doc] += 1
    matches = [Match(doc, score) for doc, score in scores.items() if evidence[doc] >= 1 or shared[doc] == len(terms)]
    return sorted(matches, key=lambda match: (-match.score, -match.doc))


def _evidence(term: str, holders: int, documents: int) -> float:
    if term in analyser.everyday_terms():
        return 0
    return 0.5 if holders >= max(_COMMON_FROM, _COMMON_SHARE * documents) else 1


def _postings(
    tx: Transaction, corpus: Corpus, scopes: Sequence[Address], terms: list[str], condition: str, params: Sequence[Any]
) -> dict[str, list[_Posting]]:
    postings = defaultdict(list)
    for start in range(0, len(terms), _TERMS_PER_STATEMENT):
        batch = terms[start : start + _TERMS_PER_STATEMENT]
        # CROSS JOIN makes SQLite begin with the postings, rather than scan the scope's documents.
        query = (
            f"SELECT p.term, p.doc, p.frequency, p.length FROM decklog_postings p CROSS JOIN {corpus.table} m "
            f"WHERE p.scope IN ({_marks(scopes)}) AND p.corpus = ? AND p.term IN ({_marks(batch)}) "
            f"AND m.seq = p.doc AND {condition}"
        )
        for term, *posting in tx.all(query, *(scope.id for scope in scopes), corpus.name, *batch, *params):
            postings[term].append(_Posting(*posting))
    return postings


def _size(tx: Transaction, corpus: Corpus, scopes: Sequence[Address]) -> tuple[int, float]:
    query = f"SELECT documents, length FROM decklog_indexes WHERE scope IN ({_marks(scopes)}) AND corpus = ?"
    rows = tx.all(query, *(scope.id for scope in scopes), corpus.name)
    documents, length = (sum(column) for column in zip(*rows, strict=True))
    return documents, length / documents


def _marks(items: Sequence[object]) -> str:
    return ", ".join("?" * len(items))
