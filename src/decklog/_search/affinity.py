"""Tells how much each document bears on a brief's task, including those that fall short of a match."""

import math
import re
from collections.abc import Sequence

import numpy as np

from decklog._search import analyser, coverage, index, ranking
from decklog._search.embedding import Embedder
from decklog._search.neighbours import Neighbours
from decklog._search.ranking import Scored

# A request seldom words the fact that bears on it, so the best few are worth showing even when they are far. The best
# of many is closer by chance, so the floor rises with their number. These were chosen with benchmarks/staying_true.py.
_FLOOR, _FLOOR_BASE, _FLOOR_PER_DIGIT = 0.23, 0.14, 0.05
_PERSONAL_DISCOUNT = 0.07  # A task that says "I" or "my" is about the person, whom facts call by another name.
_PERSONAL = re.compile(r"\b(?:I|[Mm]y)\b")
_WITHIN_BEST = 0.1
_ABOVE_MEDIAN = 0.1
_COVERAGE_WEIGHT = 0.25
_MAX_NEAR_MISSES = 3
_RARE_SHARE = 0.1  # A word singles out documents of a pile if only one has it, or at most this share.


class Affinity:
    def __init__(self, scored: Scored, embedder: Embedder | None) -> None:
        self._scored = scored
        signature = None if embedder is None or scored.cosine is None else embedder.signature()
        self.neighbours = Neighbours(scored.collection, embedder, signature)
        self._cosine = np.full(len(scored.collection), np.nan) if scored.cosine is None else scored.cosine
        words = coverage.measure(scored, frozenset(scored.bm25.postings)).coverage
        self._affinity = np.nan_to_num(self._cosine) + _COVERAGE_WEIGHT * words

    def of(self, docs: Sequence[int]) -> list[float]:
        """This is about a cosine. A document that was stored after the search gets 0."""
        positions = self.neighbours.positions(docs)
        return list(np.where(positions >= 0, self._affinity[positions], 0).tolist())

    def best(self, label: str) -> list[int]:
        """Return the few documents with this label that are about as close as the closest, if that stands out."""
        collection = self._scored.collection
        known = np.flatnonzero((collection.label == index.label_code(label)) & ~np.isnan(self._cosine))
        if not len(known):
            return []
        affinity = self._affinity[known]
        floor = max(_FLOOR, _FLOOR_BASE + _FLOOR_PER_DIGIT * math.log10(max(self.neighbours.count_distinct(), 1)))
        floor -= _PERSONAL_DISCOUNT * bool(_PERSONAL.search(self._scored.query.without_names))
        is_close = affinity >= max(floor, affinity.max() - _WITHIN_BEST)
        close = known[is_close & (ranking.above_median(affinity) >= _ABOVE_MEDIAN)]
        docs = collection.doc[close]
        return list(docs[np.lexsort((-docs, -self._affinity[close]))][:_MAX_NEAR_MISSES].tolist())

    def singled_out(self, pile: Sequence[int]) -> list[int]:
        """For each word of the task that hardly any of these documents has, return the last that has it."""
        bm25, positions = self._scored.bm25, self.neighbours.positions(pile)
        found = []
        for term in sorted(
            bm25.postings.keys() - analyser.everyday_terms(), key=lambda term: (-bm25.weights[term], term)
        ):
            holders = np.flatnonzero(np.isin(positions, bm25.postings[term]))
            if 0 < len(holders) <= max(1, _RARE_SHARE * len(pile)):
                found.append(pile[holders[-1]])
        return list(dict.fromkeys(found))
