"""Writes the sections of a brief on its run's progress and on what other runs have left."""

from collections.abc import Iterable, Iterator, Sequence

from decklog._brief.knowledge import MAX_TEXT_LENGTH
from decklog._brief.labels import Labels
from decklog._brief.layout import Line, Rank, Section, format_age, quote, quote_json
from decklog._effects import records as effect_records
from decklog._effects.records import EffectRow
from decklog._memory import notes
from decklog._memory.notes import Note
from decklog._runs import records as run_records, steps, unfinished
from decklog._runs.records import RunRow
from decklog._runs.unfinished import OpenEffect, OpenRun
from decklog._storage import Address, Select, Transaction, keep_last, values

_MAX_ITEMS = 100  # Reading more notes, steps or effects than this would make a long run slow to brief.
_LEADING_ITEMS = 10  # This many of each outrank related memories.
_MAX_VALUE_LENGTH = 240  # Calling the step or effect again returns more than these characters.
_MAX_OTHERS = 3


class RunProgress:
    def __init__(self, tx: Transaction, run: RunRow, labels: Labels) -> None:
        self._tx = tx
        self._labels = labels
        self._run = run
        self.notes = notes.list_for_brief(tx, run.scope, run.key, _MAX_ITEMS)
        self._steps = steps.latest_steps(tx, run.scope, run.key, _MAX_ITEMS, _MAX_VALUE_LENGTH + 1)
        self._open = keep_last(
            sorted(effect_records.open_in_run(tx, run.scope, run.key), key=_creation_order), _MAX_ITEMS
        )
        done = Select(f"key, substr(result, 1, {_MAX_VALUE_LENGTH + 1}), undone_by", effect_records.TABLE.name)
        done.where("status = 'done'").equal("scope", run.scope.id).equal("run", run.key)
        self._done = done.newest(tx, tuple, _MAX_ITEMS)
        self.unlisted = sum(each.omitted for each in (self.notes, self._steps, self._open, self._done))

    def saved_work(self) -> list[tuple[int, str]]:
        """Return the time and description of the run's first note, step and planned effect."""
        found = [(note.at, "its notes") for note in self.notes[:1]]
        if (step := steps.first_step(self._tx, self._run.scope, self._run.key)) is not None:
            found.append((step.at, f"step {quote(step.key)}"))
        intended = [each for each in self._open if each.status in ("planned", "awaiting_approval", "approved")]
        return found + [(effect.created_at, f"the plan for {quote(effect.key)}") for effect in intended[:1]]

    def lines(self, needs: Sequence[str]) -> Iterator[Line]:
        groups: list[list[tuple[str, str | None]]] = [
            [(text, None) for text in self._describe_run()],
            [
                (f"step {quote(step.key)} gave {quote_json(step.opening, _MAX_VALUE_LENGTH)}", None)
                for step in self._steps
            ],
            [(_describe_done(*effect), None) for effect in self._done],
            [(self._describe_effect(effect), None) for effect in self._open],
            [(self._describe_note(note, needs), self._essential_key(note, needs)) for note in self.notes],
        ]
        # Unfinished work gets room before finished work, and newer before older.
        for number in (0, 3, 4, 2, 1):
            for recency, (text, needed) in enumerate(reversed(groups[number])):
                rank = Rank.NEEDED if needed else Rank.PROGRESS if recency < _LEADING_ITEMS else Rank.DETAIL
                yield Line(Section.RUN, rank, text, (number + 1) * _MAX_ITEMS - recency, needed)

    def _essential_key(self, note: Note, needs: Sequence[str]) -> str | None:
        """A note is essential if it is needed, or is a promise that is about due. One with no key goes by its run's."""
        if note.kind == "todo" and self._labels.is_pressing(values.to_datetime(note.due)):
            return note.key or self._run.key
        return note.key if note.key in needs else None

    def _describe_run(self) -> list[str]:
        run = run_records.to_record(self._tx, self._run)
        lines = [f"run {quote(run.key)} is {run.status}, attempt {run.attempts}"]
        if self._run.input is not None:
            lines.append(f"its input: {quote_json(self._run.input, MAX_TEXT_LENGTH)}")
        if run.error is not None and not unfinished.was_interrupted(self._tx, self._run):
            step = run.errors[-1].step if run.errors and run.errors[-1].attempt >= run.attempts - 1 else None
            where = "" if step is None else f" in {quote(step)}"
            lines.append(f"the last attempt ended{where} with: {quote(run.error, _MAX_VALUE_LENGTH)}")
        return lines

    def _describe_effect(self, effect: EffectRow) -> str:
        text = f"effect {quote(effect.key)} is {effect.status_at(self._tx.now)}"
        if effect.args not in (None, "{}"):
            text += f", with arguments {quote_json(str(effect.args), _MAX_VALUE_LENGTH)}"
        if effect.error is not None and effect.status in ("failed", "denied", "rejected"):
            text += f", because {quote(effect.error, _MAX_VALUE_LENGTH)}"
        return text

    def _describe_note(self, note: Note, needs: Sequence[str]) -> str:
        label = self._labels.of_note(note)
        if notes.is_overruled(self._tx, self._run.scope, note):
            return f"{label} is overruled by a locked memory"
        return f"{label}: {quote(note.text, None if note.key in needs else MAX_TEXT_LENGTH)}"


def other_work_lines(
    tx: Transaction, scope: Address, run_key: str | None, broken: Sequence[OpenRun], effects: Iterable[OpenEffect]
) -> Iterator[Line]:
    """Describe work that is no gap but should not be duplicated: other open runs and pending approvals."""
    failed = [
        f"run {quote(run.key)} failed, begun {format_age(run.started_at or run.since, tx.now)}"
        for run in broken
        if run.state != "interrupted"
    ]
    waiting = [
        f"effect {quote(effect.key)} waits for approval, asked {format_age(effect.since, tx.now)}"
        for effect in effects
        if effect.state == "awaiting_approval" and (run_key is None or effect.stored.run != run_key)
    ]
    for texts in (failed, waiting):
        if (more := len(texts) - _MAX_OTHERS) > 0:
            texts[-1] += f", and {more} earlier ones like it are not listed"
        yield from (Line(Section.OTHERS, Rank.CONTEXT, text) for text in texts[-_MAX_OTHERS:])

    idle = unfinished.open_runs(tx, scope, ["queued", "paused", "waiting", "sleeping"], limit=_MAX_OTHERS)
    texts = [
        f"run {quote(run.key)} is {run.state}, since {format_age(run.since, tx.now)}"
        for run in idle
        if run.key != run_key
    ]
    if idle.omitted:
        texts[-1] += f", and {idle.omitted} later ones are queued, paused or waiting"
    yield from (Line(Section.OTHERS, Rank.DETAIL, text) for text in texts)


def _creation_order(effect: EffectRow) -> tuple[int, str]:
    return effect.created_at, effect.key


def _describe_done(key: str, result: str | None, undone_by: str | None) -> str:
    gave = "" if result in (None, "null") else f", and gave {quote_json(str(result), _MAX_VALUE_LENGTH)}"
    undo = f", but {quote(undone_by)} has set out to undo it" if undone_by else ""
    return f"effect {quote(key)} is done{gave}{undo}"
