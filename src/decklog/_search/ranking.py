"""Scores documents for a query, as a sum of signals that each run from 0 to 1.

Between people, a turn is short and draws its sense from the turns around it. With an assistant, the facts are mostly
in the user's turns, and each reply goes over them again at length. `turns` tells the two apart, conversation by
conversation. Statistics come from the visible scopes only, so no other scope can move a result.

These were tried and gained nothing on held-out chats: matching word by word, embedding each sentence, centring the
vectors, feedback from the best hits, and favouring a conversation's first turns or a word's first use. Words cost a
little in chats with an assistant, and stay because names and codes need them.
"""

import re
from dataclasses import dataclass
from itertools import compress

import numpy as np

from decklog._search import analyser, proximity
from decklog._search.index import Trait
from decklog._search.languages import Kind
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
    "together": 1.0,  # This favours turns that have the query's terms in one place, if a long one is in the running.
    "chance": 0.03,  # The best cosine of n chunks is high by chance, so it loses this much times the logarithm of n.
    "translation": 3.0,  # Meaning counts this much more in a scope whose language is not the query's.
    "when": 0.2,  # This favours turns that give a time, if the query asks for one.
    # Between people:
    "neighbours": 0.3,  # This share of a turn's terms counts for the turns around it.
    "question": 0.3,  # A question passes this further share to its answer.
    "length": 0.2,
    "specifics": 0.2,  # This favours turns with a name or a number.
    "listener": 0.2,  # This penalises turns about "you", which mostly react.
    "variety": 0.05,  # This penalises a turn for each better one in its conversation.
    # With an assistant:
    "gist": 0.25,  # This much of the weight of words goes to meaning, since the same words come up in every exchange.
    "exchange": 0.3,  # A prompt and its reply each get this share of the other's score, as does a short answer.
    "reply": 0.3,  # This penalises a reply, unless the query asks what the assistant said.
    "further replies": 0.2,  # This penalises it again for each better reply.
}

_BM25_K1 = 1.2
_BM25_B_TURNS, _BM25_B = 0.4, 0.75  # BM25's b is lower for turns, since a longer one says more.
_AFTER_DATE_SCORE, _AFTER_DATE_WINDOW = 0.6, 7 * values.DAY  # People tell of an event in the days after it.
_TOP_TURNS = 50  # This many of the best turns are spread over conversations.
_PAGE_TERMS = 200  # A turn as long as this is a pasted page, and gets no credit for its length.
_FURTHER_REPLIES = 4  # The penalty for further replies stops growing here.
_WEAK_REPLY_SHARE = 0.1  # No penalty leaves a reply less than this share of its score.
_EVERYDAY_SHARE = 0.25  # An everyday word, such as "say", has this share of its weight as a part of the query.
_FEW_DOCUMENTS = 10  # So few documents have no typical cosine.
_MIN_REPORTED_COSINE = 0.25
_CUE_CHARACTERS = 2000
# "What did you suggest?" and "your advice" ask for the assistant's words. "Can you list my orders?" does not.
_ASKS_THE_ASSISTANT = re.compile(
    r"\b(?:(?:did|have|had|were) you|your|the (?:assistant|ai|bot)"
    r"|you(?:['’]ve| have| had)? (?:\w+ )?(?:said|told|wrote|gave|sent|made|\w+[^e\W]ed))\b",
    re.IGNORECASE,
)


