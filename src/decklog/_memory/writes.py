"""Writes, replaces, accepts and retires memories. One lock covers all the memories of a scope."""

from dataclasses import dataclass, replace

from decklog._core import Core
from decklog._memory import memories, recall, summaries
from decklog._memory.memories import NEVER, TABLE, Memory, MemoryRow
from decklog._search.embedding import Embedded
from decklog._storage import Address, Transaction, scopes, values
from decklog._trail import events
from decklog.errors import NotFound, Refused

_AGENT_NAMES = ("agent", "assistant", "model")


@dataclass(frozen=True)
class NewMemory:
    """Holds the validated arguments of a write."""

    text: str
    kind: str
    key: str | None = None
    about: str | None = None
    source: str | None = None
    run: str | None = None
    trusted: bool = True
    locked: bool = False
    at: int | None = None
    """`None` means now, and supersedes every other version whatever its date."""
    ttl: int | None = None
    embedded: Embedded | None = None
    replaces: tuple[str, ...] = ()
    """It retires the memories with these ids and becomes their next version, whatever their keys."""


def embed_and_remember(core: Core, scope: Address, request: NewMemory, reason: str | None) -> Memory:
    if request.kind in memories.TOPICAL_KINDS:  # The other kinds never wait for a model. The next search embeds them.
        text = recall.searchable_text(request.text, request.kind, request.key, request.about, request.source)
        request = replace(request, embedded=core.search.embed(recall.CORPUS, [text]))
    return core.database.write(lambda tx: remember(tx, scope, request, reason), repeatable=True)


def remember(tx: Transaction, scope: Address, request: NewMemory, reason: str | None = None) -> Memory:
    """Store and return the memory, or return an existing equal one. A lock refuses before anything changes."""
    recall.lock_memories(tx, scope)
    memory = _store(tx, scope, request, reason)
    for earlier in request.replaces:
        if earlier != memory.id:
            _supersede(tx, scope, earlier, memory.id, reason)
    return memory


def find_blocking_lock(tx: Transaction, scope: Address, request: NewMemory) -> MemoryRow | None:
    """Return the locked memory that would refuse this write, if there is one."""
    trusted_slot, _ = slots(_build_row(tx, scope, request))
    lock = _find_lock(memories.live_in_slots(tx, scope, trusted_slot), tx.now)
    return lock if lock is not None and request.trusted and lock.text != request.text else None


def accept(tx: Transaction, scope: Address, memory_id: str, reason: str | None) -> Memory:
    recall.lock_memories(tx, scope)
    memory = TABLE.get(tx, scope, memory_id)
    if memory is None or memory.expires_at <= tx.now:
        raise _not_found_error(scope, f"the id {memory_id!r}")
    if memory.status != "live":
        raise Refused(f"Memory {memory_id} has been {memory.status}. To bring it back, remember its text again.")
    if memory.trusted:
        return memory.record()
    slot, _ = slots(memory)
    found = memories.live_in_slots(tx, scope, slot)
    current = _find_in_slot(found, scope, slot)
    if (lock := _find_lock(found, tx.now)) is not None:
        raise _locked_error(lock)
    if current is not None and current.expires_at > tx.now and current.confirmed_at > memory.confirmed_at:
        raise Refused(
            f"Memory {memory_id} is older than the value that {memory.key!r} has now. Retire it, or if it is right "
            "after all, remember its text again."
        )
    memory.slot, memory.trusted, memory.since = slot, True, tx.now
    _replace_current(tx, current, memory, reason)
    _record_event(tx, memory, "memory.accepted", reason)
    return memory.record()


def retire(tx: Transaction, scope: Address, column: str, name: str, reason: str | None) -> list[Memory]:
    """Retire the scope's own memories with this `key` or `id`, and return those that were live."""
    recall.lock_memories(tx, scope)
    found = memories.select_where(tx, scope, f"{column} = ?", name)
    if not found:
        raise _not_found_error(scope, f"the {column} {name!r}")
    live = [memory for memory in found if memory.status == "live" and memory.expires_at > tx.now]
    for memory in live:
        _end(tx, memory, "retired", tx.now, reason)
    return [memory.record() for memory in live]


