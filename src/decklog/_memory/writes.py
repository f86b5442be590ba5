"""How memories are written, replaced, accepted and retired. One lock covers all the memory of a scope."""

from dataclasses import dataclass

from decklog._memory import memories, recall, summaries
from decklog._memory.memories import NEVER, TABLE, Memory, MemoryRow
from decklog._search.embedding import Embedded
from decklog._storage import scopes, values
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address
from decklog._trail import events
from decklog.errors import NotFound, Refused

_AGENT_NAMES = ("agent", "assistant", "model")


@dataclass(frozen=True)
class NewMemory:
    """Something to remember, already checked."""

    text: str
    kind: str
    key: str | None = None
    about: str | None = None
    source: str | None = None
    run: str | None = None
    trusted: bool = True
    locked: bool = False
    at: int | None = None
    """`None` is the present word, which follows all others whatever their dates."""
    ttl: int | None = None
    embedded: Embedded | None = None
    replaces: tuple[str, ...] = ()
    """The ids of memories that it takes out of use, and becomes a later version of, whatever their keys."""


def remember(tx: Transaction, scope: Address, said: NewMemory, reason: str | None = None) -> Memory:
    """Store the statement, and return the memory that stands for it. A lock refuses it before anything changes."""
    recall.lock_for_change(tx, scope)
    memory = _store(tx, scope, said, reason)
    for earlier in said.replaces:
        if earlier != memory.id:
            _supersede(tx, scope, earlier, memory.id, reason)
    return memory


def _store(tx: Transaction, scope: Address, said: NewMemory, reason: str | None) -> Memory:
    new = _draft(tx, scope, said)
    shared_slot, held_slot = slots(new)
    found = memories.live_in_slots(tx, scope, shared_slot, held_slot)
    current, held = _occupant(found, scope, shared_slot), _occupant(found, scope, held_slot)
    if not said.trusted:
        if current is not None and current.expires_at > tx.now and current.text == new.text:
            return current.record()
        current, held = held, None
    elif not said.locked and (lock := _lock_among(found, tx.now)) is not None:
        if lock.text != new.text:
            raise _locked(lock)
        return lock.record()

    is_late = said.at is not None and said.at < _last_word(tx, new, current)
    if current is not None and current.expires_at > tx.now and (current.text, current.kind) == (new.text, new.kind):
        return _confirm(tx, current, new, is_late, reason).record()
    if is_late:
        return _file_as_history(tx, new, reason).record()
    if current is not None and current.kind == new.kind == "mention":
        new.days = _days_raised(current, new)
        if _is_echo(new):
            new.confirmed_at = current.confirmed_at
    if held is not None:
        _end(tx, held, "replaced", new.since, reason)
    _succeed(tx, current, new, reason)
    scopes.register(tx, scope)
    recall.add(tx, new, said.embedded)
    _record(tx, new, "memory.remembered", reason, new.run)
    return new.record()


def lock_against(tx: Transaction, scope: Address, said: NewMemory) -> MemoryRow | None:
    """The locked memory that would refuse this statement, if there is one."""
    shared_slot, _ = slots(_draft(tx, scope, said))
    lock = _lock_among(memories.live_in_slots(tx, scope, shared_slot), tx.now)
    return lock if lock is not None and said.trusted and lock.text != said.text else None


def accept(tx: Transaction, scope: Address, memory_id: str, reason: str | None) -> Memory:
    recall.lock_for_change(tx, scope)
    memory = TABLE.get(tx, scope, memory_id)
    if memory is None or memory.expires_at <= tx.now:
        raise _not_found(scope, f"the id {memory_id!r}")
    if memory.status != "live":
        raise Refused(f"Memory {memory_id} has been {memory.status}. To bring it back, remember its text again.")
    if memory.trusted:
        return memory.record()
    slot, _ = slots(memory)
    found = memories.live_in_slots(tx, scope, slot)
    current = _occupant(found, scope, slot)
    if (lock := _lock_among(found, tx.now)) is not None:
        raise _locked(lock)
    if current is not None and current.expires_at > tx.now and current.confirmed_at > memory.confirmed_at:
        raise Refused(
            f"Memory {memory_id} is older than the value that {memory.key!r} has now. Retire it, or if it is right "
            "after all, remember its text again."
        )
    memory.slot, memory.trusted, memory.since = slot, True, tx.now
    _succeed(tx, current, memory, reason)
    _record(tx, memory, "memory.accepted", reason)
    return memory.record()


