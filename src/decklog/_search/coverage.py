"""Measures how much of a query each document has, counting a word once however many of its forms match."""

from typing import NamedTuple

import numpy as np

from decklog._search import analyser, forms, ranking
from decklog._search.affixes import LOOSE
from decklog._search.languages import Kind
from decklog._search.query import Code, Query
from decklog._search.ranking import Scored
from decklog._search.snapshot import Array, Collection

_EVERYDAY_WEIGHT = 0.25
_COMMON_SHARE, _COMMON_COUNT = 0.5, 5  # A word is common in a scope once it is in half its documents, and five.
_NOWHERE = np.empty(0, dtype=np.int64)


class Overlap(NamedTuple):
    coverage: Array
    """This is the IDF-weighted share of the query's topic that a document has."""
    evidence: Array
    """This counts shared words. A common one counts as half, and an everyday word as none."""
    shares: dict[str, float]
    """Each unit's first term maps to the unit's share of the topic."""
    words: float
    """The topic has so many words, everyday ones aside."""

    @property
    def is_enough(self) -> Array:
        return (self.evidence >= 1) | (self.coverage > 0.999)


def measure(scored: Scored, topic: frozenset[str]) -> Overlap:
    size, postings = len(scored.collection), scored.bm25.postings
    units = [unit for unit in scored.query.units if any(term in topic and term in postings for term in unit.terms)]
    if not units:
        return Overlap(np.zeros(size), np.zeros(size), {}, 0)
    unit, position, worth = _best_forms(scored, units)
    is_there = worth >= LOOSE
    documents = np.bincount(unit[is_there], minlength=len(units))
    names = [next(iter(each.terms)) for each in units]
    is_everyday = np.array([each.is_function_word or _is_everyday(each) for each in units])
    sizes = np.array([each.size for each in units])
    weight = ranking.idf(documents, size).clip(min=1) * sizes * np.where(is_everyday, _EVERYDAY_WEIGHT, 1)
    weight /= weight.sum()
    counts = sizes * ~is_everyday * np.where(documents >= max(_COMMON_COUNT, _COMMON_SHARE * size), 0.5, 1)
    if 0 < (words := float((sizes * ~is_everyday).sum())) < 1:  # A short word of an unspaced script is still a word.
        counts /= words
    return Overlap(
        np.bincount(position, weight[unit] * worth, size),
        np.bincount(position, counts[unit] * is_there, size),
        dict(zip(names, weight.tolist(), strict=True)),
        words,
    )


def holders(scored: Scored, code: Code) -> Array:
    size, postings = len(scored.collection), scored.bm25.postings

    def count(terms: list[str]) -> Array:
        return np.bincount(np.concatenate([_NOWHERE, *(postings.get(term, _NOWHERE) for term in terms)]), None, size)

    whole = count(code.wholes) > 0
    return np.asarray(whole if whole.any() or not code.parts else count(code.parts) == len(code.parts))


def without_other_languages(cosine: Array, collection: Collection, query: Query) -> Array | None:
    """An English model finds any two German texts alike, so such pairs are compared by their words alone."""
    if query.language is Kind.ENGLISH:
        return cosine
    unreadable = _in_other_language(collection, query)
    return None if unreadable.all() else np.where(unreadable, np.nan, cosine)


def _in_other_language(collection: Collection, query: Query) -> Array:
    """A document that shows no language is taken to be in the query's, or else in that of most of the others."""
    english, other = collection.in_language(Kind.ENGLISH), collection.in_language(Kind.OTHER)
    if query.language is Kind.OTHER or np.count_nonzero(other) > np.count_nonzero(english):
        return np.asarray(~english)
    return np.asarray(other)


def _best_forms(scored: Scored, units: list[forms.Unit]) -> tuple[Array, Array, Array]:
    """For each unit and each document that has a form of it, return both and the worth of the best form."""
    collection, postings = scored.collection, scored.bm25.postings
    found = [
        (number, postings[term], worth)
        for number, unit in enumerate(units)
        for term, worth in unit.terms.items()
        if len(postings.get(term, _NOWHERE))
    ]
    if not found:
        return _NOWHERE, _NOWHERE, np.empty(0)
    numbers, lists, worths = zip(*found, strict=True)
    lengths = [len(each) for each in lists]
    unit, position, worth = np.repeat(numbers, lengths), np.concatenate(lists), np.repeat(worths, lengths)
    if min(worths) < 1:  # English has its stemmer, and "custody" is no form of "customer".
        is_ascii = np.array([each.word.isascii() for each in units])
        worth = worth * ((worth == 1) | ~is_ascii[unit] | _in_other_language(collection, scored.query)[position])
    if len(set(numbers)) < len(numbers):
        best_first = np.argsort(-worth, kind="stable")
        _, first = np.unique((unit * len(collection) + position)[best_first], return_index=True)
        unit, position, worth = (column[best_first[first]] for column in (unit, position, worth))
    return unit, position, worth


def _is_everyday(unit: forms.Unit) -> bool:
    return unit.size == 1 and next(iter(unit.terms)) in analyser.everyday_terms()
