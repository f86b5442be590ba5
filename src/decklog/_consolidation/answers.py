"""Reads a model's answer, and checks each change in it against what the model was shown."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo

from decklog._consolidation.backlog import MEMORY_CHARACTERS, Item
from decklog._history.messages import Message
from decklog._memory import checks, memories
from decklog._memory.changes import MemoryChange
from decklog._memory.memories import Memory
from decklog._search import analyser
from decklog._storage import Address, values, zones
from decklog.errors import InvalidInput, Refused

MAX_CHARACTERS, MAX_CHANGES = 1_000_000, 200

_KINDS = tuple(kind for kind in memories.KINDS if kind != "summary")
_MIN_QUOTE_BYTES = 10  # This is two short words, or four Chinese characters.
_KEPT_QUOTE_CHARACTERS = 1000
_OPENING = re.compile(r"(?im)(?:^|```(?:json)?)[ \t]*\{")
_FENCED = re.compile(r"(?ms)^[ \t]*```\w*[ \t]*\r?$(.*?)(?:^[ \t]*```|\Z)")
_SAME_MARKS = str.maketrans("‘’“”", "''\"\"")


class Unreadable(Exception):
    """The answer as a whole is of no use."""


@dataclass(frozen=True)
class Proposal:
    """A change that is well formed, and rests on what was shown."""

    text: str | None
    kind: str
    targets: Sequence[Memory]
    until: int | None
    due: int | None
    quote: str
    source: Item


def read(answer: object) -> list[object]:
    """Return the changes. The JSON may stand in a fence, or on lines of its own between words."""
    if not isinstance(answer, str):
        raise Unreadable(f"`llm` returned {type(answer).__name__}, and must return the model's answer as text.")
    if len(answer) > MAX_CHARACTERS:
        raise Unreadable(f"The model's answer has more than {MAX_CHARACTERS:,} characters.")
    text = answer.removeprefix("\ufeff").strip()
    if text.startswith("<think>"):  # Local reasoning models print their drafts first.
        text = text.partition("</think>")[2]
    opening, fenced = _OPENING.search(text), _FENCED.findall(text)
    candidates = [text[opening.end() - 1 : text.rfind("}") + 1]] if opening else []
    for candidate in candidates + (fenced if len(fenced) == 1 else []):
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(candidate), dict) and isinstance(changes := found.get("changes"), list):
                if len(changes) > MAX_CHANGES:
                    raise Unreadable(f"The model's answer has more than {MAX_CHANGES} changes.")
                return changes
    raise Unreadable(f"The model's answer is not one JSON object with a list of `changes`: {values.excerpt(text)!r}.")


def check(change: object, scope: Address, shown: Sequence[Item], zone: tzinfo) -> Proposal:
    """Raises `InvalidInput` or `Refused` with the reason why the change does not count."""
    if not isinstance(change, dict) or "text" not in change or "quote" not in change:
        raise InvalidInput("A change must be an object with `text` and `quote`.")
    text = change["text"]
    if text is not None:
        text = values.check_text(text, "text", limit=memories.MAX_TEXT_BYTES).strip()
        if len(text) > MEMORY_CHARACTERS:
            raise InvalidInput(f"The text has more than {MEMORY_CHARACTERS:,} characters.")
    targets = _find_targets(checks.memory_ids(change.get("replaces")), scope, shown)
    if text is None and not targets:
        raise InvalidInput("The change has no text, and names no memory to retire.")
    quote, source = _find_source(change["quote"], text, shown)
    if isinstance(source.record, Memory) and source.record.by_model and not (source.record.origin or targets):
        raise Refused("The quote stands only in a memory that the agent wrote itself.")
    kind = change.get("kind") if text is not None else None
    kind = kind.strip().lower() if isinstance(kind, str) else kind
    kind = values.check_choice(kind or (targets[0].kind if targets else "fact"), "kind of memory", _KINDS)
    until = zones.last_moment(change["until"], "until", zone) if change.get("until") else None
    due = zones.first_moment(change["due"], "due", zone) if change.get("due") and kind == "todo" else None
    return Proposal(text, kind, targets, until, due, quote, source)


def as_refused(change: object, reason: str) -> MemoryChange:
    """Describe a change however malformed it is."""
    fields = change if isinstance(change, dict) else {}
    text, quote, ids = fields.get("text"), fields.get("quote"), fields.get("replaces")
    return MemoryChange(
        values.excerpt(text, MEMORY_CHARACTERS) if isinstance(text, str) else None,
        values.excerpt(quote, _KEPT_QUOTE_CHARACTERS) if isinstance(quote, str) else "",
        tuple(values.excerpt(each) for each in (ids if isinstance(ids, list) else [ids]) if isinstance(each, str)),
        reason=reason,
    )


def is_trusted(record: Message | Memory) -> bool:
    return record.trusted if isinstance(record, Memory) else not record.by_model


def _find_targets(ids: Sequence[str], scope: Address, shown: Sequence[Item]) -> list[Memory]:
    by_id = {item.record.id: item.record for item in shown if isinstance(item.record, Memory)}
    for memory_id in ids:
        if memory_id not in by_id:
            raise Refused(f"The model was shown no memory with the id {values.excerpt(memory_id, 60)!r}.")
        if by_id[memory_id].subject != scope.subject:
            raise Refused(f"Memory {memory_id} belongs to the whole agent, and a subject changes only its own.")
    return [by_id[memory_id] for memory_id in ids]


def _find_source(given: object, text: str | None, shown: Sequence[Item]) -> tuple[str, Item]:
    """Return the quote as its source spells it. Only spacing and the shape of quotation marks may differ."""
    quote = " ".join(values.check_text(given, "quote", limit=memories.MAX_TEXT_BYTES).split()).translate(_SAME_MARKS)
    # A bare name can be a whole answer, so a short quote counts if the text repeats it.
    is_short = len(quote.encode()) < _MIN_QUOTE_BYTES and quote.strip(".!").casefold() not in (text or "").casefold()
    if is_short or not any(len(term.encode()) > 1 for term in analyser.terms(quote)):
        raise Refused("The quote is too short to show anything.")
    words = r"\s+".join(map(re.escape, quote.split(" ")))
    inside_word = r"(?<=[A-Za-z0-9])[A-Za-z0-9]"
    pattern = re.compile(f"(?!{inside_word}){words}(?!{inside_word})")
    found = [(match, item) for item in shown if (match := pattern.search(item.text.translate(_SAME_MARKS)))]
    if not found:
        raise Refused("The quote does not stand word for word in any message or memory that the model was shown.")
    match, source = max(found, key=lambda each: _standing(each[1]))
    if source.is_reply:
        raise Refused("The quote stands only in the agent's own words.")
    return source.text[match.start() : match.end()][:_KEPT_QUOTE_CHARACTERS], source


def _standing(item: Item) -> tuple[bool, bool, bool, bool, datetime]:
    """Of several sources, the best is a person's own message, and of equals the latest."""
    record = item.record
    return not item.is_reply, is_trusted(record), not record.by_model, isinstance(record, Message), record.at