def retire(tx: Transaction, scope: Address, column: str, name: str, reason: str | None) -> list[Memory]:
    """Retire the scope's own memories with this `key` or `id`, and return those that were live."""
    recall.lock_for_change(tx, scope)
    found = memories.own(tx, scope, f"{column} = ?", name)
    if not found:
        raise _not_found(scope, f"the {column} {name!r}")
    live = [memory for memory in found if memory.status == "live" and memory.expires_at > tx.now]
    for memory in live:
        _end(tx, memory, "retired", tx.now, reason)
    return [memory.record() for memory in live]


def _supersede(tx: Transaction, scope: Address, earlier_id: str, later_id: str, reason: str | None) -> None:
    """Retire the earlier memory if it is still in use, and join the chains of the two."""
    retire(tx, scope, "id", earlier_id, reason)
    pair = (scope.id, earlier_id, later_id)
    rows = tx.all("SELECT chain FROM decklog_memories WHERE scope = ? AND id IN (?, ?)", *pair)
    chain, *others = {chain for (chain,) in rows if chain is not None} or {values.new_id()}
    tx.execute("UPDATE decklog_memories SET chain = ? WHERE scope = ? AND id IN (?, ?)", chain, *pair)
    for other in others:
        tx.execute("UPDATE decklog_memories SET chain = ? WHERE scope = ? AND chain = ?", chain, scope.id, other)


def _draft(tx: Transaction, scope: Address, said: NewMemory) -> MemoryRow:
    at = tx.now if said.at is None else said.at
    memory = MemoryRow(
        scope,
        id=values.new_id(),
        slot="",
        kind=said.kind,
        key=said.key,
        about=said.about,
        source=said.source,
        run=said.run,
        trusted=said.trusted,
        locked=said.locked,
        at=at,
        confirmed_at=at,
        days=1,
        since=at,
        expires_at=NEVER if said.ttl is None else min(at + said.ttl, memories.LAST_MOMENT),
        ended_at=None,
        status="live",
        text=said.text,
    )
    shared_slot, held_slot = slots(memory)
    memory.slot = shared_slot if said.trusted else held_slot
    return memory


def slots(memory: MemoryRow) -> tuple[str, str]:
    """Its slot when trusted, and the one that it is held in until then, where it replaces and shadows nothing."""
    if memory.key is not None:
        identity = ["key", memory.key]
    elif memory.kind == "summary" and memory.run is not None:
        identity = ["run", memory.scope.id, memory.run]
    else:
        identity = ["text", memory.kind, memory.text]
    believer = ["belief", memory.source or ""] if memory.kind == "belief" else []
    slot = values.digest(*identity, memory.about or "", *believer)
    return slot, values.digest(slot, memory.text)


def _occupant(found: list[MemoryRow], scope: Address, slot: str) -> MemoryRow | None:
    return next((memory for memory in found if memory.scope == scope and memory.slot == slot), None)


def _lock_among(found: list[MemoryRow], now: int) -> MemoryRow | None:
    locks = [memory for memory in found if memory.locked and memory.expires_at > now]
    return min(locks, key=lambda lock: lock.scope.subject is None, default=None)


def _last_word(tx: Transaction, new: MemoryRow, current: MemoryRow | None) -> int:
    if current is not None:
        return current.confirmed_at
    query = "SELECT MAX(confirmed_at) FROM decklog_memories WHERE scope = ? AND slot = ? AND ended_at IS NOT NULL"
    latest: int | None = tx.value(query, new.scope.id, new.slot)
    return new.at if latest is None else latest


