"""The memories that the console shows."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from decklog._memory import due_dates, memories, overrides, review, version_chains
from decklog._memory.memories import NEVER, TABLE, Memory, MemoryRow
from decklog._server.console.model.viewer import Page, Viewer, newest_page, paginate
from decklog._storage import Address, Row, Select, Transaction, batches, placeholders, values
from decklog.errors import NotFound

IS_NOT_A_GAP = (
    "NOT EXISTS (SELECT 1 FROM decklog_memories back WHERE back.scope = t.scope AND back.slot = t.slot "
    "AND back.ended_at IS NULL AND back.text = t.text) AND (t.trusted = 1 OR NOT EXISTS (SELECT 1 FROM "
    "decklog_memories back WHERE back.scope = t.scope AND back.kind = t.kind AND back.ended_at IS NULL "
    "AND back.at = t.at AND back.text = t.text))"  # One that has been accepted since is in another slot.
)
"""A restored memory leaves a copy that records the time in which it was out of use. This leaves out such a row `t`."""

_DONE_LATELY = 30 * values.DAY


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
    successor: Memory | None
    displaces: list[Memory] | None
    """Restoring it would end or hide these. This is `None` if it cannot be restored."""


@dataclass(frozen=True)
class Detail:
    """One memory, with all that its page shows."""

    shown: Version
    versions: Page[Version]
    version_ids: list[str]
    if_accepted: review.Item | None
    actor: str | None
    """The trail gives this name to whoever stored it."""
    overridden: list[str]
    """These customers have a memory of their own that a correction for everyone would override."""
    rivals: list[Memory]
    """These have its key too: the customer's own if it is agent-wide, and the agent-wide one if it is theirs."""


@dataclass(frozen=True)
class Promises:
    page: Page[Version]
    overdue: int
    open: int
    held: int
    """So many more are untrusted, and wait in the review."""


def directory(tx: Transaction, viewer: Viewer, name_part: str | None, start: int) -> Page[ScopeCounts]:
    wanted = values.fold_name(name_part or "")
    page = paginate(
        [scope for scope in viewer.scopes(tx) if not wanted or wanted in values.fold_name(str(scope))], start
    )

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
    return page.map(lambda row: to_version(tx, TABLE.build(scope, row)))


def search_out_of_use(tx: Transaction, viewer: Viewer, words: str, start: int) -> Page[Version]:
    """No index holds these memories, so find those whose text, key or `about` contains all the words."""
    scope, wanted = viewer.address, values.fold_name(words).split()
    condition, params = memories.in_force_condition(scope, tx.now)
    where = f"scope = ? AND NOT ({condition})"
    found = []
    for page in batches.read_pages(tx, "id, text, key, about", f"{TABLE.name} m", where, scope.id, *params):
        for seq, memory_id, *texts in page:
            folded = values.fold_name(" ".join(filter(None, texts)))
            if all(word in folded for word in wanted):
                found.append((seq, memory_id))
    latest_first = paginate(sorted(found, reverse=True), start)
    return latest_first.map(lambda each: to_version(tx, existing(tx, [scope], each[1])))


def detail(tx: Transaction, viewer: Viewer, memory_id: str, start: int) -> Detail:
    """A customer's page may also show an agent-wide memory."""
    memory = existing(tx, viewer.address.lineage, memory_id)
    may_change = viewer.caller.can_access(memory.scope.agent, memory.scope.subject)
    found = versions_of(tx, memory) if may_change else [memory]
    found.sort(key=lambda each: (each.since, each.ended_at or NEVER, each.id), reverse=True)
    stored = Select("actor", "decklog_events").equal("scope", memory.scope.id).equal("key", memory.id)
    actors = stored.among("kind", ["memory.remembered", "memory.backdated"]).oldest(tx, 1) if may_change else []
    return Detail(
        to_version(tx, memory),
        paginate(found, start).map(lambda each: to_version(tx, each)),
        sorted(each.id for each in found),
        None if memory.trusted else review.load_due(tx, review.Due(memory.scope, memory.id, "untrusted")),
        actors[0][0] if actors else None,
        overrides.of_lock(tx, memory) if may_change else [],
        in_its_place(tx, viewer.address, memory) if memory.status == "live" else [],
    )


