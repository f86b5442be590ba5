"""Erases one memory, conversation or message. Its copies go first, so that a retry can still find them."""

from collections.abc import Callable
from functools import partial

from decklog._core import Core
from decklog._erasure import compaction, copies, deleting, dialogues, drawn
from decklog._erasure.quotes import ErasedTexts
from decklog._history import sessions
from decklog._learning import adapters
from decklog._memory import memories, origins, version_chains, wording
from decklog._memory.memories import MemoryRow, Selector
from decklog._storage import Address, Database, Row, Transaction, batches, scopes
from decklog._tracking import visits
from decklog._trail import events
from decklog.errors import NotFound


def erase_memory(core: Core, scope: Address, selector: Selector, reason: str | None) -> int:
    """Erase the scope's own matching memories with their copies, and return how many matched."""
    database = core.database
    with compaction.clearing_traces(core):
        found = database.read(lambda tx: find_memories(tx, scope, selector))
        notes = find_notes(database, scope, selector, found)
        # A source that has been pruned can still be erased by its id, for the sake of what was drawn from it.
        sources = {version.id for version in found} | ({selector.name} if selector.column == "id" else set())
        erase_drawn = _DrawnErasure(database, scope, reason).erase
        had_drawn = erase_drawn(sources)
        if found or notes:
            _remove(database, scope, found, notes, selector, reason, erase_drawn)
        elif not had_drawn:
            raise _not_found(scope, str(selector))
        erase_drawn(sources)  # A consolidation may have committed meanwhile.
        return len(found)


def erase_history(core: Core, scope: Address, conversation: str, message_id: str | None, reason: str | None) -> int:
    """Erase a conversation or one of its messages, with their copies, and count the messages."""
    database = core.database
    with compaction.clearing_traces(core):
        condition, params = "conversation = ?", [conversation]
        if message_id is not None:
            condition, params = "conversation = ? AND id = ?", [conversation, message_id]
        pages = batches.read_pages(
            database, "text", "decklog_messages", f"scope = ? AND {condition}", scope.id, *params
        )
        texts = {seq: text for page in pages for seq, text in page}
        # A framework's session may hold items, such as tool calls, and yet no message.
        has_items = message_id is None and database.read(lambda tx: sessions.read(tx, scope, conversation, 1))
        sources = {origins.history_reference(scope, conversation, message_id)}
        erase_drawn = _DrawnErasure(database, scope, reason).erase
        if not erase_drawn(sources) and not texts and not has_items:
            part = "" if message_id is None else f"message {message_id!r} in "
            raise _not_found(scope, f"{part}conversation {conversation!r}")
        copies.redact_copies(
            database, scope, ErasedTexts.from_messages(texts.values()), copies.BriefRefs(), erase_drawn
        )
        dialogues.delete_of_conversation(database, scope, conversation, is_whole=message_id is None)
        query = "SELECT messages FROM decklog_conversations WHERE scope = ? AND id = ?"
        if message_id is None or database.read(lambda tx: tx.value(query, scope.id, conversation)) == 1:
            _delete_conversation_events(database, scope, conversation)
            batches.write(database, lambda tx: visits.forget_session(tx, scope, conversation))

        def delete(seqs: list[int], tx: Transaction) -> None:
            if count := deleting.delete_messages(tx, scope, condition, *params, seqs=seqs):
                events.record(tx, scope, "history.erased", None, reason=reason, messages=count)

        if has_items:  # Otherwise each batch of messages would scan all the items.
            batches.write(database, lambda tx: sessions.clear(tx, scope, conversation))
        for batch in batches.in_batches(texts):
            batches.write(database, partial(delete, batch))
        erase_drawn(sources)  # A consolidation may have committed meanwhile.
        adapters.warn_of_erased(core, scope)
        return len(texts)


class _DrawnErasure:
    """Erases what consolidation drew from a source, with its own copies, from which more may have been drawn."""

    def __init__(self, database: Database, owner: Address, reason: str | None) -> None:
        self._database = database
        self._owner = owner
        self._reason = reason
        self._begun: set[str] = set()

    def erase(self, sources: set[str]) -> bool:
        """Return whether anything was drawn from these."""
        by_scope = drawn.find(self._database, self._owner, sources)
        for scope, rows in by_scope.items():
            if found := [memory for memory in rows if memory.id not in self._begun]:
                self._begun.update(memory.id for memory in found)
                _remove(self._database, scope, found, [], None, self._reason, self.erase)
        return bool(by_scope)


def _remove(
    database: Database,
    scope: Address,
    found: list[MemoryRow],
    notes: list[Row],
    selector: Selector | None,
    reason: str | None,
    erase_drawn: Callable[[set[str]], object],
) -> None:
    ids = [version.id for version in found]
    keys = {selector.name} if selector is not None and selector.about is None else set()
    refs = copies.BriefRefs(set(ids), keys, {(scope.id, run) for _, run, *_ in notes})
    is_trusted = any(version.trusted for version in found)
    earlier = set() if is_trusted or notes else _earlier_reasons(database, scope, set(ids))
    copies.redact_copies(database, scope, texts_of(found, notes), refs, erase_drawn, exempt=earlier)
    _blank_reasons(database, scope, set(ids))
    for batch in batches.in_batches(notes):
        batches.write(database, partial(_delete_notes, scope, batch))
    # The selected version goes last, so that a retry still finds the others through it.
    last = None if selector is None else selector.name
    for id_batch in batches.in_batches(sorted(ids, key=lambda memory_id: memory_id == last)):
        batches.write(database, partial(_delete_memories, scope, id_batch, reason))
    copies.blank_briefs(database, scope, refs)  # A brief may have been recorded meanwhile.


