"""Lists what a person should look at in the memory of a scope. `decisions.py` has what they can do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from decklog._core import Core
from decklog._memory import memories, piles, requests, slots
from decklog._memory.kept import OLD_AFTER
from decklog._memory.memories import NEVER, STANDING_KINDS, TABLE, Memory, MemoryRow
from decklog._memory.requests import Request
from decklog._storage import Address, Listing, Select, Transaction, keep_last, scopes, values

AGES = "kind IN ('fact', 'correction', 'todo')"
"""The SQL condition that a memory is of a kind that can come up for review even if it is trusted."""

# A todo that is due on a bare date is due as that day begins, and late only once it has ended.
_OVERDUE_AFTER = values.DAY
_NOT_IN_EVERY_BRIEF = ("untrusted", "old_fact")


@dataclass(frozen=True)
class Item:
    """One question for a person."""

    kind: str
    """This is `request`, `contradiction`, `pile`, `overdue_todo`, `old_todo`, `old_correction`, `old_fact` or
    `untrusted`."""
    scope: Address
    memories: Sequence[Memory]
    """They are in the order in which they were said, but the last of a pile is the one that would stay."""
    request: Request | None = None
    would_replace: Sequence[Memory] = ()
    """Accepting the untrusted memory ends or shadows these."""

    @property
    def rules_at_stake(self) -> list[Memory]:
        """The rules that would give way to something that is no rule. `accept` must be told of each."""
        return rules_at_stake(self.memories[0], self.would_replace)


class Due(NamedTuple):
    """A memory that is due by itself. Its text is loaded only if it is shown."""

    scope: Address
    id: str
    kind: str
    """This is the kind of its item."""


def rules_at_stake(successor: Memory, displaced: Sequence[Memory]) -> list[Memory]:
    return [memory for memory in displaced if memory.kind in STANDING_KINDS and successor.kind not in STANDING_KINDS]


def list_items(core: Core, address: Address, limit: int | None) -> Listing[Item]:
    """List what is due in the scope and in its subjects. What changes every brief comes first."""
    family = core.database.read(lambda tx: scopes.list_family(tx, address))
    asked: list[Item] = []
    pairs: list[Item] = []
    piled: list[Item] = []
    due: list[Due] = []
    for scope in family:
        asked += core.database.read(partial(_list_requests, scope=scope))
        found = piles.for_review(core, scope)
        pairs += [Item("contradiction", scope, pair) for pair in found.contradictions]
        piled += [Item("pile", scope, pile) for pile in found.piles]
        in_piles = {memory.id for pile in found.piles for memory in pile}
        due += [each for each in core.database.read(partial(list_due, scope=scope)) if each.id not in in_piles]
    standing = [each for each in due if each.kind not in _NOT_IN_EVERY_BRIEF]
    others = [each for each in due if each.kind in _NOT_IN_EVERY_BRIEF]
    parts: list[Sequence[Item | Due]] = [asked, pairs, piled, standing, others]
    shown: list[Item | Due] = []
    room = limit
    for part in parts:
        shown += (fitting := keep_last(part, room))
        room = None if room is None else room - len(fitting)

    def load(tx: Transaction) -> list[Item]:
        return list(filter(None, (load_due(tx, each) if isinstance(each, Due) else each for each in shown)))

    return Listing(core.database.read(load), len(asked) + len(pairs) + len(piled) + len(due) - len(shown))


def untrusted_and_old_facts(core: Core, address: Address, limit: int | None) -> Listing[Memory]:
    """List what the first release's review did, whether or not it is part of a pile."""

    def read(tx: Transaction) -> Listing[Memory]:
        due = [each for scope in scopes.list_family(tx, address) for each in list_due(tx, scope)]
        shown = keep_last([each for each in due if each.kind in _NOT_IN_EVERY_BRIEF], limit)
        rows = (TABLE.get(tx, each.scope, each.id) for each in shown)
        return Listing([row.record() for row in rows if row is not None], shown.omitted)

    return core.database.read(read)


def refresh(tx: Transaction, item: Item) -> Item | None:
    """Return the item as it is now, or `None` if an earlier answer has settled it."""
    if item.request is not None:
        row = requests.TABLE.get(tx, item.scope, item.request.id)
        return None if row is None else request_item(item.scope, requests.to_request(tx, row))
    if len(item.memories) == 1:
        found = _select_due(tx, item.scope).equal("id", item.memories[0].id)
        return next((load_due(tx, due) for due in _to_due(tx, item.scope, found)), None)
    rows = (TABLE.get(tx, Address(memory.agent, memory.subject), memory.id) for memory in item.memories)
    left = [row.record() for row in rows if row is not None and row.is_in_force(tx.now)]
    return Item(item.kind, item.scope, left) if len(left) > 1 else None


def request_item(scope: Address, request: Request) -> Item:
    return Item("request", scope, [request.memory], request)


def list_due(tx: Transaction, scope: Address) -> list[Due]:
    return _to_due(tx, scope, _select_due(tx, scope))


def filter_due(found: Select, now: int) -> Select:
    """Keep the memories that are untrusted, old or overdue. Their table must go by the name `t`."""
    # A memory with an expiry needs nobody to end it, and neither does a todo whose day is still to come.
    old = f"{AGES} AND due_at IS NULL AND expires_at = ? AND confirmed_at <= ?"
    overdue = (
        "due_at <= ? AND NOT EXISTS (SELECT 1 FROM decklog_reviews r "
        "WHERE r.scope = t.scope AND r.memory = t.id AND r.at >= t.due_at AND r.at > ?)"
    )
    found.where("ended_at IS NULL AND expires_at > ?", now)
    params = NEVER, now - OLD_AFTER, now - _OVERDUE_AFTER, now - OLD_AFTER
    return found.where(f"(trusted = 0 OR ({old}) OR ({overdue}))", *params)


def due_as(kind: str, trusted: int, due_at: int | None) -> str:
    """Name the kind of item for a row that `filter_due` has kept."""
    return "untrusted" if not trusted else f"old_{kind}" if due_at is None else "overdue_todo"


def load_due(tx: Transaction, due: Due) -> Item | None:
    if (memory := TABLE.get(tx, due.scope, due.id)) is None:
        return None
    displaced = {each.id: each.record() for each in _displaced_by(tx, memory)}
    return Item(due.kind, due.scope, [memory.record()], would_replace=list(displaced.values()))


def _displaced_by(tx: Transaction, memory: MemoryRow) -> Iterator[MemoryRow]:
    """Yield the values of an untrusted memory's key, and the memories that it was stored to replace."""
    if memory.trusted:
        return
    slot, _ = slots.of(memory)
    asked = requests.select_where(tx, memory.scope, "successor = ?", memory.id)
    named = (TABLE.get(tx, memory.scope, request.memory) for request in asked)
    for other in (*memories.live_in_slots(tx, memory.scope, slot), *named):
        if other is not None and other.is_in_force(tx.now):
            yield other


def _list_requests(tx: Transaction, scope: Address) -> list[Item]:
    return [request_item(scope, request) for request in requests.list_open(tx, scope, None)]


def _select_due(tx: Transaction, scope: Address) -> Select:
    return filter_due(Select("id, kind, trusted, due_at", f"{TABLE.name} t").equal("scope", scope.id), tx.now)


def _to_due(tx: Transaction, scope: Address, found: Select) -> list[Due]:
    return found.newest(tx, lambda row: Due(scope, row[0], due_as(*row[1:])), None)
