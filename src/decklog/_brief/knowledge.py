"""Writes the sections of a brief that come from memory and state."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from decklog._brief import gaps
from decklog._brief.gaps import Gap
from decklog._brief.layout import Line, Rank, Section, format_age, quote, quote_json
from decklog._memory import memories, recall, summaries
from decklog._memory.memories import STANDING_KINDS, TOPICAL_KINDS, Memory, MemoryRow
from decklog._search import analyser
from decklog._state import readings
from decklog._storage import Address, Transaction, placeholders, values

if TYPE_CHECKING:
    from decklog._search.finder import Results

MAX_TEXT_LENGTH = 1000  # Longer texts are cut to this many characters, except standing rules and needed items.
_MAX_RELEVANT = 8  # A model treats all it is shown as important, so the rest must be recalled.


def kinds_to_search(tx: Transaction, scope: Address) -> tuple[str, ...]:
    """Return the kinds that are shown only when relevant and that the scope can read any of."""

    def present(kinds: tuple[str, ...], owners: Sequence[str]) -> tuple[str, ...]:
        query = (
            f"SELECT 1 FROM decklog_memories WHERE scope IN ({placeholders(owners)}) "
            f"AND kind IN ({placeholders(kinds)}) AND ended_at IS NULL AND expires_at > ? AND trusted = 1"
        )
        return kinds if owners and tx.one(f"{query} LIMIT 1", *owners, *kinds, tx.now) else ()

    siblings = [owner.id for owner in scope.visible.values() if owner.agent != scope.agent]
    return present(TOPICAL_KINDS, list(scope.visible)) + present(STANDING_KINDS, siblings)


def list_standing(tx: Transaction, scope: Address) -> list[Memory]:
    """List the agent's rules, corrections and preferences, oldest first. Those of siblings do not bind it."""
    reader = Address(scope.agent, scope.subject)
    condition, params = memories.in_force_condition(reader, tx.now)
    query = (
        f"SELECT seq, scope, {memories.TABLE.columns} FROM decklog_memories m "
        f"WHERE scope IN ({placeholders(reader.visible)}) AND kind IN (?, ?, ?) AND trusted = 1 AND {condition}"
    )
    # An ORDER BY could make the query walk past every fact.
    rows = sorted(tx.all(query, *reader.visible, *STANDING_KINDS, *params), key=lambda row: row[0])
    return [memories.TABLE.build(reader.visible[row[1]], row[2:]).record() for row in rows]


class Knowledge:
    """Makes the lines, showing each memory once, and collects the gaps that it meets."""

    def __init__(self, tx: Transaction, scope: Address) -> None:
        self._tx = tx
        self._scope = scope
        self._shown: set[str] = set()
        self.gaps: list[Gap] = []

    def standing_lines(self, found: Sequence[Memory], new: Sequence[Memory], needs: Sequence[str]) -> Iterator[Line]:
        marked, needed = {memory.id for memory in new}, set(needs)
        for position, memory in reversed(list(enumerate(found))):
            rank = Rank.LOCKED if memory.locked else Rank.NEEDED if memory.key in needed else Rank.STANDING
            rank = Rank.CORRECTION if memory.kind == "correction" else rank
            yield self._line(Section.STANDING, rank, memory, position, "[new] " * (memory.id in marked))

    def needed_lines(self, keys: Sequence[str], noted: Iterable[str | None]) -> Iterator[Line]:
        """The keys in `noted` are not missing, since the run's notes show them."""
        tx, scope, in_notes = self._tx, self._scope, set(noted)
        for key in keys:
            found = [memory for memory in memories.list_memories(tx, scope, key=key, limit=None) if memory.trusted]
            for memory in self._not_yet_shown(summaries.redact_outdated(tx, scope, found)):
                yield self._line(Section.NEEDED, Rank.NEEDED, memory)
            state = readings.TABLE.get(tx, scope, key)
            if state is not None and state.value is not None:
                seen = f"{'stale, ' * state.is_stale(tx.now)}seen {format_age(state.observed_at, tx.now)}"
                text = f"state {quote(key)} ({seen}): {quote_json(state.value)}"
                yield Line(Section.NEEDED, Rank.NEEDED, text, essential_key=key)
                if state.is_stale(tx.now):
                    self.gaps.append(gaps.stale(key))
            elif not found and key not in in_notes:
                self.gaps.append(gaps.missing(key))

    def summary_lines(self, replaced: Sequence[tuple[Memory, Memory]]) -> Iterator[Line]:
        """If the summary may paraphrase an old value, the current value follows it."""
        for memory in self._not_yet_shown(filter(None, [summaries.latest(self._tx, self._scope)])):
            terms = set(analyser.query_terms(memory.text))
            for old, new in replaced:
                lost = set(analyser.query_terms(old.text)).difference(analyser.query_terms(new.text))
                if lost & terms and new.id not in self._shown:
                    yield self._line(Section.SUMMARY, Rank.CONTEXT, new, 1, "newer: ")
            yield self._line(Section.SUMMARY, Rank.CONTEXT, memory)

    def relevant_lines(self, found: "Results") -> Iterator[Line]:
        def is_wanted(memory: MemoryRow) -> bool:
            return memory.trusted and not memory.has_faded(self._tx.now) and memory.id not in self._shown

        for memory in recall.best_matches(self._tx, self._scope, found, _MAX_RELEVANT, is_wanted):
            yield self._line(Section.RELEVANT, Rank.RELEVANT, memory)
        self.gaps += [gaps.degraded(problem) for problem in found.problems]

    def _not_yet_shown(self, found: Iterable[Memory]) -> list[Memory]:
        return [memory for memory in found if memory.id not in self._shown]

    def _line(self, section: Section, rank: Rank, memory: Memory, position: int = 0, mark: str = "") -> Line:
        self._shown.add(memory.id)
        whole = section in (Section.STANDING, Section.NEEDED)
        label = self._label(memory, dated=section is not Section.STANDING)
        text = f"{mark}{label}: {quote(memory.text, None if whole else MAX_TEXT_LENGTH)}"
        return Line(section, rank, text, position, (memory.key or memory.id) if whole else None, shows=[memory])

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
        if dated:  # Counting whole days keeps the text the same all day, for prompt caches.
            days = self._tx.now // values.DAY - values.parse_timestamp(memory.at, "at") // values.DAY
            words.append(
                f"({memory.at.date()}, {format_age(0, days * values.DAY)})" if days > 0 else f"({memory.at.date()})"
            )
        return " ".join(words)
