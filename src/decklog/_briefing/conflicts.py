"""Conflicts: untrusted memories that say otherwise than the value which their key has."""

from dataclasses import dataclass

from decklog._memory import memories
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction


@dataclass(frozen=True)
class Conflict:
    key: str
    challenger: str
    """The id of the untrusted memory, whose text no brief may show."""
    owner: Address
    """The scope that holds it."""
    locked: bool


def seen_from(tx: Transaction, scope: Address) -> list[Conflict]:
    """The contests of values that hold in this scope. A subject's own value is not contested from above."""
    reader = Address(scope.agent, scope.subject)
    holds, params = memories.in_force(reader, tx.now)
    found = []
    for place, owner in enumerate(reader.lineage):
        contested = [each.id for each in reader.lineage[place:]]
        query = (
            "SELECT held.key, held.id, m.locked FROM decklog_memories held CROSS JOIN decklog_memories m "
            "WHERE held.scope = ? AND held.trusted = 0 AND held.ended_at IS NULL AND held.expires_at > ? "
            f"AND held.kind <> 'belief' AND m.scope IN ({', '.join('?' * len(contested))}) AND m.key = held.key "
            "AND COALESCE(m.about, '') = COALESCE(held.about, '') AND m.trusted = 1 AND m.kind <> 'belief' "
            f"AND m.text <> held.text AND {holds}"
        )
        rows = sorted(tx.all(query, owner.id, tx.now, *contested, *params))
        found += [Conflict(key, challenger, owner, bool(locked)) for key, challenger, locked in rows]
    return found
