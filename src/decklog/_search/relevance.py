"""Decides whether a document is relevant at all, which a ranking score cannot tell.

It uses signals that mean the same in a scope of any size: coverage of the query, and the cosine. The best of many
unrelated documents is closer by chance than the best of a few, so each threshold rises with the scope's size.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from decklog._search import analyser, coverage, lexicon, ranking
from decklog._search.index import Trait
from decklog._search.languages import Kind
from decklog._search.query import Query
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
# A question of several words finds a closer text by chance, and shares words with a true answer. So it needs up to
# this much more, in full from five words on.
_LONG_QUERY = _Threshold(0, 0.045, 0.11)
_MEANING_ALONE = _Threshold(0.28, 0.03, 0.4)

_MANY_WORDS = 2  # A memory that shares so many words with a long task matches, however little of it that is.
_MEMORY_SHARE = 0.75  # A memory is short, so it needs only this share of the coverage that a message does.
_USUAL_WORDS = 6  # A question has about so many words besides its function words.
_COVERAGE_WEIGHT = 0.5  # This is added to the cosine, so that full coverage matches whatever the model says.
_MENTION_BONUS = 0.1  # A query that names a speaker or a date of this scope is likelier to be about it.
_RELATED_COSINE = 0.25  # Below this cosine, a shared word is a coincidence.
_ONE_WORD_COSINE = 0.3  # One shared word by itself gives unrelated short texts a cosine of about this.
_UNRELATED_COSINE = 0.15  # Below this cosine, even two shared words are a coincidence.
_HIGH_COVERAGE = 0.4  # At this coverage a document matches whatever its cosine, as for an id or a name.
_SEARCH_DISCOUNT = 0.07  # An explicit search lowers the threshold for the closest memory.
_MEDIAN_MARGIN, _HIGH_COSINE = 0.1, 0.55  # A cosine must exceed the median by the first, or reach the second.
_FOREIGN_MARGIN = 0.06  # Unrelated texts are this much closer to a multilingual model if neither is English.
_SYNONYM_COSINE = 0.4  # A text without the query's only word needs this cosine to be about the same thing.
_RARE_DOCUMENTS = 20  # A number that more documents have singles none of them out.
_SERIAL_DIGITS = 6  # A shorter number that no text has may be an amount that is misremembered.
_CODE_SHARE = 0.4  # A number that is this much of a query is what the query asks about.


def filter_memories(scored: Scored, *, for_brief: bool) -> Array:
    """Each memory must match by itself, and one shared common word is not enough.

    A brief has a higher threshold than a search, since a model takes what it is shown to be important.
    """
    overlap, cosine = coverage.measure(scored, frozenset(scored.bm25.postings)), scored.cosine
    is_foreign = _both_foreign(scored)
    if not for_brief and (holders := _code_holders(scored, overlap, np.ones_like(scored.by_speaker))) is not None:
        return holders
    words_alone = overlap.is_enough
    if scored.query.language is Kind.OTHER:  # Its loose forms and short words are shared by chance too often.
        covers = overlap.coverage >= _MEMORY_SHARE * _min_coverage(scored.query, overlap, len(scored.collection))
        words_alone &= covers | (overlap.evidence >= _MANY_WORDS)
    if cosine is None:
        return words_alone
    by_words = words_alone & ((overlap.coverage >= _HIGH_COVERAGE) | np.isnan(cosine))
    by_words |= words_alone & is_foreign & (cosine >= _UNRELATED_COSINE)
    by_words |= (overlap.evidence >= 2) & (cosine >= _UNRELATED_COSINE)
    min_cosine = _ONE_WORD_COSINE if for_brief else _RELATED_COSINE
    stands_out = (ranking.above_median(cosine) >= _MEDIAN_MARGIN) | (cosine >= _HIGH_COSINE)
    closest = cosine == np.nan_to_num(cosine).max()
    threshold = np.maximum(
        min_cosine * (overlap.coverage > 0),
        _MEANING_ALONE.at(len(cosine)) - _SEARCH_DISCOUNT * (closest & (not for_brief)) + _FOREIGN_MARGIN * is_foreign,
    )
    return np.asarray(by_words | (overlap.is_enough & (cosine >= min_cosine)) | (stands_out & (cosine >= threshold)))


def filter_messages(scored: Scored, allowed: Array, *, has_period: bool) -> Array:
    """Abstain unless some allowed message matches by itself. If one does, weaker matches and replies count too."""
    query, cosine, size = scored.query, scored.cosine, len(scored.collection)
    mentioned = scored.by_speaker | (scored.date_score > 0)
    if query.topic <= analyser.everyday_terms() and mentioned.any():  # "What did Ana say yesterday?"
        return np.asarray(allowed & (mentioned | (scored.bm25.score > 0)))
    if _asks_for_recap(query):
        if (scored.date_score == 1).any():
            return np.asarray(allowed & (scored.date_score == 1))
        if has_period and query.terms and not query.dates and not query.is_one_word:
            return allowed
    overlap = coverage.measure(scored, query.topic or frozenset(query.terms))
    asks = scored.collection.has(Trait.QUESTION)
    if not mentioned.any() and (holders := _code_holders(scored, overlap, allowed)) is not None:
        is_bare = any(code.is_whole_query for code in query.codes)
        return holders if is_bare else np.asarray(allowed & (holders | _follows(scored, holders)))
    if query.is_one_word and not mentioned.any() and (allowed & overlap.is_enough).any():
        close = False if cosine is None else cosine >= _SYNONYM_COSINE
        return np.asarray(allowed & (overlap.is_enough | close | _follows(scored, overlap.is_enough & asks)))
    bonus = _MENTION_BONUS * mentioned.any()
    has_word = (overlap.evidence > 0) | overlap.is_enough
    matches = has_word & (overlap.coverage + bonus >= _min_coverage(query, overlap, size))
    replies = _follows(scored, asks) | scored.by_speaker
    related = (overlap.coverage > 0) | (replies & (scored.bm25.score > 0))
    if cosine is not None:
        threshold = _WITH_MEANING.at(size) - bonus
        extra = 0 if bonus else _LONG_QUERY.at(size) * min(max(overlap.words - 2, 0) / 3, 1)
        is_foreign = _both_foreign(scored)
        closeness = cosine.clip(min=0) - _FOREIGN_MARGIN * is_foreign
        together = closeness + _COVERAGE_WEIGHT * overlap.coverage >= threshold + extra
        # A translation shares no words with the query. Two foreign texts may or may not be in one language.
        may_be_translation = is_foreign | scored.collection.across_languages(query.language)
        together |= may_be_translation & (closeness >= threshold + extra / 2)
        matches = np.where(np.isnan(cosine), matches, together)
        related |= cosine >= _UNRELATED_COSINE
    return np.asarray(allowed & (related | (scored.date_score > 0) | matches) & (matches & allowed).any())


def _asks_for_recap(query: Query) -> bool:
    """Whether it names no topic, as in "Summarize yesterday's conversation"."""
    asked = analyser.terms(" ".join({query.terms[term] for term in query.topic}))
    return _recap_terms().issuperset(asked)


@cache
def _recap_terms() -> frozenset[str]:
    return analyser.everyday_terms().union(analyser.terms(lexicon.RECAP))


def _both_foreign(scored: Scored) -> Array:
    return ~scored.collection.in_language(Kind.ENGLISH) & (scored.query.language is Kind.OTHER)


def _min_coverage(query: Query, overlap: coverage.Overlap, size: int) -> float:
    """Outside English no model helps by default. There, chance covers more of a short query than of a long one."""
    if query.language is not Kind.OTHER:
        return _WORDS_ALONE.at(size)
    return _WORDS_ALONE.at(size) * min(max(math.sqrt(_USUAL_WORDS / max(overlap.words, 1)), 0.85), 1.2)


def _code_holders(scored: Scored, overlap: coverage.Overlap, allowed: Array) -> Array | None:
    """If the query asks for a code, return who has it. To a model, any other code would look as good."""
    codes = [code for code in scored.query.codes if code.is_number or code.is_whole_query]
    if not codes:
        return None
    holders = np.any([coverage.holders(scored, code) for code in codes], axis=0) & allowed
    if any(code.is_whole_query for code in codes):
        return holders if holders.any() or codes[0].is_number else None
    share = sum(overlap.shares.get(term, 0) for term in {term for code in codes for term in code.parts})
    is_serial = any(sum(map(str.isdigit, part)) >= _SERIAL_DIGITS for code in codes for part in code.parts)
    fewest = 0 if is_serial else 1
    return holders if share >= _CODE_SHARE and fewest <= np.count_nonzero(holders) <= _RARE_DOCUMENTS else None


def _follows(scored: Scored, turns: Array) -> Array:
    group = scored.collection.group
    return np.concatenate([[False], turns[:-1] & (group[1:] == group[:-1])])
