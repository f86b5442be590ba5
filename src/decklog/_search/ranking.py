"""Scores documents for a query, as a sum of signals that each run from 0 to 1.

Statistics come from the visible scopes only, so no other scope can move a result.
"""

from dataclasses import dataclass

import numpy as np

from decklog._search.index import Trait
from decklog._search.query import Query
from decklog._search.snapshot import Array, Collection
from decklog._storage import values

# These are round numbers, largest for the query's content and smallest for priors.
# benchmarks/recall.py measures what each adds.
WEIGHTS = {
    "words": 1.0,
    "meaning": 1.0,
    "date": 1.0,
    "speaker": 0.5,
    "conversation": 0.5,
    "neighbours": 0.3,  # This share of a turn's terms counts for the turns around it.
    "question": 0.3,  # A question passes this further share to the next turn.
    "when": 0.2,  # This favours turns that give a time, if the query asks for one.
    "length": 0.2,
    "specifics": 0.2,  # This favours turns with a name or a number.
    "listener": 0.2,  # This penalises turns about "you", which mostly react.
    "variety": 0.05,  # This penalises a turn for each better one in its conversation.
}

_BM25_K1 = 1.2
_BM25_B_TURNS, _BM25_B = 0.4, 0.75  # BM25's b is lower for turns, since a longer one says more.
_AFTER_DATE_SCORE, _AFTER_DATE_WINDOW = 0.6, 7 * values.DAY  # People tell of an event in the days after it.
_TOP_TURNS = 50  # This many of the best turns are spread over conversations.
_FEW_DOCUMENTS = 10  # So few documents have no typical cosine.
_MIN_REPORTED_COSINE = 0.25


class TermScores:
    """Computes BM25 for all of a query's terms at once, since each NumPy call is costly."""

    def __init__(self, collection: Collection, query: Query) -> None:
        # A speaker's name mostly appears in other people's turns, so it is not searched for.
        ignored = query.name_terms if collection.conversational and query.topic else frozenset()
        occurrences = collection.occurrences(sorted(term for term in query.terms if term not in ignored))
        size = len(collection)
        pairs = [positions + np.int64(n * size) for n, positions in enumerate(occurrences.values())]
        used, counts = np.unique(np.concatenate([np.empty(0, dtype=np.int64), *pairs]), return_counts=True)
        terms, positions = np.divmod(used, size)
        ends = terms.searchsorted(np.arange(len(occurrences) + 1)).tolist()
        self.postings = {term: positions[ends[n] : ends[n + 1]] for n, term in enumerate(occurrences)}
        """Each term maps to the sorted positions of its documents."""
        idfs = idf(np.diff(ends), size)
        lengths = collection.length / max(float(collection.length.mean()), 1)
        if not collection.conversational:
            shares = _saturate(counts, lengths[positions], _BM25_B)
            self.score: Array = np.bincount(positions, idfs[terms] * shares, size)
            return
        term_ids, position, frequency = _sum_pairs(*_spread(collection, used, positions, counts), size)
        shares = _saturate(frequency, lengths[position], _BM25_B_TURNS)
        self.score = np.bincount(position, idfs[term_ids] * shares, size)

        group_sizes = np.bincount(collection.group, collection.length)
        groups = len(group_sizes)
        term_ids, group, frequency = _sum_pairs(terms * groups + collection.group[positions], counts, groups)
        shares = _saturate(frequency, group_sizes[group] / (group_sizes.mean() or 1), _BM25_B)
        idfs = idf(np.bincount(term_ids), groups)
        self.conversation: Array = np.bincount(group, idfs[term_ids] * shares, groups)


@dataclass(frozen=True)
class Scored:
    collection: Collection
    query: Query
    score: Array
    bm25: TermScores
    cosine: Array | None
    """A document without a vector has NaN."""
    by_speaker: Array
    date_score: Array

    def why(self, position: int) -> tuple[str, ...]:
        shared = [term for term, postings in self.bm25.postings.items() if _contains(postings, position)]
        spelled = dict.fromkeys(word[:40] for term, word in self.query.terms.items() if term in shared)
        reasons = [f"words: {', '.join(spelled)}"] if shared else []
        if self.cosine is not None and self.cosine[position] >= _MIN_REPORTED_COSINE:
            reasons.append(f"meaning: {self.cosine[position]:.2f}")
        if not shared and self.bm25.score[position] > 0:
            reasons.append("near a message that matches")
        if self.by_speaker[position]:
            reasons.append("speaker named")
        if self.date_score[position]:
            reasons.append("date named" if self.date_score[position] == 1 else "soon after the date named")
        return tuple(reasons) or ("weak match",)


