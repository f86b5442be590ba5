"""Under a worker, saves the replies of models and tools, and stops the model's loop when the run must wait.

A reply is saved under a hash of what was asked. So a resumed task gets the saved replies for as long as its dialogue is
the same as before, and the model is asked from the first difference on.
"""

import itertools
import json
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

from decklog import _log
from decklog._effects import records as effect_records
from decklog._effects.options import Pending
from decklog._importing.sources.records import content_id
from decklog._runs import replies
from decklog._runs.records import RunRow
from decklog._runtime import worker_context
from decklog._storage import Transaction, values
from decklog._store.run import Run
from decklog._store.scope import Scope
from decklog.errors import ApprovalPending, DecklogError, InvalidInput, NeedsReview, OverLimit, Waiting
from decklog.integrations._replies import UnderWay
from decklog.integrations._scopes import current_run
from decklog.integrations._tools import ToolCallRecord

_WAITS = (ApprovalPending, NeedsReview, OverLimit, Waiting, Pending, UnderWay)


@dataclass
class _Attempt:
    taken: set[str] = field(default_factory=set)
    """The ids of the replies that this attempt has had, or is waiting for."""
    said: Counter[str] = field(default_factory=Counter)
    stops: dict[str, DecklogError] = field(default_factory=dict)
    """Why the run must wait, by the id of the tool call that found out."""


_attempts: WeakKeyDictionary[Run, _Attempt] = WeakKeyDictionary()
_lock = threading.Lock()


def _attempt(run: Run) -> _Attempt:
    with _lock:
        return _attempts.setdefault(run, _Attempt())


def task_run(scope: Scope | None = None) -> Run | None:
    """Return the run that a worker has started the caller for, if any, and if it is the scope's current one."""
    run: Run | None = worker_context.current_run.get()
    return run if scope is None or run is current_run(scope) else None


def repeatable_id(run: Run, *parts: object) -> str:
    """Return an id that is new in this attempt, and that the same call gets again in the next."""
    name, said = content_id(run.key, *parts), _attempt(run).said
    with _lock:
        said[name] += 1
        return content_id(name, said[name])


class Slot:
    """The place of one reply. A question that is asked twice in an attempt has two. Outside a worker it saves nothing.

    Leaving its block with no reply frees the place, so that a retry takes the one where the next attempt will look.
    """

    def __init__(self, run: Run | None, *question: object) -> None:
        self._run = run
        self._id = ""
        self._is_answered = False
        if run is not None:
            taken, name = _attempt(run).taken, content_id(*question)
            with _lock:
                self._id = next(each for n in itertools.count() if (each := f"{name}.{n}") not in taken)
                taken.add(self._id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        if self._run is not None and not self._is_answered:
            _attempt(self._run).taken.discard(self._id)

    @property
    def saves(self) -> bool:
        return self._run is not None

    def load(self) -> Any:
        """Return the saved reply, or `None`. A run that was cancelled or taken over is stopped here."""
        if self._run is None:
            return None
        saved = self._run._as_holder(lambda tx, run: replies.find(tx, run, self._id), synced=False)
        self._is_answered = saved is not None
        return values.from_json(saved)

    def save(self, reply: Any, conversation: str | None = None) -> None:
        self._is_answered = True
        if self._run is None:
            return
        try:
            encoded = values.result_to_json(reply, "reply")
        except InvalidInput as error:
            _log.warn("A reply in run %r is not saved, and will be asked for again. %s", self._run.key, error.problem)
        else:
            self._run._as_holder(lambda tx, run: self._store(tx, run, conversation, encoded))

    def _store(self, tx: Transaction, run: RunRow, conversation: str | None, encoded: str) -> None:
        replies.save(tx, run, self._id, conversation, encoded)


class ToolSlot(Slot):
    """The place of a tool's result, which is saved as a list of one, since it may be `None`."""

    def __init__(self, call_id: str | None, name: str, arguments: object) -> None:
        super().__init__(task_run(), "tool", call_id, name, arguments)
        if self._run is not None:
            _attempt(self._run).stops.pop(call_id or "", None)  # Some models give every call the same id.

    def save_result(self, result: Any, record: ToolCallRecord) -> None:
        """Only plain data is saved, since anything else would come back changed. That tool is called again."""
        if self._run is not None and record.outcome is None and _is_plain(result):
            self.save([result])

    def _store(self, tx: Transaction, run: RunRow, conversation: str | None, encoded: str) -> None:
        """A tool may have swallowed a wait or an effect's error, and must then be called again."""
        effects = effect_records.open_in_run(tx, run.scope, run.key)
        is_blocked = run.waits or (self._run is not None and self._run._blocked)
        if not is_blocked and not any(effect.status in ("failed", "unknown") for effect in effects):
            super()._store(tx, run, conversation, encoded)


def note_refusal(call_id: str | None, outcome: DecklogError | Pending) -> DecklogError | None:
    """If a worker's run must wait, return the error that ends its attempt before the model is asked again."""
    if (run := task_run()) is None or not isinstance(outcome, _WAITS):
        return None
    if isinstance(outcome, Pending | UnderWay):
        outcome = Waiting(f"Run {run.key!r} waits for an effect that is under way. End this attempt.")
    _attempt(run).stops[call_id or ""] = outcome
    return outcome


def stop_if_waiting(call_ids: Iterable[str]) -> None:
    """Raise what one of these tool calls found that the run must wait for."""
    if (run := task_run()) is not None:
        for call_id in call_ids:
            if (stop := _attempt(run).stops.pop(call_id, None)) is not None:
                raise stop


def _is_plain(value: Any) -> bool:
    try:
        return repr(json.loads(values.to_json(value, "result"))) == repr(value)
    except InvalidInput:
        return False
