"""Finds the versions of a memory, which are shown and erased together."""

from collections.abc import Iterable, Iterator

from decklog._memory import memories, slots, wording
from decklog._memory.memories import MemoryRow
from decklog._storage import Address, Transaction

# An imported source with this prefix identifies one item, however its text changed.
_ITEM_ID_PREFIX = "mem0:"


def find_versions(tx: Transaction, scope: Address, original: Iterable[MemoryRow]) -> list[MemoryRow]:
    """Return these memories and all their earlier and later versions."""
    found = {memory.id: memory for memory in original}
    pending, visited = list(found.values()), set()
    while pending:
        for link in _links(pending.pop()):
            if link not in visited:
                visited.add(link)
                new = [memory for memory in memories.select_where(tx, scope, *link) if memory.id not in found]
                found.update((memory.id, memory) for memory in new)
                pending += new
    return list(found.values())


def find_duplicates(tx: Transaction, original: MemoryRow) -> list[MemoryRow]:
    """Return all memories with this one's text, key and `about`. Beliefs must also share their source."""
    variants = wording.digest_of(original) or ""
    return [
        other
        for other in memories.select_where(tx, original.scope, "(text = ? OR wording = ?)", original.text, variants)
        if (other.key, other.about) == (original.key, original.about)
        and ("belief" not in (other.kind, original.kind) or other.source == original.source)
    ]


def _links(memory: MemoryRow) -> Iterator[tuple[str, ...]]:
    """Yield the SQL conditions, with parameters, that select the memory's directly related versions."""
    if memory.chain is not None:
        yield "chain = ?", memory.chain
    if memory.kind == "fact" and memory.source is not None and memory.source.startswith(_ITEM_ID_PREFIX):
        yield "kind = 'fact' AND source = ?", memory.source
    if memory.key is None:
        for ended in ("NULL", "NOT NULL"):  # Each has an index of its own.
            yield f"slot IN (?, ?) AND ended_at IS {ended}", *slots.of(memory)
        return
    same_topic = "key = ? AND COALESCE(about, '') = ?"
    topic = (memory.key, memory.about or "")
    if memory.kind == "belief":
        yield f"{same_topic} AND kind = 'belief' AND COALESCE(source, '') = ?", *topic, memory.source or ""
    else:
        yield f"{same_topic} AND kind <> 'belief'", *topic
