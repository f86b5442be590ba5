"""Notes: a run's own layer of memory, which no other run sees until the run succeeds.

The caller holds the run's lock, which covers its notes.
"""

from dataclasses import dataclass

from decklog._memory import memories, writes
from decklog._memory.writes import NewMemory
from decklog._storage import values
from decklog._storage.database import Row, Transaction
from decklog._storage.listing import Listing, Select
from decklog._storage.scopes import Address
from decklog._trail import events
from decklog.errors import Refused

KINDS = ("note", *memories.KINDS)

_LIVE = "scope = ? AND run = ? AND retired_at IS NULL"


@dataclass(frozen=True)
class Note:
    run: str
    kind: str
    key: str | None
    keep: bool
    trusted: bool
    at: int
    text: str

    @property
    def slot(self) -> str:
        """A later note with the same slot takes this one's place."""
        if self.trusted and self.key is not None:
            return values.digest("key", self.key)
        if self.trusted and self.kind == "summary":
            return "summary"
        return values.digest("text", self.kind, self.key or "", str(self.trusted), self.text)

    @property
    def awaits_promotion(self) -> bool:
        return self.keep if self.kind == "note" else self.kind != "correction"

    def statement(self) -> NewMemory:
        # It keeps the note's date, so that it does not replace what someone else has said since.
        kind = "fact" if self.kind == "note" else self.kind
        at = self.at if self.awaits_promotion and kind != "summary" else None
        return NewMemory(self.text, kind, self.key, run=self.run, trusted=self.trusted, at=at)


def write(
    tx: Transaction, scope: Address, run: str, text: str, *, kind: str, key: str | None, keep: bool, trusted: bool
) -> None:
    """Store a note, unless the run has it already. A correction is durable at once, or refused by a lock."""
    note = Note(
        run=run,
        kind=values.choice(kind, "kind of note", KINDS),
        key=None if key is None else values.name(key, "note's key"),
        keep=values.flag(keep, "keep"),
        trusted=values.flag(trusted, "trusted"),
        at=tx.now,
        text=values.text(text, "note", limit=memories.MAX_TEXT_BYTES),
    )
    for earlier in _live(scope, run).equal("slot", note.slot).newest(tx, _note, None):
        if (earlier.text, earlier.kind) == (note.text, note.kind) and earlier.keep >= note.keep:
            return
        tx.execute(
            f"UPDATE decklog_notes SET retired_at = ? WHERE {_LIVE} AND slot = ?", tx.now, scope.id, run, note.slot
        )
    if note.kind == "correction":
        writes.remember(tx, scope, note.statement())
    tx.insert(
        "decklog_notes (scope, run, slot, kind, key, keep, trusted, at, text)",
        [(scope.id, run, note.slot, note.kind, note.key, int(note.keep), int(note.trusted), note.at, note.text)],
    )
    events.record(tx, scope, "note.written", None, run=run)


def set_summary(tx: Transaction, scope: Address, run: str, text: str) -> None:
    summary = values.text(text, "summary", limit=memories.MAX_TEXT_BYTES)
    write(tx, scope, run, summary, kind="summary", key=None, keep=False, trusted=True)


def promote(tx: Transaction, scope: Address, run: str, default_summary: str) -> None:
    """As the run succeeds: promote what it meant to keep, write its summary, and retire its notes."""
    written = _live(scope, run).newest(tx, _note, None)
    summarised = False
    for note in written:
        if note.awaits_promotion and _promote(tx, scope, note):
            summarised = summarised or (note.kind == "summary" and note.trusted)
    if not summarised:
        writes.remember(tx, scope, NewMemory(default_summary, "summary", run=run))
    if written:
        tx.execute(f"UPDATE decklog_notes SET retired_at = ? WHERE {_LIVE}", tx.now, scope.id, run)


def working(tx: Transaction, scope: Address, run: str, limit: int) -> Listing[Note]:
    """The notes for the run's brief. Its corrections are there already, among the memories."""
    return _live(scope, run).where("trusted = 1 AND kind <> 'correction'").newest(tx, _note, limit)


def is_overruled(tx: Transaction, scope: Address, note: Note) -> bool:
    """Whether a locked memory says otherwise under the note's key."""
    return note.key is not None and writes.lock_against(tx, scope, note.statement()) is not None


def _promote(tx: Transaction, scope: Address, note: Note) -> bool:
    try:
        writes.remember(tx, scope, note.statement())
    except Refused:
        events.record(tx, scope, "note.overruled", None, run=note.run, cause="locked")
        return False
    return True


def _live(scope: Address, run: str) -> Select:
    return Select("run, kind, key, keep, trusted, at, text", "decklog_notes").where(_LIVE, scope.id, run)


def _note(row: Row) -> Note:
    run, kind, key, keep, trusted, at, text = row
    return Note(run, kind, key, bool(keep), bool(trusted), at, text)
