"""The writes of memory, each in one transaction under the lock that covers all the memories of a scope.

A model gains no power over what people wrote: where its write would end or shorten a memory that no model wrote, that
becomes a request. The one exception is replacing by a key alone, unless the key is locked.
"""

from dataclasses import dataclass, field, replace

from decklog._core import Core
from decklog._memory import memories, recall, replacing, requests, slots
from decklog._memory.memories import MODEL_SOURCE, STANDING_KINDS, TABLE, Memory, MemoryRow
from decklog._memory.requests import Request, RequestRow
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Transaction, values
from decklog._trail import events
from decklog.errors import InvalidInput, Refused

_HELD_KINDS = (*STANDING_KINDS, "todo")


@dataclass(frozen=True)
class Written:
    """What a write has done."""

    memory: Memory
    is_new: bool = False
    replaced: list[Memory] = field(default_factory=list)
    """The memories that it ended, by their key or by their id."""
    requests: list[Request] = field(default_factory=list)
    """The changes that it has left to a person."""


def embed_and_write(core: Core, scope: Address, request: NewMemory, reason: str | None) -> Written:
    if request.kind in memories.TOPICAL_KINDS:  # The other kinds never wait for a model. The next search embeds them.
        text = recall.searchable_text(request.text, request.kind, request.key, request.about, request.source)
        request = replace(request, embedded=core.search.embed(recall.CORPUS, [text]))
    return core.database.write(lambda tx: write(tx, scope, request, reason), repeatable=True)


def remember(tx: Transaction, scope: Address, request: NewMemory, reason: str | None = None) -> Memory:
    return write(tx, scope, request, reason).memory


def write(tx: Transaction, scope: Address, request: NewMemory, reason: str | None) -> Written:
    """Store the memory, or count it once more if it is there. If anything is refused, nothing changes."""
    recall.lock_memories(tx, scope)
    if request.until is not None and request.until <= tx.now:
        raise InvalidInput(
            f"`until` is in the past, and it is now {values.format_time(tx.now)}, so nothing was changed. Give a later "
            "date, or withdraw the memory instead."
        )
    named = [
        replacing.find_replaceable(tx, scope, each, request.text, locked=request.locked) for each in request.replaces
    ]
    if named and not any(named):  # This is a retry, and the text may have taken a key since.
        return Written(replacing.successor_of(tx, scope, request.replaces[0]).record())
    if request.by_model and _must_be_held(tx, scope, request):
        request = replace(request, trusted=False)

    memory, is_new, ended = slots.store(tx, scope, request, reason)
    for earlier in request.retires:
        if earlier != memory.id:
            retire(tx, scope, "id", earlier, reason)
            replacing.link(tx, scope, earlier, memory.id)
    gone = {memory.id, *(each.id for each in ended)}
    targets = [each for each in named if each is not None and each.id not in gone]
    if targets and (memory.status != "live" or memory.scope != scope):
        raise Refused(
            "This text cannot replace anything, since it is older than the value of its key, or is locked for the "
            "whole agent. Nothing was changed. Retire the memories instead."
        )
    deferred = [each for each in targets if not memory.trusted or _is_beyond(request, each)]
    direct = [each for each in targets if each not in deferred]
    replacing.supersede(tx, direct, memory, reason, may_give_key=not _is_beyond(request, memory))
    asked = [requests.add(tx, each, "replace", successor=memory.id) for each in deferred]
    if request.until is not None and memory.expires_at != request.until:
        if memory.locked:
            raise slots.locked_error(memory)
        asked.append(requests.add(tx, memory, "expire", until=request.until))
    return Written(memory.record(), is_new, [each.record() for each in (*ended, *direct)], asked)


def forget(tx: Transaction, scope: Address, memory_id: str, *, erase: bool, holds_rules: bool) -> Written:
    """A model's withdrawal of a memory. Only a person erases, so `erase` asks for that."""
    recall.lock_memories(tx, scope)
    if (memory := TABLE.get(tx, scope, memory_id)) is None:
        raise slots.not_found_error(scope, f"the id {memory_id!r}")
    asked = []
    is_held = holds_rules and memory.kind in STANDING_KINDS and memory.trusted
    if memory.is_in_force(tx.now) and (memory.locked or not memory.is_by_model or is_held):
        asked.append(requests.add(tx, memory, "retire"))
    elif memory.is_in_force(tx.now):
        slots.end(tx, memory, "retired", tx.now, None)
    if erase:
        asked.append(requests.add(tx, memory, "erase"))
    return Written(memory.record(), requests=asked)


