"""One night's learning: it holds some lessons back, trains, compares, and replaces the adapter if that is no loss."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from decklog._core import Core
from decklog._history import ratings
from decklog._history.ratings import Lesson
from decklog._learning import adapters, folder as folders, scores
from decklog._learning.folder import Manifest
from decklog._learning.scores import Scores
from decklog._log import warn
from decklog._storage import Address, Transaction, values
from decklog._trail import events
from decklog.errors import InvalidInput, Refused

if TYPE_CHECKING:
    from decklog._learning.training import Student

MIN_LESSONS = 10
_HELD_SHARE, _MIN_HELD, _MAX_HELD = 10, 2, 100  # One lesson in ten, within these bounds.
_MAX_PATH = 4_096

Progress = Callable[[int, int], None]
"""It is given the steps that are done, and their total."""


@dataclass(frozen=True)
class Report:
    outcome: str
    """This is `written`, `worse`, or `unchanged` if the adapter has these very lessons already."""
    folder: str
    base: str
    trained: int = 0
    held_back: int = 0
    left_out: int = 0
    device: str | None = None
    before: Scores | None = None
    """These are the base model's."""
    last: Scores | None = None
    after: Scores | None = None
    why: str | None = None


def learn(core: Core, scope: Address, base: str, out: str, *, epochs: int | None, progress: Progress) -> Report:
    """Train a new adapter from the base model on the scope's lessons. No transaction is open meanwhile."""
    if not base.strip() or not out.strip():  # An unset shell variable would otherwise name the working directory.
        raise InvalidInput("--base or --out is blank. Name a model and a folder.")
    base = values.check_text(
        os.path.realpath(base) if os.path.isdir(base) else base, "base model's name", limit=_MAX_PATH
    )
    folder = Path(values.check_text(os.path.realpath(out), "folder's name", limit=_MAX_PATH))
    lessons, _ = core.database.read(lambda tx: ratings.read_lessons(tx, scope))
    _check_enough(scope, len(set(map(_fingerprint, lessons))))
    load_student = _import_student()
    with folders.locked(folder):
        last = folders.read_manifest(folder)
        rated = {lesson.id: lesson.rated_at for lesson in lessons}
        new = Manifest(values.new_id(), scope.agent, scope.subject, base, epochs, rated, [])
        if last is not None:
            _check_same_line(folder, last, new)
            _settle(core, scope, folder, last)  # A kill may have come between the rename and its record.
            if (last.lessons, last.epochs) == (rated, epochs):
                return Report("unchanged", str(folder), base)
        return _train(core, scope, load_student(base), folder, lessons, last, new, progress)


def _train(
    core: Core,
    scope: Address,
    student: "Student",
    folder: Path,
    lessons: Sequence[Lesson],
    last: Manifest | None,
    new: Manifest,
    progress: Progress,
) -> Report:
    examples = {_fingerprint(lesson): student.encoder.lesson(lesson.messages) for lesson in lessons}
    usable = {fingerprint: example for fingerprint, example in examples.items() if example is not None}
    if left_out := len(examples) - len(usable):
        warn(
            "Lessons left out, since they have over %s tokens or one of the model's control tokens: %s.",
            f"{student.encoder.max_tokens:,}",
            f"{left_out:,}",
        )
    _check_enough(scope, len(usable))
    held = _choose_held_back(list(usable), lessons, last)
    test = [usable[fingerprint] for fingerprint in sorted(held)]
    before = student.score(test)
    previous = None if last is None else student.score_saved(folder / folders.WEIGHTS, test)
    student.train([usable[fingerprint] for fingerprint in sorted(usable.keys() - held)], new.epochs, progress)
    after = student.score(test)
    # An adapter that holds an erased lesson has to go, however well it does.
    must_go = last is not None and core.database.read(lambda tx: adapters.count_erased(tx, scope.id, last.lessons))
    why = scores.why_worse(after, before, None if must_go else previous)
    if why is None:
        new = replace(new, held_back=[lesson.id for lesson in lessons if _fingerprint(lesson) in held])
        _publish(core, scope, folder, new, *student.save(new.to_metadata()))
    outcome, counts = "worse" if why else "written", (len(usable) - len(held), len(held), left_out)
    return Report(outcome, str(folder), new.base, *counts, student.device, before, previous, after, why)


def _choose_held_back(fingerprints: list[str], lessons: Sequence[Lesson], last: Manifest | None) -> set[str]:
    """Prefer lessons that the last adapter never saw either, so that the two are compared fairly."""
    seen_ids = set() if last is None else last.lessons.keys() - set(last.held_back)
    seen = {_fingerprint(lesson) for lesson in lessons if lesson.id in seen_ids}
    count = min(_MAX_HELD, max(_MIN_HELD, len(fingerprints) // _HELD_SHARE))
    return set(sorted(fingerprints, key=lambda fingerprint: (fingerprint in seen, fingerprint))[:count])


def _fingerprint(lesson: Lesson) -> str:
    """Copies of a lesson count once, or one could be trained on while the other is held back."""
    return hashlib.sha256(json.dumps(lesson.messages).encode()).hexdigest()


def _publish(core: Core, scope: Address, folder: Path, new: Manifest, config: bytes, weights: bytes) -> None:
    """The store hears of the weights before they exist, so no kill leaves an adapter that an erasure would miss."""
    core.database.write(lambda tx: adapters.record(tx, scope, new.id, str(folder), new.base, new.lessons))
    try:
        folders.replace(folder, config, weights)
    except Refused:
        core.database.write(lambda tx: adapters.forget(tx, scope.id, new.id))
        raise
    _settle(core, scope, folder, new)
    core.database.write(lambda tx: events.record(tx, scope, "adapter.trained", new.id, lessons=len(new.lessons)))


def _settle(core: Core, scope: Address, folder: Path, manifest: Manifest) -> None:
    """Make the store say that the folder holds this adapter and no other."""

    def write(tx: Transaction) -> None:
        adapters.record(tx, scope, manifest.id, str(folder), manifest.base, manifest.lessons)
        adapters.forget_others(tx, scope, str(folder), manifest.id)

    with folders.writing(folder):
        folders.sync(folder)
    core.database.write(write, repeatable=True)


def _check_enough(scope: Address, count: int) -> None:
    if count < MIN_LESSONS:
        raise Refused(
            f"There are too few lessons to train on and test with: {scope} has {count}, and {MIN_LESSONS} different "
            "ones are needed. Rate more replies as good, or give better ones, or check --agent and --subject."
        )


def _check_same_line(folder: Path, last: Manifest, new: Manifest) -> None:
    if (last.agent, last.subject) != (new.agent, new.subject):
        raise Refused(
            f"{folder} holds the adapter of {Address(last.agent, last.subject)}, and an adapter is of one scope. "
            "Check --agent and --subject, or name another folder."
        )
    if last.base != new.base:
        raise Refused(f"{folder} holds an adapter for the base model {last.base}. Pass that, or name another folder.")


def _import_student() -> "type[Student]":
    try:
        from decklog._learning.training import Student
    except ImportError as error:
        raise InvalidInput(
            f"Learning needs PyTorch, transformers and peft ({error}). Install decklog with its extra: "
            "pip install '.[learn]'"
        ) from None
    except OSError as error:  # PyTorch looks for a temporary folder as it loads, and finds none on a full disk.
        raise Refused(f"PyTorch could not be loaded: {error}. Mend that, and train again.") from error
    return Student