def texts_of(found: list[MemoryRow], notes: list[Row]) -> ErasedTexts:
    texts = {(version.text, version.trusted) for version in found} | {(note[3], bool(note[4])) for note in notes}
    trusted, untrusted = ({text for text, is_trusted in texts if is_trusted == wanted} for wanted in (True, False))
    return ErasedTexts.from_memories(trusted, untrusted, {version.key for version in found})


def find_memories(tx: Transaction, scope: Address, selector: Selector) -> list[MemoryRow]:
    found = memories.select_where(tx, scope, f"{selector.column} = ?", selector.name)
    if selector.about is not None:
        found = [memory for memory in found if memory.about == selector.about]
    if selector.column == "id" and found:
        found = version_chains.find_duplicates(tx, found[0])
    return (
        version_chains.find_versions(tx, scope, found, same_about=selector.same_about) if selector.versions else found
    )


def find_notes(
    database: Database | Transaction, scope: Address, selector: Selector, found: list[MemoryRow]
) -> list[Row]:
    """Find the notes that are, or would become, one of these memories. A note has no `about`."""
    wordings = {_wording(memory.key, memory.text) for memory in found}
    keys = {memory.key for memory in found if selector.versions and memory.about is None and memory.kind != "belief"}
    if selector.column == "key" and selector.about is None:
        keys.add(selector.name)
    keys.discard(None)
    pages = batches.read_pages(database, "run, key, text, trusted", "decklog_notes", "scope = ?", scope.id)
    return [note for page in pages for note in page if note[2] in keys or _wording(*note[2:4]) in wordings]


def _wording(key: str | None, text: str) -> tuple[str | None, str]:
    return key, wording.fold(text) if key is None else text


def _earlier_reasons(database: Database, scope: Address, ids: set[str]) -> set[str]:
    """Return the reasons that predate these memories, and so cannot quote them."""
    condition = "scope = ? AND kind IN ('memory.remembered', 'memory.backdated')"
    pages = batches.read_pages(database, "key", "decklog_events", condition, scope.id)
    first_seq = min((seq for page in pages for seq, key in page if key in ids), default=0)
    query = "SELECT DISTINCT reason FROM decklog_events WHERE scope = ? AND seq < ? AND reason IS NOT NULL"
    family = database.read(lambda tx: scopes.list_family(tx, scope))
    return database.read(lambda tx: {reason for each in family for (reason,) in tx.all(query, each.id, first_seq)})


def _blank_reasons(database: Database, scope: Address, ids: set[str]) -> None:
    """The reason for a write is also on the event of the version that it replaced."""
    condition = "scope = ? AND kind LIKE ? AND reason IS NOT NULL"
    pages = batches.read_pages(database, "key, at, reason", "decklog_events", condition, scope.id, "memory.%")
    trail = [event for page in pages for event in page]
    erased_reasons = {(at, reason) for _, key, at, reason in trail if key in ids}

    def blank(seqs: list[int], tx: Transaction) -> None:
        tx.execute(
            f"UPDATE decklog_events SET reason = NULL WHERE {batches.seq_condition(seqs, 'scope = ?')}", scope.id
        )

    for batch in batches.in_batches(seq for seq, _, at, reason in trail if (at, reason) in erased_reasons):
        batches.write(database, partial(blank, batch))


def _delete_notes(scope: Address, notes: list[Row], tx: Transaction) -> None:
    tx.lock_scope(scope.id)
    for seq, run, *_ in notes:
        tx.execute("DELETE FROM decklog_notes WHERE seq = ? AND scope = ? AND run = ?", seq, scope.id, run)


def _delete_memories(scope: Address, ids: list[str], reason: str | None, tx: Transaction) -> None:
    if deleting.delete_memories(tx, scope, f"id IN ({batches.placeholders(ids)})", *ids):
        for memory_id in ids:
            events.record(tx, scope, "memory.erased", memory_id, reason=reason)


def _delete_conversation_events(database: Database, scope: Address, conversation: str) -> None:
    """The events hold the conversation's name, which is often a title or a person's name."""
    condition = "scope = ? AND kind = 'history.appended' AND key = ?"

    def delete(seqs: list[int], tx: Transaction) -> None:
        tx.execute(f"DELETE FROM decklog_events WHERE {batches.seq_condition(seqs, condition)}", scope.id, conversation)

    for page in batches.read_pages(database, "at", "decklog_events", condition, scope.id, conversation):
        batches.write(database, partial(delete, [seq for seq, _ in page]))


def _not_found(scope: Address, what: str) -> NotFound:
    return NotFound(
        f"There is no {what} in {scope}, so nothing was erased. Check the agent and the subject: a scope erases only "
        "its own."
    )
