"""Finds the versions of a memory, which are shown and erased together."""

from collections.abc import Iterable, Iterator

from decklog._memory import memories, slots, wording
from decklog._memory.memories import MemoryRow
from decklog._storage import Address, Transaction

# An imported source with this prefix identifies one item, however its text changed.
_ITEM_ID_PREFIX = "mem0:"


def find_versions(
    tx: Transaction, scope: Address, original: Iterable[MemoryRow], *, same_about: bool = False
) -> list[MemoryRow]:
    """Return these memories and all their earlier and later versions.

    With `same_about`, the search stops at a version that is about someone other than the first who is named.
    """
    found = {memory.id: memory for memory in original}
    pending, visited = list(found.values()), set()
    about = next((memory.about for memory in pending if memory.about is not None), None)
    while pending:
        for link in _links(pending.pop()):
            if link not in visited:
                visited.add(link)
                for memory in memories.select_where(tx, scope, *link):
                    about = about or memory.about
                    if memory.id not in found and (not same_about or memory.about in (None, about)):
                        found[memory.id] = memory
                        pending.append(memory)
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
