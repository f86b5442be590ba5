"""How surely one text repeats another, whole and sentence by sentence."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from decklog._repetition import sentences, similarity, wording
from decklog._repetition.similarity import NEAR_COPY, Piece
from decklog._repetition.topic import Topic
from decklog._repetition.verdicts import REPEAT, SIMILAR, Similarity
from decklog._repetition.wording import Wording
from decklog._search.snapshot import Array

_BARELY_SIMILAR = 0.5
_EDGE = 24  # Characters: more than a greeting.
_NEARLY_ALL = 0.75  # A sentence that this share of the candidates have is a header or a footer.


class Text:
    """A text with its vectors, which are those of `points.pieces`."""

    def __init__(self, text: str, vectors: Array | None) -> None:
        self.text = text
        self.vectors = vectors

    @cached_property
    def pieces(self) -> list[Piece]:
        texts = sentences.pieces(self.text)
        vectors: list[Array | None] = [None] * len(texts)
        if self.vectors is not None:  # Another release may have cut it differently, but the whole comes first.
            vectors = list(self.vectors) if len(self.vectors) == len(texts) else [self.vectors[0], *vectors[1:]]
        return [Piece(Wording(text), vector) for text, vector in zip(texts, vectors, strict=True)]

    @property
    def sentences(self) -> list[Piece]:
        return self.pieces[1:] or self.pieces


def boilerplate(earlier: Sequence[Text]) -> frozenset[tuple[str, ...]]:
    uses = Counter(words for old in earlier for words in {tuple(own.wording.words) for own in old.pieces[1:]})
    return frozenset(words for words, count in uses.items() if count >= max(3, _NEARLY_ALL * len(earlier)))


def compare(new: Text, old: Text, topic: Topic) -> Similarity:
    """Sentences that were copied are set aside, since boilerplate is copied, and the rest decides."""
    if _fill_a_form_differently(new, old, topic):
        return Similarity(_BARELY_SIMILAR, "They begin and end alike, but the rest is different.")
    whole = similarity.of(new.pieces[0], old.pieces[0], topic)
    if len(new.pieces) == len(old.pieces) == 1 or whole.score == 1:
        return whole
    pairs = [(own, *_closest(own, old.sentences, topic)) for own in new.sentences]
    copied = [own for own, _, found in pairs if found.score >= NEAR_COPY]
    if len(copied) == len(pairs):
        return Similarity(min(found.score for _, _, found in pairs), "Each of its sentences was said then.")
    if not copied:
        return _weigh(new.sentences, old.sentences, whole, topic)
    originals = [other for _, other, found in pairs if found.score >= NEAR_COPY]
    ours = [own for own in new.sentences if own not in copied]
    theirs = [other for other in old.sentences if other not in originals]
    share = sum(map(_weight, copied)) / sum(map(_weight, new.sentences))
    is_boilerplate = all(tuple(own.wording.words) in topic.boilerplate for own in copied)
    is_framed = len(copied) <= 2 and not _share_an_edge(new, old) and not is_boilerplate
    is_small_talk = _all(sentences.is_aside, ours) and (is_framed or not theirs)
    # If the earlier text had nothing else to say, what was copied is its point, and no footer.
    adds_little = is_framed and _all(sentences.is_aside, theirs) and _all(sentences.is_slight, ours)
    if share >= 0.5 and (is_small_talk or adds_little):
        return Similarity(REPEAT + 0.1 * share, "It says that again, with other small talk around it.")
    if not theirs:
        return Similarity(SIMILAR + 0.35 * share, "It says all of that again, and adds to it. Keep only what is new.")
    rest = _weigh(ours, theirs, similarity.of(_joined(ours), _joined(theirs), topic), topic)
    if rest.score >= _BARELY_SIMILAR or is_boilerplate:
        return rest
    return Similarity(_BARELY_SIMILAR, "They have a sentence in common, but the rest is different.")


def _fill_a_form_differently(new: Text, old: Text, topic: Topic) -> bool:
    """Between a header and a footer, even "Great work" is the point. Without it, only those would be compared."""
    if len(new.pieces) == 1 or not (slots := sentences.slots(new.text, old.text)):
        return False
    ours, theirs = (Piece(Wording(slot), None) for slot in slots)
    hides_a_point = any(map(sentences.is_all_filler, slots)) and any(map(sentences.substance, slots))
    return hides_a_point and similarity.of(ours, theirs, topic).score < REPEAT


def _all(holds: Callable[[str], bool], pieces: Sequence[Piece]) -> bool:
    return all(holds(piece.wording.text) for piece in pieces)


def _share_an_edge(new: Text, old: Text) -> bool:
    """Whether they begin or end alike, as under one header or above one footer."""
    return new.text[:_EDGE] == old.text[:_EDGE] or new.text[-_EDGE:] == old.text[-_EDGE:]


def _weigh(ours: Sequence[Piece], theirs: Sequence[Piece], whole: Similarity, topic: Topic) -> Similarity:
    """A repeat if the sentences that repeat carry half of the substance, and none of the others takes them back."""
    if len(ours) == len(theirs) == 1:
        return whole
    found = [(_closest(own, theirs, topic)[1], _weight(own)) for own in ours]
    found.sort(key=lambda each: -each[0].score)
    carried = np.cumsum([weight for _, weight in found])
    middle = found[int(np.searchsorted(carried, carried[-1] / 2))][0]
    if doubted := [each for each, _ in found if each.doubted and each.score < REPEAT]:
        return doubted[0]
    if middle.score >= REPEAT or min(len(ours), len(theirs)) == 1:
        best = max(middle, whole)
    else:
        best = max(middle, whole._replace(score=min(whole.score, (whole.score + middle.score) / 2)))
    if best.score < _BARELY_SIMILAR <= found[0][0].score:
        return Similarity(_BARELY_SIMILAR, "One of its sentences is like one said then, but the rest is different.")
    return best._replace(score=min(best.score, NEAR_COPY - 0.01))


def _closest(own: Piece, others: Sequence[Piece], topic: Topic) -> tuple[Piece, Similarity]:
    def roughly(other: Piece) -> float:
        meaning = 0.0 if own.vector is None or other.vector is None else float(own.vector @ other.vector)
        return meaning + wording.overlap(own.wording, other.wording) + (own.wording.words == other.wording.words)

    nearest = heapq.nlargest(2, others, key=roughly)
    return max(((other, similarity.of(own, other, topic)) for other in nearest), key=lambda each: each[1].score)


def _weight(piece: Piece) -> int:
    return max(1, sentences.substance(piece.wording.text))


def _joined(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    vectors = [piece.vector * _weight(piece) for piece in pieces if piece.vector is not None]
    total = np.sum(vectors, axis=0) if len(vectors) == len(pieces) else None
    vector = None if total is None else total / max(float(np.linalg.norm(total)), 1e-6)
    return Piece(Wording(" ".join(piece.wording.text for piece in pieces)), vector)
