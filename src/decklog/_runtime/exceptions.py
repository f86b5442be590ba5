"""Describes exceptions from the user's code, and recognizes those from signal handlers."""

from decklog._storage import signal_handlers, values
from decklog.errors import DecklogError

MAX_ERROR_LENGTH = 500
_MAX_CAUSES = 3


def describe(error: BaseException) -> str:
    """Describe the error and its causes for storage, without any operator's command. This never raises."""
    parts = [_describe_one(error)]
    while len(parts) <= _MAX_CAUSES and (cause := _cause_of(error)) is not None:
        parts.append(_describe_one(error := cause))
    return ", caused by ".join(parts)


def is_cause_of(origin: BaseException, error: BaseException) -> bool:
    """Whether `origin` is the error, or one of the causes that `describe` names."""
    for _ in range(_MAX_CAUSES):
        if error is origin or (cause := _cause_of(error)) is None:
            break
        error = cause
    return error is origin


def is_interruption(error: BaseException | None) -> bool:
    """Whether the error came from outside the code that it stopped, and so says nothing about what that code did."""
    if error is None or isinstance(error, KeyboardInterrupt | GeneratorExit):
        return error is not None
    return signal_handlers.has_raised(error)


def _describe_one(error: BaseException) -> str:
    message = error.problem if isinstance(error, DecklogError) else values.safe_text(error)
    return values.excerpt(f"{type(error).__name__}: {message}" if message else type(error).__name__, MAX_ERROR_LENGTH)


def _cause_of(error: BaseException) -> BaseException | None:
    if isinstance(error, DecklogError):
        return None  # Its own words name the cause.
    if isinstance(error, BaseExceptionGroup):
        return error.exceptions[0]
    return error.__cause__ if error.__suppress_context__ else error.__context__
