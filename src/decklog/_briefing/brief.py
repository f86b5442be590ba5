"""The brief: what an agent is told before it starts on a task, and what is known to be wrong with that picture."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from decklog._briefing import layout
from decklog._briefing.layout import Line, Section, quote
from decklog._memory import memories, notes, recall, summaries
from decklog._memory.memories import Memory
from decklog._search.finder import Found
from decklog._storage import scopes, values
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction
from decklog._work import effects, readings, runs, steps
from decklog._work.effects import Effect
from decklog.errors import NotFound

_RELEVANT = 8  # More, and a model treats each as important. The rest can be recalled.
_RECENT = 100  # Of each of a run's notes, steps and effects. With more, a long run would be slow to brief.
_LEADING_GAPS = 5  # Further gaps yield to the rules, so that a flood of them cannot push every rule out.
_TEXT_LENGTH, _RESULT_LENGTH = 1000, 160  # In characters. Standing rules and needed items are never shortened.


@dataclass(frozen=True)
class Gap:
    """Something that is known to be wrong with a brief's picture."""

    kind: str
    about: str
    """The key, or the id of a memory that has none."""
    fix: str


@dataclass(frozen=True)
class Brief:
    """`text` is for the prompt, and fits the budget. `gaps` is whole, however little of it fits in the text."""

    text: str
    gaps: tuple[Gap, ...]

    @property
    def complete(self) -> bool:
        return not self.gaps


def compose(
    tx: Transaction, scope: Address, found: Found, *, run: str | None, budget: int, needs: Sequence[str]
) -> Brief:
    budget = values.count(budget, "budget", least=1)
    needed = list(dict.fromkeys(values.names(needs, "needs")))

    draft = _Draft(tx, scope)
    draft.add_standing()
    for key in needed:
        draft.add_needed(key)
    draft.add_summary()
    if run is not None:
        draft.add_run(values.name(run, "run's key"))
    draft.add_relevant(found)
    draft.find_gaps(found)
    return draft.fitted(budget)


