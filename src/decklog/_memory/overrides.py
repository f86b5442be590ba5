"""Finds the subjects' own memories that an agent-wide lock takes out of their briefs."""

from decklog._memory import slots
from decklog._memory.memories import MemoryRow
from decklog._storage import Transaction


def of_lock(tx: Transaction, memory: MemoryRow) -> list[str]:
    """Name the subjects whose own value would give way if this memory were locked. A subject's own lock holds."""
    if memory.scope.subject is not None or memory.key is None:
        return []
    query = (
        "SELECT subject FROM decklog_scopes s CROSS JOIN decklog_memories m WHERE agent = ? AND subject IS NOT NULL "
        "AND m.scope = s.scope AND slot = ? AND ended_at IS NULL AND expires_at > ? AND locked = 0"
    )
    return sorted(subject for (subject,) in tx.all(query, memory.scope.agent, slots.of(memory)[0], tx.now))