def slots(memory: MemoryRow) -> tuple[str, str]:
    """Return the memory's trusted slot, and the quarantine slot where it replaces and shadows nothing."""
    if memory.key is not None:
        identity = ["key", memory.key]
    elif memory.kind == "summary" and memory.run is not None:
        identity = ["run", memory.scope.id, memory.run]
    else:
        identity = ["text", memory.kind, memory.text]
    believer = ["belief", memory.source or ""] if memory.kind == "belief" else []
    slot = values.digest(*identity, memory.about or "", *believer)
    return slot, values.digest(slot, memory.text)


def _store(tx: Transaction, scope: Address, request: NewMemory, reason: str | None) -> Memory:
    new = _build_row(tx, scope, request)
    trusted_slot, quarantine_slot = slots(new)
    found = memories.live_in_slots(tx, scope, trusted_slot, quarantine_slot)
    current, quarantined = _find_in_slot(found, scope, trusted_slot), _find_in_slot(found, scope, quarantine_slot)
    if not request.trusted:
        if current is not None and current.expires_at > tx.now and current.text == new.text:
            return current.record()
        current, quarantined = quarantined, None
    elif not request.locked and (lock := _find_lock(found, tx.now)) is not None:
        if lock.text != new.text:
            raise _locked_error(lock)
        return lock.record()

    is_late = request.at is not None and request.at < _last_confirmed_at(tx, new, current)
    if current is not None and current.expires_at > tx.now and (current.text, current.kind) == (new.text, new.kind):
        return _confirm(tx, current, new, is_late, reason).record()
    if is_late:
        return _backdate(tx, new, reason).record()
    if current is not None and current.kind == new.kind == "mention":
        new.days = _count_days(current, new)
        if _is_self_mention(new):
            new.confirmed_at = current.confirmed_at
    if quarantined is not None:
        _end(tx, quarantined, "replaced", new.since, reason)
    _replace_current(tx, current, new, reason)
    scopes.register(tx, scope)
    recall.add(tx, new, request.embedded)
    _record_event(tx, new, "memory.remembered", reason, new.run)
    return new.record()


def _supersede(tx: Transaction, scope: Address, earlier_id: str, later_id: str, reason: str | None) -> None:
    """Retire the earlier memory if it is still in use, and join the chains of the two."""
    retire(tx, scope, "id", earlier_id, reason)
    pair = (scope.id, earlier_id, later_id)
    rows = tx.all("SELECT chain FROM decklog_memories WHERE scope = ? AND id IN (?, ?)", *pair)
    chain, *others = {chain for (chain,) in rows if chain is not None} or {values.new_id()}
    tx.execute("UPDATE decklog_memories SET chain = ? WHERE scope = ? AND id IN (?, ?)", chain, *pair)
    for other in others:
        tx.execute("UPDATE decklog_memories SET chain = ? WHERE scope = ? AND chain = ?", chain, scope.id, other)


def _build_row(tx: Transaction, scope: Address, request: NewMemory) -> MemoryRow:
    at = tx.now if request.at is None else request.at
    memory = MemoryRow(
        scope,
        id=values.new_id(),
        slot="",
        kind=request.kind,
        key=request.key,
        about=request.about,
        source=request.source,
        run=request.run,
        trusted=request.trusted,
        locked=request.locked,
        at=at,
        confirmed_at=at,
        days=1,
        since=at,
        expires_at=NEVER if request.ttl is None else min(at + request.ttl, memories.MAX_TIMESTAMP),
        ended_at=None,
        status="live",
        text=request.text,
    )
    trusted_slot, quarantine_slot = slots(memory)
    memory.slot = trusted_slot if request.trusted else quarantine_slot
    return memory


def _find_in_slot(found: list[MemoryRow], scope: Address, slot: str) -> MemoryRow | None:
    return next((memory for memory in found if memory.scope == scope and memory.slot == slot), None)


def _find_lock(found: list[MemoryRow], now: int) -> MemoryRow | None:
    locks = [memory for memory in found if memory.locked and memory.expires_at > now]
    return min(locks, key=lambda lock: lock.scope.subject is None, default=None)


