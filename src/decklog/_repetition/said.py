"""Defines the records of what a scope has said, and the SQL that stores and reads them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import NamedTuple

from decklog._repetition import sentences
from decklog._search import index
from decklog._search.embedding import Signature
from decklog._search.index import Document, Entry
from decklog._storage import Address, Duration, Listing, Row, Select, Transaction, scopes, values
from decklog._trail import events
from decklog.errors import NotFound, Refused

MAX_TEXT_BYTES = 256 * 1024

_COLUMNS = "id, text, at, key, channel, effect, dismissed"
_NO_CHANNEL = ""  # No channel has a blank name.


@dataclass(frozen=True)
class SaidEntry:
    """Something that was said, or is reserved to be."""

    id: str
    text: str
    at: datetime
    key: str | None
    channel: str | None
    effect: str | None
    """This is the key of the effect that reserved it."""
    dismissed: str | None
    """This is the reason, if a person dismissed it."""


@dataclass(frozen=True)
class Say:
    """For `says=` on an effect: a text, with the options of `said.reserve`.

    The text is reserved in the transaction that records the effect's intent. It is freed if the effect fails, kept
    while the effect is unknown, and reserved again if that turns out to have happened. Nobody is asked to approve a
    repeat. A planned effect that is held back stays planned, so `run.drop` it.
    """

    text: str
    _: KW_ONLY
    block: str = "repeat"
    within: Duration | None = None
    channel: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        values.check_text(self.text, "text", limit=MAX_TEXT_BYTES)
        values.check_choice(self.block, "level to block", ("repeat", "similar"))
        for what, name in (("channel's name", self.channel), ("key", self.key)):
            if name is not None:
                values.check_name(name, what)
        window_start(self, 0)


class Draft(NamedTuple):
    """A draft is analysed and embedded already, so storing it is quick."""

    id: str
    say: Say
    entry: Entry
    signature: Signature | None


class Reservation(NamedTuple):
    seq: int
    id: str
    freed: bool


def _read_documents(tx: Transaction, scope: Address, condition: str) -> list[tuple[int, Document]]:
    query = f"SELECT seq, text, channel, at FROM decklog_said WHERE scope = ? AND freed = 0 AND {condition}"
    return [(seq, _document(text, channel, at)) for seq, text, channel, at in tx.all(query, scope.id)]


CORPUS = index.Corpus("said", _read_documents, sentences.chunks)


def window_start(say: Say, now: int) -> int | None:
    return None if say.within is None else now - values.parse_duration(say.within, "within")


def draft(say: Say, vectors: bytes | None, signature: Signature | None) -> Draft:
    return Draft(values.new_id(), say, index.build_entry(_document(say.text, say.channel, 0), vectors), signature)


def lock(tx: Transaction, scope: Address) -> None:
    """Reservations are serialised per scope (rule 7)."""
    index.lock(tx, CORPUS, scope)


def add(tx: Transaction, scope: Address, new: Draft, kind: str, effect: str | None = None) -> SaidEntry:
    """Store the draft. The caller holds the `lock`."""
    say = new.say
    seq = tx.value(
        f"INSERT INTO decklog_said (scope, digest, freed, {_COLUMNS}) VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, NULL) "
        "RETURNING seq",
        *(scope.id, _digest(say.text), new.id, say.text, tx.now, say.key, say.channel, effect),
    )
    # SQLite may reuse the number of a released entry, whose tombstone must then be replaced.
    index.replace(tx, CORPUS, scope, {seq: new.entry._replace(at=tx.now)}, new.signature)
    scopes.register(tx, scope)
    events.record(tx, scope, f"said.{kind}", new.id)
    return _entry((new.id, say.text, tx.now, say.key, say.channel, effect, None))


def get(tx: Transaction, scope: Address, entry_id: str) -> SaidEntry | None:
    return next(iter(_live(scope).equal("id", entry_id).newest(tx, _entry, None)), None)


def list_entries(tx: Transaction, scope: Address, channel: str | None, limit: int | None) -> Listing[SaidEntry]:
    return _live(scope).equal("channel", channel).newest(tx, _entry, limit)


def with_key(tx: Transaction, scope: Address, say: Say, limit: int) -> list[SaidEntry]:
    """Return the entries that count against the text's key: dismissed ones first, then the newest."""
    recent = _live(scope).equal("key", say.key).equal("channel", say.channel).where("dismissed IS NULL")
    if (start := window_start(say, tx.now)) is not None:
        recent.where("at >= ?", start)
    dismissals = _live(scope).equal("key", say.key).where("dismissed IS NOT NULL")
    return [*recent.newest(tx, _entry, limit), *dismissals.newest(tx, _entry, limit)][::-1][:limit]


def exact_duplicates(tx: Transaction, scope: Address, text: str, channel: str | None) -> list[int]:
    """Find the newest entry with this very text, so that many near-duplicates cannot hide it."""
    query = "SELECT seq FROM decklog_said WHERE scope = ? AND digest = ? AND freed = 0"
    channels = [] if channel is None else [channel]
    query += " AND channel = ?" * len(channels) + " ORDER BY seq DESC LIMIT 1"
    return [seq for (seq,) in tx.all(query, scope.id, _digest(text), *channels)]