def promises(tx: Transaction, viewer: Viewer, done: bool, start: int) -> Promises:
    """List the open promises, the longest overdue first and those with no date last, or else those done lately."""
    zone, now = viewer.core.zone, values.to_datetime(tx.now)

    def todos(condition: str, *params: int) -> list[Row]:
        found = viewer.select_in_view("agent, subject, id, due_at, trusted, ended_at", TABLE.name)
        return found.where(f"kind = 'todo' AND expires_at > ? AND {condition}", tx.now, *params).newest(tx, tuple, None)

    live = todos("ended_at IS NULL")
    listed = [row for row in live if row[4]]
    late = {
        row[2] for row in listed if row[3] is not None and due_dates.is_overdue(values.to_datetime(row[3]), now, zone)
    }
    listed.sort(key=lambda row: (row[2] not in late, NEVER if row[3] is None else row[3]))
    counts = len(late), len(listed), len(live) - len(listed)
    if done:
        listed = todos(f"ended_at > ? AND status = 'retired' AND trusted = 1 AND {IS_NOT_A_GAP}", tx.now - _DONE_LATELY)
        listed.sort(key=lambda row: -row[5])
    page = paginate(listed, start).map(lambda row: to_version(tx, existing(tx, [Address(*row[:2])], row[2])))
    return Promises(page, *counts)


def existing(tx: Transaction, owners: Sequence[Address], memory_id: str) -> MemoryRow:
    name = values.check_name(memory_id, "memory's id")
    if (memory := next(filter(None, (TABLE.get(tx, owner, name) for owner in owners)), None)) is None:
        raise NotFound(f"There is no such memory in {owners[0]}. It may have been erased or pruned.")
    return memory


def to_version(tx: Transaction, memory: MemoryRow) -> Version:
    status, is_expired = memory.status, memory.expires_at <= tx.now
    if status == "live" and is_expired:
        status = "expired"
    elif status == "live":
        condition, params = memories.in_force_condition(memory.scope, tx.now)
        if not _select_in(memory.scope).equal("id", memory.id).where(condition, *params).oldest(tx, 1):
            status = "shadowed"
    successor = None if memory.replaced_by is None else TABLE.get(tx, memory.scope, memory.replaced_by)
    rivals = None if memory.status == "live" or is_expired else in_its_place(tx, memory.scope, memory)
    query = f"SELECT 1 FROM {TABLE.name} t WHERE scope = ? AND id = ? AND {IS_NOT_A_GAP}"
    is_back = rivals is not None and tx.one(query, memory.scope.id, memory.id) is None
    return Version(
        memory.record(),
        status,
        values.to_datetime(memory.ended_at),
        None if successor is None else successor.record(),
        None if is_back else rivals,
    )


def versions_of(tx: Transaction, memory: MemoryRow) -> list[MemoryRow]:
    """These are the versions that erasing them all takes."""
    return version_chains.find_versions(tx, memory.scope, [memory], same_about=True)


def in_its_place(tx: Transaction, scope: Address, memory: MemoryRow) -> list[Memory]:
    """List what else is in force under the memory's key, or with its text, in the scope and for the whole agent."""
    found = memories.live_in_slots(tx, scope, memory.slot)
    return [other.record() for other in found if other.id != memory.id and other.is_in_force(tx.now)]


def fingerprint(shown: Iterable[Memory | None], *more: object) -> str:
    """Sum up all that a decision on these memories rests on. A memory's text never changes."""
    states = [(each.id, each.status, each.trusted, each.locked, each.expires_at, each.due) for each in shown if each]
    return values.digest(json.dumps([states, more], default=str))


def _select_in(scope: Address) -> Select:
    return Select(f"seq, {TABLE.columns}", f"{TABLE.name} m").equal("scope", scope.id)