def _last_confirmed_at(tx: Transaction, new: MemoryRow, current: MemoryRow | None) -> int:
    if current is not None:
        return current.confirmed_at
    query = "SELECT MAX(confirmed_at) FROM decklog_memories WHERE scope = ? AND slot = ? AND ended_at IS NOT NULL"
    latest: int | None = tx.value(query, new.scope.id, new.slot)
    return new.at if latest is None else latest


def _confirm(tx: Transaction, current: MemoryRow, new: MemoryRow, is_late: bool, reason: str | None) -> MemoryRow:
    """Repeating a memory makes no new version, but can lock it and renews its expiry."""
    before = current.locked, current.expires_at
    current.locked = current.locked or new.locked
    if not is_late and not _is_self_mention(new):
        current.days = _count_days(current, new)
        current.confirmed_at, current.expires_at = new.at, new.expires_at
        summaries.set_expiry(tx, current)
    TABLE.save(tx, current)
    if (current.locked, current.expires_at) != before:
        _record_event(tx, current, "memory.confirmed", reason, new.run)
    return current


def _is_self_mention(new: MemoryRow) -> bool:
    """A mention that the agent itself brings up shows nobody's interest."""
    return new.kind == "mention" and (new.run is not None or new.source in (new.scope.agent, *_AGENT_NAMES))


def _count_days(current: MemoryRow, new: MemoryRow) -> int:
    # One conversation that runs past midnight is one day.
    another_day = new.at // values.DAY > current.confirmed_at // values.DAY and new.at - current.at > values.DAY // 2
    return current.days + (new.kind == "mention" and another_day and not _is_self_mention(new))


def _replace_current(tx: Transaction, current: MemoryRow | None, new: MemoryRow, reason: str | None) -> None:
    if current is not None:
        _end(tx, current, "replaced", new.since, reason)
    _end_overlapping(tx, new)
    summaries.set_expiry(tx, new)
    TABLE.save(tx, new)


def _backdate(tx: Transaction, late: MemoryRow, reason: str | None) -> MemoryRow:
    """Insert a memory that arrived after a newer one into the history of its slot."""
    history = memories.select_where(tx, late.scope, "slot = ? AND ended_at IS NOT NULL", late.slot)
    history += memories.select_where(tx, late.scope, "slot = ? AND ended_at IS NULL", late.slot)
    for version in history:
        if version.text == late.text and version.at <= late.at <= version.confirmed_at:
            return version
    # If it falls between two confirmations of another value, it was never in force.
    overruled = any(version.since <= late.at < version.confirmed_at for version in history)
    late.status, late.ended_at = "replaced", late.at
    if not overruled:
        late.ended_at = min((version.since for version in history if version.since > late.at), default=late.at)
        _end_overlapping(tx, late)
    TABLE.save(tx, late)
    _record_event(tx, late, "memory.backdated", reason, late.run)
    return late


def _end_overlapping(tx: Transaction, memory: MemoryRow) -> None:
    """End earlier versions where this one begins, so that none overlap."""
    tx.execute(
        "UPDATE decklog_memories SET ended_at = ? WHERE scope = ? AND slot = ? AND ended_at > ? AND since < ?",
        *(memory.since, memory.scope.id, memory.slot, memory.since, memory.ended_at or NEVER),
    )


def _end(tx: Transaction, memory: MemoryRow, status: str, at: int, reason: str | None) -> None:
    memory.status, memory.ended_at = status, at
    TABLE.save(tx, memory)
    recall.remove(tx, memory)
    _record_event(tx, memory, f"memory.{status}", reason)


def _record_event(tx: Transaction, memory: MemoryRow, event: str, reason: str | None, run: str | None = None) -> None:
    events.record(tx, memory.scope, event, memory.id, run=run, reason=reason, locked=memory.locked)


def _locked_error(lock: MemoryRow) -> Refused:
    name = lock.id if lock.key is None else repr(lock.key)
    return Refused(
        f"Memory {name} is locked in {lock.scope}, so only another locked write can replace or shadow it. Follow it, "
        "or ask the operator to change it."
    )


def _not_found_error(scope: Address, name: str) -> NotFound:
    return NotFound(
        f"There is no memory with {name} in {scope}. Check the agent and the subject: a scope changes only its own."
    )
