"""Scores documents for a query, and decides which of them are relevant at all.

Statistics come from the visible scopes only, so no other scope can move a result. A score is a sum of signals that
each run from 0 to 1. The weights are round numbers; docs/benchmarks.md has what each signal adds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decklog._search import analyser, snapshot
from decklog._search.index import Trait
from decklog._search.query import Query
from decklog._search.snapshot import Array, Snapshot
from decklog._storage import values

WEIGHTS = {
    "words": 1.0,
    "meaning": 1.0,
    "neighbours": 0.3,  # The share of a turn's words and meaning that counts for the turns around it.
    "question": 0.3,  # A further share, from a question to the turn that follows it.
    "conversation": 0.5,
    "speaker": 0.5,
    "date": 1.0,
    "length": 0.2,
    "when": 0.3,
    "self": 0.1,
}
NAME = 0.0
SPREAD = 1.0

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.4  # BM25's k1 and b. The b is low, since a longer message tends to say more.
_MOST_TERMS = 64  # Of a longer query, the rarest are used.
_TOLD_LATER, _TOLD_WITHIN = 0.6, 7 * values.DAY  # People tell of an event in the days after it.


class Words(NamedTuple):
    """What the terms of a query find."""

    score: Array
    conversation: Array
    coverage: Array
    """The share of the query's topic that a document has, with rare terms counting for more."""
    evidence: Array
    """How many distinctive terms it shares with the query."""
    users: dict[str, Array]


class Field:
    """The documents of all the visible scopes, end to end."""

    def __init__(self, snapshots: Sequence[Snapshot], conversational: bool) -> None:
        self.snapshots = snapshots
        self.conversational = conversational
        self.doc, self.label, self.at, self.length, self.traits = (
            _joined([getattr(each, name) for each in snapshots]) for name in ("doc", "label", "at", "length", "traits")
        )
        self._starts = np.cumsum([0, *map(len, snapshots)])
        firsts = np.cumsum([0, *(each.group[-1] + 1 for each in snapshots)])
        self.group = _joined(
            [each.group + first if first else each.group for each, first in zip(snapshots, firsts, strict=False)]
        )

    def __len__(self) -> int:
        return len(self.doc)

    def uses(self, terms: Sequence[str]) -> dict[str, Array]:
        codes = snapshot.codes(b"".join(map(analyser.code, terms)))
        if len(terms) > _MOST_TERMS:
            counts = np.sum([each.count_uses(codes) for each in self.snapshots], axis=0)
            rarest = np.argsort(np.where(counts > 0, counts, counts.max() + 1), kind="stable")[:_MOST_TERMS]
            terms, codes = [terms[number] for number in rarest], codes[rarest]
        found = [
            [at + start for at in each.uses(codes)] for each, start in zip(self.snapshots, self._starts, strict=False)
        ]
        return {term: _joined(places) for term, *places in zip(terms, *found, strict=True)}

    def spoken_by(self, speakers: Sequence[str]) -> Array:
        return _joined(
            [np.isin(each.speaker, [each.speakers.get(name, -1) for name in speakers]) for each in self.snapshots]
        )

    def around(self, places: Array, amounts: Array) -> tuple[Array, Array]:
        """The same amounts, with the shares that count for the two turns on either side."""
        if not self.conversational:
            return places, amounts
        near = WEIGHTS["neighbours"]
        answer = near + WEIGHTS["question"] * (self.traits[places] & Trait.ASKS.value > 0)
        all_places, all_amounts = [places], [amounts]
        for step, share in ((1, answer), (-1, near), (2, near), (-2, near * 2 / 3)):
            there = places + step
            inside = (there >= 0) & (there < len(self)) & (self.group.take(there, mode="clip") == self.group[places])
            all_places.append(there[inside])
            all_amounts.append((amounts * share)[inside])
        return np.concatenate(all_places), np.concatenate(all_amounts)


@dataclass(frozen=True)
class Scored:
    field: Field
    query: Query
    score: Array
    words: Words
    cosine: Array | None
    by_speaker: Array
    dated: Array

    def why(self, place: int) -> tuple[str, ...]:
        shared = dict.fromkeys(self.query.terms[term] for term, users in self.words.users.items() if place in users)
        reasons = [f"words: {', '.join(word[:40] for word in shared)}"] if shared else []
        if self.cosine is not None and self.cosine[place] >= 0.25:
            reasons.append(f"meaning: {self.cosine[place]:.2f}")
        if not shared and self.words.score[place] > 0:
            reasons.append("near a message that matches")
        if self.by_speaker[place]:
            reasons.append("speaker named")
        if self.dated[place]:
            reasons.append("date named" if self.dated[place] == 1 else "soon after the date named")
        return tuple(reasons) or ("weak match",)


