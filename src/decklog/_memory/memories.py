"""Defines the memory record and the queries that decide which memories a scope sees."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from decklog._memory import origins
from decklog._memory.origins import Origin
from decklog._search import index
from decklog._storage import Address, Listing, Row, Select, Transaction, placeholders, values
from decklog._storage.rows import FLAG, OPTIONAL_LIST, Codec, ScopedRow, Table

STANDING_KINDS = ("rule", "correction", "preference")
"""These kinds appear in every brief."""
TOPICAL_KINDS = ("fact", "belief", "mention")
"""These kinds appear in a brief only when relevant."""
KINDS = (*STANDING_KINDS, *TOPICAL_KINDS, "todo", "summary")
"""A todo is an open promise, which appears in every brief from shortly before it is due."""

MODEL_SOURCE = "model"
"""A model's tool gives this source to a memory for which the model names no other."""

MAX_TEXT_BYTES = 64 * 1024
NEVER = 2**62  # Unlike NULL in `expires_at`, a number lets one index range find everything unexpired.
MAX_TIMESTAMP = values.parse_timestamp(datetime.max, "last moment")

# This is multiplied by the square of the number of days on which the mention came up.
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
    """This is `live`, `replaced` or `retired`."""
    at: datetime
    """This is when it was first stated."""
    expires_at: datetime | None
    agent: str
    subject: str | None
    """This is `None` for an agent-wide memory."""
    run: str | None
    """This is the key of the run that wrote it."""
    times: int = 1
    """This is how often it has been said."""
    last_at: datetime | None = None
    """This is when it was last said."""
    due: datetime | None = None
    """This is when a todo is due."""
    by_model: bool = False
    """Whether a model's tool wrote it, and nobody else has said it since. No argument sets this."""
    replaced_by: str | None = None
    """This is the id of the memory that replaced it."""
    origin: Origin | None = None
    """If consolidation wrote it, this has the quote that it was drawn from, and leads to the source."""
    paths: tuple[str, ...] = ()
    """These are the files that it is tied to, each by its place in its repository."""
    changed: tuple[str, ...] = ()
    """Those of `paths` that were edited or removed after it was last said. If there is one, it may no longer hold."""
    gone: tuple[str, ...] = ()
    """Those of `changed` that were removed."""


@dataclass(frozen=True)
class Selector:
    """Names the memories to erase, by `id` or by `key`, which `about` may narrow."""

    column: str
    name: str
    about: str | None
    versions: bool
    same_about: bool = False
    """Whether to spare the versions that are about someone else, which a replacement by id may have linked."""

    def __str__(self) -> str:
        return f"memory with the {self.column} {self.name!r}{'' if self.about is None else f' about {self.about!r}'}"


@dataclass
class MemoryRow(ScopedRow):
    id: str
    slot: str
    """Memories that replace or shadow one another share a slot."""
    kind: str
    key: str | None
    about: str | None
    source: str | None
    run: str | None
    trusted: bool
    locked: bool
    at: int
    confirmed_at: int
    """This is when it was last stated. Nothing older replaces it."""
    days: int
    """This counts the separate days on which a mention came up."""
    since: int
    """It came into force at this time: `at`, or its acceptance."""
    expires_at: int
    ended_at: int | None
    status: str
    text: str
    chain: str | None = None
    """Versions that replaced one another by id share a chain, whatever their keys."""
    by_model: int | None = None
    times: int | None = None
    last_at: int | None = None
    due_at: int | None = None
    replaced_by: str | None = None
    wording: str | None = None
    """Unkeyed texts that are one memory share this hash."""
    origin: str | None = None
    drawn_from: list[str] = field(default_factory=list)
    """This names its source, that one's source, and so on. Erasing any of them erases it."""
    ties: list[Sequence[str]] = field(default_factory=list)
    """Each has the fields of a `Tie`."""

    @property
    def is_by_model(self) -> bool:
        return self.source == MODEL_SOURCE if self.by_model is None else bool(self.by_model)

    @property
    def last_said_at(self) -> int:
        return self.at if self.last_at is None else self.last_at

    def is_in_force(self, now: int) -> bool:
        """Whether it is live and has not expired. A nearer scope may still shadow it."""
        return self.status == "live" and self.expires_at > now

    def has_faded(self, now: int) -> bool:
        """A faded mention is left out of briefs."""
        return self.kind == "mention" and now - self.confirmed_at > _FADES_AFTER * self.days**2

    def renew_ties(self, added: Sequence[Sequence[str]] = ()) -> None:
        """Whoever says it again vouches for it with its files as they are now."""
        if self.ties or added:
            from decklog._tracking import ties

            self.ties = ties.renewed(self.ties, added)

    def record(self) -> Memory:
        """Every reader comes through here, so this is where a live memory's files are checked."""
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
            times=self.times or 1,
            last_at=values.to_datetime(self.last_said_at),
            due=values.to_datetime(self.due_at),
            by_model=self.is_by_model,
            replaced_by=self.replaced_by,
            origin=None if self.origin is None else origins.decode(self.origin),
            **(self._files() if self.ties else {}),
        )

    def _files(self) -> dict[str, tuple[str, ...]]:
        from decklog._tracking import ties

        differing = dict(ties.differing(self.ties)) if self.status == "live" else {}
        return {
            "paths": tuple(ties.Tie(*tie).name for tie in self.ties),
            "changed": tuple(differing),
            "gone": tuple(name for name, is_gone in differing.items() if is_gone),
        }


