"""Decides which imported facts are new to a scope."""

from typing import NamedTuple

from decklog._importing.sources import records
from decklog._importing.sources.records import Fact
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Transaction, values

_PAGE_ROWS = 1000


class _Version(NamedTuple):
    id: str
    at: int
    content_hash: int


class KnownFacts:
    """This includes retired facts, so that importing again does not bring them back."""

    def __init__(self, tx: Transaction, scope: Address) -> None:
        self._content_hashes: set[int] = set()
        self._by_source: dict[str, _Version] = {}
        query = (
            "SELECT seq, id, text, about, source, confirmed_at, ended_at, locked FROM decklog_memories "
            f"WHERE scope = ? AND seq > ? AND kind = 'fact' AND trusted = 1 ORDER BY seq LIMIT {_PAGE_ROWS}"
        )
        seq = 0
        while rows := tx.all(query, scope.id, seq):
            for _, memory_id, text, about, source, at, ended_at, locked in rows:
                self._content_hashes.add(content_hash := hash((text, about)))
                if source and ":" in source and ended_at is None and not locked:
                    self._by_source[source] = _Version(memory_id, at, content_hash)
            seq = rows[-1][0]

    def admit(self, fact: Fact) -> NewMemory | None:
        """Return the memory to store, or `None` if the scope has this fact or a later version."""
        source = records.to_name(fact.system if fact.id is None else f"{fact.system}:{fact.id}")
        at = None if fact.at is None else values.parse_timestamp(fact.at, "at")
        content_hash = hash((fact.text, fact.about))
        earlier = self._by_source.get(source) if fact.id and source else None
        if earlier is None or at is None or at == earlier.at:
            if content_hash in self._content_hashes:
                return None
        elif content_hash == earlier.content_hash or at < earlier.at:
            return None
        self._content_hashes.add(content_hash)
        retires = (earlier.id,) if earlier else ()
        return NewMemory(fact.text, "fact", about=fact.about, source=source, at=at, retires=retires)