def score(field: Field, query: Query, cosine: Array | None) -> Scored:
    words = _words(field, query)
    by_speaker = field.spoken_by(query.speakers[:1])
    dated = _dated(field, query)
    total = WEIGHTS["words"] * _scaled(words.score) + WEIGHTS["speaker"] * by_speaker + WEIGHTS["date"] * dated
    if cosine is not None:
        total += WEIGHTS["meaning"] * _scaled(_meaning(field, cosine))
    if field.conversational:
        total += WEIGHTS["conversation"] * _scaled(words.conversation)[field.group]
        total += _likely_to_inform(field, query) * (total > 0)
    return Scored(field, query, total, words, cosine, by_speaker, dated)


def _words(field: Field, query: Query) -> Words:
    size = len(field)
    scores, coverage, evidence = np.zeros(size), np.zeros(size), np.zeros(size)
    group_lengths = np.bincount(field.group, field.length)
    conversations = np.zeros(len(group_lengths))
    mean_length, topic_weight, users = max(float(field.length.mean()), 1), 0.0, {}
    for term, uses in sorted(field.uses(list(query.terms)).items()):  # Sums of floats depend on their order.
        places, counts = np.unique(uses, return_counts=True)
        users[term] = places
        rarity = _rarity(len(places), size)
        is_aside = field.conversational and term in query.names and bool(query.topic)
        everyday = term in analyser.everyday_terms()
        if term in query.topic or not query.topic or not field.conversational:
            weight = max(rarity, 1) * (0.25 if everyday else 1)
            topic_weight += weight
            coverage[places] += weight
            evidence[places] += 0 if everyday else 0.5 if len(places) >= max(5, size / 2) else 1
        if not len(places):
            continue
        reached, amounts = field.around(places, counts)
        reached, slots = np.unique(reached, return_inverse=True)
        frequency = np.bincount(slots, amounts)
        scores[reached] += (
            (NAME if is_aside else 1)
            * rarity
            * _saturated(frequency, field.length[reached] / mean_length, _LENGTH_WEIGHT)
        )
        if field.conversational and not is_aside:
            in_group = np.bincount(field.group[places], counts, len(conversations))
            share = _saturated(in_group, group_lengths / group_lengths.mean(), 0.75)
            conversations += _rarity(int(np.count_nonzero(in_group)), len(conversations)) * share
    return Words(scores, conversations, coverage / (topic_weight or 1), evidence, users)


def _meaning(field: Field, cosine: Array) -> Array:
    # Only what stands out from the scope's general likeness to the query says anything about one document.
    above = cosine - (np.median(cosine) if len(cosine) > 10 else 0)
    places = np.flatnonzero(above > 0)
    return np.asarray(
        SPREAD * np.bincount(*field.around(places, above[places]), len(field)) + (1 - SPREAD) * above.clip(min=0)
    )


def _dated(field: Field, query: Query) -> Array:
    found = np.zeros(len(field))
    for start, end in (span for date in query.dates for span in date.spans):
        found[(field.at >= end) & (field.at < end + _TOLD_WITHIN) & (found == 0)] = _TOLD_LATER
        found[(field.at >= start) & (field.at < end)] = 1
    return found


def _likely_to_inform(field: Field, query: Query) -> Array:
    longer = np.log((field.length + 1) / (field.length.mean() + 1)).clip(-2, 1)
    prior: Array = WEIGHTS["length"] * longer + WEIGHTS["self"] * (field.traits & Trait.TELLS_OF_SELF.value > 0)
    if query.asks_when:
        prior += WEIGHTS["when"] * (field.traits & Trait.TELLS_TIME.value > 0)
    return prior


def _rarity(users: int, documents: int) -> float:
    return math.log(1 + (documents - users + 0.5) / (users + 0.5))


def _saturated(frequency: Array, relative_length: Array, length_weight: float) -> Array:
    return np.asarray(frequency / (frequency + _SATURATION * (1 - length_weight + length_weight * relative_length)))


def _scaled(signal: Array) -> Array:
    return np.asarray(signal / (signal.max() or 1))


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
