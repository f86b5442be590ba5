"""Which memories are versions of one another, and so go together in an erasure."""

from collections.abc import Iterable, Iterator

from decklog._memory import memories, writes
from decklog._memory.memories import MemoryRow
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address

# An imported source that starts like this names one item of the other system, whatever its text was at the time.
_NAMES_AN_ITEM = "mem0:"


def versions_of(tx: Transaction, scope: Address, named: Iterable[MemoryRow]) -> list[MemoryRow]:
    """These memories of the scope, and all that replaced them or that they replaced, directly or not."""
    found = {memory.id: memory for memory in named}
    waiting, followed = list(found.values()), set()
    while waiting:
        for tie in _ties(waiting.pop()):
            if tie not in followed:
                followed.add(tie)
                new = [memory for memory in memories.own(tx, scope, *tie) if memory.id not in found]
                found.update((memory.id, memory) for memory in new)
                waiting += new
    return list(found.values())


def saying_the_same(tx: Transaction, named: MemoryRow) -> list[MemoryRow]:
    """The memory, and those with its very text, key and `about`. Two people who believe the same have a memory each."""
    return [
        other
        for other in memories.own(tx, named.scope, "text = ?", named.text)
        if (other.key, other.about) == (named.key, named.about)
        and ("belief" not in (other.kind, named.kind) or other.source == named.source)
    ]


def _ties(memory: MemoryRow) -> Iterator[tuple[str, ...]]:
    """The SQL conditions, each with its parameters, that pick the memory's nearest relatives."""
    if memory.chain is not None:
        yield "chain = ?", memory.chain
    if memory.kind == "fact" and memory.source is not None and memory.source.startswith(_NAMES_AN_ITEM):
        yield "kind = 'fact' AND source = ?", memory.source
    if memory.key is None:
        for ended in ("NULL", "NOT NULL"):  # Each has an index of its own.
            yield f"slot IN (?, ?) AND ended_at IS {ended}", *writes.slots(memory)
        return
    same_topic = "key = ? AND COALESCE(about, '') = ?"
    topic = (memory.key, memory.about or "")
    if memory.kind == "belief":
        yield f"{same_topic} AND kind = 'belief' AND COALESCE(source, '') = ?", *topic, memory.source or ""
    else:
        yield f"{same_topic} AND kind <> 'belief'", *topic
