"""Writes the sections of a brief that come from memory and state."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from decklog._brief import gaps, relevant, standing
from decklog._brief.gaps import Gap
from decklog._brief.labels import Labels
from decklog._brief.layout import Line, Rank, Section, format_age, quote, quote_json
from decklog._memory import memories, related, summaries
from decklog._memory.memories import Memory, MemoryRow
from decklog._search import analyser
from decklog._state import readings
from decklog._storage import Address, Transaction, placeholders

if TYPE_CHECKING:
    from decklog._brief.lookup import Lookup

MAX_TEXT_LENGTH = 1000  # Longer texts are cut to this many characters, except standing rules and needed items.
_LEADING_TODOS = 10  # Only this many outrank the rules, so that a long list cannot push every rule out.


def list_binding(tx: Transaction, scope: Address, kinds: Sequence[str]) -> list[Memory]:
    """List the agent's trusted memories of these kinds, oldest first. Those of siblings do not bind it."""
    reader = Address(scope.agent, scope.subject)
    condition, params = memories.in_force_condition(reader, tx.now)
    query = (
        f"SELECT seq, scope, {memories.TABLE.columns} FROM decklog_memories m WHERE scope IN "
        f"({placeholders(reader.visible)}) AND kind IN ({placeholders(kinds)}) AND trusted = 1 AND {condition}"
    )
    # An ORDER BY could make the query walk past every fact.
    rows = sorted(tx.all(query, *reader.visible, *kinds, *params), key=lambda row: row[0])
    return [memories.TABLE.build(reader.visible[row[1]], row[2:]).record() for row in rows]


class Knowledge:
    """Makes the lines, showing each memory once, and collects the gaps that it meets."""

    def __init__(self, tx: Transaction, scope: Address, labels: Labels, lookup: "Lookup") -> None:
        self._tx = tx
        self._scope = scope
        self._labels = labels
        self._lookup = lookup
        self._shown: set[str] = set()
        self.gaps: list[Gap] = []

    def standing_lines(
        self, found: Sequence[Memory], new: Sequence[Memory], needs: Sequence[str], budget: int
    ) -> list[Line]:
        marked, needed = {memory.id for memory in new}, set(needs)
        topics = self._lookup.comparer.topics(self._tx, found)
        positions = {memory.id: place for place, memory in enumerate(standing.in_reading_order(topics))}
        lines = [
            self._line(
                Section.STANDING, standing.rank(each, needed), each, positions[each.id], "[new] " * (each.id in marked)
            )
            for each in standing.by_claim_to_room(found, topics, self._affinity_of_preferences(found))
        ]
        return standing.leave_room(lines + standing.lock_notice(topics), budget)

    def todo_lines(self, found: Sequence[Memory], needs: Sequence[str]) -> Iterator[Line]:
        """Those with a date come first, the nearest to today first, and then the newest."""
        pressing = [memory for memory in reversed(found) if self._labels.is_pressing(memory.due)]
        pressing.sort(key=lambda memory: abs(memory.due - self._labels.now) if memory.due else timedelta.max)
        for position, memory in enumerate(pressing):
            rank = Rank.NEEDED if memory.key in needs else Rank.TODO if position < _LEADING_TODOS else Rank.FURTHER_TODO
            yield self._line(Section.TODOS, rank, memory, position)
        if later := len(found) - len(pressing):  # Without this, the promises above would pass for all that are open.
            text = f"{later} more open promise{' is' if later == 1 else 's are'} due later. Recall lists them."
            yield Line(Section.MORE, Rank.CONTEXT, text, items=0)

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

    def relevant_lines(self) -> Iterator[Line]:
        """A newer fact gets room before the one that it follows, so that a cut never leaves the older alone."""

        def is_wanted(memory: MemoryRow) -> bool:
            return memory.trusted and not memory.has_faded(self._tx.now) and memory.id not in self._shown

        found, affinity = self._lookup.found, self._lookup.affinity
        self.gaps += [] if found is None else [gaps.degraded(problem) for problem in found.problems]
        if found is None or affinity is None:
            return
        position = 0
        for thread in relevant.Chooser(self._tx, self._scope, affinity, is_wanted).choose(found):
            position += len(thread)
            for back, choice in enumerate(reversed(thread)):
                yield self._line(Section.RELEVANT, Rank.RELEVANT, choice.memory, position - back, choice.mark)

    def _affinity_of_preferences(self, found: Sequence[Memory]) -> dict[str, float]:
        preferences = [memory for memory in found if memory.kind == "preference"]
        if self._lookup.affinity is None or not preferences:
            return {}
        affinities = self._lookup.affinity.of(related.docs_of(self._tx, preferences))
        return {memory.id: affinity for memory, affinity in zip(preferences, affinities, strict=True)}

    def _not_yet_shown(self, found: Iterable[Memory]) -> list[Memory]:
        return [memory for memory in found if memory.id not in self._shown]

    def _line(self, section: Section, rank: Rank, memory: Memory, position: int = 0, mark: str = "") -> Line:
        self._shown.add(memory.id)
        whole = section is Section.STANDING or rank is Rank.NEEDED
        text = f"{mark}{self._labels.of_memory(memory)}: {quote(memory.text, None if whole else MAX_TEXT_LENGTH)}"
        essential_key = (memory.key or memory.id) if whole or section is Section.TODOS else None
        return Line(section, rank, text, position, essential_key, shows=[memory])
