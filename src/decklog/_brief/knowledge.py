"""The part of a brief that comes from memory and state: standing rules, what the task needs, and what is relevant."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from decklog._brief import gaps
from decklog._brief.gaps import Gap
from decklog._brief.layout import Line, Rank, Section, age, quote, quote_json
from decklog._memory import memories, recall, summaries
from decklog._memory.memories import STANDING, TOPICAL, Memory, MemoryRow
from decklog._search import analyser
from decklog._state import readings
from decklog._storage import values
from decklog._storage.database import Transaction
from decklog._storage.scopes import Address

if TYPE_CHECKING:
    from decklog._search.finder import Results

TEXT_LENGTH = 1000  # In characters. Standing rules and needed items are never shortened.
_RELEVANT = 8  # More, and a model treats each as important. The rest can be recalled.


def kinds_to_search(tx: Transaction, scope: Address) -> tuple[str, ...]:
    """The kinds of which the scope can read something that is shown only when it is relevant."""

    def present(kinds: tuple[str, ...], owners: Sequence[str]) -> tuple[str, ...]:
        query = (
            f"SELECT 1 FROM decklog_memories WHERE scope IN ({', '.join('?' * len(owners))}) "
            f"AND kind IN ({', '.join('?' * len(kinds))}) AND ended_at IS NULL AND expires_at > ? AND trusted = 1"
        )
        return kinds if owners and tx.one(f"{query} LIMIT 1", *owners, *kinds, tx.now) else ()

    siblings = [owner.id for owner in scope.visible.values() if owner.agent != scope.agent]
    return present(TOPICAL, list(scope.visible)) + present(STANDING, siblings)


def standing(tx: Transaction, scope: Address) -> list[Memory]:
    """The agent's own rules, corrections and preferences, oldest first. A sibling's are not its to follow."""
    reader = Address(scope.agent, scope.subject)
    holds, params = memories.in_force(reader, tx.now)
    query = (
        f"SELECT seq, scope, {memories.TABLE.columns} FROM decklog_memories m "
        f"WHERE scope IN ({', '.join('?' * len(reader.visible))}) AND kind IN (?, ?, ?) AND trusted = 1 AND {holds}"
    )
    # Sorted here, since an order in the query could make it walk past every fact.
    rows = sorted(tx.all(query, *reader.visible, *STANDING, *params), key=lambda row: row[0])
    return [memories.TABLE.build(reader.visible[row[1]], row[2:]).record() for row in rows]


class Knowledge:
    """Makes the lines, showing each memory once."""

    def __init__(self, tx: Transaction, scope: Address) -> None:
        self._tx = tx
        self._scope = scope
        self._shown: set[str] = set()
        self.gaps: list[Gap] = []

    def standing(self, found: Sequence[Memory], new: Sequence[Memory], needs: Sequence[str]) -> Iterator[Line]:
        marked, needed = {memory.id for memory in new}, set(needs)
        for place, memory in reversed(list(enumerate(found))):
            rank = Rank.LOCKED if memory.locked else Rank.NEEDED if memory.key in needed else Rank.STANDING
            rank = Rank.CORRECTION if memory.kind == "correction" else rank
            yield self._line(Section.STANDING, rank, memory, place, "[new] " * (memory.id in marked))

    def needed(self, keys: Sequence[str], noted: Iterable[str | None]) -> Iterator[Line]:
        """`noted` has the keys of the run's own notes, which its section shows."""
        tx, scope, in_notes = self._tx, self._scope, set(noted)
        for key in keys:
            found = [memory for memory in memories.list_memories(tx, scope, key=key, limit=None) if memory.trusted]
            for memory in self._unseen(summaries.without_old_values(tx, scope, found)):
                yield self._line(Section.NEEDED, Rank.NEEDED, memory)
            state = readings.TABLE.get(tx, scope, key)
            if state is not None and state.value is not None:
                seen = f"{'stale, ' * state.is_stale(tx.now)}seen {age(state.observed_at, tx.now)}"
                text = f"state {quote(key)} ({seen}): {quote_json(state.value)}"
                yield Line(Section.NEEDED, Rank.NEEDED, text, essential=key)
                if state.is_stale(tx.now):
                    self.gaps.append(gaps.stale(key))
            elif not found and key not in in_notes:
                self.gaps.append(gaps.missing(key))

    def summary(self, replaced: Sequence[tuple[Memory, Memory]]) -> Iterator[Line]:
        """A summary may give an old value in words of its own, and is then followed by the value that holds."""
        for memory in self._unseen(filter(None, [summaries.latest(self._tx, self._scope)])):
            said = set(analyser.query_terms(memory.text))
            for old, new in replaced:
                lost = set(analyser.query_terms(old.text)).difference(analyser.query_terms(new.text))
                if lost & said and new.id not in self._shown:
                    yield self._line(Section.SUMMARY, Rank.CONTEXT, new, 1, "newer: ")
            yield self._line(Section.SUMMARY, Rank.CONTEXT, memory)

    def relevant(self, found: "Results") -> Iterator[Line]:
        def is_wanted(memory: MemoryRow) -> bool:
            return memory.trusted and not memory.has_faded(self._tx.now) and memory.id not in self._shown

        for memory in recall.best(self._tx, self._scope, found, _RELEVANT, is_wanted):
            yield self._line(Section.RELEVANT, Rank.RELEVANT, memory)
        self.gaps += [gaps.degraded(trouble) for trouble in found.troubles]

    def _unseen(self, found: Iterable[Memory]) -> list[Memory]:
        return [memory for memory in found if memory.id not in self._shown]

    def _line(self, section: Section, rank: Rank, memory: Memory, place: int = 0, mark: str = "") -> Line:
        self._shown.add(memory.id)
        whole = section in (Section.STANDING, Section.NEEDED)
        label = self._label(memory, dated=section is not Section.STANDING)
        text = f"{mark}{label}: {quote(memory.text, None if whole else TEXT_LENGTH)}"
        return Line(section, rank, text, place, (memory.key or memory.id) if whole else None, shows=[memory])

    def _label(self, memory: Memory, *, dated: bool) -> str:
        words = [f"locked {memory.kind}" if memory.locked else memory.kind]
        if memory.agent != self._scope.agent:
            words.insert(0, f"agent {quote(memory.agent)} has its own")
        if memory.key is not None:
            words.append(quote(memory.key))
        if memory.about is not None:
            words.append(f"about {quote(memory.about)}")
        if memory.source is not None:
            words.append(f"{'held by' if memory.kind == 'belief' else 'from'} {quote(memory.source)}")
        if dated:  # In days, so that the text is the same all day and a prompt cache can hit.
            days = self._tx.now // values.DAY - values.timestamp(memory.at, "at") // values.DAY
            words.append(f"({memory.at.date()}, {age(0, days * values.DAY)})" if days > 0 else f"({memory.at.date()})")
        return " ".join(words)
