"""Replaces memories by id, and brings back one that was replaced or retired. The scope must be locked."""

from collections.abc import Sequence
from dataclasses import replace

from decklog._memory import memories, recall, requests, slots, summaries, wording
from decklog._memory.memories import TABLE, MemoryRow
from decklog._storage import Address, Transaction, values
from decklog.errors import Refused, VersionConflict

_MAX_HOPS = 100


def find_replaceable(tx: Transaction, scope: Address, memory_id: str, text: str, *, locked: bool) -> MemoryRow | None:
    """Return the memory, or raise what keeps `text` from replacing it. `None` means that it has done so already."""
    if (memory := TABLE.get(tx, scope, memory_id)) is None:
        raise slots.not_found_error(scope, f"the id {memory_id!r}")
    if memory.is_in_force(tx.now):
        if memory.locked and not locked:
            raise slots.locked_error(memory)
        return memory
    if (latest := _latest_successor(tx, memory)) is None:
        what = "has expired" if memory.status == "live" else f"has been {memory.status}"
        raise Refused(f"Memory {memory_id} {what}, so nothing was changed. Store the text without `replaces`.")
    if wording.fold(latest.text) == wording.fold(text):
        return None
    raise VersionConflict(
        f"Memory {memory_id} has been replaced meanwhile, by {latest.id}: {values.excerpt(repr(latest.text), 500)}. "
        "Your text was not stored. If it is still right, replace that one, or leave `replaces` out to keep both."
    )


def successor_of(tx: Transaction, scope: Address, memory_id: str) -> MemoryRow:
    """The memory in force that has come in place of one for which `find_replaceable` gave `None`."""
    memory = TABLE.get(tx, scope, memory_id)
    successor = None if memory is None else _latest_successor(tx, memory)
    assert successor is not None
    return successor


def supersede(
    tx: Transaction, earlier: Sequence[MemoryRow], successor: MemoryRow, reason: str | None, *, may_give_key: bool
) -> None:
    """End the earlier memories in favour of the successor. If that has no key, it takes the first of theirs."""
    for memory in earlier:
        slots.end(tx, memory, "replaced", max(tx.now, memory.since), reason, successor.id)
        link(tx, memory.scope, memory.id, successor.id)
    keyed = next((memory for memory in earlier if memory.key is not None), None)
    if keyed is not None and successor.key is None and may_give_key:
        successor.key, successor.about, successor.wording = keyed.key, successor.about or keyed.about, None
        _take_slot(tx, successor, reason)


def link(tx: Transaction, scope: Address, earlier_id: str, later_id: str) -> None:
    """Join the chains of two versions."""
    pair = (scope.id, earlier_id, later_id)
    rows = tx.all("SELECT chain FROM decklog_memories WHERE scope = ? AND id IN (?, ?)", *pair)
    chain, *others = {chain for (chain,) in rows if chain is not None} or {values.new_id()}
    tx.execute("UPDATE decklog_memories SET chain = ? WHERE scope = ? AND id IN (?, ?)", chain, *pair)
    for other in others:
        tx.execute("UPDATE decklog_memories SET chain = ? WHERE scope = ? AND chain = ?", chain, scope.id, other)


def restore(tx: Transaction, scope: Address, memory_id: str, reason: str | None) -> MemoryRow:
    if (memory := TABLE.get(tx, scope, memory_id)) is None:
        raise slots.not_found_error(scope, f"the id {memory_id!r}")
    if memory.expires_at <= tx.now:
        raise Refused(f"Memory {memory_id} has expired. To bring it back, remember its text again.")
    if memory.status == "live":
        return memory
    # It keeps its id, and a copy keeps its first time in force, so that `as_of` still shows the gap.
    TABLE.save(tx, replace(memory, id=values.new_id()))
    memory.status, memory.ended_at, memory.replaced_by = "live", None, None
    memory.since = memory.confirmed_at = max(tx.now, memory.confirmed_at)
    memory.wording = wording.digest_of(memory)
    for variant in wording.find_variants(tx, memory):
        if variant.scope == scope and variant.slot != memory.slot and variant.trusted == memory.trusted:
            _make_way(tx, variant, memory, reason)
    _take_slot(tx, memory, reason)
    requests.drop_for(tx, scope, [memory.id], keep_erasures=False)
    slots.record_event(tx, memory, "memory.restored", reason)
    return memory


def _take_slot(tx: Transaction, memory: MemoryRow, reason: str | None) -> None:
    """Save a live memory in the slot that its key or text names, in place of whatever is there."""
    memory.slot = slots.of(memory)[0 if memory.trusted else 1]
    found = [other for other in memories.live_in_slots(tx, memory.scope, memory.slot) if other.id != memory.id]
    if not memory.locked and (lock := slots.find_lock(found, tx.now)) is not None:
        raise slots.locked_error(lock)
    if (current := slots.find_in(found, memory.scope, memory.slot)) is not None:
        _make_way(tx, current, memory, reason)
    summaries.set_expiry(tx, memory)
    TABLE.save(tx, memory)
    recall.add_again(tx, memory)


def _make_way(tx: Transaction, current: MemoryRow, memory: MemoryRow, reason: str | None) -> None:
    if current.locked and not memory.locked and current.is_in_force(tx.now):
        raise slots.locked_error(current)
    slots.end(tx, current, "replaced", max(tx.now, current.since), reason, memory.id)


def _latest_successor(tx: Transaction, memory: MemoryRow) -> MemoryRow | None:
    """The memory in force that has come in this one's place, if there is one."""
    current: MemoryRow | None = memory
    for _ in range(_MAX_HOPS):
        if current is None or current.replaced_by is None:
            break
        current = TABLE.get(tx, memory.scope, current.replaced_by)
    if current is not None and current.status == "replaced":  # Format 1 did not say by which.
        current = slots.find_in(memories.live_in_slots(tx, memory.scope, current.slot), memory.scope, current.slot)
    return current if current is not None and current.is_in_force(tx.now) else None