def _confirm(tx: Transaction, current: MemoryRow, new: MemoryRow, is_late: bool, reason: str | None) -> MemoryRow:
    """The same thing said again is no new version, but it can add a lock, and sets the expiry anew."""
    before = current.locked, current.expires_at
    current.locked = current.locked or new.locked
    if not is_late and not _is_echo(new):
        current.days = _days_raised(current, new)
        current.confirmed_at, current.expires_at = new.at, new.expires_at
        summaries.take_turn(tx, current)
    TABLE.save(tx, current)
    if (current.locked, current.expires_at) != before:
        _record(tx, current, "memory.confirmed", reason, new.run)
    return current


def _is_echo(new: MemoryRow) -> bool:
    """Whether the agent itself brings up a mention, which shows nobody's interest in it."""
    return new.kind == "mention" and (new.run is not None or new.source in (new.scope.agent, *_AGENT_NAMES))


def _days_raised(current: MemoryRow, new: MemoryRow) -> int:
    # One conversation that runs past midnight is one day.
    another_day = new.at // values.DAY > current.confirmed_at // values.DAY and new.at - current.at > values.DAY // 2
    return current.days + (new.kind == "mention" and another_day and not _is_echo(new))


def _succeed(tx: Transaction, current: MemoryRow | None, new: MemoryRow, reason: str | None) -> None:
    if current is not None:
        _end(tx, current, "replaced", new.since, reason)
    _cut_history_short(tx, new)
    summaries.take_turn(tx, new)
    TABLE.save(tx, new)


def _file_as_history(tx: Transaction, late: MemoryRow, reason: str | None) -> MemoryRow:
    """Keep a statement that a newer one had already replaced when it arrived, in its place among the versions."""
    history = memories.own(tx, late.scope, "slot = ? AND ended_at IS NOT NULL", late.slot)
    history += memories.own(tx, late.scope, "slot = ? AND ended_at IS NULL", late.slot)
    for version in history:
        if version.text == late.text and version.at <= late.at <= version.confirmed_at:
            return version
    # Between two confirmations of another value, it is never in force.
    overruled = any(version.since <= late.at < version.confirmed_at for version in history)
    late.status, late.ended_at = "replaced", late.at
    if not overruled:
        late.ended_at = min((version.since for version in history if version.since > late.at), default=late.at)
        _cut_history_short(tx, late)
    TABLE.save(tx, late)
    _record(tx, late, "memory.backdated", reason, late.run)
    return late


def _cut_history_short(tx: Transaction, memory: MemoryRow) -> None:
    """End earlier versions where this one begins, so that no moment has two."""
    tx.execute(
        "UPDATE decklog_memories SET ended_at = ? WHERE scope = ? AND slot = ? AND ended_at > ? AND since < ?",
        *(memory.since, memory.scope.id, memory.slot, memory.since, memory.ended_at or NEVER),
    )


def _end(tx: Transaction, memory: MemoryRow, status: str, at: int, reason: str | None) -> None:
    memory.status, memory.ended_at = status, at
    TABLE.save(tx, memory)
    recall.remove(tx, memory)
    _record(tx, memory, f"memory.{status}", reason)


def _record(tx: Transaction, memory: MemoryRow, event: str, reason: str | None, run: str | None = None) -> None:
    events.record(tx, memory.scope, event, memory.id, run=run, reason=reason, locked=memory.locked)


def _locked(lock: MemoryRow) -> Refused:
    name = lock.id if lock.key is None else repr(lock.key)
    return Refused(
        f"Memory {name} is locked in {lock.scope}, so only another locked write can replace or shadow it. Follow it, "
        "or ask the operator to change it."
    )


def _not_found(scope: Address, name: str) -> NotFound:
    return NotFound(
        f"There is no memory with {name} in {scope}. Check the agent and the subject: a scope changes only its own."
    )