def score(collection: Collection, query: Query, cosine: Array | None) -> Scored:
    bm25 = TermScores(collection, query)
    by_speaker = collection.spoken_by(query.speakers[0]) if query.speakers else np.zeros(len(collection), dtype=bool)
    date_score = _date_scores(collection, query)
    lexical = _scale(bm25.score)
    total = WEIGHTS["words"] * lexical + WEIGHTS["speaker"] * by_speaker + WEIGHTS["date"] * date_score
    if cosine is not None:
        # BM25 stands in for a missing vector, or the document would lose to any that has one.
        total += WEIGHTS["meaning"] * np.where(np.isnan(cosine), lexical, _scale(_semantic_scores(collection, cosine)))
    if collection.conversational:
        total += WEIGHTS["conversation"] * _scale(bm25.conversation)[collection.group]
        # In a small scope there are few near ties to break, and the query alone should decide.
        total += _prior(collection, query) * (total > 0) * min(1, len(collection) / (10 * _FEW_DOCUMENTS))
        _diversify(collection, total)
    return Scored(collection, query, total, bm25, cosine, by_speaker, date_score)


def idf(frequency: Array | int, documents: int) -> Array:
    return np.asarray(np.log(1 + (documents - frequency + 0.5) / (frequency + 0.5)))


def above_median(cosine: Array) -> Array:
    """Subtract the collection's median cosine, to show how far each document stands out."""
    unknown = np.isnan(cosine)
    known = np.sort(cosine[~unknown])  # At the usual sizes, np.median takes several times as long.
    median = (known[len(known) // 2] + known[(len(known) - 1) // 2]) / 2 if len(known) > _FEW_DOCUMENTS else 0
    return np.where(unknown, 0, cosine - median)


def _contains(positions: Array, position: int) -> bool:
    at = positions.searchsorted(position)
    return bool(at < len(positions) and positions[at] == position)


def _neighbour_shares(collection: Collection, positions: Array | slice) -> dict[int, Array | float]:
    """Map each offset to the share of a turn that counts for the turn at that offset."""
    near = WEIGHTS["neighbours"]
    asks = collection.traits[positions] & Trait.QUESTION.value > 0
    return {1: near + WEIGHTS["question"] * asks, 2: near, -1: near, -2: near * 2 / 3}


def _spread(collection: Collection, pairs: Array, positions: Array, amounts: Array) -> tuple[Array, Array]:
    """Add the shares of each (term, position) pair that count for the neighbouring turns."""
    all_pairs, all_amounts, groups = [pairs], [amounts], collection.group[positions]
    for step, share in _neighbour_shares(collection, positions).items():
        targets = positions + step
        inside = (targets >= 0) & (targets < len(collection)) & (collection.group.take(targets, mode="clip") == groups)
        all_pairs.append(pairs[inside] + step)
        all_amounts.append((amounts * share)[inside])
    return np.concatenate(all_pairs), np.concatenate(all_amounts)


def _sum_pairs(pairs: Array, amounts: Array, size: int) -> tuple[Array, Array, Array]:
    """Return the term, position and total of each distinct pair, which is `term * size + position`."""
    distinct, slots = np.unique(pairs, return_inverse=True)
    return distinct // size, distinct % size, np.bincount(slots, amounts)


def _semantic_scores(collection: Collection, cosine: Array) -> Array:
    direct = above_median(cosine).clip(min=0)
    total = direct.copy()
    if collection.conversational:
        # Neighbours get half the usual share, since they are close in meaning already.
        for step, share in _neighbour_shares(collection, slice(None)).items():
            sources, targets = (slice(-step), slice(step, None)) if step > 0 else (slice(-step, None), slice(step))
            total[targets] += (direct * share / 2)[sources] * (collection.group[sources] == collection.group[targets])
    return np.asarray(total)


def _date_scores(collection: Collection, query: Query) -> Array:
    scores = np.zeros(len(collection))
    for start, end in (span for date in query.dates for span in date.spans):
        scores[(collection.at >= end) & (collection.at < end + _AFTER_DATE_WINDOW) & (scores == 0)] = _AFTER_DATE_SCORE
        scores[(collection.at >= start) & (collection.at < end)] = 1
    return scores


def _prior(collection: Collection, query: Query) -> Array:
    longer = np.log((collection.length + 1) / (collection.length.mean() + 1), dtype=np.float32).clip(-2, 1)
    prior: Array = WEIGHTS["length"] * longer + WEIGHTS["specifics"] * collection.has(Trait.HAS_NAME)
    prior -= WEIGHTS["listener"] * collection.has(Trait.SECOND_PERSON)
    if query.asks_when:
        prior += WEIGHTS["when"] * collection.has(Trait.HAS_TIME)
    return prior


def _diversify(collection: Collection, total: Array) -> None:
    """A question often needs turns from several conversations, and a turn's neighbours are one `read` away."""
    cutoff = np.partition(total, -_TOP_TURNS)[-_TOP_TURNS] if len(total) > _TOP_TURNS else -np.inf
    best = np.flatnonzero(total > cutoff)
    best = best[np.lexsort((-collection.doc[best], -total[best]))]
    groups = collection.group[best]
    better = np.tril(groups == groups[:, None], -1).sum(axis=1)
    # The penalty is capped, or a long conversation's fiftieth turn would overtake its tenth.
    total[best] -= np.minimum(WEIGHTS["variety"] * better, (total[best] - cutoff) / 2)


def _saturate(frequency: Array, relative_length: Array, b: float) -> Array:
    return np.asarray(frequency / (frequency + _BM25_K1 * (1 - b + b * relative_length)))


def _scale(signal: Array) -> Array:
    return np.asarray(signal / (signal.max() or 1))