# A file's name need not be UTF-8, so it is stored escaped.
_TIES: Codec = (lambda ties: json.dumps(ties) if ties else None, OPTIONAL_LIST[1])
TABLE = Table(
    "decklog_memories",
    MemoryRow,
    "id slot kind key about source run trusted locked at confirmed_at days since expires_at ended_at status text chain "
    "by_model times last_at due_at replaced_by origin drawn_from wording ties",
    codecs={"trusted": FLAG, "locked": FLAG, "drawn_from": OPTIONAL_LIST, "ties": _TIES},
)


def in_force_condition(scope: Address, now: int, as_of: int | None = None) -> tuple[str, list[Any]]:
    """Build the SQL condition, with parameters, that row `m` is current and not shadowed."""

    def is_current(row: str) -> tuple[str, list[Any]]:
        if as_of is None:
            return f"{row}.ended_at IS NULL AND {row}.expires_at > ?", [now]
        return f"{row}.since <= ? AND COALESCE({row}.ended_at, {NEVER}) > ? AND {row}.expires_at > ?", [as_of] * 3

    condition, params = is_current("m")
    if len(scope.visible) == 1:
        return condition, params
    # The reader's agent comes before its siblings. Within an agent a lock wins, and then the subject's value.
    ids = list(scope.visible)

    def precedence(row: str) -> str:
        per_agent = len(scope.lineage)
        ranks = [4 * (position // per_agent) + position % per_agent for position in range(len(ids))]
        return f"CASE {row}.scope {' '.join(f'WHEN ? THEN {rank}' for rank in ranks)} END - 2 * {row}.locked"

    shadow = (
        f"SELECT 1 FROM decklog_memories other WHERE other.scope IN ({placeholders(ids)}) "
        f"AND other.slot = m.slot AND {is_current('other')[0]} AND {precedence('other')} < {precedence('m')}"
    )
    return f"{condition} AND NOT EXISTS ({shadow})", [*params, *ids, *params, *ids, *ids]


def list_memories(
    tx: Transaction,
    scope: Address,
    *,
    kinds: Sequence[str] = KINDS,
    key: str | None = None,
    as_of: int | None = None,
    limit: int | None,
) -> Listing[Memory]:
    condition, params = in_force_condition(scope, tx.now, as_of)
    found = _select_visible(scope).where(condition, *params).equal("key", key)
    if key is None or kinds != KINDS:  # With a key, the index by key is the better one.
        found.among("kind", kinds)
    return found.newest(tx, lambda row: _build_row(scope, row).record(), limit)


def versions(tx: Transaction, scope: Address, key: str) -> list[Memory]:
    """List the key's values, ending with those in force. A shadowed scope's history is left out."""
    current = {memory.id: memory for memory in list_memories(tx, scope, key=key, limit=None) if memory.trusted}
    found = _select_visible(scope).equal("key", key).where("trusted = 1 AND expires_at > ?", tx.now)
    history = found.newest(tx, lambda row: _build_row(scope, row), None)
    local = [memory for memory in history if memory.scope == scope]
    is_local = local and all(Address(memory.agent, memory.subject) == scope for memory in current.values())
    ordered = sorted(local if is_local else history, key=lambda memory: (memory.id in current, memory.since))
    return [memory.record() for memory in ordered]


def by_seq(tx: Transaction, scope: Address, seqs: Sequence[int]) -> list[Memory]:
    """Load memories by their row numbers, in the order given."""
    if not seqs:
        return []
    query = f"SELECT seq, scope, {TABLE.columns} FROM decklog_memories WHERE seq IN ({index.sql_list(seqs)})"
    found = {row[0]: _build_row(scope, row[1:]).record() for row in tx.all(query)}
    return [found[seq] for seq in seqs]


def in_force_by_seq(tx: Transaction, scope: Address, seqs: Sequence[int]) -> list[MemoryRow]:
    return list(map_in_force(tx, scope, seqs).values())


def map_in_force(tx: Transaction, scope: Address, seqs: Sequence[int]) -> dict[int, MemoryRow]:
    """Load those that are in force. A memory replaced since the search yields its successor."""
    query = f"SELECT seq, scope, slot FROM decklog_memories WHERE seq IN ({index.sql_list(seqs)})"
    slots = {seq: (owner, slot) for seq, owner, slot in tx.all(query)}
    condition, params = in_force_condition(scope, tx.now)
    current = _select_visible(scope).among("slot", [slot for _, slot in slots.values()]).where(condition, *params)
    found = {(each.scope.id, each.slot): each for each in current.newest(tx, lambda row: _build_row(scope, row), None)}
    return {seq: found[slots[seq]] for seq in seqs if slots.get(seq) in found}


# Until PostgreSQL has analysed the table, it rates every partial index alike, and would read the whole scope by one on
# the kind. Asking for a range of slots in their order breaks the tie in favour of the index that has them.
_LIVE_IN_SLOT = (
    f"SELECT * FROM (SELECT seq, scope, {TABLE.columns} FROM decklog_memories "
    "WHERE scope = ? AND slot >= ? AND slot <= ? AND ended_at IS NULL ORDER BY slot LIMIT 1) live"
)


def live_in_slots(tx: Transaction, scope: Address, *slots: str) -> list[MemoryRow]:
    """Load the slots' live memories, even expired ones, from this scope and the agent-wide one."""
    return [_build_row(scope, row[1:]) for row in sorted(tx.all(*_slots_query(scope, slots)))]


def prefetch_slots(tx: Transaction, scope: Address, *slots: str) -> None:
    tx.prefetch(*_slots_query(scope, slots))


def _slots_query(scope: Address, slots: Sequence[str]) -> tuple[str, ...]:
    places = [(owner.id, slot, slot) for owner in scope.lineage for slot in dict.fromkeys(slots)]
    return " UNION ALL ".join([_LIVE_IN_SLOT] * len(places)), *(value for place in places for value in place)


def in_force_under_key(tx: Transaction, scope: Address, key: str) -> list[MemoryRow]:
    """Load the trusted memories with this key, under any `about`, from this scope and the agent-wide one."""
    found = _select_visible(Address(scope.agent, scope.subject)).equal("key", key)
    found.where("ended_at IS NULL AND expires_at > ? AND trusted = 1", tx.now)
    return found.newest(tx, lambda row: _build_row(scope, row), None)


def select_where(tx: Transaction, scope: Address, condition: str, *params: Any) -> list[MemoryRow]:
    return [TABLE.build(scope, row) for row in tx.all(_own_sql(condition), scope.id, *params)]


def prefetch_where(tx: Transaction, scope: Address, condition: str, *params: Any) -> None:
    tx.prefetch(_own_sql(condition), scope.id, *params)


def _own_sql(condition: str) -> str:
    # "+" keeps the database from preferring an index that gives the order to one that finds the rows.
    return f"SELECT {TABLE.columns} FROM {TABLE.name} WHERE scope = ? AND {condition} ORDER BY +seq"


def _select_visible(scope: Address) -> Select:
    return Select(f"scope, {TABLE.columns}", "decklog_memories m").among("scope", list(scope.visible))


def _build_row(reader: Address, row: Row) -> MemoryRow:
    return TABLE.build(reader.visible[row[0]], row[1:])