class TermScores:
    """Computes BM25 for all of a query's terms at once, since each NumPy call is costly."""

    def __init__(self, collection: Collection, query: Query) -> None:
        # A speaker's name mostly appears in other people's turns, so it is not searched for.
        ignored = query.name_terms if collection.conversational and query.topic else frozenset()
        occurrences = collection.occurrences(sorted(term for term in query.terms if term not in ignored))
        size = len(collection)
        pairs = [positions + np.int64(n * size) for n, positions in enumerate(occurrences.values())]
        used, counts = np.unique(np.concatenate([np.empty(0, dtype=np.int64), *pairs]), return_counts=True)
        self._pairs = used
        terms, positions = np.divmod(used, size)
        ends = terms.searchsorted(np.arange(len(occurrences) + 1)).tolist()
        self.postings = {term: positions[ends[n] : ends[n + 1]] for n, term in enumerate(occurrences)}
        """Each term maps to the sorted positions of its documents."""
        idfs = idf(np.diff(ends), size)
        everyday = analyser.everyday_terms()
        self.weights: dict[str, float] = {
            term: weight * (_EVERYDAY_SHARE if term in everyday else 1)
            for term, weight in zip(occurrences, idfs.tolist(), strict=True)
        }
        """This says how much of the query each term is."""
        if not collection.conversational:
            lengths = collection.length[positions] / max(float(collection.length.mean()), 1)
            self.score: Array = np.bincount(positions, idfs[terms] * _saturate(counts, lengths, _BM25_B), size)
            return
        term_ids, position, frequency = terms, positions, counts
        if collection.has_people:
            term_ids, position, frequency = _sum_pairs(*_spread(collection, used, positions, counts), size)
        shares = _saturate(frequency, collection.turns.relative_length[position], _BM25_B_TURNS)
        self.score = _share_in_exchanges(collection, np.bincount(position, idfs[term_ids] * shares, size))

        group_sizes = np.bincount(collection.group, collection.length)
        groups = len(group_sizes)
        term_ids, group, frequency = _sum_pairs(terms * groups + collection.group[positions], counts, groups)
        shares = _saturate(frequency, group_sizes[group] / (group_sizes.mean() or 1), _BM25_B)
        idfs = idf(np.bincount(term_ids), groups)
        self.conversation: Array = np.bincount(group, idfs[term_ids] * shares, groups)

    def terms_in(self, positions: Array) -> list[list[str]]:
        """Return the terms that each of these documents has."""
        if not len(self._pairs):
            return [[] for _ in positions]
        pairs = positions[:, None] + np.arange(len(self.postings)) * len(self.score)
        present = self._pairs.take(self._pairs.searchsorted(pairs), mode="clip") == pairs
        return [list(compress(self.postings, row)) for row in present.tolist()]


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

    def why(self, position: int, shared: list[str]) -> tuple[str, ...]:
        """`shared` are the query's terms that the document has."""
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


def score(collection: Collection, query: Query, cosine: Array | None, *, is_multilingual: bool = False) -> Scored:
    bm25 = TermScores(collection, query)
    by_speaker = collection.spoken_by(query.speakers[0]) if query.speakers else np.zeros(len(collection), dtype=bool)
    date_score = _date_scores(collection, query)
    lexical = _scale(bm25.score)
    total = WEIGHTS["words"] * lexical + WEIGHTS["speaker"] * by_speaker + WEIGHTS["date"] * date_score
    if cosine is not None:
        # BM25 stands in for a missing vector, or the document would lose to any that has one.
        semantic = np.where(np.isnan(cosine), lexical, _scale(_semantic_scores(collection, cosine)))
        total += WEIGHTS["meaning"] * semantic
        if is_multilingual and (across := collection.across_languages(query.language).mean()):
            total += WEIGHTS["translation"] * across**2 * _scale(above_median(cosine).clip(min=0))
        if collection.conversational and collection.has_assistant:
            total += WEIGHTS["gist"] * (semantic - lexical) * collection.turns.with_assistant
    if collection.conversational:
        total += WEIGHTS["conversation"] * _scale(bm25.conversation)[collection.group]
        is_english = query.language is not Kind.OTHER
        topic = {term: weight for term, weight in bm25.weights.items() if term in query.topic}
        total += WEIGHTS["together"] * proximity.together(collection, bm25.postings, topic, bm25.score, is_english)
        # In a small scope there are few near ties to break, and the query alone should decide.
        total += _prior(collection, query) * (total > 0) * min(1, len(collection) / (10 * _FEW_DOCUMENTS))
        if collection.has_assistant and not _ASKS_THE_ASSISTANT.search(query.without_names, 0, _CUE_CHARACTERS):
            _lean_to_the_user(collection, total)
        if collection.has_people:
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


def _neighbour_shares(collection: Collection, positions: Array | slice) -> dict[int, Array]:
    """Map each offset to the share of a turn that counts for the turn at that offset."""
    between_people = ~collection.turns.with_assistant[positions]
    near = WEIGHTS["neighbours"] * between_people
    asks = WEIGHTS["question"] * (between_people & (collection.traits[positions] & Trait.QUESTION.value > 0))
    answer = collection.turns.to_answer[positions]
    return {1: near + asks * (answer != 2), 2: near + asks * (answer == 2), -1: near, -2: near * 2 / 3}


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
    order = np.argsort(pairs, kind="stable")  # The pairs come in sorted runs, which np.unique would not exploit.
    pairs = pairs[order]
    begins = np.ones(len(pairs), dtype=bool)
    begins[1:] = pairs[1:] != pairs[:-1]
    terms, positions = np.divmod(pairs[begins], size)
    return terms, positions, np.bincount(begins.cumsum() - 1, amounts[order])


