"""Scores documents for a query, as a sum of signals that each run from 0 to 1.

Statistics come from the visible scopes only, so no other scope can move a result.
"""

from dataclasses import dataclass

import numpy as np

from decklog._search.collection import Collection
from decklog._search.index import Trait
from decklog._search.query import Query
from decklog._search.snapshot import Array
from decklog._storage import values

# Round numbers in three sizes: what the query says, where it points, and what kind of turn tends to answer.
# benchmarks/recall.py measures what each adds.
WEIGHTS = {
    "words": 1.0,
    "meaning": 1.0,
    "date": 1.0,
    "speaker": 0.5,
    "conversation": 0.5,
    "neighbours": 0.3,  # The share of a turn's words that counts for the turns around it.
    "question": 0.3,  # A further share, from a question to the turn that follows it.
    "when": 0.2,  # A turn that tells a time, for a query that asks for one.
    "length": 0.2,
    "specifics": 0.2,  # A turn with a name or a number.
    "listener": 0.2,  # Against a turn that is about "you", which mostly reacts.
    "variety": 0.05,  # Against a turn, for each better one from its conversation.
}

_SATURATION = 1.2  # BM25's k1.
_TURN_LENGTH_WEIGHT, _LENGTH_WEIGHT = 0.4, 0.75  # BM25's b. It is lower for turns, since a longer one says more.
_TOLD_LATER, _TOLD_WITHIN = 0.6, 7 * values.DAY  # People tell of an event in the days after it.
_VARIED = 50  # So many of the best turns are spread over conversations.
_FEW = 10  # Documents, too few to have a typical cosine.
_WORTH_TELLING = 0.25  # A cosine.


class Words:
    """What the terms of a query find, for each document. All terms go together, since NumPy costs by the call."""

    def __init__(self, field: Collection, query: Query) -> None:
        # In a talk, a speaker's name is in the turns of those who address them, so it is no sign of their own.
        aside = query.names if field.conversational and query.topic else frozenset()
        uses = field.uses(sorted(term for term in query.terms if term not in aside))
        size = len(field)
        pairs = [np.empty(0, dtype=np.int64), *(places + np.int64(n * size) for n, places in enumerate(uses.values()))]
        used, counts = np.unique(np.concatenate(pairs), return_counts=True)
        terms, places = np.divmod(used, size)
        ends = terms.searchsorted(np.arange(len(uses) + 1)).tolist()
        self.users = {term: places[ends[n] : ends[n + 1]] for n, term in enumerate(uses)}
        """The places of the documents that have each term, in order."""
        rarities = rarity(np.diff(ends), size)
        lengths = field.length / max(float(field.length.mean()), 1)
        if not field.conversational:
            shares = _saturated(counts, lengths[places], _LENGTH_WEIGHT)
            self.score: Array = np.bincount(places, rarities[terms] * shares, size)
            return
        of_term, place, frequency = _summed(*_around(field, used, places, counts), size)
        shares = _saturated(frequency, lengths[place], _TURN_LENGTH_WEIGHT)
        self.score = np.bincount(place, rarities[of_term] * shares, size)

        talks = np.bincount(field.group, field.length)
        of_term, group, frequency = _summed(terms * len(talks) + field.group[places], counts, len(talks))
        shares = _saturated(frequency, talks[group] / (talks.mean() or 1), _LENGTH_WEIGHT)
        rarities = rarity(np.bincount(of_term), len(talks))
        self.conversation: Array = np.bincount(group, rarities[of_term] * shares, len(talks))


@dataclass(frozen=True)
class Scored:
    field: Collection
    query: Query
    score: Array
    words: Words
    cosine: Array | None
    """NaN for a document that has no vector."""
    by_speaker: Array
    dated: Array

    def why(self, place: int) -> tuple[str, ...]:
        shared = [term for term, users in self.words.users.items() if _has(users, place)]
        spelled = dict.fromkeys(word[:40] for term, word in self.query.terms.items() if term in shared)
        reasons = [f"words: {', '.join(spelled)}"] if shared else []
        if self.cosine is not None and self.cosine[place] >= _WORTH_TELLING:
            reasons.append(f"meaning: {self.cosine[place]:.2f}")
        if not shared and self.words.score[place] > 0:
            reasons.append("near a message that matches")
        if self.by_speaker[place]:
            reasons.append("speaker named")
        if self.dated[place]:
            reasons.append("date named" if self.dated[place] == 1 else "soon after the date named")
        return tuple(reasons) or ("weak match",)


