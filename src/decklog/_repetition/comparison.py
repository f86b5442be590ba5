"""Scores how surely one text repeats another, as a whole and sentence by sentence."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from decklog._repetition import sentences, similarity, wording
from decklog._repetition.similarity import NEAR_DUPLICATE, Chunk, Topic
from decklog._repetition.verdicts import REPEAT, SIMILAR, Similarity
from decklog._repetition.wording import Wording
from decklog._search.snapshot import Array

_BARELY_SIMILAR = 0.5
_EDGE_CHARACTERS = 24  # This is longer than a greeting.
_BOILERPLATE_SHARE = 0.75  # A sentence that this share of the candidates have is a header or a footer.


class Text:
    """A text has a vector for each of its `sentences.chunks`."""

    def __init__(self, text: str, vectors: Array | None) -> None:
        self.text = text
        self.vectors = vectors

    @cached_property
    def chunks(self) -> list[Chunk]:
        texts = sentences.chunks(self.text)
        vectors: list[Array | None] = [None] * len(texts)
        if self.vectors is not None:  # Another release may have cut it differently, but the whole comes first.
            vectors = list(self.vectors) if len(self.vectors) == len(texts) else [self.vectors[0], *vectors[1:]]
        return [Chunk(Wording(text), vector) for text, vector in zip(texts, vectors, strict=True)]

    @cached_property
    def without_courtesies(self) -> Wording:
        return Wording(sentences.without_courtesies(self.text))

    @property
    def sentences(self) -> list[Chunk]:
        return self.chunks[1:] or self.chunks


def find_boilerplate(earlier: Sequence[Text]) -> frozenset[tuple[str, ...]]:
    counts = Counter(words for old in earlier for words in {tuple(chunk.wording.words) for chunk in old.chunks[1:]})
    return frozenset(words for words, count in counts.items() if count >= max(3, _BOILERPLATE_SHARE * len(earlier)))


def compare(new: Text, old: Text, topic: Topic) -> Similarity:
    """One changed word counts wherever it is: in one sentence of many, or in one that looked like filler."""
    result = _compare_sentences(new, old, topic)
    if result.score < REPEAT or new.text == old.text:
        return result
    result = similarity.unless_minimal_pair(result, new.chunks[0].wording, old.chunks[0].wording)
    result = similarity.unless_minimal_pair(result, new.without_courtesies, old.without_courtesies)
    if result.score < REPEAT or new.without_courtesies.words == old.without_courtesies.words:
        return result
    # The word may have made a courtesy of only one of the two: "The patch is great", and "The patch is bad".
    return similarity.unless_minimal_pair(result, Wording(new.text), Wording(old.text))


def _compare_sentences(new: Text, old: Text, topic: Topic) -> Similarity:
    """Sentences that were copied are set aside, since boilerplate is copied, and the rest decides."""
    if _differ_within_template(new, old, topic):
        return Similarity(_BARELY_SIMILAR, "They begin and end alike, but the rest is different.")
    whole = similarity.compare(new.chunks[0], old.chunks[0], topic)
    if len(new.chunks) == len(old.chunks) == 1 or whole.score == 1:
        return whole
    pairs = [(sentence, *_closest(sentence, old.sentences, topic)) for sentence in new.sentences]
    copied = [sentence for sentence, _, result in pairs if result.score >= NEAR_DUPLICATE]
    if len(copied) == len(pairs):
        return Similarity(min(result.score for _, _, result in pairs), "Each of its sentences was said then.")
    if not copied:
        return _aggregate(new.sentences, old.sentences, whole, topic)
    originals = [other for _, other, result in pairs if result.score >= NEAR_DUPLICATE]
    new_parts = [sentence for sentence in new.sentences if sentence not in copied]
    old_parts = [other for other in old.sentences if other not in originals]
    share = sum(map(_weight, copied)) / sum(map(_weight, new.sentences))
    is_boilerplate = all(tuple(sentence.wording.words) in topic.boilerplate for sentence in copied)
    is_framed = len(copied) <= 2 and not _share_start_or_end(new, old) and not is_boilerplate
    is_small_talk = _all(sentences.is_aside, new_parts) and (is_framed or not old_parts)
    # If the earlier text had nothing else to say, what was copied is its point, and no footer.
    adds_little = is_framed and _all(sentences.is_aside, old_parts) and _all(sentences.is_slight, new_parts)
    if share >= 0.5 and (is_small_talk or adds_little):
        return Similarity(REPEAT + 0.1 * share, "It says that again, with other small talk around it.")
    if not old_parts:
        return Similarity(SIMILAR + 0.35 * share, "It says all of that again, and adds to it. Keep only what is new.")
    rest = _aggregate(new_parts, old_parts, similarity.compare(_join(new_parts), _join(old_parts), topic), topic)
    if rest.score >= _BARELY_SIMILAR or is_boilerplate:
        return rest
    return Similarity(_BARELY_SIMILAR, "They have a sentence in common, but the rest is different.")


def _differ_within_template(new: Text, old: Text, topic: Topic) -> bool:
    """Between a header and a footer even "Great work" is the point, so filler is compared too."""
    if len(new.chunks) == 1 or not (slots := sentences.template_slots(new.text, old.text)):
        return False
    new_slot, old_slot = (Chunk(Wording(slot), None) for slot in slots)
    hides_a_point = any(map(sentences.is_all_filler, slots)) and any(map(sentences.count_content_terms, slots))
    return hides_a_point and similarity.compare(new_slot, old_slot, topic).score < REPEAT


def _all(predicate: Callable[[str], bool], chunks: Sequence[Chunk]) -> bool:
    return all(predicate(chunk.wording.text) for chunk in chunks)


def _share_start_or_end(new: Text, old: Text) -> bool:
    return (
        new.text[:_EDGE_CHARACTERS] == old.text[:_EDGE_CHARACTERS]
        or new.text[-_EDGE_CHARACTERS:] == old.text[-_EDGE_CHARACTERS:]
    )


def _aggregate(new_parts: Sequence[Chunk], old_parts: Sequence[Chunk], whole: Similarity, topic: Topic) -> Similarity:
    """It is a repeat if the repeated sentences carry half of the content, and no other contradicts them."""
    if len(new_parts) == len(old_parts) == 1:
        return whole
    scored = [(_closest(sentence, old_parts, topic)[1], _weight(sentence)) for sentence in new_parts]
    scored.sort(key=lambda item: -item[0].score)
    cumulative = np.cumsum([weight for _, weight in scored])
    median = scored[int(np.searchsorted(cumulative, cumulative[-1] / 2))][0]
    if conflicts := [item for item, _ in scored if item.conflicting and item.score < REPEAT]:
        return conflicts[0]
    if median.score >= REPEAT or min(len(new_parts), len(old_parts)) == 1:
        best = max(median, whole)
    else:
        best = max(median, whole._replace(score=min(whole.score, (whole.score + median.score) / 2)))
    if best.score < _BARELY_SIMILAR <= scored[0][0].score:
        return Similarity(_BARELY_SIMILAR, "One of its sentences is like one said then, but the rest is different.")
    return best._replace(score=min(best.score, NEAR_DUPLICATE - 0.01))


def _closest(sentence: Chunk, others: Sequence[Chunk], topic: Topic) -> tuple[Chunk, Similarity]:
    def estimate(other: Chunk) -> float:
        meaning = 0.0 if sentence.vector is None or other.vector is None else float(sentence.vector @ other.vector)
        is_copy = sentence.wording.words == other.wording.words
        return meaning + wording.overlap(sentence.wording, other.wording) + is_copy

    nearest = heapq.nlargest(2, others, key=estimate)
    scored = [(other, similarity.compare(sentence, other, topic)) for other in nearest]
    return max(scored, key=lambda item: item[1].score)


def _weight(chunk: Chunk) -> int:
    return max(1, sentences.count_content_terms(chunk.wording.text))


def _join(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    vectors = [chunk.vector * _weight(chunk) for chunk in chunks if chunk.vector is not None]
    total = np.sum(vectors, axis=0) if len(vectors) == len(chunks) else None
    vector = None if total is None else total / max(float(np.linalg.norm(total)), 1e-6)
    return Chunk(Wording(" ".join(chunk.wording.text for chunk in chunks)), vector)
