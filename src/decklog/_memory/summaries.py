"""Decides when run summaries expire, and keeps them from repeating outdated values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from decklog._memory import memories
from decklog._memory.memories import MAX_TIMESTAMP, NEVER, Memory, MemoryRow
from decklog._search import analyser
from decklog._storage import Address, Transaction, values

WITHHELD = "[Withheld: this gave a value that no longer holds.]"
SENTENCE_BREAK = r"((?<=[.!?])\s+|(?<=[。！？])|\n+)"

_WEEK = 7 * values.DAY
_LATEST_CANDIDATES = 20  # The latest summary is among those that expire last, so only these are sorted.
_MAX_CHANGES = 200  # This limit for each visible scope bounds the cost of showing a summary.
_LASTING = "kind = 'summary' AND ended_at IS NULL AND expires_at = ? AND locked = 0"
_NEGATIONS = frozenset({"no", "not"})  # Search ignores these, but they often tell two values apart.


@dataclass(frozen=True)
class _Change:
    """Holds the terms of a key's former value and of its current one, if any."""

    old: frozenset[str]
    new: frozenset[str]

    def outdates(self, sentence: frozenset[str]) -> bool:
        """A sentence is outdated if it is on the topic and has the old value's distinctive terms, not the new."""
        lost, gained = self.old - self.new, self.new - self.old
        if not self.old or self.old == self.new or (gained and gained <= sentence):
            return False
        return lost <= sentence and len(self.old & sentence) >= len(self.old) * (0.5 if lost else 1)


def prefetch_expiry(tx: Transaction, scope: Address) -> None:
    """Have what `set_expiry` reads fetched with the next query."""
    memories.prefetch_where(tx, scope, _LASTING, NEVER)


def set_expiry(tx: Transaction, memory: MemoryRow) -> None:
    """Call this before saving a memory. The latest summary never expires, and earlier ones last a week."""
    if memory.kind != "summary" or memory.locked or memory.expires_at != NEVER:
        return
    if not memory.trusted:
        memory.expires_at = min(memory.confirmed_at + _WEEK, MAX_TIMESTAMP)
        return
    for other in memories.select_where(tx, memory.scope, _LASTING, NEVER):
        if other.id == memory.id:
            continue
        earlier, later = sorted([other, memory], key=lambda summary: summary.confirmed_at)
        earlier.expires_at = min(max(earlier.confirmed_at + _WEEK, later.confirmed_at), MAX_TIMESTAMP)
        memories.TABLE.save(tx, other)


def latest(tx: Transaction, scope: Address) -> Memory | None:
    """Return the scope's own latest summary, since work is not shared between scopes."""
    query = (
        "SELECT seq FROM (SELECT seq, confirmed_at, expires_at FROM decklog_memories WHERE scope = ? "
        "AND kind = 'summary' AND ended_at IS NULL AND expires_at > ? AND trusted = 1 ORDER BY expires_at DESC "
        f"LIMIT {_LATEST_CANDIDATES}) lasting ORDER BY confirmed_at DESC, expires_at DESC, seq DESC LIMIT 1"
    )
    found = memories.by_seq(tx, scope, [seq for (seq,) in tx.all(query, scope.id, tx.now)])
    return next(iter(redact_outdated(tx, scope, found)), None)


def redact_outdated(tx: Transaction, scope: Address, found: Sequence[Memory]) -> list[Memory]:
    """Withhold each sentence of a summary that restates a replaced, retired or expired value."""
    if all(memory.kind != "summary" for memory in found):
        return list(found)
    changes = [change for visible in scope.visible.values() for change in _recent_changes(tx, visible)]
    return [_redact_summary(memory, changes) if memory.kind == "summary" and changes else memory for memory in found]


def _recent_changes(tx: Transaction, scope: Address) -> list[_Change]:
    query = (
        "SELECT text, (SELECT text FROM decklog_memories live WHERE live.scope = m.scope AND live.slot = m.slot "
        "AND live.ended_at IS NULL AND live.expires_at > ?) FROM decklog_memories m "
        "WHERE scope = ? AND key IS NOT NULL AND COALESCE(ended_at, expires_at) <= ? AND trusted = 1 "
        "AND kind <> 'summary' ORDER BY COALESCE(ended_at, expires_at) DESC LIMIT ?"
    )
    rows = tx.all(query, tx.now, scope.id, tx.now, _MAX_CHANGES)
    return [_Change(_terms(old), _terms(new or "")) for old, new in rows]


def _redact_summary(summary: Memory, changes: list[_Change]) -> Memory:
    def redact(sentence: str) -> str:
        terms = _terms(sentence)
        return WITHHELD if any(change.outdates(terms) for change in changes) else sentence

    return replace(summary, text="".join(map(redact, re.split(SENTENCE_BREAK, summary.text))))


def _terms(text: str) -> frozenset[str]:
    return frozenset(analyser.query_terms(text)) | _NEGATIONS.intersection(analyser.words(text))
