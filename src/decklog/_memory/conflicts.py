"""Finds untrusted memories that contradict the current value of their key."""

from collections.abc import Sequence
from dataclasses import dataclass

from decklog._memory import memories
from decklog._storage import Address, Transaction, placeholders
from decklog._storage.batches import in_batches


@dataclass(frozen=True)
class Conflict:
    key: str
    memory_id: str
    """This is the untrusted memory, whose text no brief may show."""
    owner: Address
    locked: bool


def list_conflicts(tx: Transaction, scope: Address) -> list[Conflict]:
    """List the conflicts that affect this scope. Agent-wide memories cannot contest a subject's value."""
    reader = Address(scope.agent, scope.subject)
    query = (
        "SELECT key, id, about, text FROM decklog_memories WHERE scope = ? AND key IS NOT NULL AND trusted = 0 "
        "AND ended_at IS NULL AND expires_at > ? AND kind <> 'belief'"
    )
    found = []
    for index, owner in enumerate(reader.lineage):
        untrusted = sorted(tx.all(query, owner.id, tx.now))
        in_force = _trusted_values(tx, reader, reader.lineage[index:], {key for key, *_ in untrusted})
        for key, memory_id, about, text in untrusted:
            value, locked = in_force.get((key, about), (text, False))
            if value != text:
                found.append(Conflict(key, memory_id, owner, locked))
    return found


def _trusted_values(
    tx: Transaction, reader: Address, owners: Sequence[Address], keys: set[str]
) -> dict[tuple[str, str | None], tuple[str, bool]]:
    """Return the text and lock of each trusted value, reading each key only once."""
    condition, params = memories.in_force_condition(reader, tx.now)
    found = {}
    for owner in owners:
        for batch in in_batches(keys):
            query = (
                "SELECT key, about, text, locked FROM decklog_memories m WHERE scope = ? "
                f"AND key IN ({placeholders(batch)}) AND trusted = 1 AND kind <> 'belief' AND {condition}"
            )
            for key, about, text, locked in tx.all(query, owner.id, *batch, *params):
                found[key, about] = text, bool(locked)
    return found
