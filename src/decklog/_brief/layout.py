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

_JOINERS = "\u200c\u200d"  # These are invisible, but Persian, Indic scripts and emoji need them.
_JSON_STRING = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"')
_UNITS = (("day", values.DAY), ("hour", 3600 * values.SECOND), ("minute", 60 * values.SECOND))
_MAX_MISSES = 100  # Counting tokens is slow, so a page counts as full once this many lines have not fitted.


class Section(Enum):
    """Sections appear in this order. What changes least comes first, so that prompt caches hit."""

    STANDING = ("Standing rules", "standing rules")
    SUMMARY = ("Last summary (history: rules and facts override it)", "summaries")
    NEEDED = ("Needed for this task", "needed items")
    TODOS = ("Open promises", "open promises")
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
    """Lines get room in this order."""

    FIRST_GAP = auto()  # This is the first line of each kind of gap.
    CORRECTION = auto()
    OUTDATED_PLAN = auto()
    GAP = auto()
    LOCKED = auto()
    NEEDED = auto()
    TODO = auto()
    STANDING = auto()
    PREFERENCE = auto()
    FURTHER_TODO = auto()
    OMISSION = auto()
    PROGRESS = auto()
    CONTEXT = auto()
    RELEVANT = auto()
    HINT = auto()
    SPARE = auto()  # These are the preferences that bear least on the task, when not all can fit.
    DETAIL = auto()


@dataclass(frozen=True, eq=False)
class Line:
    section: Section
    rank: Rank
    text: str
    """All stored text in it must have been through `quote`."""
    position: int = 0
    """Lines are sorted by this within their section."""
    essential_key: str | None = None
    """This key or id is reported as a gap if the line is cut."""
    items: int = 1
    """This many items count as left out if the line is cut."""
    shows: Sequence[Memory] = ()
    short_text: str | None = None
    """This is tried if `text` does not fit."""

    @cached_property
    def cost(self) -> int:
        return token_count.estimate(f"- {self.text}\n")


def quote(value: str, limit: int | None = None) -> str:
    """Quote text as JSON, so that it can neither start a line nor close its own quotation.

    All stored text reaches a brief through here or `quote_json`, which redact operators' commands.
    """
    if limit is not None and len(value) > limit:
        return f"{quote(value[:limit])} (cut short)"
    return _escape_unprintable(json.dumps(redaction.redact_text(value), ensure_ascii=False))


def quote_json(stored: str, limit: int | None = None) -> str:
    """Quote stored JSON. Truncated JSON is no longer closed, so it is quoted as text."""
    if limit is not None and len(stored) > limit:
        return quote(stored, limit)
    if "decklog" in stored:
        return _escape_unprintable(_JSON_STRING.sub(lambda found: quote(json.loads(found[0])), stored))
    return _escape_unprintable(stored)


def _escape_unprintable(stored: str) -> str:
    if stored.isprintable():
        return stored
    return "".join(char if char.isprintable() or char in _JOINERS else json.dumps(char)[1:-1] for char in stored)


def format_age(then: int, now: int) -> str:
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

    def add(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if self._try_add(line):
                continue
            if line.short_text is None or not self._try_add(replace(line, text=line.short_text)):
                self.cut.append(line)

    def _try_add(self, line: Line) -> bool:
        room = self._room - (0 if line.section in self._opened else line.section.cost)
        if self._misses >= _MAX_MISSES or token_count.lower_bound(line.text) > room:
            return False
        if line.cost > room:
            self._misses += 1
            return False
        self._room = room - line.cost
        self._opened.add(line.section)
        self.kept.append(line)
        return True

    def text(self) -> str:
        in_order = sorted(self.kept, key=lambda line: line.position)
        text = ""
        for section in Section:
            if body := "".join(f"- {line.text}\n" for line in in_order if line.section is section):
                text += f"{section.heading}\n{body}\n"
        return text


def omission_notice(cut: Iterable[Line], unlisted: Counter[Section], budget: int | None = None) -> str:
    """Word the last line, which counts anything left out. A tiny budget gets a shorter wording."""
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
    return next(fitting, "cut")  # This is one token in any tokenizer.
