"""The copies that decklog keeps of a memory or a message. `PLACES` lists every column that can hold one."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache, partial

from decklog._erasure import deleting, quotes
from decklog._erasure.quotes import Sought
from decklog._memory import recall
from decklog._search import index
from decklog._storage import batches, scopes
from decklog._storage.database import Database, Row, Transaction
from decklog._storage.scopes import Address
from decklog._trail import events

Scrub = Callable[[str], str]


def _in_text(scrub: Scrub, text: str) -> str:
    return scrub(text)


def _before_command(scrub: Scrub, message: str) -> str:
    """An alert ends with the command that settles it, which must go on naming the right key."""
    problem, mark, command = message.rpartition(": decklog ")
    return scrub(problem) + mark + command if mark else scrub(message)


def _in_field(position: int, scrub: Scrub, encoded: str) -> str:
    """One field of each entry of a JSON list. The others stay, since a denial is known by its arguments."""
    entries = json.loads(encoded)
    scrubbed = [[*each[:position], each[position] and scrub(each[position]), *each[position + 1 :]] for each in entries]
    return encoded if scrubbed == entries else json.dumps(scrubbed, ensure_ascii=False)


@dataclass(frozen=True)
class Place:
    table: str
    column: str
    condition: str = "TRUE"
    retold: bool = False
    """Whether an agent writes here in its own words, so that a rewording counts as a copy."""
    apply: Callable[[Scrub, str], str] = _in_text

    @property
    def filled(self) -> str:
        return f"scope = ? AND {self.column} IS NOT NULL AND {self.condition}"


_MEMORIES, _NOTES = "decklog_memories", "decklog_notes"

PLACES = (
    Place(_MEMORIES, "text", "kind = 'summary'", retold=True),
    Place(_MEMORIES, "text", "kind <> 'summary' AND run IS NOT NULL"),  # These were made from notes.
    Place(_NOTES, "text", retold=True),
    Place("decklog_events", "reason"),
    Place("decklog_runs", "reason"),
    Place("decklog_runs", "error"),
    Place("decklog_runs", "errors", apply=partial(_in_field, 2)),
    Place("decklog_effects", "reason"),
    Place("decklog_effects", "error"),
    Place("decklog_effects", "denials", "denials <> '[]'", apply=partial(_in_field, 1)),
    Place("decklog_alerts", "message", apply=_before_command),
    Place("decklog_said", "dismissed"),
    Place("decklog_briefs", "text"),
    Place("decklog_briefs", "gaps", "gap_count > 0", apply=partial(_in_field, 2)),
)

# Enough of a row to tell what showed it, and whether it stands under a key of its own.
_DESCRIBED_BY = {_MEMORIES: "id, key, kind", _NOTES: "run, key, kind"}


@dataclass
class Shown:
    """What no past brief may go on showing."""

    ids: set[str] = field(default_factory=set)
    """Of memories."""
    keys: set[str] = field(default_factory=set)
    runs: set[tuple[str, str]] = field(default_factory=set)
    """The scope and key of each run whose notes held the text."""


def family(database: Database, owner: Address) -> list[Address]:
    """The owner's scope and those below it."""
    return [scope for scope in database.read(lambda tx: scopes.list_scopes(tx, owner.agent)) if owner in scope.lineage]


def remove_quotes(
    database: Database, owner: Address, sought: Sought, shown: Shown, *, sparing: Collection[str] = ()
) -> None:
    """Take the quotes out of the owner's family, and blank the briefs that showed any.

    The memories in `shown` are left for the caller to delete. `sparing` holds texts that are known to be no copies.
    """
    scrubber, originals = _Scrubber(sought, sparing), set(shown.ids)
    found: list[tuple[Address, Place, list[int]]] = []
    for scope in family(database, owner):
        for place in PLACES:
            pages = batches.pages(database, _columns(place), place.table, place.filled, scope.id)
            rows = [row for page in pages for row in page if scrubber.outcome(place, row) != row[1]]
            if place.table == _MEMORIES:
                rows = [row for row in rows if row[2] not in originals]
                shown.ids.update(row[2] for row in rows)
            elif place.table == _NOTES:
                shown.runs.update((scope.id, row[2]) for row in rows)
            found.append((scope, place, [row[0] for row in rows]))
    blank_briefs(database, owner, shown)  # First, since a second try would no longer find what led to them.
    found.sort(key=lambda each: each[1].table == _NOTES)  # Last, since a note may be the only original.
    for scope, place, seqs in found:
        for batch in batches.in_batches(seqs):
            batches.write(database, partial(_rewrite, scrubber, scope, place, batch))


