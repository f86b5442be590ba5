"""The memories and conversations that the console shows and corrects."""

from dataclasses import dataclass
from datetime import datetime

from decklog._history.messages import CONVERSATION_COLUMNS, Conversation, to_conversation
from decklog._memory import decisions, memories, requests, review, version_chains
from decklog._memory.memories import TABLE, Memory, MemoryRow
from decklog._server.console.model.viewer import Page, Viewer, newest_page, paginate
from decklog._storage import Address, Select, Transaction, placeholders, values
from decklog.errors import InvalidInput, NotFound, VersionConflict


@dataclass(frozen=True)
class ScopeCounts:
    scope: Address
    memories: int
    conversations: int


@dataclass(frozen=True)
class Version:
    memory: Memory
    display_status: str
    """This may also be `expired`, or `shadowed` by an agent-wide lock."""
    ended_at: datetime | None


def directory(tx: Transaction, viewer: Viewer, name_part: str | None, start: int) -> Page[ScopeCounts]:
    wanted = (name_part or "").casefold()
    page = paginate([scope for scope in viewer.scopes(tx) if wanted in str(scope).casefold()], start)

    def counts(table: str, condition: str, *params: int) -> dict[str, int]:
        ids = [scope.id for scope in page.items]
        where = f"scope IN ({placeholders(ids)}) AND {condition}"
        return dict(tx.all(f"SELECT scope, COUNT(*) FROM {table} WHERE {where} GROUP BY scope", *ids, *params))

    memory_counts = counts(TABLE.name, "ended_at IS NULL AND expires_at > ?", tx.now)
    conversation_counts = counts("decklog_conversations", "TRUE")
    return page.map(
        lambda scope: ScopeCounts(scope, memory_counts.get(scope.id, 0), conversation_counts.get(scope.id, 0))
    )


def in_use(tx: Transaction, viewer: Viewer, kind: str | None, start: int) -> Page[Memory]:
    """List the memories in force, including agent-wide ones."""
    scope = viewer.address
    if kind is not None:
        values.check_choice(kind, "kind of memory", memories.KINDS)
    condition, params = memories.in_force_condition(scope, tx.now)
    found = Select(f"seq, scope, {TABLE.columns}", f"{TABLE.name} m").among("scope", list(scope.visible))
    page = newest_page(tx, found.where(condition, *params).equal("kind", kind), start)
    return page.map(lambda row: TABLE.build(scope.visible[row[0]], row[1:]).record())


def out_of_use(tx: Transaction, viewer: Viewer, start: int) -> Page[Version]:
    """List the scope's own memories that are stored but not in force."""
    scope = viewer.address
    condition, params = memories.in_force_condition(scope, tx.now)
    page = newest_page(tx, _select_in(scope).where(f"NOT ({condition})", *params), start)
    return page.map(lambda row: _version(tx, TABLE.build(scope, row)))


def versions(tx: Transaction, viewer: Viewer, memory_id: str, start: int) -> tuple[Version, Page[Version]]:
    """Return a memory and the versions that erasing them all would remove."""
    memory = _existing(tx, viewer, memory_id)
    found = version_chains.find_versions(tx, memory.scope, [memory])
    found.sort(key=lambda each: (each.since, each.ended_at or memories.NEVER, each.id), reverse=True)
    return _version(tx, memory), paginate(found, start).map(lambda each: _version(tx, each))


def correct(viewer: Viewer, memory_id: str, text: str, reason: str | None) -> Memory:
    with viewer.open_scope("operator"):
        return decisions.correct(viewer.core, _require_live(viewer, memory_id), text, reason)


def retire(viewer: Viewer, memory_id: str, reason: str | None) -> None:
    """Refuse a replaced memory, since the operator would think that the current value was gone."""
    viewer.call("memory.retire", id=_require_live(viewer, memory_id).id, reason=reason)


def keep(viewer: Viewer, memory_id: str, beside: str | None, reason: str | None) -> None:
    """`beside` is the rule that it seemed to contradict."""
    with viewer.open_scope("operator"):
        ids = [_require_live(viewer, memory_id).id, *([] if beside is None else [beside])]
        decisions.keep(viewer.core, viewer.address, ids, reason)


def settle_pile(viewer: Viewer, ids: list[str], reason: str | None, *, merge: bool) -> None:
    """A merge keeps the last of them."""
    with viewer.open_scope("operator"):
        if merge and ids:
            decisions.merge(viewer.core, viewer.address, ids[-1], ids[:-1], reason)
        else:
            decisions.keep(viewer.core, viewer.address, ids, reason)


def grant(viewer: Viewer, request_id: str, reason: str | None, *, sure: bool, versions: bool) -> None:
    with viewer.open_scope("operator") as scope:
        name = values.check_name(request_id, "request's id")
        asked = viewer.core.database.read(lambda tx: requests.get_existing(tx, viewer.address, name))
        if asked.action == "erase":
            require_confirmation(sure)
        decisions.grant(scope.memory, name, reason, versions=versions)


def decline(viewer: Viewer, request_id: str, reason: str | None) -> None:
    with viewer.open_scope("operator"):
        decisions.decline(viewer.core, viewer.address, request_id, reason)


def require_confirmation(sure: bool) -> None:
    if not sure:
        raise InvalidInput("Nothing was erased. Tick the box to confirm that it cannot be brought back.")


def if_accepted(tx: Transaction, viewer: Viewer, memory_id: str) -> review.Item | None:
    """Say what the memory would replace if it is untrusted."""
    return review.load_due(tx, review.Due(viewer.address, memory_id, "untrusted"))


def conversations(tx: Transaction, viewer: Viewer, start: int) -> Page[Conversation]:
    scope = viewer.address
    found = Select(f"seq, {CONVERSATION_COLUMNS}", "decklog_conversations").among("scope", list(scope.visible))
    return newest_page(tx, found, start).map(lambda row: to_conversation(scope, row))


def _select_in(scope: Address) -> Select:
    return Select(f"seq, {TABLE.columns}", f"{TABLE.name} m").equal("scope", scope.id)


def _version(tx: Transaction, memory: MemoryRow) -> Version:
    status = memory.status
    if status == "live" and memory.expires_at <= tx.now:
        status = "expired"
    elif status == "live":
        condition, params = memories.in_force_condition(memory.scope, tx.now)
        if not _select_in(memory.scope).equal("id", memory.id).where(condition, *params).oldest(tx, 1):
            status = "shadowed"
    return Version(memory.record(), status, values.to_datetime(memory.ended_at))


def _existing(tx: Transaction, viewer: Viewer, memory_id: str) -> MemoryRow:
    scope = viewer.address
    if (memory := TABLE.get(tx, scope, values.check_name(memory_id, "memory's id"))) is None:
        raise NotFound(f"There is no such memory in {scope}. It may have been erased or pruned.")
    return memory


def _require_live(viewer: Viewer, memory_id: str) -> Memory:
    memory = viewer.read(_existing, memory_id)
    if memory.status != "live":
        raise VersionConflict(
            f"This memory has been {memory.status} since that page was loaded, so nothing was changed. Look again."
        )
    return memory.record()
