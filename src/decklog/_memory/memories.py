"""Memories: the record, and which of them a scope sees.

`changes` writes them, `recall` finds them, and `notes` holds what a run has yet to make durable.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from decklog._search import index
from decklog._storage import values
from decklog._storage.database import Row, Transaction
from decklog._storage.listing import Listing, Select
from decklog._storage.rows import FLAG, ScopedRow, Table
from decklog._storage.scopes import Address

STANDING = ("rule", "correction", "preference")
"""The kinds that are in every brief."""
TOPICAL = ("fact", "belief", "mention")
"""The kinds that are in a brief when its task calls for them."""
KINDS = (*STANDING, *TOPICAL, "summary")

MAX_TEXT_BYTES = 64 * 1024
NEVER = 2**62  # In `expires_at`, where a number keeps "has not expired" to one range of an index.
LAST_MOMENT = values.timestamp(datetime.max, "last moment")

# For a mention raised once. Raised on two days it lasts a season, and on three, half a year.
_FADES_AFTER = 21 * values.DAY


@dataclass(frozen=True)
class Memory:
    """One version of something that an agent knows."""

    id: str
    text: str
    kind: str
    key: str | None
    about: str | None
    source: str | None
    trusted: bool
    locked: bool
    status: str
    """`live`, `replaced` or `retired`."""
    at: datetime
    """When it was first said."""
    expires_at: datetime | None
    agent: str
    subject: str | None
    """Whose it is. `None` for an agent-wide memory."""
    run: str | None
    """The run that wrote it."""


@dataclass(frozen=True)
class Selector:
    """The memories that an erasure is asked for: by `key`, which `about` may narrow, or by `id`."""

    column: str
    name: str
    about: str | None
    versions: bool

    def __str__(self) -> str:
        return f"memory with the {self.column} {self.name!r}{'' if self.about is None else f' about {self.about!r}'}"


@dataclass
class MemoryRow(ScopedRow):
    id: str
    slot: str
    """Shared by the memories that replace or shadow one another."""
    kind: str
    key: str | None
    about: str | None
    source: str | None
    run: str | None
    trusted: bool
    locked: bool
    at: int
    confirmed_at: int
    """When it was last said. Nothing older replaces it."""
    days: int
    """On how many separate days a mention has been raised."""
    since: int
    """When it came into force: at `at`, or when it was accepted."""
    expires_at: int
    ended_at: int | None
    status: str
    text: str
    chain: str | None = None
    """Shared by the versions that replaced one another by id, whatever their keys."""

    def has_faded(self, now: int) -> bool:
        """Whether it is a mention that no longer belongs in a brief."""
        return self.kind == "mention" and now - self.confirmed_at > _FADES_AFTER * self.days**2

    def record(self) -> Memory:
        return Memory(
            id=self.id,
            text=self.text,
            kind=self.kind,
            key=self.key,
            about=self.about,
            source=self.source,
            trusted=self.trusted,
            locked=self.locked,
            status=self.status,
            at=values.to_datetime(self.at),
            expires_at=None if self.expires_at == NEVER else values.to_datetime(self.expires_at),
            agent=self.scope.agent,
            subject=self.scope.subject,
            run=self.run,
        )


TABLE = Table(
    "decklog_memories",
    MemoryRow,
    "id slot kind key about source run trusted locked at confirmed_at days since expires_at ended_at status text chain",
    codecs={"trusted": FLAG, "locked": FLAG},
)


def in_force(scope: Address, now: int, as_of: int | None = None) -> tuple[str, list[Any]]:
    """The SQL condition, and its parameters, that row `m` of a visible scope holds and that nothing shadows it."""

    def holds(row: str) -> tuple[str, list[Any]]:
        if as_of is None:
            return f"{row}.ended_at IS NULL AND {row}.expires_at > ?", [now]
        return f"{row}.since <= ? AND COALESCE({row}.ended_at, {NEVER}) > ? AND {row}.expires_at > ?", [as_of] * 3

    own, params = holds("m")
    if len(scope.visible) == 1:
        return own, params
    # The reader's agent comes before its siblings. Within an agent a lock wins, and then the subject's value.
    ids = list(scope.visible)

    def standing(row: str) -> str:
        per_agent = len(scope.lineage)
        ranks = [4 * (place // per_agent) + place % per_agent for place in range(len(ids))]
        return f"CASE {row}.scope {' '.join(f'WHEN ? THEN {rank}' for rank in ranks)} END - 2 * {row}.locked"

    shadow = (
        f"SELECT 1 FROM decklog_memories rival WHERE rival.scope IN ({', '.join('?' * len(ids))}) "
        f"AND rival.slot = m.slot AND {holds('rival')[0]} AND {standing('rival')} < {standing('m')}"
    )
    return f"{own} AND NOT EXISTS ({shadow})", [*params, *ids, *params, *ids, *ids]


def list_memories(
    tx: Transaction,
    scope: Address,
    *,
    kinds: Sequence[str] = KINDS,
    key: str | None = None,
    as_of: int | None = None,
    limit: int | None,
) -> Listing[Memory]:
    condition, params = in_force(scope, tx.now, as_of)
    found = _visible(scope).where(condition, *params).equal("key", key)
    if key is None or kinds != KINDS:  # With a key, the index by key is the better one.
        found.among("kind", kinds)
    return found.newest(tx, lambda row: _build(scope, row).record(), limit)


def versions(tx: Transaction, scope: Address, key: str) -> list[Memory]:
    """The values that the key has had, ending with those in force. A shadowed scope's history is left out."""
    current = {memory.id: memory for memory in list_memories(tx, scope, key=key, limit=None) if memory.trusted}
    found = _visible(scope).equal("key", key).where("trusted = 1 AND expires_at > ?", tx.now)
    history = found.newest(tx, lambda row: _build(scope, row), None)
    own = [memory for memory in history if memory.scope == scope]
    if own and all(Address(memory.agent, memory.subject) == scope for memory in current.values()):
        return _in_order(own, current)
    return _in_order(history, current)


