"""Records which memories a person has looked at together and kept, so that the next review does not ask again."""

from collections.abc import Iterable, Sequence

from decklog._memory.memories import Memory, MemoryRow
from decklog._storage import Address, Transaction, placeholders, values

OLD_AFTER = 90 * values.DAY
"""Prices, owners and plans commonly change within a quarter, so a person's word on a memory holds that long."""
SINCE = "EXISTS (SELECT 1 FROM decklog_reviews r WHERE r.scope = t.scope AND r.memory = t.id AND r.at > ?)"
"""The SQL condition that the memory in row `t` has been kept since a time."""


def load(tx: Transaction, scope: Address) -> dict[str, set[str]]:
    """Map each of the scope's memories to the batches in which it was kept."""
    batches: dict[str, set[str]] = {}
    for memory_id, batch in tx.all("SELECT memory, batch FROM decklog_reviews WHERE scope = ?", scope.id):
        batches.setdefault(memory_id, set()).add(batch)
    return batches


def were_together(batches: dict[str, set[str]], group: Sequence[Memory]) -> bool:
    """Whether these were kept side by side. That holds for good, since the text of a memory never changes."""
    each = [batches.get(memory.id, set()) for memory in group]
    # An agent-wide rule has no row in the scope of the subject whose rule it was compared with.
    return _batch_of(memory.id for memory in group) in set().union(*each) or bool(set.intersection(*each))


def record(tx: Transaction, scope: Address, group: Sequence[MemoryRow]) -> None:
    batch = _batch_of(memory.id for memory in group)
    tx.insert(
        "decklog_reviews (scope, memory, batch, at)",
        [(scope.id, memory.id, batch, tx.now) for memory in group if memory.scope == scope],
        "ON CONFLICT (scope, memory, batch) DO UPDATE SET at = excluded.at",
    )


def drop_for(tx: Transaction, scope: Address, memory_ids: list[str]) -> None:
    tx.execute(
        f"DELETE FROM decklog_reviews WHERE scope = ? AND memory IN ({placeholders(memory_ids)})", scope.id, *memory_ids
    )


def _batch_of(memory_ids: Iterable[str]) -> str:
    return values.digest(*sorted(memory_ids))
