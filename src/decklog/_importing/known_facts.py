"""Decides which imported facts are new to a scope."""

from typing import NamedTuple

from decklog._importing.sources import records
from decklog._importing.sources.records import Fact, Skipped
from decklog._memory.memories import NEVER
from decklog._memory.slots import NewMemory
from decklog._storage import Address, Transaction, values

ALREADY_STORED = "already in the store"
_PAGE_ROWS = 1000


class _Version(NamedTuple):
    id: str
    at: int
    content_hash: int
    expires_at: int


class KnownFacts:
    """This includes retired facts, so that importing again does not bring them back."""

    def __init__(self, tx: Transaction, scope: Address) -> None:
        self._now = tx.now
        self._content_hashes: set[int] = set()
        self._by_source: dict[str, _Version] = {}
        query = (
            "SELECT seq, id, text, about, source, confirmed_at, ended_at, locked, expires_at FROM decklog_memories "
            f"WHERE scope = ? AND seq > ? AND kind = 'fact' AND trusted = 1 ORDER BY seq LIMIT {_PAGE_ROWS}"
        )
        seq = 0
        while rows := tx.all(query, scope.id, seq):
            for _, memory_id, text, about, source, at, ended_at, locked, expires_at in rows:
                self._content_hashes.add(content_hash := hash((text, about)))
                if source and ":" in source and ended_at is None and not locked:
                    self._by_source[source] = _Version(memory_id, at, content_hash, expires_at)
            seq = rows[-1][0]

    def admit(self, fact: Fact) -> NewMemory | Skipped:
        """Return the memory to store, unless the scope has this fact or a later version."""
        source = records.to_name(fact.system if fact.id is None else f"{fact.system}:{fact.id}")
        at = None if fact.at is None else values.parse_timestamp(fact.at, "at")
        expires_at = NEVER if fact.expires_at is None else values.parse_timestamp(fact.expires_at, "expiry")
        content_hash = hash((fact.text, fact.about))
        earlier = self._by_source.get(source) if fact.id and source else None
        if earlier is None and expires_at <= self._now:
            return Skipped("expired memory")
        if not self._is_news(earlier, content_hash, at, expires_at):
            return Skipped(ALREADY_STORED)
        self._content_hashes.add(content_hash)
        ttl = None
        if expires_at != NEVER:
            at = self._now if at is None else at
            ttl = expires_at - at
        retires = (earlier.id,) if earlier else ()
        return NewMemory(fact.text, "fact", about=fact.about, source=source, at=at, ttl=ttl, retires=retires)

    def _is_news(self, earlier: _Version | None, content_hash: int, at: int | None, expires_at: int) -> bool:
        if earlier is not None and at is not None and at != earlier.at:
            return at > earlier.at and (content_hash, expires_at) != (earlier.content_hash, earlier.expires_at)
        if earlier is not None and content_hash == earlier.content_hash:
            return earlier.expires_at == NEVER != expires_at  # The first release dropped the expiry.
        return content_hash not in self._content_hashes
