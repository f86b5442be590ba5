"""Turns comparisons into a verdict, worded so that a model can act on it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from decklog._repetition.said import SaidEntry, Say
from decklog._storage import values
from decklog.errors import Repeated

Level: TypeAlias = Literal["new", "similar", "repeat"]

REPEAT, SIMILAR = 0.8, 0.4
"""Each level begins at this score."""
MATCHES = 5

_ADVICE = {
    "repeat": "Do not say it again: skip it, or make another point.",
    "similar": "Read the earlier text, then skip this one unless it adds something.",
}


@dataclass(frozen=True)
class Match(SaidEntry):
    """An earlier entry that a text is like."""

    score: float


@dataclass(frozen=True)
class Verdict:
    """Whether a point has been made already."""

    level: Level
    score: float
    """The score runs from 0 to 1, and a higher one is more surely a repeat."""
    reason: str
    matches: tuple[Match, ...]
    """The closest comes first. There are none if the level is `new`."""
    degraded: bool
    """The model, the index or the judge was missing, so a rewording may have gone unseen. `reason` says which."""


class Similarity(NamedTuple):
    score: float
    why: str = ""
    conflicting: bool = False
    """It would be a repeat, but for a sign that the claims differ."""
    hard_conflict: bool = False
    """The numbers or the roles differ, which a judge easily overlooks."""


class Comparison(NamedTuple):
    entry: SaidEntry
    similarity: Similarity


def decide(comparisons: Sequence[Comparison], degradations: Sequence[str] = ()) -> Verdict:
    score = max((match.similarity.score for match in comparisons), default=0.0)
    ranked = sorted(comparisons, key=_rank, reverse=True)
    close = [match for match in ranked if match.similarity.score >= SIMILAR][:MATCHES]
    level: Level = "repeat" if score >= REPEAT else "similar" if score >= SIMILAR else "new"
    reason = _reason(level, close[0]) if close else "Nothing like this has been said."
    if degradations:
        reason += f" This check is degraded. {' '.join(degradations)}"
    matches = tuple(Match(**vars(entry), score=similarity.score) for entry, similarity in close)
    return Verdict(level, score, reason, matches, bool(degradations))


def by_key(entries: Iterable[SaidEntry]) -> Verdict:
    return decide([Comparison(entry, Similarity(1.0, f"It has the same key, {entry.key!r}.")) for entry in entries])


def enforce(verdict: Verdict, say: Say) -> None:
    if verdict.level in ("repeat", say.block):
        raise Repeated(f"The text was held back. {verdict.reason}", verdict=verdict)


def _rank(match: Comparison) -> tuple[object, ...]:
    """A dismissed entry outranks the others of its level."""
    score = match.similarity.score
    return score >= REPEAT, score >= SIMILAR, match.entry.dismissed is not None, score, match.entry.at


def _reason(level: Level, match: Comparison) -> str:
    entry = match.entry
    where = "" if entry.channel is None else f" in {entry.channel!r}"
    opening = "This repeats" if level == "repeat" else "This is like"
    quoted = f"{opening} what was said{where} at {entry.at:%Y-%m-%d %H:%M} UTC: {values.excerpt(entry.text)!r}."
    dismissal = "" if entry.dismissed is None else f"A person dismissed that: {values.excerpt(entry.dismissed)!r}."
    return " ".join(filter(None, [quoted, match.similarity.why, dismissal, _ADVICE[level]]))
