"""Telling what an import brings that is new, and storing its facts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from decklog._history.messages import NewMessage
from decklog._importing.sources import records
from decklog._importing.sources.records import Fact
from decklog._memory import writes
from decklog._memory.writes import NewMemory
from decklog._storage import values
from decklog._storage.batches import placeholders
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address

_PAGE = 1000


class _Version(NamedTuple):
    id: str
    at: int
    wording: int


class Arrival(NamedTuple):
    scope: Address
    statement: NewMemory


class KnownFacts:
    """The facts that a scope has or once had, so that importing again brings back none that was retired."""

    def __init__(self, tx: Transaction, scope: Address) -> None:
        self._scope = scope
        self._wordings: set[int] = set()
        self._by_source: dict[str, _Version] = {}
        query = (
            "SELECT seq, id, text, about, source, confirmed_at, ended_at, locked FROM decklog_memories "
            f"WHERE scope = ? AND seq > ? AND kind = 'fact' AND trusted = 1 ORDER BY seq LIMIT {_PAGE}"
        )
        seq = 0
        while rows := tx.all(query, scope.id, seq):
            for _, memory_id, text, about, source, at, ended_at, locked in rows:
                self._wordings.add(wording := hash((text, about)))
                if source and ":" in source and ended_at is None and not locked:
                    self._by_source[source] = _Version(memory_id, at, wording)
            seq = rows[-1][0]

    def admit(self, fact: Fact) -> Arrival | None:
        """How to store the fact, or `None` if the scope has it, or has a later version of it."""
        source = records.name(fact.system if fact.id is None else f"{fact.system}:{fact.id}")
        at = None if fact.at is None else values.timestamp(fact.at, "at")
        wording = hash((fact.text, fact.about))
        earlier = self._by_source.get(source) if fact.id and source else None
        if earlier is None or at is None or at == earlier.at:
            if wording in self._wordings:
                return None
        elif wording == earlier.wording or at < earlier.at:
            return None
        self._wordings.add(wording)
        replaces = (earlier.id,) if earlier else ()
        statement = NewMemory(fact.text, "fact", about=fact.about, source=source, at=at, replaces=replaces)
        return Arrival(self._scope, statement)


def store_facts(tx: Transaction, arrivals: Sequence[Arrival]) -> None:
    for scope, statement in sorted(arrivals, key=lambda each: each.scope.id):  # One order for the locks.
        writes.remember(tx, scope, statement, "A later version was imported." if statement.replaces else None)


def conversations_begun(tx: Transaction, scope: Address, stored: Sequence[NewMessage]) -> int:
    """How many conversations consist of nothing but these turns, which have just been stored."""
    sizes = Counter(turn.conversation for turn in stored)
    query = f"SELECT id, messages FROM decklog_conversations WHERE scope = ? AND id IN ({placeholders(sizes)})"
    return sum(sizes[name] == size for name, size in tx.all(query, scope.id, *sizes))
