"""How surely one text repeats another."""

from dataclasses import dataclass

from decklog._memory.repetition.verdicts import Likeness
from decklog._search import analyser
from decklog._search.snapshot import Array

NEAR_COPY = 0.98


@dataclass
class Text:
    text: str
    vectors: Array | None


def compare_all(new: Text, earlier: list[Text], floor: float) -> list[Likeness]:
    return [compare(new, old, floor) for old in earlier]


def compare(new: Text, old: Text, floor: float) -> Likeness:
    a, b = set(analyser.words(new.text)), set(analyser.words(old.text))
    if a == b:
        return Likeness(1.0, "It has the same words.")
    if new.vectors is None or old.vectors is None:
        return Likeness(len(a & b) / len(a | b))
    return Likeness(max(0.0, min(0.97, float(new.vectors[0] @ old.vectors[0]))))
