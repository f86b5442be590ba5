"""Finds the messages and memories that are new, splits them into batches, and marks them as settled."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

from decklog._history import messages
from decklog._history.messages import Message
from decklog._memory import memories
from decklog._memory.memories import Memory
from decklog._search.turns import ASSISTANTS
from decklog._storage import Address, Database, Row, Transaction, values

# With the instructions and the related memories, a prompt then fits a context of 16,000 tokens.
BATCH_ITEMS, BATCH_CHARACTERS = 40, 12_000
MEMORY_CHARACTERS = 2000
"""No more than this is shown of a memory, or accepted as the text of a new one."""

_REPLY_CHARACTERS = 1000  # The agent's words only explain a person's, so the two ends of a long reply are enough.
_TRIES = 2  # After each so many tries without an answer, a batch goes to the back of the queue and is halved,
_MAX_HALVINGS = 3  # down to five items.
_BREAKS = (re.compile(r"\n|[.!?]\s|[。！？]"), re.compile(r"\s"))


@dataclass(frozen=True)
class Item:
    """A memory, a message or a part of a long message, as a model is shown it."""

    record: Message | Memory
    text: str
    start: int = 0
    end: int | None = None
    """If more parts of the message follow, the next one starts here."""
    is_reply: bool = False
    """Whether the agent itself said it."""

    @classmethod
    def of_memory(cls, memory: Memory) -> "Item":
        return cls(memory, memory.text[:MEMORY_CHARACTERS])


class Entry(NamedTuple):
    """A new row's place in the queue. Its text is loaded only when its turn has come."""

    setbacks: int
    begun_at: int
    conversation: str
    """This is empty for a memory."""
    seq: int


def list_new(tx: Transaction, scope: Address) -> list[Entry]:
    """List the scope's own new rows in the order of time, with each day's messages of a conversation together."""
    new = "scope = ? AND consolidated IS NULL"
    said: list[Row] = tx.all(f"SELECT unanswered, at, conversation, seq FROM decklog_messages WHERE {new}", scope.id)
    begun: dict[tuple[str, int], int] = {}
    for _, at, conversation, _ in said:
        sitting = conversation, at // values.DAY
        begun[sitting] = min(at, begun.setdefault(sitting, at))
    rows = [(unanswered, begun[name, at // values.DAY], name, seq) for unanswered, at, name, seq in said]
    in_force, params = memories.in_force_condition(scope, tx.now)
    condition = f"{new} AND origin IS NULL AND kind <> 'summary' AND {in_force}"
    rows += tx.all(f"SELECT unanswered, at, '', seq FROM decklog_memories m WHERE {condition}", scope.id, *params)
    return sorted(Entry((unanswered or 0) // _TRIES, at, name, seq) for unanswered, at, name, seq in rows)


def split_into_batches(database: Database, scope: Address, entries: Sequence[Entry]) -> Iterator[list[Item]]:
    for setbacks, alike in groupby(entries, key=lambda entry: entry.setbacks):
        most, room = (limit >> min(setbacks, _MAX_HALVINGS) for limit in (BATCH_ITEMS, BATCH_CHARACTERS))
        batch: list[Item] = []
        for entry in alike:
            for item in database.read(partial(_load, scope=scope, entry=entry, room=room)):
                while batch and (len(batch) == most or sum(len(each.text) for each in [*batch, item]) > room):
                    cut = _best_cut([*batch, item])
                    yield batch[:cut]
                    batch = batch[cut:]
                batch.append(item)
        if batch:
            yield batch


def is_unchanged(tx: Transaction, item: Item) -> bool:
    """Whether the row is still there with the same text and, if it is a memory, in force."""
    table, condition, params = _locate(item)
    if isinstance(item.record, Memory):
        condition, params = f"{condition} AND ended_at IS NULL AND expires_at > ?", [*params, tx.now]
    return bool(tx.value(f"SELECT text FROM {table} WHERE {condition}", *params) == item.record.text)


def is_next(tx: Transaction, item: Item) -> bool:
    """Whether nobody has settled the item, and all earlier parts of its message have been."""
    table, condition, params = _locate(item)
    start = "COALESCE(consolidated_to, 0)" if isinstance(item.record, Message) else "0"
    query = f"SELECT {start} FROM {table} WHERE {condition} AND consolidated IS NULL"
    return bool(tx.value(query, *params) == item.start)


def mark_settled(tx: Transaction, item: Item) -> None:
    table, condition, params = _locate(item)
    mark = "consolidated = 1" if item.end is None else f"consolidated_to = {item.end:d}"
    tx.execute(f"UPDATE {table} SET {mark}, unanswered = NULL WHERE {condition}", *params)


def mark_unanswered(tx: Transaction, item: Item) -> None:
    table, condition, params = _locate(item)
    tx.execute(f"UPDATE {table} SET unanswered = COALESCE(unanswered, 0) + 1 WHERE {condition}", *params)


def _locate(item: Item) -> tuple[str, str, list[object]]:
    record = item.record
    owner = Address(record.agent, record.subject).id
    if isinstance(record, Memory):
        return "decklog_memories", "scope = ? AND id = ?", [owner, record.id]
    return "decklog_messages", "scope = ? AND conversation = ? AND id = ?", [owner, record.conversation, record.id]


def _load(tx: Transaction, scope: Address, entry: Entry, room: int) -> list[Item]:
    """Return nothing if the row has gone, or has been settled, since it was listed."""
    new = "seq = ? AND scope = ? AND consolidated IS NULL"
    if not entry.conversation:
        query = f"SELECT {memories.TABLE.columns} FROM decklog_memories WHERE {new} AND origin IS NULL"
        rows = tx.all(query, entry.seq, scope.id)
        return [Item.of_memory(memories.TABLE.build(scope, row).record()) for row in rows]
    start = tx.value(f"SELECT COALESCE(consolidated_to, 0) FROM decklog_messages WHERE {new}", entry.seq, scope.id)
    if start is None:
        return []
    message = messages.by_seq(tx, scope, [entry.seq])[entry.seq]
    if message.speaker.strip().casefold() not in {*ASSISTANTS, scope.agent.casefold()}:
        return list(_split_message(message, start, room))
    text, half = message.text, _REPLY_CHARACTERS // 2
    shown = text if len(text) <= _REPLY_CHARACTERS else f"{text[:half]} […] {text[-half:]}"
    return [Item(message, shown, start, is_reply=True)]


def _split_message(message: Message, start: int, room: int) -> Iterator[Item]:
    """Each part but the last fills over half of a batch, so no two parts share one."""
    text = message.text
    while len(text) - start > room:
        breaks = ([found.end() for found in each.finditer(text, start + room // 2, start + room)] for each in _BREAKS)
        end = next(filter(None, breaks), [start + room])[-1]
        yield Item(message, text[start:end], start, end)
        start = end
    yield Item(message, text[start:], start)


def _best_cut(items: Sequence[Item]) -> int:
    """Say where a batch ends, before the last item at the latest.

    A model never sees what was settled, so a conversation stays whole if it can, and else a question with its answer.
    """
    names = [item.record.conversation if isinstance(item.record, Message) else None for item in items]
    cuts = range(len(items) - 1, len(items) // 2, -1)
    between_conversations = (cut for cut in cuts if names[cut] is None or names[cut] != names[cut - 1])
    before_replies = (cut for cut in cuts if items[cut].is_reply)
    return next(between_conversations, None) or next(before_replies, len(items) - 1)
