"""The part of a brief that says where its run stands, and what other runs have left."""

from collections.abc import Iterable, Iterator, Sequence

from decklog._brief.knowledge import TEXT_LENGTH
from decklog._brief.layout import Line, Rank, Section, age, quote, quote_json
from decklog._effects import records as effect_records
from decklog._effects.records import EffectRow
from decklog._memory import notes
from decklog._memory.notes import Note
from decklog._runs import records as run_records
from decklog._runs import steps, unfinished
from decklog._runs.records import RunRow
from decklog._runs.unfinished import OpenEffect, OpenRun
from decklog._storage.database import Transaction
from decklog._storage.listing import Select, newest_of
from decklog._storage.scopes import Address

_RECENT = 100  # Of each of a run's notes, steps and effects. With more, a long run would be slow to brief.
_LEADING = 10  # Of each, these come before related memories, and the rest after.
_VALUE_LENGTH = 240  # In characters. Calling the step or effect again gives the whole of its result.
_OTHERS = 3


class Progress:
    """What a run has on record."""

    def __init__(self, tx: Transaction, run: RunRow) -> None:
        self._tx = tx
        self._run = run
        self.notes = notes.working(tx, run.scope, run.key, _RECENT)
        self._steps = steps.latest(tx, run.scope, run.key, _RECENT, _VALUE_LENGTH + 1)
        self._open = newest_of(sorted(effect_records.open_in_run(tx, run.scope, run.key), key=_order), _RECENT)
        done = Select(f"key, substr(result, 1, {_VALUE_LENGTH + 1})", effect_records.TABLE.name).where(
            "status = 'done'"
        )
        self._done = done.equal("scope", run.scope.id).equal("run", run.key).newest(tx, tuple, _RECENT)
        self.unlisted = sum(each.omitted for each in (self.notes, self._steps, self._open, self._done))

    def saved_work(self) -> list[tuple[int, str]]:
        """The first of each kind of thing that the run has saved and may yet act on, each with its time."""
        found = [(note.at, "its notes") for note in self.notes[:1]]
        if (step := steps.first(self._tx, self._run.scope, self._run.key)) is not None:
            found.append((step.at, f"step {quote(step.key)}"))
        intended = [each for each in self._open if each.status in ("planned", "awaiting_approval", "approved")]
        return found + [(effect.created_at, f"the plan for {quote(effect.key)}") for effect in intended[:1]]

    def lines(self, needs: Sequence[str]) -> Iterator[Line]:
        groups: list[list[tuple[str, str | None]]] = [
            [(text, None) for text in self._standing()],
            [(f"step {quote(step.key)} gave {quote_json(step.opening, _VALUE_LENGTH)}", None) for step in self._steps],
            [(f"effect {quote(key)} is done{_gave(result)}", None) for key, result in self._done],
            [(self._effect(effect), None) for effect in self._open],
            [(self._note(note, needs), note.key if note.key in needs else None) for note in self.notes],
        ]
        # Room goes to what is still open before what is over, and within each to the latest.
        for number in (0, 3, 4, 2, 1):
            for back, (text, needed) in enumerate(reversed(groups[number])):
                rank = Rank.NEEDED if needed else Rank.PROGRESS if back < _LEADING else Rank.DETAIL
                yield Line(Section.RUN, rank, text, (number + 1) * _RECENT - back, needed)

    def _standing(self) -> list[str]:
        run = run_records.to_record(self._tx, self._run)
        lines = [f"run {quote(run.key)} is {run.status}, attempt {run.attempts}"]
        if self._run.input is not None:
            lines.append(f"its input: {quote_json(self._run.input, TEXT_LENGTH)}")
        if run.error is not None and not unfinished.was_interrupted(self._tx, self._run):
            step = run.errors[-1].step if run.errors and run.errors[-1].attempt >= run.attempts - 1 else None
            where = "" if step is None else f" in {quote(step)}"
            lines.append(f"the last attempt ended{where} with: {quote(run.error, _VALUE_LENGTH)}")
        return lines

    def _effect(self, effect: EffectRow) -> str:
        text = f"effect {quote(effect.key)} is {effect.status_at(self._tx.now)}"
        if effect.args not in (None, "{}"):
            text += f", with arguments {quote_json(str(effect.args), _VALUE_LENGTH)}"
        if effect.error is not None and effect.status in ("failed", "denied"):
            text += f", because {quote(effect.error, _VALUE_LENGTH)}"
        return text

    def _note(self, note: Note, needs: Sequence[str]) -> str:
        key = "" if note.key is None else f" {quote(note.key)}"
        if notes.is_overruled(self._tx, self._run.scope, note):
            return f"note{key} is overruled by a locked memory"
        return f"note{key}: {quote(note.text, None if note.key in needs else TEXT_LENGTH)}"


def of_others(
    tx: Transaction, scope: Address, own: str | None, broken: Sequence[OpenRun], open_: Iterable[OpenEffect]
) -> Iterator[Line]:
    """What is no gap, but should not be done over: other open runs, and requests that wait for a person."""
    failed = [
        f"run {quote(run.key)} failed, begun {age(run.started_at or run.since, tx.now)}"
        for run in broken
        if run.state != "interrupted"
    ]
    waiting = [
        f"effect {quote(effect.key)} waits for approval, asked {age(effect.since, tx.now)}"
        for effect in open_
        if effect.state == "awaiting_approval" and (own is None or effect.stored.run != own)
    ]
    for texts in (failed, waiting):
        if (more := len(texts) - _OTHERS) > 0:
            texts[-1] += f", and {more} earlier ones like it are not listed"
        yield from (Line(Section.OTHERS, Rank.CONTEXT, text) for text in texts[-_OTHERS:])

    resting = unfinished.open_runs(tx, scope, ["queued", "paused", "waiting"], limit=_OTHERS)
    texts = [
        f"run {quote(run.key)} is {run.state}, since {age(run.since, tx.now)}" for run in resting if run.key != own
    ]
    if resting.omitted:
        texts[-1] += f", and {resting.omitted} later ones are queued, paused or waiting"
    yield from (Line(Section.OTHERS, Rank.DETAIL, text) for text in texts)


def _order(effect: EffectRow) -> tuple[int, str]:
    return effect.created_at, effect.key


def _gave(result: str | None) -> str:
    return "" if result in (None, "null") else f", and gave {quote_json(str(result), _VALUE_LENGTH)}"
