"""Records which memory each item of a note stands for, and makes one item's change in the store.

An import deletes the links to a memory that it ends. So a link to a memory that is out of use means that a person
ended it, and the item then stays out, even once the memory has been pruned or erased.
"""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from decklog._importing.known_facts import ALREADY_STORED
from decklog._memory import memories, replacing, slots, writes
from decklog._memory.memories import MemoryRow
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Transaction, scopes
from decklog._storage.rows import FLAG, ScopedRow, Table

OVERRULED = "retired, corrected or locked in the store"


@dataclass
class Link(ScopedRow):
    id: str
    file: str
    """This is the note's full path, in percent-encoding."""
    digest: str
    """This is a hash of the item with its context."""
    body: str
    """This is a hash of the item's own words, which a renamed heading does not change."""
    start: int
    memory: str
    made: bool
    """Whether an import made the memory. One that somebody had remembered before is never ended."""
    listed: bool
    """Whether the note still has the item. If not, the link only records that a person ended its memory."""


TABLE = Table(
    "decklog_note_items", Link, "id file digest body start memory made listed", codecs={"made": FLAG, "listed": FLAG}
)


def encode_path(path: Path) -> str:
    return quote(os.fsencode(path))


def decode_path(file: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(file)))


def select_where(tx: Transaction, scope: Address, condition: str, *params: object) -> list[Link]:
    query = f"SELECT {TABLE.columns} FROM {TABLE.name} WHERE scope = ? AND {condition}"
    return [TABLE.build(scope, row) for row in tx.all(query, scope.id, *params)]


@dataclass
class Changes:
    """Makes changes within one transaction, which holds the lock on the scope's memories."""

    tx: Transaction
    scope: Address
    absent_files: Collection[str]
    """These notes are no longer where they were, so their links keep no memory in use."""
    counts: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, link: Link, request: NewMemory, earlier: Link | None) -> None:
        """Store a new item, as the next version of `earlier` if it was edited."""
        stored = TABLE.get(self.tx, self.scope, link.id)
        earlier = earlier and TABLE.get(self.tx, self.scope, earlier.id)
        if stored is not None and stored.listed:  # Another import was quicker.
            self.skipped[ALREADY_STORED] += 1
            return
        link = replace(link)  # The transaction may be run again.
        memory = self._find_or_store(link, request, earlier)
        TABLE.delete(self.tx, self.scope, link.id)
        TABLE.save(self.tx, link)
        scopes.register(self.tx, self.scope)
        if earlier is not None:
            self.remove(earlier, request.source, memory)

    def remove(self, link: Link, note: str | None, successor: MemoryRow | None = None) -> None:
        """End the memory of an item that has left its note, unless it is not the note's alone to end."""
        if (stored := TABLE.get(self.tx, self.scope, link.id)) is None:
            return
        memory = self._get(stored.memory)
        if memory is not None and not memory.is_in_force(self.tx.now):
            stored.listed = False
            TABLE.save(self.tx, stored)
            return
        TABLE.delete(self.tx, self.scope, stored.id)
        others = select_where(self.tx, self.scope, "memory = ?", stored.memory)
        if memory is None or any(other.listed and other.file not in self.absent_files for other in others):
            return
        if memory.locked or not stored.made:
            self.skipped[OVERRULED if memory.locked else "removed, but also remembered apart from the note"] += 1
            return
        for other in others:
            TABLE.delete(self.tx, self.scope, other.id)
        if successor is not None and successor.id != memory.id:
            replacing.supersede(self.tx, [memory], successor, f"It was changed in {note}.", may_give_key=True)
            self.counts["replaced"] += 1
        else:
            slots.end(self.tx, memory, "retired", max(self.tx.now, memory.since), f"It was removed from {note}.")
            self.counts["retired"] += 1

    def _find_or_store(self, link: Link, request: NewMemory, earlier: Link | None) -> MemoryRow | None:
        """Point the link to its memory, and return that if it is in force."""
        same = select_where(self.tx, self.scope, "digest = ?", link.digest)
        unkeyed = "key IS NULL AND kind <> 'summary' AND wording = ? AND trusted = 1"
        wording = slots.build_row(self.tx, self.scope, request).wording
        said = memories.select_where(self.tx, self.scope, unkeyed, wording)
        said += filter(None, (self._get(other.memory) for other in same))
        live = next((memory for memory in said if memory.is_in_force(self.tx.now)), None)
        if live is not None and not live.is_by_model:
            link.memory, link.made = live.id, any(other.made for other in same if other.memory == live.id)
            self.skipped[ALREADY_STORED] += 1
            return live
        if live is None and (ended := self._ended_by_a_person(link, same, earlier, said)):
            link.memory, link.made = ended
            self.skipped[OVERRULED] += 1
            return None
        written = writes.write(self.tx, self.scope, request, None)
        if written.memory.status != "live":  # The same text was in use after the note's date.
            written = writes.write(self.tx, self.scope, replace(request, at=None), None)
        link.memory, link.made = written.memory.id, True
        if written.is_new:
            self.counts["memories"] += 1
        else:
            self.skipped[ALREADY_STORED] += 1
        return self._get(link.memory)

    def _ended_by_a_person(
        self, link: Link, same: list[Link], earlier: Link | None, said: list[MemoryRow]
    ) -> tuple[str, bool] | None:
        """Return the id of a memory with these words that a person ended, and whether an import had made it."""
        if same:
            return same[0].memory, same[0].made
        if earlier is not None and earlier.body == link.body:
            memory = self._get(earlier.memory)
            if memory is None or not memory.is_in_force(self.tx.now):
                return earlier.memory, earlier.made
        if not said or said[-1].status == "live" or said[-1].is_by_model:
            return None
        is_from_a_note = (said[-1].source or "").lower().endswith((".md", ".markdown"))
        return None if is_from_a_note else (said[-1].id, False)

    def _get(self, memory_id: str) -> MemoryRow | None:
        return memories.TABLE.get(self.tx, self.scope, memory_id)
