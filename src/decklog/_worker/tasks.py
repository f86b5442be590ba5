"""A task: the function that works on the runs of one name, with the checks of its options."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from decklog._runs.dispatch import Policy
from decklog._runtime import flows
from decklog._storage import values
from decklog.errors import InvalidInput

if TYPE_CHECKING:  # A worker with no schedule never loads the cron library.
    from decklog._schedules.cron import Cron

Subjects: TypeAlias = Iterable[str] | Callable[[], Iterable[str] | Awaitable[Iterable[str]]]

MAX_TASKS = 500
_MAX_NAME_BYTES = values.MAX_NAME_BYTES - len(":2026-12-28T08:00Z")


@dataclass(frozen=True)
class Task:
    name: str
    fn: Callable[[Any], Any]
    policy: Policy
    timeout: int | None
    cron: "Cron | None"
    subjects: tuple[str, ...] | Callable[[], Any] | None

    @property
    def is_async(self) -> bool:
        return flows.is_async(self.fn)


@dataclass
class Retry:
    """When a schedule whose subjects could not be listed is tried again."""

    failures: int = 0
    at: int = 0


def check_task_name(name: object) -> str:
    if callable(name):
        raise InvalidInput('A task needs a name. Write @worker.task("refund"), with the brackets.')
    checked = values.check_text(name, "task's name", limit=_MAX_NAME_BYTES)
    if ":" in checked:
        raise InvalidInput(
            f"The task's name {checked!r} has a colon. A run belongs to the task that its key names up to the first "
            "colon, so leave it out."
        )
    return checked


def parse_policy(max_attempts: object, backoff: object) -> Policy:
    if not isinstance(backoff, tuple | list) or len(backoff) != 2:
        raise InvalidInput("`backoff` must be the shortest and the longest rest in seconds, such as backoff=(1, 600).")
    shortest, longest = (values.parse_duration(rest, "backoff", zero=True) for rest in backoff)
    if shortest > longest:
        raise InvalidInput(f"`backoff` is {backoff!r}. Give the shorter rest first.")
    return Policy(values.check_count(max_attempts, "max_attempts", least=1), (shortest, longest))


def parse_schedule(line: object, zone: object, subjects: object) -> "tuple[Cron | None, Any]":
    """Return the cron line in its zone, and the subjects as a tuple or a function."""
    if line is None:
        if subjects is not None or zone != "UTC":
            raise InvalidInput("`zone` and `subjects` belong to a schedule. Pass `cron` too, or leave them out.")
        return None, None
    from decklog._schedules import cron

    return cron.parse(line, zone), subjects if subjects is None or callable(subjects) else check_subjects(subjects)


def check_subjects(given: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values.check_names(given, "subjects")))


def check_function(fn: object, name: str) -> None:
    if not callable(fn) or inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise InvalidInput(f"Task {name!r} must be a plain or an async function, which takes the run.")
    try:
        inspect.signature(fn).bind(None)
    except TypeError:
        raise InvalidInput(f"The function of task {name!r} must take one argument, the run.") from None
    except ValueError:
        pass  # Some built-in functions do not say what they take.
