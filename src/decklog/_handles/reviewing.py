"""The walk through the memories that are due for review."""

from decklog._handles.core import Core
from decklog._handles.memory import Memories
from decklog._memory import memories, review
from decklog._memory.changes import Statement
from decklog._memory.memories import Memory
from decklog._storage import scopes, values
from decklog._storage.listing import Listing, newest_of
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction


def due(core: Core, address: Address, limit: int | None) -> Listing[Memory]:
    """The untrusted memories and old facts of the scope and all below it."""

    def read(tx: Transaction) -> Listing[Memory]:
        each = [review.due(tx, scope, limit) for scope in scopes.listed(tx, address.agent) if address in scope.lineage]
        shown = newest_of([memory for listing in each for memory in listing], limit)
        return Listing(shown, shown.omitted + sum(listing.omitted for listing in each))

    return core.database.read(read)


def correct(core: Core, old: Memory, text: str, reason: str | None) -> Memory:
    """Put a locked memory of the same kind in this one's place, as its next version."""
    said = Statement(
        values.text(text, "memory's text", limit=memories.MAX_TEXT_BYTES),
        old.kind,
        key=old.key,
        about=old.about,
        source=old.source if old.kind == "belief" else None,  # It says whose belief is replaced.
        locked=True,
        replaces=(old.id,),
    )
    return Memories(core, Address(old.agent, old.subject))._store(said, values.reason(reason))


def keep(core: Core, memory: Memory, reason: str | None) -> None:
    """Note that a fact still holds, so that it is not due again until it is old again."""
    owner, why = Address(memory.agent, memory.subject), values.reason(reason)
    core.database.write(lambda tx: review.keep(tx, owner, memory.id, why), repeatable=True)
