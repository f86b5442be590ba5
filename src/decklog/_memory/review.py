"""Lets a person review memories that are untrusted or have long gone unconfirmed."""

from decklog._core import Core
from decklog._memory import recall, writes
from decklog._memory.memories import MAX_TEXT_BYTES, NEVER, TABLE, Memory
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Listing, Select, Transaction, keep_last, scopes, values
from decklog._trail import events
from decklog.errors import NotFound

# Prices, owners and plans commonly change within a quarter. A fact with a `ttl` expires instead.
_OLD_AFTER = 90 * values.DAY


def due_for_review(core: Core, address: Address, limit: int | None) -> Listing[Memory]:
    """List what is due in the scope and in its subjects."""

    def read(tx: Transaction) -> Listing[Memory]:
        listings = [due_in_scope(tx, scope, limit) for scope in scopes.list_family(tx, address)]
        shown = keep_last([memory for listing in listings for memory in listing], limit)
        return Listing(shown, shown.omitted + sum(listing.omitted for listing in listings))

    return core.database.read(read)


def correct_memory(core: Core, old: Memory, text: str, reason: str | None) -> Memory:
    """Replace the memory with a locked version of the same kind."""
    new = NewMemory(
        values.check_text(text, "memory's text", limit=MAX_TEXT_BYTES),
        old.kind,
        key=old.key,
        about=old.about,
        source=old.source if old.kind == "belief" else None,  # It says whose belief is replaced.
        locked=True,
        retires=(old.id,),
        due=None if old.due is None else values.parse_timestamp(old.due, "due"),
    )
    return writes.embed_and_write(core, Address(old.agent, old.subject), new, values.check_reason(reason)).memory


def confirm_memory(core: Core, memory: Memory, reason: str | None) -> None:
    """Record that a fact still holds, which postpones its next review."""
    scope, reason = Address(memory.agent, memory.subject), values.check_reason(reason)

    def confirm(tx: Transaction) -> None:
        recall.lock_memories(tx, scope)
        row = TABLE.get(tx, scope, memory.id)
        if row is None or row.status != "live":
            raise NotFound(f"Memory {memory.id} is no longer in use in {scope}. Review what is there now.")
        row.confirmed_at = max(row.confirmed_at, tx.now)
        TABLE.save(tx, row)
        events.record(tx, scope, "memory.confirmed", row.id, reason=reason, locked=row.locked)

    core.database.write(confirm, repeatable=True)


def due_in_scope(tx: Transaction, scope: Address, limit: int | None) -> Listing[Memory]:
    found = Select(TABLE.columns, TABLE.name).equal("scope", scope.id)
    return filter_due(found, tx.now).newest(tx, lambda row: TABLE.build(scope, row).record(), limit)


def filter_due(found: Select, now: int) -> Select:
    old = "kind = 'fact' AND expires_at = ? AND confirmed_at <= ?"
    found.where("ended_at IS NULL AND expires_at > ?", now)
    return found.where(f"(trusted = 0 OR ({old}))", NEVER, now - _OLD_AFTER)
