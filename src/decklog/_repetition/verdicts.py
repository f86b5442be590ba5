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
MATCHES, NEAREST = 5, 3

_ADVICE = {
    "repeat": "Do not say it again: skip it, or make another point.",
    "similar": "Read the earlier text, then skip this one unless it adds something.",
    "new": "Read the nearest earlier texts, and judge whether one makes this point already.",
}


@dataclass(frozen=True)
class Match(SaidEntry):
    """An earlier entry, with the score of a text against it."""

    score: float


@dataclass(frozen=True)
class Verdict:
    """Whether a point has been made already."""

    level: Level
    score: float
    """The score runs from 0 to 1. A text is `similar` from 0.4, and a `repeat` from 0.8."""
    reason: str
    matches: tuple[Match, ...]
    """The closest comes first. There are none if the level is `new`."""
    degraded: bool
    """The model, the index or the judge was missing, so a rewording may have gone unseen. `reason` says which."""
    nearest: tuple[Match, ...] = ()  # A verdict that the first release pickled has none, and reads this default.
    """These are the scope's three closest earlier texts at every level, from any channel and any time.

    A point that was made in other words is often `new`, so read these before saying it.
    """


class Similarity(NamedTuple):
    score: float
    why: str = ""
    conflicting: bool = False
    """It would be a repeat, but for a sign that the claims differ."""
    overruled_at: float = 0.0
    """A judge must give this probability to make it a repeat, since it easily overlooks some differences."""


class Comparison(NamedTuple):
    entry: SaidEntry
    similarity: Similarity


def decide(
    comparisons: Sequence[Comparison], nearest: Sequence[Comparison], degradations: Sequence[str] = ()
) -> Verdict:
    """Only `comparisons` set the level. `nearest` may hold entries that do not count."""
    score = max((match.similarity.score for match in comparisons), default=0.0)
    ranked = sorted(comparisons, key=_rank, reverse=True)
    close = [match for match in ranked if match.similarity.score >= SIMILAR][:MATCHES]
    nearest = sorted(nearest, key=lambda match: -match.similarity.score)
    level: Level = "repeat" if score >= REPEAT else "similar" if score >= SIMILAR else "new"
    reason = _reason(level, close[0]) if close else _reason_for_new(nearest)
    if degradations:
        reason += f" This check is degraded. {' '.join(degradations)}"
    return Verdict(level, score, reason, _as_matches(close), bool(degradations), _as_matches(nearest))


def by_key(entries: Iterable[SaidEntry], nearest: Sequence[Comparison]) -> Verdict:
    same = [Comparison(entry, Similarity(1.0, f"It has the same key, {entry.key!r}.")) for entry in entries]
    return decide(same, nearest)


def enforce(verdict: Verdict, say: Say) -> None:
    if verdict.level in ("repeat", say.block):
        raise Repeated(f"The text was held back. {verdict.reason}", verdict=verdict)


def _rank(match: Comparison) -> tuple[object, ...]:
    """A dismissed entry outranks the others of its level."""
    score = match.similarity.score
    return score >= REPEAT, score >= SIMILAR, match.entry.dismissed is not None, score, match.entry.at


def _as_matches(comparisons: Iterable[Comparison]) -> tuple[Match, ...]:
    return tuple(Match(**vars(entry), score=similarity.score) for entry, similarity in comparisons)


def _reason_for_new(nearest: Sequence[Comparison]) -> str:
    if not nearest:
        return "There is no earlier text to compare it with."
    entry, similarity = nearest[0]
    if similarity.score < SIMILAR:
        return f"No close rewording was found, but a loose one can be missed. {_ADVICE['new']}"
    return (
        f"This {'repeats' if similarity.score >= REPEAT else 'is like'} what was said{_where_and_when(entry)}, which "
        f"does not count under this check's channel, window or key. {_ADVICE['new']}"
    )


def _where_and_when(entry: SaidEntry) -> str:
    where = "" if entry.channel is None else f" in {entry.channel!r}"
    return f"{where} at {entry.at:%Y-%m-%d %H:%M} UTC"


def _reason(level: Level, match: Comparison) -> str:
    entry = match.entry
    opening = "This repeats" if level == "repeat" else "This is like"
    quoted = f"{opening} what was said{_where_and_when(entry)}: {values.excerpt(entry.text)!r}."
    dismissal = "" if entry.dismissed is None else f"A person dismissed that: {values.excerpt(entry.dismissed)!r}."
    return " ".join(filter(None, [quoted, match.similarity.why, dismissal, _ADVICE[level]]))