class _Draft:
    """Gathers lines, the most important first."""

    def __init__(self, tx: Transaction, scope: Address) -> None:
        self._tx = tx
        self._scope = scope
        self._lines: list[Line] = []
        self._gaps: list[Gap] = []
        self._unlisted: Counter[Section] = Counter()
        self._shown: set[str] = set()

    def add_standing(self) -> None:
        found = memories.listed(self._tx, self._scope, kinds=memories.STANDING, limit=None)
        newest_first = [(place, memory) for place, memory in enumerate(found) if memory.trusted][::-1]
        for place, memory in sorted(newest_first, key=lambda item: (item[1].kind != "correction", not item[1].locked)):
            self._add_memory(Section.STANDING, memory, place)

    def add_needed(self, key: str) -> None:
        reading = readings.get(self._tx, self._scope, key)
        found = [memory for memory in memories.listed(self._tx, self._scope, key=key, limit=None) if memory.trusted]
        for memory in summaries.without_old_values(self._tx, self._scope, found):
            self._add_memory(Section.NEEDED, memory)
        if reading is not None:
            seen = f"{'stale, ' if reading.stale else ''}seen {reading.observed_at:%Y-%m-%d %H:%M} UTC"
            text = f"state {quote(key)} ({seen}): {quote(reading.value)}"
            self._lines.append(Line(Section.NEEDED, text, essential=key))
            if reading.stale:
                self._gaps.append(Gap("stale", key, "Observe it again before relying on it."))
        elif not found:
            self._gaps.append(Gap("missing", key, "Find it out, then set it as state or remember it under this key."))

    def add_summary(self) -> None:
        if (summary := summaries.latest(self._tx, self._scope)) is not None:
            self._add_memory(Section.SUMMARY, summary)

    def add_run(self, key: str) -> None:
        tx, scope = self._tx, self._scope
        run = runs.get(tx, scope, key)
        if run is None:
            raise NotFound(f"There is no run {key!r} in {scope}. Check the key, or leave `run` out.")
        started = effects.listed(tx, scope, run=key, limit=_RECENT)
        written = notes.working(tx, scope, key, _RECENT)
        saved = steps.listed(tx, scope, key, _RECENT)
        self._unlisted[Section.RUN] += started.omitted + written.omitted + saved.omitted
        groups = [
            [f"run {quote(key)} is {run.status}, attempt {run.attempts}"],
            [_effect(effect) for effect in started],
            [self._note(note) for note in written],
            [f"step {quote(step.key)} gave {quote(step.result, _RESULT_LENGTH)}" for step in saved],
        ]
        for number, group in enumerate(groups):
            lines = [Line(Section.RUN, text, number * _RECENT + place) for place, text in enumerate(group)]
            self._lines += reversed(lines)

    def add_relevant(self, found: Found) -> None:
        now = self._tx.now
        for memory in recall.best(
            self._tx, self._scope, found, _RELEVANT, lambda m: m.trusted and not m.has_faded(now)
        ):
            self._add_memory(Section.RELEVANT, memory)

    def find_gaps(self, found: Found) -> None:
        unknown = effects.listed(self._tx, self._scope, status="unknown", limit=None)
        self._gaps[:0] = [Gap("unknown_effect", effect.key, self._how_to_settle(effect)) for effect in unknown]
        self._gaps += [Gap("degraded", trouble.about, trouble.message) for trouble in found.troubles]

    def fitted(self, budget: int) -> Brief:
        gaps = [Line(Section.GAPS, f"{gap.kind} {quote(gap.about)}: {quote(gap.fix)}") for gap in self._gaps]
        essential = [line for line in self._lines if line.essential is not None]
        others = [line for line in self._lines if line.essential is None]
        by_importance = [*gaps[:_LEADING_GAPS], *essential, *gaps[_LEADING_GAPS:], *others]
        text, cut = layout.fit(by_importance, self._unlisted, budget)
        fix = "Ask for a larger budget, or read it from memory or state."
        omitted = [Gap("omitted", line.essential, fix) for line in cut if line.essential is not None]
        return Brief(text, (*self._gaps, *omitted))

    def _add_memory(self, section: Section, memory: Memory, place: int = 0) -> None:
        if memory.id not in self._shown:
            self._shown.add(memory.id)
            is_essential = section in (Section.STANDING, Section.NEEDED)
            text = f"{_label(memory)}: {quote(memory.text, None if is_essential else _TEXT_LENGTH)}"
            self._lines.append(Line(section, text, place, (memory.key or memory.id) if is_essential else None))

    def _note(self, note: notes.Note) -> str:
        key = "" if note.key is None else f" {quote(note.key)}"
        if notes.is_overruled(self._tx, self._scope, note):
            return f"note{key} is overruled by a locked memory"
        return f"note{key}: {quote(note.text, _TEXT_LENGTH)}"

    def _how_to_settle(self, effect: Effect) -> str:
        command = scopes.command(self._scope, "resolve", effect.key, "--happened", "--version", str(effect.version))
        return f"It may have happened, so do not redo it under another key. Check, then (or --not-happened): {command}"


def _label(memory: Memory) -> str:
    words = [f"locked {memory.kind}" if memory.locked else memory.kind]
    if memory.key is not None:
        words.append(quote(memory.key))
    if memory.about is not None:
        words.append(f"about {quote(memory.about)}")
    if memory.source is not None:
        words.append(f"{'held by' if memory.kind == 'belief' else 'from'} {quote(memory.source)}")
    if memory.kind not in memories.STANDING:
        words.append(f"({memory.at:%Y-%m-%d})")
    return " ".join(words)


def _effect(effect: Effect) -> str:
    result = "" if effect.result is None else f", and gave {quote(effect.result, _RESULT_LENGTH)}"
    return f"effect {quote(effect.key)} is {effect.status}{result}"
