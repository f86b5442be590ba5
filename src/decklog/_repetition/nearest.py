"""Chooses the earlier texts that a verdict shows, for its reader to judge."""

from collections.abc import Iterable

from decklog._repetition.comparison import Text
from decklog._repetition.similarity import Topic
from decklog._repetition.verdicts import NEAREST, REPEAT, Comparison


def choose(new: Text, earlier: Iterable[tuple[Comparison, Text]], topic: Topic) -> list[Comparison]:
    """Take the repeats, and then the closest in meaning.

    The score would choose badly: it rewards shared words, which a loose repeat does not have.
    """

    def rank(candidate: tuple[Comparison, Text]) -> tuple[object, ...]:
        (entry, similarity), old = candidate
        closeness = _closeness(new, old, topic)
        repeat = similarity.score if similarity.score >= REPEAT else 0.0
        return repeat, similarity.score if closeness is None else closeness, entry.at

    return [comparison for comparison, _ in sorted(earlier, key=rank, reverse=True)[:NEAREST]]


def _closeness(new: Text, old: Text, topic: Topic) -> float | None:
    """The whole texts count for half, and their closest sentences for half, since a point may be one of several."""
    if new.vectors is None or old.vectors is None:
        return None
    cosines = topic.cosines(new.vectors, old.vectors)
    return float(cosines[0, 0] + cosines.max()) / 2
