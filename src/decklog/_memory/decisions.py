"""What a person decides in a review. A decision about several memories applies to all of them or to none."""

from collections.abc import Iterable

from decklog._core import Core
from decklog._memory import kept, recall, replacing, slots, writes
from decklog._memory.handle import Memories
from decklog._memory.memories import MAX_TEXT_BYTES, TABLE, Memory, MemoryRow
from decklog._memory.requests import Request
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Transaction, values
from decklog.errors import InvalidInput, NotFound, Refused

MAX_GROUP = 2000
"""One decision covers at most this many memories, whose ids still fit on a command line."""


def keep(core: Core, scope: Address, ids: Iterable[str], reason: str | None) -> list[Memory]:
    """Record that the memories still hold, and may stand side by side. Some may be agent-wide, and stay as they are."""
    names, reason = _check_ids(ids), values.check_reason(reason)

    def write(tx: Transaction) -> list[Memory]:
        recall.lock_memories(tx, scope)
        group = [_vouched(_in_force(tx, scope.lineage, name)) for name in names]
        if not (own := [memory for memory in group if memory.scope == scope]):
            raise slots.not_found_error(scope, f"the id {names[0]!r}")
        for memory in own:
            _confirm(tx, memory, reason)
        kept.record(tx, scope, group)
        return [memory.record() for memory in group]

    return core.database.write(write, repeatable=True)


def merge(core: Core, scope: Address, into: str, ids: Iterable[str], reason: str | None) -> list[Memory]:
    """Make the other memories earlier versions of one, and return them. `restore` brings any of them back."""
    (name, *others), reason = _check_ids([into, *ids]), values.check_reason(reason)
    if not others:
        raise InvalidInput("A memory cannot be merged with itself. Name the one that stays, and then the others.")

    def write(tx: Transaction) -> list[Memory]:
        recall.lock_memories(tx, scope)
        survivor = _vouched(_in_force(tx, [scope], name))
        earlier = [_in_force(tx, [scope], other) for other in others]
        if not survivor.locked and (lock := next((memory for memory in earlier if memory.locked), None)):
            raise Refused(
                f"Memory {lock.id} is locked, so nothing was changed. Merge the others into it, or retire it."
            )
        if not all(memory.is_by_model for memory in earlier):  # It now stands for what a person wrote.
            survivor.by_model = 0
        _confirm(tx, survivor, reason)
        replacing.supersede(tx, earlier, survivor, reason, may_give_key=True)
        return [memory.record() for memory in earlier]

    return core.database.write(write)


def retire(core: Core, scope: Address, ids: Iterable[str], reason: str | None) -> list[Memory]:
    names, reason = _check_ids(ids), values.check_reason(reason)
    return core.database.write(
        lambda tx: [memory for name in names for memory in writes.retire(tx, scope, "id", name, reason)]
    )


def correct(tx: Transaction, scope: Address, old: MemoryRow, text: str, reason: str | None) -> Memory:
    """Replace the memory with a locked version of the same kind.

    In a subject's scope, this hides an agent-wide memory from that subject alone. One that has no key cannot be
    hidden, so a correction is stored beside it.
    """
    text, is_own = values.check_text(text, "memory's text", limit=MAX_TEXT_BYTES), old.scope == scope
    kind = old.kind if is_own or old.key is not None else "correction"
    if is_own and old.key is None and old.text != text:  # Or a change of letter case would count as a repetition.
        writes.retire(tx, scope, "id", old.id, reason)
    new = NewMemory(
        text,
        kind,
        key=old.key,
        about=old.about,
        source=old.source if kind == "belief" else None,  # It says whose belief is replaced.
        locked=True,
        retires=(old.id,) if is_own else (),
        due=old.due_at if kind == "todo" else None,
    )
    return writes.remember(tx, scope, new, reason)


def grant(memory: Memories, request_id: str, reason: str | None, *, versions: bool = False) -> Request:
    """Do what a model asked for. The caller has made sure that the person means an erasure."""
    name, reason = values.check_name(request_id, "request's id"), values.check_reason(reason)
    request = memory._core.database.write(lambda tx: writes.grant(tx, memory._scope, name, reason))
    if request.action == "erase":
        memory.erase(id=request.memory.id, versions=versions, reason=reason)
    return request


def decline(core: Core, scope: Address, request_id: str, reason: str | None) -> Request:
    name, reason = values.check_name(request_id, "request's id"), values.check_reason(reason)
    return core.database.write(lambda tx: writes.decline(tx, scope, name, reason))


def _confirm(tx: Transaction, memory: MemoryRow, reason: str | None) -> None:
    memory.confirmed_at = max(memory.confirmed_at, tx.now)
    memory.renew_ties()
    TABLE.save(tx, memory)
    slots.record_event(tx, memory, "memory.confirmed", reason)


def _check_ids(ids: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(values.check_name(each, "memory's id") for each in ids))
    if not 0 < len(names) <= MAX_GROUP:
        raise InvalidInput(f"{len(names):,} memories were named. Name from 1 to {MAX_GROUP:,} at a time.")
    return names


def _in_force(tx: Transaction, owners: list[Address], memory_id: str) -> MemoryRow:
    if (memory := next(filter(None, (TABLE.get(tx, owner, memory_id) for owner in owners)), None)) is None:
        raise slots.not_found_error(owners[0], f"the id {memory_id!r}")
    if not memory.is_in_force(tx.now):
        raise NotFound(
            f"Memory {memory_id} is no longer in use in {memory.scope}, so nothing was changed. Review it again."
        )
    return memory


def _vouched(memory: MemoryRow) -> MemoryRow:
    if not memory.trusted:
        raise Refused(f"Memory {memory.id} is untrusted, so nothing was changed. Accept it first, or retire it.")
    return memory
