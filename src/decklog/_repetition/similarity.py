"""Scores how surely one sentence repeats another.

Cosine and term overlap give a closeness, discounted for the topic that nearby texts share. Each sign of a different
claim then removes a share of what lies above `similar`, so an opposite is never a repeat, and never new either. The
constants give few false blocks on the tuning half of some public pairs (see benchmarks/repetition.py).
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from decklog._repetition import grammar, minimal_pairs, word_order, wording
from decklog._repetition.verdicts import REPEAT, SIMILAR, Similarity
from decklog._repetition.wording import Wording
from decklog._search.snapshot import Array

NEAR_DUPLICATE = 0.98
"""Texts that differ only in small words get this score, and no judge is asked about them."""

COSINE_WEIGHT = 0.75  # The rest of closeness is term overlap.
SIMILAR_AT, REPEAT_AT = 0.45, 0.81  # Each level begins at this closeness.
MIN_BEYOND_TOPIC = 0.68  # A repeat stands if this much closeness is left once the topic is taken away.
OVERLAP_FLOOR = 0.93  # Closeness is at least this share of the overlap, so seven terms in eight make a repeat.

# Each sign multiplies the closeness above `SIMILAR_AT`. At 0.6 or less, nothing is a repeat.
CONTRADICTION, OTHER_NUMBERS, OTHER_NAMES = 0.5, 0.3, 0.6
EXTRA_NUMBER, QUESTION = 0.85, 0.8
MOVE, SHORT_MOVE, SHORT_TERMS = 0.6, 0.85, 8  # In so few words a moved phrase has nothing else to attach to.
SWAPS = (1.0, 0.6, 0.45, 0.3)

SCORE_WEIGHT = 5.0  # Beside a judge, the score's whole range is worth these log-odds.
_LEVEL_LOG_ODDS = (-10, -3.5, 0.85, 6)  # These map to the lowest score, each level, and the highest.
_MIN_PROBABILITY = 1e-4
OVERRULE_PROBABILITY = 0.95  # To block despite other numbers or roles, a judge may be wrong once in twenty.
SYNONYM_PROBABILITY = 0.8  # `EntailmentJudge` gives synonyms more, and an added detail or a foreign word mostly less.

_MIN_TOPIC_TEXTS = 4
_TOPIC_SMOOTHING = 8  # This many unrelated texts are assumed, so that a short history counts for little.
_SAME_POINT_COSINE = 0.8  # A neighbour this close makes the point itself, and saying it often must not hide it.
_TOPIC_WEIGHT = 0.75  # On public arguments, this halves the other points that look similar, and loses few rewordings.

_NUMBERS_DIFFER = "The numbers differ, so it may be about something else."
_ROLES_DIFFER = "Words have traded places, so this text may say the reverse and contradict that one."


@dataclass(frozen=True, eq=False)
class Chunk:
    wording: Wording
    vector: Array | None


@dataclass(frozen=True)
class Topic:
    """The topic is what the texts near a new one have in common. Sharing it is no sign of a repeat."""

    floor: float = 0.0
    """Unrelated texts have this cosine with the current embedder."""
    centre: Array | None = None
    """This direction is shared by the nearest texts, and is subtracted from both vectors."""
    common: Mapping[str, float] = field(default_factory=dict)
    """This maps terms to the share of the earlier texts that use them."""
    boilerplate: frozenset[tuple[str, ...]] = frozenset()

    def plain_cosine(self, a: Array, b: Array) -> float:
        return (float(a @ b) - self.floor) / (1 - self.floor)

    def cosine(self, a: Array, b: Array) -> float:
        if self.centre is not None:
            a, b = a - self.centre, b - self.centre
        return float(a @ b) / max(math.sqrt((a @ a) * (b @ b)), 1e-6)

    def cosines(self, ours: Array, theirs: Array) -> Array:
        """Return the `cosine` of each of our vectors with each of theirs."""
        if self.centre is not None:
            ours, theirs = ours - self.centre, theirs - self.centre
        lengths = np.outer(np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1))
        return np.asarray(ours @ theirs.T / lengths.clip(min=1e-6))

    def overlap(self, a: Wording, b: Wording) -> float:
        discount = sum(self.common.get(term, 0.0) for term in a.terms & b.terms)
        if not discount:
            return wording.overlap(a, b)
        return (len(a.terms & b.terms) - discount) / ((len(a.terms) + len(b.terms)) / 2 - discount)


def compare(new: Chunk, old: Chunk, topic: Topic) -> Similarity:
    return unless_minimal_pair(_weigh(new, old, topic), new.wording, old.wording)


def unless_minimal_pair(result: Similarity, new: Wording, old: Wording) -> Similarity:
    """Lower a repeat to the top of `similar` if the texts differ by one word, or by mood or tense.

    A higher score stays the higher.
    """
    if result.score < REPEAT:
        return result
    change = minimal_pairs.find(new, old)
    if (why := grammar.difference(new, old) if change is None else change.describe()) is None:
        return result
    score = REPEAT - 0.01 - (1 - result.score) / 10
    return Similarity(score, why, conflicting=True, overruled_at=SYNONYM_PROBABILITY)


def _weigh(new: Chunk, old: Chunk, topic: Topic) -> Similarity:
    a, b = new.wording, old.wording
    if (a.words, a.marks, a.signs, a.numbers) == (b.words, b.marks, b.signs, b.numbers):
        return Similarity(1.0, "It has the same words.")
    if (close := _closeness(new, old, topic)) < SIMILAR_AT:
        return Similarity(_score(close))
    penalties = list(_penalties(a, b))
    if not penalties and a.terms and wording.same_terms_in_order(a, b) and wording.same_relations(a, b):
        return Similarity(NEAR_DUPLICATE, "It has almost the same words.")
    score = _score(SIMILAR_AT + (close - SIMILAR_AT) * math.prod(factor for factor, _ in penalties))
    if score >= REPEAT:
        return Similarity(score, "It makes the same point in other words.")
    why = " ".join(why for _, why in penalties if why)
    hard_conflict = any(sign in (_NUMBERS_DIFFER, _ROLES_DIFFER) for _, sign in penalties)
    overruled_at = OVERRULE_PROBABILITY if hard_conflict else 0.0
    return Similarity(score, why, conflicting=close >= REPEAT_AT and bool(why), overruled_at=overruled_at)


def with_judgement(result: Similarity, probability: float) -> Similarity:
    """The judge can raise any score, but cannot hide a similar text."""
    clamped = min(max(probability, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    log_odds = math.log(clamped / (1 - clamped)) + SCORE_WEIGHT * (result.score - REPEAT)
    score = float(np.interp(log_odds, _LEVEL_LOG_ODDS, (0, SIMILAR, REPEAT, NEAR_DUPLICATE - 0.01)))
    if result.score >= SIMILAR > score:
        score = SIMILAR + score / 100
    if probability < result.overruled_at and score >= REPEAT:
        score = REPEAT - (1 - score) / 100
    if score >= REPEAT:
        return Similarity(score, "The judge finds that it makes the same point.")
    return Similarity(score, "The judge finds that it makes another point." if result.score >= REPEAT else result.why)


def topic_centre(vector: Array, neighbours: Array, floor: float) -> Array | None:
    """Return the neighbours' mean, shrunk towards zero."""
    others = neighbours[(neighbours @ vector - floor) / (1 - floor) < _SAME_POINT_COSINE]
    if len(others) < _MIN_TOPIC_TEXTS:
        return None
    return np.asarray(_TOPIC_WEIGHT * others.sum(axis=0) / (len(others) + _TOPIC_SMOOTHING))


