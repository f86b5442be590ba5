"""Effects that a task has dropped after an error, and gone on without.

A resumed task starts from the top. If such a call went through this time, a customer who has had a voucher instead
would get the refund too. So in each later attempt the call raises an error of the same class, once for each drop.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from decklog._effects.options import ErrorClasses
from decklog._runs import records
from decklog._runs.records import RunRow
from decklog._storage import Transaction, values
from decklog.errors import ApprovalPending, Busy, OverLimit, Refused

WAITS = (ApprovalPending, OverLimit, Busy)
"""The errors of decklog's own after which an effect can be dropped."""


class Forgone:
    """What earlier attempts have dropped, and how far this one has come back to that."""

    def __init__(self, run: RunRow) -> None:
        self._errors = dict(run.forgone)
        self._began = values.to_datetime(run.started_at)
        self._drops = Counter[str]()
        self._last_error: dict[str, str] = {}

    def is_to_be_repeated(self, key: str) -> bool:
        return self._drops[key] < len(self._errors.get(key, ()))

    def begin_call(self, key: str, safe_errors: ErrorClasses) -> None:
        """Raise what this call raised before it was dropped, if it was."""
        self._last_error.pop(key, None)
        if self.is_to_be_repeated(key):
            raise _rebuild(key, self._errors[key][self._drops[key]], safe_errors, self._began)

    def note_error(self, key: str, error: BaseException) -> None:
        self._last_error[key] = type(error).__name__

    def has_failed(self, key: str) -> bool:
        return key in self._last_error

    def save_drop(self, tx: Transaction, run: RunRow, key: str) -> None:
        run.forgone = {**run.forgone, key: [*self._errors.get(key, ()), self._last_error[key]]}
        records.TABLE.save(tx, run)

    def note_drop(self, key: str) -> None:
        """Call this once the drop's transaction has committed."""
        if self.is_to_be_repeated(key):
            self._drops[key] += 1
        elif key in self._last_error:
            self._errors[key] = [*self._errors.get(key, ()), self._last_error.pop(key)]
            self._drops[key] += 1


def _rebuild(key: str, name: str, safe_errors: ErrorClasses, now: datetime | None) -> BaseException:
    message = (
        f"Effect {key!r} was not called: it raised {name} in an earlier attempt, and this run dropped it and went on "
        "without it. Drop it again. If it is wanted after all, call it once more after that."
    )
    if own := next((kind for kind in WAITS if kind.__name__ == name), None):
        return OverLimit(message, retry_at=now) if own is OverLimit else own(message)
    found = next((kind for kind in _with_subclasses(safe_errors) if kind.__name__ == name), None)
    if found is None or issubclass(found, BaseExceptionGroup):
        return Refused(message)
    error = found.__new__(found)  # What its constructor takes is not known.
    error.args = (message,)
    return error


def _with_subclasses(classes: Iterable[type[BaseException]]) -> Iterator[type[BaseException]]:
    for kind in classes:
        yield kind
        yield from _with_subclasses(kind.__subclasses__())
