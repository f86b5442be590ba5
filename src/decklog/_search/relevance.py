"""Whether a document is relevant at all.

A score only compares documents. This needs signals that mean the same in a scope of three as in one of a million: how
much of the query a document covers, and its cosine. The best of many unrelated documents is closer by chance than the
best of a few, so each bar rises with the number of digits in the scope's size.
"""

import math
from typing import NamedTuple

import numpy as np

from decklog._search import analyser, ranking
from decklog._search.index import Trait
from decklog._search.ranking import Scored
from decklog._search.snapshot import Array


class _Bar(NamedTuple):
    least: float
    per_digit: float
    most: float

    def at(self, documents: int) -> float:
        return min(self.least + self.per_digit * math.log10(documents), self.most)


# About what the closest unrelated document reaches for one query in fifty.
_WITH_MEANING = _Bar(0.28, 0.05, 0.5)
_WORDS_ALONE = _Bar(0.1, 0.07, 0.35)
_MEANING_ALONE = _Bar(0.28, 0.03, 0.4)

_COVERAGE_WORTH = 0.5  # As cosine: having all of the query's words is a match whatever the model says.
_POINTER_WORTH = 0.1  # A query that names a speaker or a date of this scope is likelier to be about it.
_RELATED = 0.25  # Below this cosine, a shared word is a coincidence.
_ONE_WORD = 0.3  # One shared word by itself gives unrelated short texts a cosine of about this.
_UNRELATED = 0.15  # Below this cosine, even two shared words are a coincidence.
_MUCH = 0.4  # Of a query's topic. That much is a match whatever the model says, as with an id or a name.
_SOUGHT = 0.07  # By which the bar is lower for the closest memory, when one is searched for.
_STANDS_OUT, _CLOSE = 0.1, 0.55  # A cosine is that far above the scope's typical one, or else this high.
_EVERYDAY_WORTH = 0.25
_COMMON_SHARE, _COMMON_FROM = 0.5, 5  # A term is common in a scope once it is in half its documents, and five.


class _Overlap(NamedTuple):
    coverage: Array
    """The share of the query's topic that a document has, with rare terms counting for more."""
    evidence: Array
    """How many distinctive terms it shares. One that is common in the scope is a half, and an everyday word none."""

    @property
    def is_some(self) -> Array:
        return (self.evidence >= 1) | (self.coverage > 0.999)


def of_memories(scored: Scored, *, unasked: bool) -> Array:
    """Memories stand alone, so each must be a match by itself. One shared common word is not.

    What is shown `unasked` meets a higher bar than what is searched for, since a model takes it to be important.
    """
    overlap, cosine = _overlap(scored, set(scored.words.users)), scored.cosine
    if cosine is None:
        return overlap.is_some
    by_words = overlap.is_some & ((overlap.coverage >= _MUCH) | np.isnan(cosine))
    by_words |= (overlap.evidence >= 2) & (cosine >= _UNRELATED)
    lifted = _ONE_WORD if unasked else _RELATED
    stands_out = (ranking.above_typical(cosine) >= _STANDS_OUT) | (cosine >= _CLOSE)
    closest = cosine == np.nan_to_num(cosine).max()
    bar = np.maximum(
        lifted * (overlap.coverage > 0), _MEANING_ALONE.at(len(cosine)) - _SOUGHT * (closest & (not unasked))
    )
    return np.asarray(by_words | (overlap.is_some & (cosine >= lifted)) | (stands_out & (cosine >= bar)))


def of_messages(scored: Scored, allowed: Array) -> Array:
    """None, unless some allowed message is a match by itself. Then weaker matches and likely replies count too."""
    query, cosine, size = scored.query, scored.cosine, len(scored.field)
    pointed = scored.by_speaker | (scored.dated > 0)
    if query.topic <= analyser.everyday_terms() and pointed.any():  # "What did Ana say yesterday?"
        return np.asarray(allowed & (pointed | (scored.words.score > 0)))
    overlap = _overlap(scored, query.topic or set(query.terms))
    bonus = _POINTER_WORTH * pointed.any()
    matches = ((overlap.evidence > 0) | overlap.is_some) & (overlap.coverage + bonus >= _WORDS_ALONE.at(size))
    replies = np.concatenate([[False], scored.field.has(Trait.ASKS)[:-1]]) | scored.by_speaker
    related = (overlap.coverage > 0) | (replies & (scored.words.score > 0))
    if cosine is not None:
        together = cosine.clip(min=0) + _COVERAGE_WORTH * overlap.coverage + bonus >= _WITH_MEANING.at(size)
        matches = np.where(np.isnan(cosine), matches, together)
        related |= cosine >= _UNRELATED
    return np.asarray(allowed & (related | (scored.dated > 0) | matches) & (matches & allowed).any())


def _overlap(scored: Scored, topic: set[str] | frozenset[str]) -> _Overlap:
    size = len(scored.field)
    coverage, evidence, whole = np.zeros(size), np.zeros(size), 0.0
    for term, places in scored.words.users.items():
        if term in topic:
            is_everyday = term in analyser.everyday_terms()
            is_common = len(places) >= max(_COMMON_FROM, _COMMON_SHARE * size)
            weight = max(float(ranking.rarity(len(places), size)), 1) * (_EVERYDAY_WORTH if is_everyday else 1)
            coverage[places] += weight
            evidence[places] += 0 if is_everyday else 0.5 if is_common else 1
            whole += weight
    return _Overlap(coverage / (whole or 1), evidence)
