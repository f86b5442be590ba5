"""What decklog makes of an exception from the user's code: how it is put into words, and where it came from."""

import inspect
import traceback
from itertools import pairwise
from types import FrameType

from decklog._storage import values
from decklog.errors import DecklogError

ERROR_LENGTH = 500
_CAUSES_NAMED = 3


def describe(error: BaseException) -> str:
    """The error and what caused it, fit to be stored. It never raises, and it leaves out an operator's command."""
    parts = [_one(error)]
    while len(parts) <= _CAUSES_NAMED and (cause := _cause_of(error)) is not None:
        parts.append(_one(error := cause))
    return ", caused by ".join(parts)


def is_cause_of(origin: BaseException, error: BaseException) -> bool:
    """Whether `origin` is the error, or one of the causes that `describe` names."""
    for _ in range(_CAUSES_NAMED):
        if error is origin or (cause := _cause_of(error)) is None:
            break
        error = cause
    return error is origin


def is_interruption(error: BaseException | None) -> bool:
    """Whether the error came from outside the code that it stopped, and so says nothing about what that code did."""
    if error is None or isinstance(error, KeyboardInterrupt | GeneratorExit):
        return error is not None
    return _has_handler([frame for frame, _ in traceback.walk_tb(error.__traceback__)])


def is_in_signal_handler() -> bool:
    return _has_handler([frame for frame, _ in traceback.walk_stack(inspect.currentframe())][::-1])


def _has_handler(frames: list[FrameType]) -> bool:
    """A handler is one that is installed now, or a function that was given the very frame that it is called from."""
    import signal

    installed = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    for caller, frame in pairwise(frames):
        names, rest, _, given = inspect.getargvalues(frame)
        extras = given.get(rest or "")
        received = (*map(given.get, names), *(extras if type(extras) is tuple else ()))
        if frame.f_code in installed or any(each is caller for each in received):
            return True
    return False


def _one(error: BaseException) -> str:
    said = error.problem if isinstance(error, DecklogError) else values.safe_text(error)
    return values.excerpt(f"{type(error).__name__}: {said}" if said else type(error).__name__, ERROR_LENGTH)


def _cause_of(error: BaseException) -> BaseException | None:
    if isinstance(error, DecklogError):
        return None  # Its own words name the cause.
    if isinstance(error, BaseExceptionGroup):
        return error.exceptions[0]
    return error.__cause__ if error.__suppress_context__ else error.__context__
