"""Review: the memories that a person should look at, because they are untrusted or have gone long unconfirmed."""

from decklog._memory import recall
from decklog._memory.memories import NEVER, TABLE, Memory
from decklog._storage import values
from decklog._storage.database import Transaction
from decklog._storage.listing import Listing, Select
from decklog._storage.scopes import Address
from decklog._trail import events
from decklog.errors import NotFound

OLD_AFTER = 90 * values.DAY
"""A quarter, in which prices, owners and plans commonly change. A fact with a `ttl` expires instead."""


def due(tx: Transaction, scope: Address, limit: int | None) -> Listing[Memory]:
    """The scope's own untrusted memories and old facts: the last `limit` to be written, oldest first."""
    found = Select(TABLE.columns, TABLE.name).equal("scope", scope.id)
    return only_due(found, tx.now).newest(tx, lambda row: TABLE.build(scope, row).record(), limit)


def only_due(found: Select, now: int) -> Select:
    """Narrow a selection of memories, of any scopes, to those that are up for review."""
    old = "kind = 'fact' AND expires_at = ? AND confirmed_at <= ?"
    found.where("ended_at IS NULL AND expires_at > ?", now)
    return found.where(f"(trusted = 0 OR ({old}))", NEVER, now - OLD_AFTER)


def keep(tx: Transaction, scope: Address, memory_id: str, reason: str | None) -> None:
    """Note that a fact still holds, which is the same as saying it again."""
    recall.lock_for_change(tx, scope)
    memory = TABLE.get(tx, scope, memory_id)
    if memory is None or memory.status != "live":
        raise NotFound(f"Memory {memory_id} is no longer in use in {scope}. Review what is there now.")
    memory.confirmed_at = max(memory.confirmed_at, tx.now)
    TABLE.save(tx, memory)
    events.record(tx, scope, "memory.confirmed", memory.id, reason=reason, locked=memory.locked)