def common_terms(counts: Mapping[str, int], texts: int) -> dict[str, float]:
    """One use does not count, since it may be that of the text which is repeated."""
    return {term: min(count - 1, texts) / (texts + _TOPIC_SMOOTHING) for term, count in counts.items() if count > 1}


def _closeness(new: Chunk, old: Chunk, topic: Topic) -> float:
    shared = wording.overlap(new.wording, old.wording)
    by_words = OVERLAP_FLOOR * shared
    if new.vector is None or old.vector is None:
        return by_words
    close = COSINE_WEIGHT * topic.plain_cosine(new.vector, old.vector) + (1 - COSINE_WEIGHT) * shared
    if topic.centre is not None:
        cosine, shared = topic.cosine(new.vector, old.vector), topic.overlap(new.wording, old.wording)
        beyond_topic = COSINE_WEIGHT * cosine + (1 - COSINE_WEIGHT) * shared
        if close < REPEAT_AT or beyond_topic < MIN_BEYOND_TOPIC:
            close = min(close, beyond_topic)
    return max(close, by_words) if by_words >= REPEAT_AT else close


def _score(close: float) -> float:
    return float(np.interp(close, (0, SIMILAR_AT, REPEAT_AT, 1), (0, SIMILAR, REPEAT, NEAR_DUPLICATE - 0.01)))


def _penalties(a: Wording, b: Wording) -> Iterator[tuple[float, str]]:
    if wording.negation_differs(a, b) != wording.have_antonyms(a, b):  # "Not safe" and "risky" agree.
        yield CONTRADICTION, "This text may contradict that one: check that you mean to change your position."
    if wording.numbers_differ(a, b):
        yield OTHER_NUMBERS, _NUMBERS_DIFFER
    elif a.signs != b.signs and a.words == b.words:
        yield OTHER_NUMBERS, "The signs differ, so it may say something else."
    elif a.numbers and b.numbers and a.numbers != b.numbers:
        yield EXTRA_NUMBER, ""
    if wording.names_differ(a, b):
        yield OTHER_NAMES, "The names differ, so it may be about something else."
    if ("?" in a.text) != ("?" in b.text):
        yield QUESTION, ""
    if wording.mostly_same_words(a, b):
        moves, swaps = word_order.compare(a, b)
        if swaps:
            yield SWAPS[swaps], _ROLES_DIFFER
        if moves:
            yield (MOVE if min(len(a.sequence), len(b.sequence)) > SHORT_TERMS else SHORT_MOVE) ** moves, ""