def _semantic_scores(collection: Collection, cosine: Array) -> Array:
    if not collection.conversational:
        return above_median(cosine).clip(min=0)
    chance = WEIGHTS["chance"] * np.log(collection.chunks.clip(min=1), dtype=np.float32)
    direct = above_median(cosine - chance).clip(min=0)
    total = direct.copy()
    if collection.has_people:
        # Neighbours get half the usual share, since they are close in meaning already.
        for step, share in _neighbour_shares(collection, slice(None)).items():
            sources, targets = (slice(-step), slice(step, None)) if step > 0 else (slice(-step, None), slice(step))
            total[targets] += (direct * share / 2)[sources] * (collection.group[sources] == collection.group[targets])
    return _share_in_exchanges(collection, total)


def _share_in_exchanges(collection: Collection, own: Array) -> Array:
    """A prompt that got several replies shares in the best one only."""
    if not collection.has_assistant:
        return own
    replies = np.flatnonzero(collection.turns.to_prompt)
    prompts = replies - collection.turns.to_prompt[replies]
    others = np.zeros_like(own)
    others[1:] = own[:-1] * collection.turns.answers_reply[1:]
    np.maximum.at(others, prompts, own[replies])
    others[replies] = own[prompts]
    return own + WEIGHTS["exchange"] * others


def _date_scores(collection: Collection, query: Query) -> Array:
    scores = np.zeros(len(collection))
    for start, end in (span for date in query.dates for span in date.spans):
        scores[(collection.at >= end) & (collection.at < end + _AFTER_DATE_WINDOW) & (scores == 0)] = _AFTER_DATE_SCORE
        scores[(collection.at >= start) & (collection.at < end)] = 1
    return scores


def _prior(collection: Collection, query: Query) -> Array:
    turns = collection.turns
    prior = np.zeros(len(collection))
    if collection.has_people:
        prior += WEIGHTS["length"] * np.log(turns.relative_length).clip(-2, 1) * (collection.length < _PAGE_TERMS)
        prior += WEIGHTS["specifics"] * collection.has(Trait.HAS_NAME)
        prior -= WEIGHTS["listener"] * collection.has(Trait.SECOND_PERSON)
        prior *= ~turns.with_assistant
    if query.asks_when:
        prior += WEIGHTS["when"] * collection.has(Trait.HAS_TIME)
    return prior


def _lean_to_the_user(collection: Collection, total: Array) -> None:
    """The best reply can still come first, but replies do not crowd out the turns that they go over."""
    replies = np.flatnonzero(collection.turns.is_reply)
    scores, count = total[replies], min(_FURTHER_REPLIES, len(replies))
    leading = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    better = np.full(len(replies), count)
    better[leading[np.lexsort((-collection.doc[replies[leading]], -scores[leading]))][:count]] = np.arange(count)
    penalty = WEIGHTS["reply"] + WEIGHTS["further replies"] * better
    # A reply that matches at all stays above every message that does not.
    total[replies] = np.maximum(scores - penalty, _WEAK_REPLY_SHARE * scores)


def _diversify(collection: Collection, total: Array) -> None:
    """A question often needs turns from several conversations, and a turn's neighbours are one `read` away."""
    cutoff = np.partition(total, -_TOP_TURNS)[-_TOP_TURNS] if len(total) > _TOP_TURNS else -np.inf
    best = np.flatnonzero(total > cutoff)
    best = best[np.lexsort((-collection.doc[best], -total[best]))]
    groups = collection.group[best]
    better = np.tril(groups == groups[:, None], -1).sum(axis=1) * ~collection.turns.with_assistant[best]
    # The penalty is capped, or a long conversation's fiftieth turn would overtake its tenth.
    total[best] -= np.minimum(WEIGHTS["variety"] * better, (total[best] - cutoff) / 2)


def _saturate(frequency: Array, relative_length: Array, b: float) -> Array:
    return np.asarray(frequency / (frequency + _BM25_K1 * (1 - b + b * relative_length)))


def _scale(signal: Array) -> Array:
    return np.asarray(signal / (signal.max() or 1))
