"""Stores a run's notes, which no other run sees until it succeeds. The caller must hold the run's lock."""

from dataclasses import dataclass
from datetime import UTC, tzinfo

from decklog._memory import checks, memories, recall, slots, writes
from decklog._memory.memories import MODEL_SOURCE
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Listing, Row, Select, Transaction, values
from decklog._trail import events
from decklog.errors import Refused

KINDS = ("note", *memories.KINDS)

_LIVE = "scope = ? AND run = ? AND retired_at IS NULL"
_COLUMNS = "run, kind, key, keep, trusted, at, text, ttl, due_at, by_model"
_ALL_LIVE = f"SELECT {_COLUMNS} FROM decklog_notes WHERE {_LIVE} ORDER BY +seq"


@dataclass(frozen=True)
class Note:
    run: str
    kind: str
    key: str | None
    keep: bool
    trusted: bool
    at: int
    text: str
    ttl: int | None = None
    due: int | None = None
    by_model: bool = False

    @property
    def expires_at(self) -> int:
        return memories.NEVER if self.ttl is None else min(self.at + self.ttl, memories.MAX_TIMESTAMP)

    def has_expired(self, now: int) -> bool:
        return self.expires_at <= now

    @property
    def slot(self) -> str:
        """A later note with the same slot replaces this one."""
        if self.trusted and self.key is not None:
            return values.digest("key", self.key)
        if self.trusted and self.kind == "summary":
            return "summary"
        return values.digest("text", self.kind, self.key or "", str(self.trusted), self.text)

    @property
    def awaits_promotion(self) -> bool:
        return self.keep if self.kind == "note" else self.kind != "correction"

    def to_memory(self) -> NewMemory:
        # Keeping the note's date stops it from replacing anything newer.
        kind = "fact" if self.kind == "note" else self.kind
        at = self.at if self.awaits_promotion and kind != "summary" else None
        return NewMemory(
            self.text,
            kind,
            self.key,
            run=self.run,
            source=MODEL_SOURCE if self.by_model else None,
            trusted=self.trusted,
            at=at,
            ttl=self.ttl,
            due=self.due,
            by_model=self.by_model,
        )


def write(
    tx: Transaction,
    scope: Address,
    run: str,
    text: str,
    *,
    kind: str,
    key: str | None,
    keep: bool,
    trusted: bool,
    ttl: object = None,
    due: object = None,
    zone: tzinfo = UTC,
    by_model: bool = False,
) -> None:
    """Store a note, unless the run has it already. A correction is durable at once, or refused by a lock."""
    note = Note(
        run=run,
        kind=values.check_choice(kind, "kind of note", KINDS),
        key=None if key is None else values.check_name(key, "note's key"),
        keep=values.check_flag(keep, "keep"),
        trusted=values.check_flag(trusted, "trusted"),
        at=tx.now,
        text=values.check_text(text, "note", limit=memories.MAX_TEXT_BYTES),
        ttl=None if ttl is None else values.parse_duration(ttl, "ttl"),
        due=checks.parse_due(due, kind, zone),
        by_model=by_model,
    )
    for earlier in _select_live(scope, run).equal("slot", note.slot).newest(tx, _build_note, None):
        is_same = (earlier.text, earlier.kind, earlier.ttl, earlier.due) == (note.text, note.kind, note.ttl, note.due)
        if is_same and earlier.keep >= note.keep and not earlier.has_expired(tx.now):
            return
        tx.execute(
            f"UPDATE decklog_notes SET retired_at = ? WHERE {_LIVE} AND slot = ?", tx.now, scope.id, run, note.slot
        )
    if note.kind == "correction":
        writes.remember(tx, scope, note.to_memory())
    tx.insert(
        "decklog_notes (scope, run, slot, kind, key, keep, trusted, at, text, ttl, due_at, by_model)",
        [
            (
                *(scope.id, run, note.slot, note.kind, note.key, int(note.keep), int(note.trusted), note.at, note.text),
                *(note.ttl, note.due, int(note.by_model) or None),
            )
        ],
    )
    events.record(tx, scope, "note.written", None, run=run)


def set_summary(tx: Transaction, scope: Address, run: str, text: str, *, by_model: bool) -> None:
    summary = values.check_text(text, "summary", limit=memories.MAX_TEXT_BYTES)
    write(tx, scope, run, summary, kind="summary", key=None, keep=False, trusted=True, by_model=by_model)


def promote(tx: Transaction, scope: Address, run: str, default_summary: str | None) -> None:
    """Turn a successful run's lasting notes and summary into memories, and retire all its notes.

    The runs of a scope take turns at this lock, so the usual ending reads all that it needs in one round trip.
    """
    default = None if default_summary is None else NewMemory(default_summary, "summary", run=run)
    recall.lock_memories(tx, scope)
    if default is not None and tx.prefetches:
        slots.prefetch(tx, scope, default)
    written = [_build_note(row) for row in tx.all(_ALL_LIVE, scope.id, run)]
    summarised = False
    for note in written:
        if note.awaits_promotion and not note.has_expired(tx.now) and _try_promote(tx, scope, note):
            summarised = summarised or (note.kind == "summary" and note.trusted)
    if not summarised and default is not None:
        writes.remember(tx, scope, default)
    if written:
        tx.execute(f"UPDATE decklog_notes SET retired_at = ? WHERE {_LIVE}", tx.now, scope.id, run)


def list_for_brief(tx: Transaction, scope: Address, run: str, limit: int) -> Listing[Note]:
    """List the notes for the run's brief, except corrections, which are memories already."""
    shown = "trusted = 1 AND kind <> 'correction' AND (ttl IS NULL OR at + ttl > ?)"
    return _select_live(scope, run).where(shown, tx.now).newest(tx, _build_note, limit)


def is_overruled(tx: Transaction, scope: Address, note: Note) -> bool:
    """A note is overruled if a locked memory contradicts it under the same key."""
    return note.key is not None and writes.find_blocking_lock(tx, scope, note.to_memory()) is not None


def _try_promote(tx: Transaction, scope: Address, note: Note) -> bool:
    try:
        writes.remember(tx, scope, note.to_memory())
    except Refused:
        events.record(tx, scope, "note.overruled", None, run=note.run, cause="locked")
        return False
    return True


def _select_live(scope: Address, run: str) -> Select:
    return Select(_COLUMNS, "decklog_notes").where(_LIVE, scope.id, run)


def _build_note(row: Row) -> Note:
    run, kind, key, keep, trusted, at, text, ttl, due, by_model = row
    return Note(run, kind, key, bool(keep), bool(trusted), at, text, ttl, due, bool(by_model))
