"""Fits the lines of a brief into its budget, and states what was cut."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from functools import cached_property

from decklog._brief import redaction, token_count
from decklog._memory.memories import Memory
from decklog._storage import values

_JOINERS = "\u200c\u200d"  # Invisible, but part of the spelling of Persian, Indic scripts and emoji.
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_UNITS = (("day", values.DAY), ("hour", 3600 * values.SECOND), ("minute", 60 * values.SECOND))
_MISSES = 100  # Once this many lines have not fitted, the room is as good as full. Counting tokens takes time.


class Section(Enum):
    """In the order shown: what changes least comes first, so that prompt caches hit."""

    STANDING = ("Standing rules", "standing rules")
    SUMMARY = ("Last summary (history: rules and facts override it)", "summaries")
    NEEDED = ("Needed for this task", "needed items")
    RELEVANT = ("May be relevant", "related memories")
    NEWS = ("What has changed", "changes")
    OTHERS = ("Other work", "items of other work")
    RUN = ("This run so far", "items of this run")
    GAPS = ("Gaps in this picture", "gaps")
    MORE = ("More", "")

    def __init__(self, title: str, plural: str) -> None:
        self.heading = f"## {title}"
        self.plural = plural

    @cached_property
    def cost(self) -> int:
        return token_count.estimate(f"{self.heading}\n\n")


class Rank(IntEnum):
    """The order in which lines get room."""

    FIRST_GAP = auto()  # Of each kind.
    CORRECTION = auto()
    OVERTAKEN_PLAN = auto()
    GAP = auto()
    LOCKED = auto()
    NEEDED = auto()
    STANDING = auto()
    OMISSION = auto()
    PROGRESS = auto()
    CONTEXT = auto()
    RELEVANT = auto()
    HINT = auto()
    DETAIL = auto()


@dataclass(frozen=True, eq=False)
class Line:
    section: Section
    rank: Rank
    text: str
    """One line, in which all stored text has been through `quote`."""
    place: int = 0
    """Its position in its section. Equal ones keep their order."""
    essential: str | None = None
    """The key or id to report as a gap if the line does not fit."""
    items: int = 1
    """How many things are left out with it."""
    shows: Sequence[Memory] = ()
    terse: str | None = None
    """What to say instead, if the text does not fit."""

    @cached_property
    def cost(self) -> int:
        return token_count.estimate(f"- {self.text}\n")


def quote(value: str, limit: int | None = None) -> str:
    """Text as JSON on one line, so that it can neither start a line nor close its own quotation.

    All stored text reaches a brief through here or `quote_json`, which leave out any operator's command.
    """
    if limit is not None and len(value) > limit:
        return f"{quote(value[:limit])} (cut short)"
    return _printable(json.dumps(redaction.text(value), ensure_ascii=False))


def quote_json(stored: str, limit: int | None = None) -> str:
    """As `quote`, for a value as it is stored. One that is cut is no longer closed, so it is quoted as text."""
    if limit is not None and len(stored) > limit:
        return quote(stored, limit)
    if "decklog" in stored:
        return _printable(_JSON_STRING.sub(lambda found: quote(json.loads(found[0])), stored))
    return _printable(stored)


def _printable(stored: str) -> str:
    if stored.isprintable():
        return stored
    return "".join(char if char.isprintable() or char in _JOINERS else json.dumps(char)[1:-1] for char in stored)


def age(then: int, now: int) -> str:
    for unit, length in _UNITS:
        if (count := (now - then) // length) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


class Page:
    """Takes lines, the most important first, for as long as they fit."""

    def __init__(self, room: int) -> None:
        self.kept: list[Line] = []
        self.cut: list[Line] = []
        self._room = room
        self._misses = 0
        self._opened: set[Section] = set()

    def offer(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if not (self._take(line) or (line.terse is not None and self._take(replace(line, text=line.terse)))):
                self.cut.append(line)

    def _take(self, line: Line) -> bool:
        room = self._room - (0 if line.section in self._opened else line.section.cost)
        if self._misses >= _MISSES or token_count.at_least(line.text) > room:
            return False
        if line.cost > room:
            self._misses += 1
            return False
        self._room = room - line.cost
        self._opened.add(line.section)
        self.kept.append(line)
        return True

    def text(self) -> str:
        in_order = sorted(self.kept, key=lambda line: line.place)
        text = ""
        for section in Section:
            if body := "".join(f"- {line.text}\n" for line in in_order if line.section is section):
                text += f"{section.heading}\n{body}\n"
        return text


def notice(cut: Iterable[Line], unlisted: Counter[Section], budget: int | None = None) -> str:
    """The last line, which counts what is not shown. It is blank if nothing is, and terse if the budget is tiny."""
    counts = unlisted.copy()
    for line in cut:
        counts[line.section] += line.items
    if not counts.total():
        return ""
    named = ", ".join(f"{counts[section]} {section.plural}" for section in Section if counts[section])
    wordings = [f"Left out for lack of room: {named}.", f"Budget too small: {counts.total()} items left out."]
    fitting = (
        text for text in [*wordings, "Budget too small."] if budget is None or token_count.estimate(text) <= budget
    )
    return next(fitting, "cut")  # One token in any tokenizer.