def counts_against(entry: SaidEntry, say: Say, now: int) -> bool:
    start = window_start(say, now)
    in_window = start is None or entry.at >= values.to_datetime(start)
    return entry.dismissed is not None or (in_window and say.channel in (None, entry.channel))


def by_seq(tx: Transaction, scope: Address, seqs: Sequence[int]) -> dict[int, SaidEntry]:
    query = f"SELECT seq, scope, {_COLUMNS} FROM decklog_said WHERE seq IN ({index.sql_list(seqs)}) AND freed = 0"
    return {row[0]: _entry(row[2:]) for row in tx.all(query) if row[1] == scope.id}


def dismissed_seqs(tx: Transaction, scope: Address) -> list[int]:
    query = "SELECT seq FROM decklog_said WHERE scope = ? AND dismissed IS NOT NULL"
    return [seq for (seq,) in tx.all(query, scope.id)]


def get_for_update(tx: Transaction, scope: Address, entry_id: str) -> SaidEntry:
    """Take the scope's lock, and return the entry or raise `NotFound`."""
    lock(tx, scope)
    if (entry := get(tx, scope, entry_id)) is None:
        raise NotFound(f"Nothing said in {scope} has the id {entry_id!r}. Check the id, the agent and the subject.")
    return entry


def release(tx: Transaction, scope: Address, entry: SaidEntry, reason: str | None) -> None:
    if entry.dismissed is not None:
        raise Refused(f"Entry {entry.id} was dismissed, which blocks it for good. Make another point instead.")
    seq = tx.value("DELETE FROM decklog_said WHERE scope = ? AND id = ? RETURNING seq", scope.id, entry.id)
    index.write_tombstone(tx, CORPUS, scope, seq)
    events.record(tx, scope, "said.released", entry.id, reason=reason)


def dismiss(tx: Transaction, scope: Address, entry_id: str, reason: str) -> SaidEntry:
    if get_for_update(tx, scope, entry_id).dismissed != reason:
        query = "UPDATE decklog_said SET dismissed = ? WHERE scope = ? AND id = ? RETURNING seq"
        _reindex_entry(tx, scope, tx.value(query, reason, scope.id, entry_id))
        events.record(tx, scope, "said.dismissed", entry_id, reason=reason)
    return get_for_update(tx, scope, entry_id)


def reservation_of(tx: Transaction, scope: Address, effect: str) -> Reservation | None:
    """Return the effect's latest reservation. The caller holds the effect's lock."""
    query = "SELECT seq, id, freed FROM decklog_said WHERE scope = ? AND effect = ?"
    return max((Reservation(*row) for row in tx.all(query, scope.id, effect)), default=None)


def update_for_effect(tx: Transaction, scope: Address, effect: str, *, failed: bool) -> None:
    """Free a failed effect's reservation, or give it back to one that may have happened after all."""
    if (reservation := reservation_of(tx, scope, effect)) is None or reservation.freed == failed:
        return
    lock(tx, scope)
    query = "UPDATE decklog_said SET freed = ? WHERE scope = ? AND id = ? AND dismissed IS NULL RETURNING seq"
    if (seq := tx.value(query, int(failed), scope.id, reservation.id)) is None:
        return
    if failed:
        index.write_tombstone(tx, CORPUS, scope, seq)
    else:
        _reindex_entry(tx, scope, seq)
    events.record(tx, scope, "said.released" if failed else "said.reserved", reservation.id)


def delete_freed(tx: Transaction, scope: Address, effect: str) -> None:
    """A new attempt says its own text, or none."""
    tx.execute("DELETE FROM decklog_said WHERE scope = ? AND effect = ? AND freed = 1", scope.id, effect)


def indexed_after(tx: Transaction, scope: Address, last_seq: int) -> list[int]:
    """List the entries that were added, removed or changed since `last_seq`."""
    query = "SELECT doc FROM decklog_entries WHERE scope = ? AND corpus = ? AND seq > ?"
    return [doc for (doc,) in tx.all(query, scope.id, CORPUS.name, last_seq)]


def _reindex_entry(tx: Transaction, scope: Address, seq: int) -> None:
    """Make reservations in progress see the entry as new. The next check adds any missing vectors."""
    ((_, document),) = _read_documents(tx, scope, f"seq = {int(seq)}")
    header = index.read_header(tx, CORPUS, scope)
    signature = Signature(header.model, 0) if header and header.model else None
    old = index.read_entries(tx, CORPUS, scope, header, [seq]) if header else []
    entry = index.build_entry(document, old[0].vectors if old else None)
    index.replace(tx, CORPUS, scope, {seq: entry}, signature)


def _digest(text: str) -> str:
    return values.digest(*text.casefold().split())


def _document(text: str, channel: str | None, at: int) -> Document:
    return Document(text, channel or _NO_CHANNEL, None, at)


def _live(scope: Address) -> Select:
    return Select(_COLUMNS, "decklog_said").equal("scope", scope.id).where("freed = 0")


def _entry(row: Row) -> SaidEntry:
    entry_id, text, at, *rest = row
    return SaidEntry(entry_id, text, values.to_datetime(at), *rest)
