"""Decides whether a document is relevant at all, which a ranking score cannot tell.

It uses signals that mean the same in a scope of any size: coverage of the query, and the cosine. The best of many
unrelated documents is closer by chance than the best of a few, so each threshold rises with the scope's size.
"""

import math
from typing import NamedTuple

import numpy as np

from decklog._search import analyser, ranking
from decklog._search.index import Trait
from decklog._search.ranking import Scored
from decklog._search.snapshot import Array


class _Threshold(NamedTuple):
    base: float
    per_digit: float
    ceiling: float

    def at(self, documents: int) -> float:
        return min(self.base + self.per_digit * math.log10(documents), self.ceiling)


# The closest unrelated document reaches these for about one query in fifty.
_WITH_MEANING = _Threshold(0.28, 0.05, 0.5)
_WORDS_ALONE = _Threshold(0.1, 0.07, 0.35)
_MEANING_ALONE = _Threshold(0.28, 0.03, 0.4)

_COVERAGE_WEIGHT = 0.5  # This is added to the cosine, so that full coverage matches whatever the model says.
_MENTION_BONUS = 0.1  # A query that names a speaker or a date of this scope is likelier to be about it.
_RELATED_COSINE = 0.25  # Below this cosine, a shared word is a coincidence.
_ONE_WORD_COSINE = 0.3  # One shared word by itself gives unrelated short texts a cosine of about this.
_UNRELATED_COSINE = 0.15  # Below this cosine, even two shared words are a coincidence.
_HIGH_COVERAGE = 0.4  # At this coverage a document matches whatever its cosine, as for an id or a name.
_SEARCH_DISCOUNT = 0.07  # An explicit search lowers the threshold for the closest memory.
_MEDIAN_MARGIN, _HIGH_COSINE = 0.1, 0.55  # A cosine must exceed the median by the first, or reach the second.
_EVERYDAY_WEIGHT = 0.25
_COMMON_SHARE, _COMMON_COUNT = 0.5, 5  # A term is common in a scope once it is in half its documents, and five.


class _Overlap(NamedTuple):
    coverage: Array
    """This is the IDF-weighted share of the query's topic that a document has."""
    evidence: Array
    """This counts shared terms. A common one counts as half, and an everyday word as none."""

    @property
    def is_enough(self) -> Array:
        return (self.evidence >= 1) | (self.coverage > 0.999)


def filter_memories(scored: Scored, *, for_brief: bool) -> Array:
    """Each memory must match by itself, and one shared common word is not enough.

    A brief has a higher threshold than a search, since a model takes what it is shown to be important.
    """
    overlap, cosine = _overlap(scored, set(scored.bm25.postings)), scored.cosine
    if cosine is None:
        return overlap.is_enough
    by_words = overlap.is_enough & ((overlap.coverage >= _HIGH_COVERAGE) | np.isnan(cosine))
    by_words |= (overlap.evidence >= 2) & (cosine >= _UNRELATED_COSINE)
    min_cosine = _ONE_WORD_COSINE if for_brief else _RELATED_COSINE
    stands_out = (ranking.above_median(cosine) >= _MEDIAN_MARGIN) | (cosine >= _HIGH_COSINE)
    closest = cosine == np.nan_to_num(cosine).max()
    threshold = np.maximum(
        min_cosine * (overlap.coverage > 0),
        _MEANING_ALONE.at(len(cosine)) - _SEARCH_DISCOUNT * (closest & (not for_brief)),
    )
    return np.asarray(by_words | (overlap.is_enough & (cosine >= min_cosine)) | (stands_out & (cosine >= threshold)))


def filter_messages(scored: Scored, allowed: Array) -> Array:
    """Abstain unless some allowed message matches by itself. If one does, weaker matches and replies count too."""
    query, cosine, size = scored.query, scored.cosine, len(scored.collection)
    mentioned = scored.by_speaker | (scored.date_score > 0)
    if query.topic <= analyser.everyday_terms() and mentioned.any():  # "What did Ana say yesterday?"
        return np.asarray(allowed & (mentioned | (scored.bm25.score > 0)))
    overlap = _overlap(scored, query.topic or set(query.terms))
    bonus = _MENTION_BONUS * mentioned.any()
    matches = ((overlap.evidence > 0) | overlap.is_enough) & (overlap.coverage + bonus >= _WORDS_ALONE.at(size))
    replies = np.concatenate([[False], scored.collection.has(Trait.QUESTION)[:-1]]) | scored.by_speaker
    related = (overlap.coverage > 0) | (replies & (scored.bm25.score > 0))
    if cosine is not None:
        together = cosine.clip(min=0) + _COVERAGE_WEIGHT * overlap.coverage + bonus >= _WITH_MEANING.at(size)
        matches = np.where(np.isnan(cosine), matches, together)
        related |= cosine >= _UNRELATED_COSINE
    return np.asarray(allowed & (related | (scored.date_score > 0) | matches) & (matches & allowed).any())


def _overlap(scored: Scored, topic: set[str] | frozenset[str]) -> _Overlap:
    size = len(scored.collection)
    coverage, evidence, total = np.zeros(size), np.zeros(size), 0.0
    for term, positions in scored.bm25.postings.items():
        if term in topic:
            is_everyday = term in analyser.everyday_terms()
            is_common = len(positions) >= max(_COMMON_COUNT, _COMMON_SHARE * size)
            weight = max(float(ranking.idf(len(positions), size)), 1) * (_EVERYDAY_WEIGHT if is_everyday else 1)
            coverage[positions] += weight
            evidence[positions] += 0 if is_everyday else 0.5 if is_common else 1
            total += weight
    return _Overlap(coverage / (total or 1), evidence)
