"""Verdicts: what a check found, in words that a model can act on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from decklog._repetition.said import SaidEntry, Say
from decklog._storage import values
from decklog.errors import Repeated

Level: TypeAlias = Literal["new", "similar", "repeat"]

REPEAT, SIMILAR = 0.8, 0.4
"""The score at which each level begins."""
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
    """From 0 to 1. Higher is more surely a repeat."""
    reason: str
    matches: tuple[Match, ...]
    """The closest first. Empty if the level is `new`."""
    degraded: bool
    """The model, the index or the judge was missing, so a rewording may have gone unseen. `reason` says which."""


class Similarity(NamedTuple):
    score: float
    why: str = ""
    doubted: bool = False
    """It would be a repeat, but for a sign that the claims differ."""
    firm: bool = False
    """The numbers or the roles differ, which a judge easily overlooks."""


class Comparison(NamedTuple):
    entry: SaidEntry
    likeness: Similarity


def level_of(score: float) -> Level:
    return "repeat" if score >= REPEAT else "similar" if score >= SIMILAR else "new"


def ranked(findings: Iterable[Comparison]) -> list[Comparison]:
    """The closest first, but a dismissal before any other of its level."""

    def rank(found: Comparison) -> tuple[object, ...]:
        score = found.likeness.score
        return score >= REPEAT, score >= SIMILAR, found.entry.dismissed is not None, score, found.entry.at

    return sorted(findings, key=rank, reverse=True)


def of(findings: Sequence[Comparison], gaps: Sequence[str] = ()) -> Verdict:
    score = max((found.likeness.score for found in findings), default=0.0)
    close = [found for found in ranked(findings) if found.likeness.score >= SIMILAR][:MATCHES]
    level = level_of(score)
    reason = _reason(level, close[0]) if close else "Nothing like this has been said."
    if gaps:
        reason += f" This check is degraded. {' '.join(gaps)}"
    matches = tuple(Match(**vars(entry), score=likeness.score) for entry, likeness in close)
    return Verdict(level, score, reason, matches, bool(gaps))


def by_key(entries: Iterable[SaidEntry]) -> Verdict:
    return of([Comparison(entry, Similarity(1.0, f"It has the same key, {entry.key!r}.")) for entry in entries])


def enforce(verdict: Verdict, say: Say) -> None:
    if verdict.level in ("repeat", say.block):
        raise Repeated(f"The text was held back. {verdict.reason}", verdict=verdict)


def _reason(level: Level, found: Comparison) -> str:
    entry = found.entry
    where = "" if entry.channel is None else f" in {entry.channel!r}"
    opening = "This repeats" if level == "repeat" else "This is like"
    quoted = f"{opening} what was said{where} at {entry.at:%Y-%m-%d %H:%M} UTC: {values.excerpt(entry.text)!r}."
    dismissal = "" if entry.dismissed is None else f"A person dismissed that: {values.excerpt(entry.dismissed)!r}."
    return " ".join(filter(None, [quoted, found.likeness.why, dismissal, _ADVICE[level]]))
