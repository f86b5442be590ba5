"""Summaries of runs: how long they live, and how they are kept from bringing back a value that no longer holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from decklog._memory import memories
from decklog._memory.memories import LAST_MOMENT, NEVER, Memory, MemoryRow
from decklog._search import analyser
from decklog._storage import values
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address

WITHHELD = "[Withheld: this gave a value that no longer holds.]"
SENTENCE_BREAK = r"((?<=[.!?])\s+|(?<=[。！？])|\n+)"

_WEEK = 7 * values.DAY
_LONGEST_LIVED = 20  # The latest summary is among these, so a week of frequent runs need not be sorted.
_CHANGES_COMPARED = 200  # For each visible scope. It bounds what a read pays for showing a summary.
_NEGATIONS = frozenset({"no", "not"})  # Stop words to a search, but often all that tells two values apart.


@dataclass(frozen=True)
class _Change:
    """The terms of a key's former value, and of the one it has now, if any."""

    old: frozenset[str]
    new: frozenset[str]

    def is_missed_by(self, sentence: frozenset[str]) -> bool:
        """Whether the sentence is on the topic, with all that is particular to the old value and not the new."""
        lost, gained = self.old - self.new, self.new - self.old
        if not self.old or self.old == self.new or (gained and gained <= sentence):
            return False
        return lost <= sentence and len(self.old & sentence) >= len(self.old) * (0.5 if lost else 1)


def take_turn(tx: Transaction, memory: MemoryRow) -> None:
    """Before a summary is saved: the latest has no expiry, and the one that it follows gets the rest of its week."""
    if memory.kind != "summary" or memory.locked or memory.expires_at != NEVER:
        return
    if not memory.trusted:
        memory.expires_at = min(memory.confirmed_at + _WEEK, LAST_MOMENT)
        return
    condition = "kind = 'summary' AND ended_at IS NULL AND expires_at = ? AND locked = 0 AND id <> ?"
    for other in memories.own(tx, memory.scope, condition, NEVER, memory.id):
        earlier, later = sorted([other, memory], key=lambda summary: summary.confirmed_at)
        earlier.expires_at = min(max(earlier.confirmed_at + _WEEK, later.confirmed_at), LAST_MOMENT)
        memories.TABLE.save(tx, other)


def latest(tx: Transaction, scope: Address) -> Memory | None:
    """The scope's own latest summary. Like work, the account of it belongs to one scope."""
    query = (
        "SELECT seq FROM (SELECT seq, confirmed_at, expires_at FROM decklog_memories WHERE scope = ? "
        "AND kind = 'summary' AND ended_at IS NULL AND expires_at > ? AND trusted = 1 ORDER BY expires_at DESC "
        f"LIMIT {_LONGEST_LIVED}) lasting ORDER BY confirmed_at DESC, expires_at DESC, seq DESC LIMIT 1"
    )
    found = memories.by_seq(tx, scope, [seq for (seq,) in tx.all(query, scope.id, tx.now)])
    return next(iter(without_old_values(tx, scope, found)), None)


def without_old_values(tx: Transaction, scope: Address, found: Sequence[Memory]) -> list[Memory]:
    """The memories, with each sentence of a summary withheld that restates a replaced, retired or expired value."""
    if all(memory.kind != "summary" for memory in found):
        return list(found)
    changes = [change for visible in scope.visible.values() for change in _recent_changes(tx, visible)]
    return [_redacted(memory, changes) if memory.kind == "summary" and changes else memory for memory in found]


def _recent_changes(tx: Transaction, scope: Address) -> list[_Change]:
    query = (
        "SELECT text, (SELECT text FROM decklog_memories live WHERE live.scope = m.scope AND live.slot = m.slot "
        "AND live.ended_at IS NULL AND live.expires_at > ?) FROM decklog_memories m "
        "WHERE scope = ? AND key IS NOT NULL AND COALESCE(ended_at, expires_at) <= ? AND trusted = 1 "
        "AND kind <> 'summary' ORDER BY COALESCE(ended_at, expires_at) DESC LIMIT ?"
    )
    rows = tx.all(query, tx.now, scope.id, tx.now, _CHANGES_COMPARED)
    return [_Change(_meaning(old), _meaning(new or "")) for old, new in rows]


def _redacted(summary: Memory, changes: list[_Change]) -> Memory:
    def shown(sentence: str) -> str:
        meaning = _meaning(sentence)
        return WITHHELD if any(change.is_missed_by(meaning) for change in changes) else sentence

    return replace(summary, text="".join(map(shown, re.split(SENTENCE_BREAK, summary.text))))


def _meaning(text: str) -> frozenset[str]:
    return frozenset(analyser.query_terms(text)) | _NEGATIONS.intersection(analyser.words(text))