def by_seq(tx: Transaction, scope: Address, seqs: Sequence[int]) -> list[Memory]:
    """The memories that the index knows by these numbers, in the same order."""
    if not seqs:
        return []
    query = f"SELECT seq, scope, {TABLE.columns} FROM decklog_memories WHERE seq IN ({index.numbers(seqs)})"
    found = {row[0]: _build(scope, row[1:]).record() for row in tx.all(query)}
    return [found[seq] for seq in seqs]


def in_force_by_seq(tx: Transaction, scope: Address, seqs: Sequence[int]) -> list[MemoryRow]:
    """As `by_seq`, leaving out what is not in force. One replaced since the search gives way to its successor."""
    query = f"SELECT seq, scope, slot FROM decklog_memories WHERE seq IN ({index.numbers(seqs)})"
    places = {seq: (owner, slot) for seq, owner, slot in tx.all(query)}
    condition, params = in_force(scope, tx.now)
    holding = _visible(scope).among("slot", [slot for _, slot in places.values()]).where(condition, *params)
    found = {(each.scope.id, each.slot): each for each in holding.newest(tx, lambda row: _build(scope, row), None)}
    return [found[places[seq]] for seq in seqs if places.get(seq) in found]


def live_in_slots(tx: Transaction, scope: Address, *slots: str) -> list[MemoryRow]:
    """What occupies the slots in this scope and the agent-wide one, even if it has expired."""
    found = _visible(Address(scope.agent, scope.subject)).among("slot", slots).where("ended_at IS NULL")
    return found.newest(tx, lambda row: _build(scope, row), None)


def own(tx: Transaction, scope: Address, condition: str, *params: Any) -> list[MemoryRow]:
    found = Select(TABLE.columns, TABLE.name).equal("scope", scope.id).where(condition, *params)
    return found.newest(tx, lambda row: TABLE.build(scope, row), None)


def _in_order(history: list[MemoryRow], current: dict[str, Memory]) -> list[Memory]:
    return [memory.record() for memory in sorted(history, key=lambda memory: (memory.id in current, memory.since))]


def _visible(scope: Address) -> Select:
    found = Select(f"scope, {TABLE.columns}", "decklog_memories m")
    return found.among("scope", list(scope.visible))


def _build(reader: Address, row: Row) -> MemoryRow:
    return TABLE.build(reader.visible[row[0]], row[1:])
