"""Conflicts: untrusted memories that say otherwise than the value which their key has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from decklog._memory import memories
from decklog._storage import batches
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address


@dataclass(frozen=True)
class Conflict:
    key: str
    challenger: str
    """The id of the untrusted memory, whose text no brief may show."""
    owner: Address
    """The scope that holds it."""
    locked: bool


class _Value(NamedTuple):
    text: str
    locked: bool


def seen_from(tx: Transaction, scope: Address) -> list[Conflict]:
    """The contests of values that hold in this scope. A subject's own value is not contested from above."""
    reader = Address(scope.agent, scope.subject)
    query = (
        "SELECT key, id, about, text FROM decklog_memories WHERE scope = ? AND key IS NOT NULL AND trusted = 0 "
        "AND ended_at IS NULL AND expires_at > ? AND kind <> 'belief'"
    )
    found = []
    for place, owner in enumerate(reader.lineage):
        held = sorted(tx.all(query, owner.id, tx.now))
        in_force = _values(tx, reader, reader.lineage[place:], {key for key, *_ in held})
        for key, challenger, about, text in held:
            if (value := in_force.get((key, about))) is not None and value.text != text:
                found.append(Conflict(key, challenger, owner, value.locked))
    return found


def _values(
    tx: Transaction, reader: Address, owners: Sequence[Address], keys: set[str]
) -> dict[tuple[str, str | None], _Value]:
    """What holds under these keys, by key and `about`. Each key is read once, however many memories contest it."""
    holds, params = memories.in_force(reader, tx.now)
    found = {}
    for owner in owners:
        for batch in batches.in_batches(keys):
            query = (
                "SELECT key, about, text, locked FROM decklog_memories m WHERE scope = ? "
                f"AND key IN ({', '.join('?' * len(batch))}) AND trusted = 1 AND kind <> 'belief' AND {holds}"
            )
            for key, about, text, locked in tx.all(query, owner.id, *batch, *params):
                found[key, about] = _Value(text, bool(locked))
    return found