def find_blocking_lock(tx: Transaction, scope: Address, request: NewMemory) -> MemoryRow | None:
    """Return the locked memory that would refuse this write, if there is one."""
    trusted_slot, _ = slots.of(slots.build_row(tx, scope, request))
    lock = slots.find_lock(memories.live_in_slots(tx, scope, trusted_slot), tx.now)
    return lock if lock is not None and request.trusted and lock.text != request.text else None


def accept(tx: Transaction, scope: Address, memory_id: str, replaces: tuple[str, ...], reason: str | None) -> Memory:
    """Vouch for an untrusted memory, and so also for the replacements that it was stored with."""
    recall.lock_memories(tx, scope)
    memory = TABLE.get(tx, scope, memory_id)
    if memory is None or memory.expires_at <= tx.now:
        raise slots.not_found_error(scope, f"the id {memory_id!r}")
    if memory.status != "live":
        raise Refused(f"Memory {memory_id} has been {memory.status}. To bring it back, restore it.")
    if memory.trusted:
        return memory.record()
    wished = [each.memory for each in requests.select_where(tx, scope, "successor = ?", memory_id)]
    _trust(tx, memory, replaces, reason)
    for earlier_id in dict.fromkeys([*replaces, *wished]):
        earlier = TABLE.get(tx, scope, earlier_id)
        if earlier is None and _is_hidden_by(tx, memory, earlier_id):
            continue
        if earlier is None:
            raise slots.not_found_error(scope, f"the id {earlier_id!r}")
        if earlier.is_in_force(tx.now) and earlier.id != memory.id:
            _refuse_loss_of_rule(earlier, memory, replaces)
            if earlier.locked:
                raise slots.locked_error(earlier)
            replacing.supersede(tx, [earlier], memory, reason, may_give_key=True)
    return memory.record()


def retire(tx: Transaction, scope: Address, column: str, name: str, reason: str | None) -> list[Memory]:
    """Retire the scope's own memories with this `key` or `id`, and return those that were live."""
    recall.lock_memories(tx, scope)
    found = memories.select_where(tx, scope, f"{column} = ?", name)
    if not found:
        raise slots.not_found_error(scope, f"the {column} {name!r}")
    live = [memory for memory in found if memory.is_in_force(tx.now)]
    for memory in live:
        slots.end(tx, memory, "retired", tx.now, reason)
    return [memory.record() for memory in live]


def restore(tx: Transaction, scope: Address, memory_id: str, reason: str | None) -> Memory:
    recall.lock_memories(tx, scope)
    return replacing.restore(tx, scope, memory_id, reason).record()


def withdraw_acceptance(tx: Transaction, scope: Address, memory_id: str) -> None:
    """Retire an accepted memory and make it untrusted again, so that restoring it brings it back for review."""
    retire(tx, scope, "id", memory_id, None)
    [memory] = memories.select_where(tx, scope, "id = ?", memory_id)
    memory.trusted, memory.slot = False, slots.of(memory)[1]
    TABLE.save(tx, memory)


def grant(tx: Transaction, scope: Address, request_id: str, reason: str | None) -> Request:
    """Do what a request asks. An erasure takes many transactions, so the caller does that, which ends the request."""
    recall.lock_memories(tx, scope)
    row = requests.get_existing(tx, scope, request_id)
    request, memory = requests.to_request(tx, row), TABLE.get(tx, scope, row.memory)
    if row.action != "erase":
        if memory is not None and memory.is_in_force(tx.now):
            _carry_out(tx, row, memory, reason)
        requests.TABLE.delete(tx, scope, row.id)
    return request


def decline(tx: Transaction, scope: Address, request_id: str, reason: str | None) -> Request:
    recall.lock_memories(tx, scope)
    request = requests.to_request(tx, requests.get_existing(tx, scope, request_id))
    requests.TABLE.delete(tx, scope, request.id)
    events.record(tx, scope, "memory.request_declined", request.memory.id, reason=reason, action=request.action)
    return request


