"""Erasing one memory, conversation or message. Its copies go first, so that a second try still knows what to find."""

from functools import partial

from decklog._memory import memories, sessions
from decklog._memory.memories import StoredMemory
from decklog._search import analyser, index
from decklog._storage import batches, events
from decklog._storage.database import Database
from decklog._storage.scopes import Address
from decklog._storage.transaction import Row, Transaction
from decklog._transfer import copies, deleting
from decklog._transfer.quotes import Quotes
from decklog.errors import NotFound

_TOO_SHORT_TO_OWN = 15  # Characters. "Thanks" or "see you" in a note is no copy of anyone's message.


def memory(database: Database, scope: Address, column: str, name: str, reason: str | None) -> int:
    """Erase the scope's own versions with this `key`, or the one with this `id` and any that say the same."""
    found = database.read(lambda tx: _versions(tx, scope, column, name))
    key = name if column == "key" else None
    texts = {version.text for version in found}
    pages = batches.pages(database, "run, key, text", "decklog_notes", "scope = ?", scope.id)
    notes = [note for page in pages for note in page if note[3] in texts or (key is not None and note[2] == key)]
    if not found and not notes:
        raise _not_found(scope, f"memory with the {column} {name!r}")
    ids = [version.id for version in found]
    shown = copies.Shown(set(ids), {name}, {(scope.id, run) for _, run, _, _ in notes})
    quotes = Quotes(filter(_is_telling, texts | {note[3] for note in notes}), reworded=True)
    copies.remove_quotes(database, scope, quotes, shown)
    _blank_reasons(database, scope, set(ids))
    for batch in batches.of(notes):
        batches.write(database, partial(_delete_notes, scope, batch))
    for some in batches.of(ids):
        batches.write(database, partial(_delete_memories, scope, some, reason))
    copies.blank_briefs(database, scope, shown)  # One may have been recorded meanwhile.
    return len(ids)


def history(database: Database, scope: Address, conversation: str, message_id: str | None, reason: str | None) -> int:
    condition, params = "conversation = ?", [conversation]
    if message_id is not None:
        condition, params = "conversation = ? AND id = ?", [conversation, message_id]
    pages = batches.pages(database, "text", "decklog_messages", f"scope = ? AND {condition}", scope.id, *params)
    texts = {seq: text for page in pages for seq, text in page}
    # A framework's session may hold items, such as tool calls, and yet no message.
    has_items = message_id is None and database.read(lambda tx: sessions.read(tx, scope, conversation, 1))
    if not texts and not has_items:
        part = "" if message_id is None else f"message {message_id!r} in "
        raise _not_found(scope, f"{part}conversation {conversation!r}")
    quotes = Quotes((text for text in texts.values() if len(text) > _TOO_SHORT_TO_OWN), reworded=False)
    copies.remove_quotes(database, scope, quotes, copies.Shown())
    query = "SELECT messages FROM decklog_conversations WHERE scope = ? AND id = ?"
    if message_id is None or database.read(lambda tx: tx.value(query, scope.id, conversation)) == 1:
        _delete_trail_of(database, scope, conversation)

    def delete(seqs: list[int], tx: Transaction) -> None:
        if count := deleting.messages(tx, scope, f"seq IN ({index.numbers(seqs)}) AND {condition}", *params):
            events.record(tx, scope, "history.erased", None, reason=reason, messages=count)

    for batch in batches.of(texts):
        batches.write(database, partial(delete, batch))
    if has_items:
        batches.write(database, lambda tx: sessions.clear(tx, scope, conversation))
    return len(texts)


def _versions(tx: Transaction, scope: Address, column: str, name: str) -> list[StoredMemory]:
    found = memories.own(tx, scope, f"{column} = ?", name)
    if column == "key" or not found:
        return found
    (named,) = found
    same = memories.own(tx, scope, "text = ?", named.text)
    return [
        other for other in same if (other.key, other.about) == (named.key, named.about) and _one_voice(other, named)
    ]


def _is_telling(text: str) -> bool:
    """A short name or number is. A bare "no" is not, and cutting it out of a note would reverse what that says."""
    return len(text) > _TOO_SHORT_TO_OWN or bool(analyser.terms(text))


def _one_voice(one: StoredMemory, other: StoredMemory) -> bool:
    """Two people who believe the same have a memory each."""
    return "belief" not in (one.kind, other.kind) or one.source == other.source


def _blank_reasons(database: Database, scope: Address, ids: set[str]) -> None:
    """The reason for a write is also on the event of the version that it replaced."""
    condition = "scope = ? AND kind LIKE ? AND reason IS NOT NULL"
    pages = batches.pages(database, "key, at, reason", "decklog_events", condition, scope.id, "memory.%")
    trail = [event for page in pages for event in page]
    given = {(at, reason) for _, key, at, reason in trail if key in ids}

    def blank(seqs: list[int], tx: Transaction) -> None:
        tx.execute(
            f"UPDATE decklog_events SET reason = NULL WHERE scope = ? AND seq IN ({index.numbers(seqs)})", scope.id
        )

    for batch in batches.of(seq for seq, _, at, reason in trail if (at, reason) in given):
        batches.write(database, partial(blank, batch))


def _delete_notes(scope: Address, notes: list[Row], tx: Transaction) -> None:
    tx.lock_scope(scope.id)
    for seq, run, _, _ in notes:
        tx.execute("DELETE FROM decklog_notes WHERE seq = ? AND scope = ? AND run = ?", seq, scope.id, run)


def _delete_memories(scope: Address, ids: list[str], reason: str | None, tx: Transaction) -> None:
    if deleting.memories(tx, scope, f"id IN ({deleting.marks_for(ids)})", *ids):
        for memory_id in ids:
            events.record(tx, scope, "memory.erased", memory_id, reason=reason)


def _delete_trail_of(database: Database, scope: Address, conversation: str) -> None:
    """Its events hold its name, which is often a title or a person's."""
    condition = "scope = ? AND kind = 'history.appended' AND key = ?"

    def delete(seqs: list[int], tx: Transaction) -> None:
        tx.execute(
            f"DELETE FROM decklog_events WHERE seq IN ({index.numbers(seqs)}) AND {condition}", scope.id, conversation
        )

    for page in batches.pages(database, "at", "decklog_events", condition, scope.id, conversation):
        batches.write(database, partial(delete, [seq for seq, _ in page]))


def _not_found(scope: Address, what: str) -> NotFound:
    return NotFound(
        f"There is no {what} in {scope}, so nothing was erased. Check the agent and the subject: a scope erases only "
        "its own."
    )
