"""What each scope knows: its memories with their versions, and its conversations."""

from dataclasses import dataclass
from datetime import datetime

from decklog._history.messages import Conversation
from decklog._memory import handle, memories, version_chains
from decklog._memory.memories import TABLE, Memory, MemoryRow
from decklog._server.console.model.viewer import Page, Viewer, newest, sliced
from decklog._storage import values
from decklog._storage.database import Row, Transaction
from decklog._storage.listing import Select
from decklog._storage.scopes import Address
from decklog.errors import NotFound, VersionConflict


@dataclass(frozen=True)
class Holdings:
    """How much a scope has of its own."""

    scope: Address
    memories: int
    conversations: int


@dataclass(frozen=True)
class Version:
    memory: Memory
    standing: str
    """Its status, or `expired`, or `shadowed` by an agent-wide lock."""
    ended_at: datetime | None


def directory(viewer: Viewer, name_part: str | None, start: int) -> Page[Holdings]:
    def read(tx: Transaction) -> Page[Holdings]:
        wanted = (name_part or "").casefold()
        page = sliced([scope for scope in viewer.scopes(tx) if wanted in str(scope).casefold()], start)

        def counts(table: str, condition: str, *params: int) -> dict[str, int]:
            ids = [scope.id for scope in page.items]
            where = f"scope IN ({', '.join('?' * len(ids)) or 'NULL'}) AND {condition}"
            return dict(tx.all(f"SELECT scope, COUNT(*) FROM {table} WHERE {where} GROUP BY scope", *ids, *params))

        known = counts(TABLE.name, "ended_at IS NULL AND expires_at > ?", tx.now)
        said = counts("decklog_conversations", "TRUE")
        return page.map(lambda scope: Holdings(scope, known.get(scope.id, 0), said.get(scope.id, 0)))

    return viewer.read(read)


def in_use(viewer: Viewer, kind: str | None, start: int) -> Page[Memory]:
    """The memories in force in the scope, agent-wide ones too, newest first."""
    scope = viewer.address
    if kind is not None:
        values.choice(kind, "kind of memory", memories.KINDS)

    def read(tx: Transaction) -> Page[Memory]:
        condition, params = memories.in_force(scope, tx.now)
        found = Select(f"seq, scope, {TABLE.columns}", f"{TABLE.name} m").among("scope", list(scope.visible))
        page = newest(tx, found.where(condition, *params).equal("kind", kind), start)
        return page.map(lambda row: TABLE.build(scope.visible[row[0]], row[1:]).record())

    return viewer.read(read)


def out_of_use(viewer: Viewer, start: int) -> Page[Version]:
    """The scope's own memories that are kept though not in force, and so can still be erased."""
    scope = viewer.address

    def read(tx: Transaction) -> Page[Version]:
        condition, params = memories.in_force(scope, tx.now)
        page = newest(tx, _own(scope).where(f"NOT ({condition})", *params), start)
        return page.map(lambda row: _version(tx, TABLE.build(scope, row)))

    return viewer.read(read)


def versions(viewer: Viewer, memory_id: str, start: int) -> tuple[Version, Page[Version]]:
    """One memory and all its versions, the latest first. These are what erasing every version removes."""

    def read(tx: Transaction) -> tuple[Version, Page[Version]]:
        memory = _existing(tx, viewer.address, memory_id)
        found = version_chains.versions_of(tx, memory.scope, [memory])
        found.sort(key=lambda each: (each.since, each.ended_at or memories.NEVER, each.id), reverse=True)
        return _version(tx, memory), sliced(found, start).map(lambda each: _version(tx, each))

    return viewer.read(read)


def correct(viewer: Viewer, memory_id: str, text: str, reason: str | None) -> Memory:
    with viewer.within("operator"):
        return handle.correct_memory(viewer.core, _current(viewer, memory_id), text, reason)


def retire(viewer: Viewer, memory_id: str, reason: str | None) -> None:
    """Refused if it has been replaced, or its reader would think that the value now in use was gone."""
    viewer.call("memory.retire", id=_current(viewer, memory_id).id, reason=reason)


def keep(viewer: Viewer, memory_id: str, reason: str | None) -> None:
    with viewer.within("operator"):
        handle.confirm_memory(viewer.core, _current(viewer, memory_id), reason)


def conversations(viewer: Viewer, start: int) -> Page[Conversation]:
    """Those that the scope reads, newest first."""
    visible = viewer.address.visible

    def record(row: Row) -> Conversation:
        owner, name, count, first, last = row
        whose = visible[owner]
        return Conversation(
            name, count, values.to_datetime(first), values.to_datetime(last), whose.agent, whose.subject
        )

    def read(tx: Transaction) -> Page[Row]:
        found = Select("seq, scope, id, messages, first_at, last_at", "decklog_conversations")
        return newest(tx, found.among("scope", list(visible)), start)

    return viewer.read(read).map(record)


def _own(scope: Address) -> Select:
    return Select(f"seq, {TABLE.columns}", f"{TABLE.name} m").equal("scope", scope.id)


def _version(tx: Transaction, memory: MemoryRow) -> Version:
    standing = memory.status
    if standing == "live" and memory.expires_at <= tx.now:
        standing = "expired"
    elif standing == "live":
        condition, params = memories.in_force(memory.scope, tx.now)
        if not _own(memory.scope).equal("id", memory.id).where(condition, *params).oldest(tx, 1):
            standing = "shadowed"
    return Version(memory.record(), standing, values.to_datetime(memory.ended_at))


def _existing(tx: Transaction, scope: Address, memory_id: str) -> MemoryRow:
    if (memory := TABLE.get(tx, scope, values.name(memory_id, "memory's id"))) is None:
        raise NotFound(f"There is no such memory in {scope}. It may have been erased or pruned.")
    return memory


def _current(viewer: Viewer, memory_id: str) -> Memory:
    memory = viewer.read(lambda tx: _existing(tx, viewer.address, memory_id))
    if memory.status != "live":
        raise VersionConflict(
            f"This memory has been {memory.status} since that page was loaded, so nothing was changed. Look again."
        )
    return memory.record()