def blank_briefs(database: Database, owner: Address, shown: Shown, *, sparing: Collection[str] = ()) -> None:
    """Any agent may name another in `reads`, so every scope that could have seen the owner's memory is searched."""
    for scope in database.read(scopes.list_scopes):
        if owner.subject in (None, scope.subject) and scope.id not in sparing:
            keys = shown.keys if owner in scope.lineage else set()
            columns = "run, shown, gaps, text IS NOT NULL"
            for page in batches.pages(database, columns, "decklog_briefs", "scope = ?", scope.id):
                blanked = []
                for seq, run, ids, encoded, has_text in page:
                    gaps = json.loads(encoded)
                    kept = [gap for gap in gaps if gap[1] not in keys and gap[1] not in shown.ids]
                    showed = (scope.id, run) in shown.runs or not shown.ids.isdisjoint(json.loads(ids))
                    if kept != gaps or (has_text and showed):
                        blanked.append((json.dumps(kept, ensure_ascii=False), seq, scope.id))
                if blanked:
                    batches.write(database, partial(_blank, blanked))


class _Scrubber:
    def __init__(self, sought: Sought, sparing: Collection[str]) -> None:
        self._sought = sought
        self._retold = sought.retold.removed_from
        # Every event of a run repeats its reason.
        self._exact = lru_cache(maxsize=256)(lambda text: text if text in sparing else sought.exact.removed_from(text))

    def outcome(self, place: Place, row: Row) -> str | None:
        """What the row's text becomes. `None` for a note or a memory that is nothing but a copy, and so is deleted."""
        text: str = row[1]
        scrubbed = place.apply(self._retold if place.retold else self._exact, text)
        if place.table not in _DESCRIBED_BY or row[4] == "summary":
            return scrubbed
        if text not in self._sought.whole and (scrubbed == text or not quotes.is_nothing_but_erased(scrubbed)):
            return scrubbed
        # Two keys can have the same short value, such as a city, without one being a copy of the other.
        has_its_own_key = row[3] is not None and row[3] not in self._sought.keys
        return text if has_its_own_key and len(text) <= quotes.TOO_SHORT_TO_OWN else None


def _columns(place: Place) -> str:
    return ", ".join(filter(None, [place.column, _DESCRIBED_BY.get(place.table)]))


def _blank(rows: list[tuple[str, int, str]], tx: Transaction) -> None:
    for row in rows:
        tx.execute("UPDATE decklog_briefs SET text = NULL, shown = '[]', gaps = ? WHERE seq = ? AND scope = ?", *row)


def _rewrite(scrubber: _Scrubber, scope: Address, place: Place, seqs: list[int], tx: Transaction) -> None:
    """The rows are read again under the lock, since an effect may have had another denial by now."""
    tx.lock_scope(scope.id)
    query = f"SELECT seq, {_columns(place)} FROM {place.table} WHERE {batches.among(seqs, place.filled)}"
    rewritten, emptied = [], []
    for row in tx.all(query, scope.id):
        if (text := scrubber.outcome(place, row)) is None:
            emptied.append(row)
        elif text != row[1]:
            tx.execute(f"UPDATE {place.table} SET {place.column} = ? WHERE seq = ?", text, row[0])
            rewritten.append(row[0])
    gone = [row[0] for row in emptied]
    if place.table == _NOTES:
        tx.execute(f"DELETE FROM {_NOTES} WHERE seq IN ({index.numbers(gone)})")
    elif place.table == _MEMORIES:
        deleting.delete_memories(tx, scope, "TRUE", seqs=gone)
        for row in emptied:
            events.record(tx, scope, "memory.erased", row[2], cause="copy")
        _index_again(tx, scope, rewritten)


def _index_again(tx: Transaction, scope: Address, seqs: list[int]) -> None:
    index.erase(tx, recall.CORPUS, scope, seqs)
    if live := recall.CORPUS.read(tx, scope, f"seq IN ({index.numbers(seqs)})"):
        index.add(tx, recall.CORPUS, scope, {seq: index.prepare(document) for seq, document in live})
