"""Fits the lines of a brief into its budget, and states what was cut."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from decklog._briefing import tokens

_JOINERS = "\u200c\u200d"  # Invisible, but part of the spelling of Persian, Indic scripts and emoji.


class Section(Enum):
    """In the order shown: what changes least comes first, so that prompt caches hit."""

    STANDING = ("Standing rules", "standing rules")
    SUMMARY = ("Last summary (history: rules and facts override it)", "summaries")
    NEEDED = ("Needed for this task", "needed items")
    RELEVANT = ("May be relevant", "related memories")
    RUN = ("This run so far", "items of this run")
    GAPS = ("Gaps in this picture", "gaps")

    def __init__(self, title: str, plural: str) -> None:
        self.heading = f"## {title}"
        self.plural = plural


@dataclass(frozen=True, eq=False)
class Line:
    section: Section
    text: str
    """One line, in which all stored text has been through `quote`."""
    place: int = 0
    """Its position in its section. Equal ones keep their order."""
    essential: str | None = None
    """The key or id to report as a gap if the line does not fit."""

    @cached_property
    def cost(self) -> int:
        return tokens.estimate(f"- {self.text}\n")


def quote(value: object, limit: int | None = None) -> str:
    """A value as JSON on one line, so that stored text can neither start a line nor close its own quotation."""
    if isinstance(value, str) and limit is not None and len(value) > limit:
        return f"{quote(value[:limit])} (cut short)"
    encoded = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str) and limit is not None and len(encoded) > limit:
        return quote(encoded, limit)
    if encoded.isprintable():
        return encoded
    return "".join(char if char.isprintable() or char in _JOINERS else json.dumps(char)[1:-1] for char in encoded)


def fit(lines: Sequence[Line], unlisted: Counter[Section], budget: int) -> tuple[str, list[Line]]:
    """The text, and the lines left out of it. `lines` come most important first; `unlisted` counts further ones."""
    kept = _take(lines, budget)
    if len(kept) == len(lines) and not +unlisted:
        return _render(kept), []
    # Room is kept for the notice at its longest, as it would read if everything were cut.
    longest = _notice(unlisted + Counter(line.section for line in lines))
    kept = _take(lines, budget - tokens.estimate(longest))
    shown = set(kept)
    cut = [line for line in lines if line not in shown]
    notice = _notice(unlisted + Counter(line.section for line in cut))
    if tokens.estimate(notice) > budget:
        shorter = (f"Budget too small: {len(cut) + unlisted.total()} items left out.", "Budget too small.", "cut")
        notice = next(text for text in shorter if tokens.estimate(text) <= budget)
    return _render(kept) + notice, cut


def _take(lines: Iterable[Line], room: int) -> list[Line]:
    kept: list[Line] = []
    opened: set[Section] = set()
    for line in lines:
        cost = line.cost + (0 if line.section in opened else tokens.estimate(f"{line.section.heading}\n\n"))
        if cost <= room:
            room -= cost
            kept.append(line)
            opened.add(line.section)
    return kept


def _render(lines: Sequence[Line]) -> str:
    in_order = sorted(lines, key=lambda line: line.place)
    text = ""
    for section in Section:
        if body := "".join(f"- {line.text}\n" for line in in_order if line.section is section):
            text += f"{section.heading}\n{body}\n"
    return text


def _notice(cut: Counter[Section]) -> str:
    counts = ", ".join(f"{cut[section]} {section.plural}" for section in Section if cut[section])
    return f"Left out for lack of room: {counts}."
