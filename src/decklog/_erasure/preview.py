"""Works out what the erasure of a memory or a conversation would take, and changes nothing."""

from dataclasses import dataclass, field

from decklog._erasure import copies, drawn, item_erasure
from decklog._erasure.quotes import ErasedTexts
from decklog._memory import origins
from decklog._memory.memories import TABLE, MemoryRow, Selector
from decklog._storage import Address, Transaction


@dataclass
class Loss:
    """What goes whole. Quotations are also taken out of texts that stay."""

    versions: list[MemoryRow] = field(default_factory=list)
    messages: int = 0
    ratings: int = 0
    notes: int = 0
    drawn: list[MemoryRow] = field(default_factory=list)
    """Consolidation drew these from what goes."""
    copies: list[MemoryRow] = field(default_factory=list)
    """These were made from notes, and say nothing more than what goes."""

    @property
    def memory_ids(self) -> set[str]:
        return {memory.id for memory in (*self.versions, *self.drawn, *self.copies)}


def of_memory(tx: Transaction, scope: Address, selector: Selector) -> Loss:
    found = item_erasure.find_memories(tx, scope, selector)
    notes = item_erasure.find_notes(tx, scope, selector, found)
    loss = Loss(found, notes=len(notes))
    if found or notes:
        _add_dependants(tx, scope, loss, loss.memory_ids, item_erasure.texts_of(found, notes))
    return loss


def of_conversation(tx: Transaction, scope: Address, conversation: str) -> Loss:
    condition, params = "scope = ? AND conversation = ?", (scope.id, conversation)
    texts = [text for (text,) in tx.all(f"SELECT text FROM decklog_messages WHERE {condition}", *params)]
    ratings = tx.value(f"SELECT COUNT(*) FROM decklog_ratings WHERE {condition}", *params)
    loss = Loss(messages=len(texts), ratings=ratings)
    sources = {origins.history_reference(scope, conversation)}
    _add_dependants(tx, scope, loss, sources, ErasedTexts.from_messages(texts))
    return loss


def _add_dependants(tx: Transaction, owner: Address, loss: Loss, sources: set[str], erased: ErasedTexts) -> None:
    """What was drawn from a source goes with its own copies, from which more may have been drawn."""
    holders = list(copies.find_in_memories(tx, owner, erased))
    by_scope = drawn.find(tx, owner, sources | {memory_id for _, memory_id, _ in holders})
    known = loss.memory_ids
    new = {scope: [memory for memory in rows if memory.id not in known] for scope, rows in by_scope.items()}
    loss.drawn += [memory for rows in new.values() for memory in rows]
    known = loss.memory_ids
    for scope, memory_id, goes in holders:
        if goes and memory_id not in known and (row := TABLE.get(tx, scope, memory_id)):
            loss.copies.append(row)
    for scope, rows in new.items():
        if rows:
            _add_dependants(tx, scope, loss, {memory.id for memory in rows}, item_erasure.texts_of(rows, []))
