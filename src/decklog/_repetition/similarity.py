"""How surely one sentence repeats another.

Meaning and overlap say how close they are. Each sign of a different claim then takes away a share of what lies above
`similar`, so an opposite is never a repeat, and never new either. The constants are round numbers, chosen on public
pairs of arguments, rewordings and word swaps, for few false blocks on all three (see benchmarks/repetition.py).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from decklog._repetition import word_order, wording
from decklog._repetition.topic import Topic
from decklog._repetition.verdicts import REPEAT, SIMILAR, Similarity
from decklog._repetition.wording import Wording
from decklog._search.snapshot import Array

NEAR_COPY = 0.98
"""The score of texts that differ only in small words. No judge is asked about those."""

MEANING = 0.75  # The share of the cosine in closeness. The rest is overlap.
SIMILAR_AT, REPEAT_AT = 0.45, 0.8  # The closeness at which each level begins.
STILL_CLOSE = 0.68  # A repeat stands if this much closeness is left once the topic is taken away.
WORDS_ALONE = 0.93  # Closeness is at least this share of the overlap, so seven terms in eight make a repeat.

# What each sign leaves of the closeness above `SIMILAR_AT`. At 0.6 or less, nothing is a repeat.
CONTRADICTION, OTHER_NUMBERS, OTHER_NAMES = 0.5, 0.3, 0.6
EXTRA_NUMBER, QUESTION = 0.85, 0.8
MOVE, SHORT_MOVE, SHORT = 0.66, 0.85, 8  # In so few words a moved phrase has nothing else to attach to.
TRADES = (1.0, 0.6, 0.45, 0.3)

OWN_WEIGHT = 5.0  # Beside a judge: the log-odds that the whole range of the score is worth.
_JUDGED_AT = (-10, -3.5, 0.85, 6)  # The log-odds of the lowest score, of each level, and of the highest.
_UNSURE = 1e-4  # No judge is surer than this.
OVERRULES = 0.95  # How sure a judge must be to block despite other numbers or roles: wrong one time in twenty.

_NUMBERS_DIFFER = "The numbers differ, so it may be about something else."
_ROLES_DIFFER = "Words have traded places, so this text may say the reverse and contradict that one."


@dataclass(frozen=True, eq=False)
class Piece:
    wording: Wording
    vector: Array | None


def of(new: Piece, old: Piece, topic: Topic) -> Similarity:
    a, b = new.wording, old.wording
    if (a.words, a.marks, a.signs, a.numbers) == (b.words, b.marks, b.signs, b.numbers):
        return Similarity(1.0, "It has the same words.")
    if (close := closeness(new, old, topic)) < SIMILAR_AT:
        return Similarity(_score(close))
    doubts = list(_doubts(a, b))
    if not doubts and a.terms and a.terms == b.terms and wording.same_relations(a, b):
        return Similarity(NEAR_COPY, "It has almost the same words.")
    score = _score(SIMILAR_AT + (close - SIMILAR_AT) * math.prod(left for left, _ in doubts))
    if score >= REPEAT:
        return Similarity(score, "It makes the same point in other words.")
    why = " ".join(why for _, why in doubts if why)
    firm = any(sign in (_NUMBERS_DIFFER, _ROLES_DIFFER) for _, sign in doubts)
    return Similarity(score, why, doubted=close >= REPEAT_AT and bool(why), firm=firm)


def with_opinion(found: Similarity, probability: float) -> Similarity:
    """What the judge makes of it. It can raise any text, but cannot hide a similar one."""
    sure = min(max(probability, _UNSURE), 1 - _UNSURE)
    log_odds = math.log(sure / (1 - sure)) + OWN_WEIGHT * (found.score - REPEAT)
    score = float(np.interp(log_odds, _JUDGED_AT, (0, SIMILAR, REPEAT, NEAR_COPY - 0.01)))
    if found.score >= SIMILAR > score:
        score = SIMILAR + score / 100
    if found.firm and probability < OVERRULES and score >= REPEAT:
        score = REPEAT - (1 - score) / 100
    if score >= REPEAT:
        return Similarity(score, "The judge finds that it makes the same point.")
    return Similarity(score, "The judge finds that it makes another point." if found.score >= REPEAT else found.why)


def closeness(new: Piece, old: Piece, topic: Topic) -> float:
    shared = wording.overlap(new.wording, old.wording)
    by_words = WORDS_ALONE * shared
    if new.vector is None or old.vector is None:
        return max(by_words, WORDS_ALONE * wording.misspelt(new.wording, old.wording))
    close = MEANING * topic.plain_cosine(new.vector, old.vector) + (1 - MEANING) * shared
    if topic.centre is not None:
        cosine, shared = topic.cosine(new.vector, old.vector), topic.overlap(new.wording, old.wording)
        beyond_topic = MEANING * cosine + (1 - MEANING) * shared
        if close < REPEAT_AT or beyond_topic < STILL_CLOSE:
            close = min(close, beyond_topic)
    return max(close, by_words) if by_words >= REPEAT_AT else close


def _score(close: float) -> float:
    return float(np.interp(close, (0, SIMILAR_AT, REPEAT_AT, 1), (0, SIMILAR, REPEAT, NEAR_COPY - 0.01)))


def _doubts(a: Wording, b: Wording) -> Iterator[tuple[float, str]]:
    if wording.negated(a, b) != wording.opposed(a, b):  # "Not safe" and "risky" agree.
        yield CONTRADICTION, "This text may contradict that one: check that you mean to change your position."
    if wording.other_numbers(a, b):
        yield OTHER_NUMBERS, _NUMBERS_DIFFER
    elif a.signs != b.signs and a.words == b.words:
        yield OTHER_NUMBERS, "The signs differ, so it may say something else."
    elif a.numbers != b.numbers:
        yield EXTRA_NUMBER, ""
    if wording.other_names(a, b):
        yield OTHER_NAMES, "The names differ, so it may be about something else."
    if ("?" in a.text) != ("?" in b.text):
        yield QUESTION, ""
    if wording.same_frame(a, b):
        moves, trades = word_order.between(a, b)
        if trades:
            yield TRADES[trades], _ROLES_DIFFER
        if moves:
            yield (MOVE if min(len(a.sequence), len(b.sequence)) > SHORT else SHORT_MOVE) ** moves, ""