def _carry_out(tx: Transaction, row: RequestRow, memory: MemoryRow, reason: str | None) -> None:
    if row.action == "retire":
        slots.end(tx, memory, "retired", tx.now, reason)
    elif row.action == "expire":
        memory.expires_at = max(row.until or 0, tx.now)
        TABLE.save(tx, memory)
        slots.record_event(tx, memory, "memory.confirmed", reason)
    elif (successor := TABLE.get(tx, row.scope, str(row.successor))) is None or not successor.is_in_force(tx.now):
        raise Refused(
            f"The memory that was to replace {memory.id} has expired. Decline the request, or retire that one."
        )
    elif not successor.trusted:
        accept(tx, row.scope, successor.id, (memory.id,), reason)
    elif memory.locked and not successor.locked:
        raise slots.locked_error(memory)
    else:
        replacing.supersede(tx, [memory], successor, reason, may_give_key=True)


def _trust(tx: Transaction, memory: MemoryRow, replaces: tuple[str, ...], reason: str | None) -> None:
    slot, _ = slots.of(memory)
    found = memories.live_in_slots(tx, memory.scope, slot)
    current = slots.find_in(found, memory.scope, slot)
    if (lock := slots.find_lock(found, tx.now)) is not None:
        raise slots.locked_error(lock)
    if current is not None and current.is_in_force(tx.now) and current.confirmed_at > memory.confirmed_at:
        raise Refused(
            f"Memory {memory.id} is older than the value that {memory.key!r} has now. Retire it, or if it is right "
            "after all, remember its text again."
        )
    for other in found:
        if other.is_in_force(tx.now):
            _refuse_loss_of_rule(other, memory, replaces)
    memory.slot, memory.trusted, memory.since = slot, True, tx.now
    slots.replace_current(tx, current, memory, reason)
    slots.record_event(tx, memory, "memory.accepted", reason)


def _is_hidden_by(tx: Transaction, memory: MemoryRow, other_id: str) -> bool:
    """An agent-wide rule that a subject's fact hides must be named in `replaces`, though it does not end."""
    return any(other.id == other_id for other in memories.live_in_slots(tx, memory.scope, memory.slot))


def _refuse_loss_of_rule(earlier: MemoryRow, memory: MemoryRow, replaces: tuple[str, ...]) -> None:
    """A fact is shown only when it matches a task, so accepting one must not take a rule out of every brief unseen."""
    if earlier.kind in STANDING_KINDS and memory.kind not in STANDING_KINDS and earlier.id not in replaces:
        raise Refused(
            f"Accepting {memory.kind} {memory.id} would take away the {earlier.kind} "
            f"{values.excerpt(repr(earlier.text))}, so nothing was changed. If that is meant, accept it with "
            f"replaces={earlier.id!r} (--replaces)."
        )


def _is_beyond(request: NewMemory, memory: MemoryRow) -> bool:
    """Whether the writer is a model that may not change this memory."""
    is_held = request.holds_rules and memory.kind in STANDING_KINDS and memory.trusted
    return request.by_model and (not memory.is_by_model or memory.locked or is_held)


def _must_be_held(tx: Transaction, scope: Address, request: NewMemory) -> bool:
    """Whether a model's write must wait for a person. It raises if the key is locked, under whichever `about`."""
    under_key = [] if request.key is None else memories.in_force_under_key(tx, scope, request.key)
    slot, _ = slots.of(slots.build_row(tx, scope, request))
    for other in under_key:
        if other.locked and (other.slot, other.text) != (slot, request.text):
            raise slots.locked_error(other)
    if request.holds_rules and not {request.kind, *(each.kind for each in under_key)}.isdisjoint(_HELD_KINDS):
        return True
    # A model chooses `about` and `source` freely, so they must not let it reach what a bare key does not.
    is_narrowed = request.about is not None or (request.kind == "belief" and request.source != MODEL_SOURCE)
    displaced = (
        each for each in under_key if each.slot == slot and (each.text, each.kind) != (request.text, request.kind)
    )
    return is_narrowed and any(not each.is_by_model for each in displaced)