def score(field: Collection, query: Query, cosine: Array | None) -> Scored:
    words = Words(field, query)
    by_speaker = field.spoken_by(query.speakers[0]) if query.speakers else np.zeros(len(field), dtype=bool)
    dated = _dated(field, query)
    total = WEIGHTS["words"] * _scaled(words.score) + WEIGHTS["speaker"] * by_speaker + WEIGHTS["date"] * dated
    if cosine is not None:
        # Words stand in for a vector that is missing, or such a document would lose to any that has one.
        total += WEIGHTS["meaning"] * np.where(np.isnan(cosine), _scaled(words.score), _scaled(_meaning(field, cosine)))
    if field.conversational:
        total += WEIGHTS["conversation"] * _scaled(words.conversation)[field.group]
        # In a small scope there are few near ties to break, and the query alone should decide.
        total += _likely_to_inform(field, query) * (total > 0) * min(1, len(field) / (10 * _FEW))
        _vary(field, total)
    return Scored(field, query, total, words, cosine, by_speaker, dated)


def rarity(users: Array | int, documents: int) -> Array:
    return np.asarray(np.log(1 + (documents - users + 0.5) / (users + 0.5)))


def above_typical(cosine: Array) -> Array:
    """How far each document stands out from the scope's general likeness to the query."""
    unknown = np.isnan(cosine)
    known = np.sort(cosine[~unknown])  # At the usual sizes, np.median takes several times as long.
    median = (known[len(known) // 2] + known[(len(known) - 1) // 2]) / 2 if len(known) > _FEW else 0
    return np.where(unknown, 0, cosine - median)


def _has(places: Array, place: int) -> bool:
    at = places.searchsorted(place)
    return bool(at < len(places) and places[at] == place)


def _shares(field: Collection, places: Array | slice) -> dict[int, Array | float]:
    """How much of a turn counts for the turn that is so many steps later."""
    near = WEIGHTS["neighbours"]
    asks = field.traits[places] & Trait.ASKS.value > 0
    return {1: near + WEIGHTS["question"] * asks, 2: near, -1: near, -2: near * 2 / 3}


def _around(field: Collection, pairs: Array, places: Array, amounts: Array) -> tuple[Array, Array]:
    """Pairs of a term and a place with their amounts, and the shares that count for the turns on either side."""
    all_pairs, all_amounts, groups = [pairs], [amounts], field.group[places]
    for step, share in _shares(field, places).items():
        there = places + step
        inside = (there >= 0) & (there < len(field)) & (field.group.take(there, mode="clip") == groups)
        all_pairs.append(pairs[inside] + step)
        all_amounts.append((amounts * share)[inside])
    return np.concatenate(all_pairs), np.concatenate(all_amounts)


def _summed(pairs: Array, amounts: Array, size: int) -> tuple[Array, Array, Array]:
    """Each distinct pair, which is `term * size + place`, as its term, its place and its total."""
    distinct, slots = np.unique(pairs, return_inverse=True)
    return distinct // size, distinct % size, np.bincount(slots, amounts)


def _meaning(field: Collection, cosine: Array) -> Array:
    own = above_typical(cosine).clip(min=0)
    total = own.copy()
    if field.conversational:
        # Half the share of words: the turns around one are close to it in meaning already.
        for step, share in _shares(field, slice(None)).items():
            givers, takers = (slice(-step), slice(step, None)) if step > 0 else (slice(-step, None), slice(step))
            total[takers] += (own * share / 2)[givers] * (field.group[givers] == field.group[takers])
    return np.asarray(total)


def _dated(field: Collection, query: Query) -> Array:
    found = np.zeros(len(field))
    for start, end in (span for date in query.dates for span in date.spans):
        found[(field.at >= end) & (field.at < end + _TOLD_WITHIN) & (found == 0)] = _TOLD_LATER
        found[(field.at >= start) & (field.at < end)] = 1
    return found


def _likely_to_inform(field: Collection, query: Query) -> Array:
    longer = np.log((field.length + 1) / (field.length.mean() + 1), dtype=np.float32).clip(-2, 1)
    prior: Array = WEIGHTS["length"] * longer + WEIGHTS["specifics"] * field.has(Trait.NAMES_SOMETHING)
    prior -= WEIGHTS["listener"] * field.has(Trait.ABOUT_THE_LISTENER)
    if query.asks_when:
        prior += WEIGHTS["when"] * field.has(Trait.TELLS_TIME)
    return prior


def _vary(field: Collection, total: Array) -> None:
    """A question often needs turns from several conversations, and a turn's neighbours are one `read` away."""
    least = np.partition(total, -_VARIED)[-_VARIED] if len(total) > _VARIED else -np.inf
    best = np.flatnonzero(total > least)
    best = best[np.lexsort((-field.doc[best], -total[best]))]
    groups = field.group[best]
    better = np.tril(groups == groups[:, None], -1).sum(axis=1)
    # Never below the rest, or the fiftieth turn of one long conversation would overtake its tenth.
    total[best] -= np.minimum(WEIGHTS["variety"] * better, (total[best] - least) / 2)


def _saturated(frequency: Array, relative_length: Array, length_weight: float) -> Array:
    return np.asarray(frequency / (frequency + _SATURATION * (1 - length_weight + length_weight * relative_length)))


def _scaled(signal: Array) -> Array:
    return np.asarray(signal / (signal.max() or 1))
