"""Makes the ticks of a worker's schedules, on threads, since a function that lists subjects may be slow."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from decklog._core import Core
from decklog._runtime import exceptions
from decklog._schedules import ticks
from decklog._schedules.records import ScheduleRow
from decklog._storage import Address, values
from decklog._worker import tasks
from decklog._worker.executors import Executors
from decklog._worker.tasks import Retry, Task
from decklog.errors import StoreUnavailable

_log = logging.getLogger("decklog")
_SUBJECTS_AT_ONCE = 25  # PostgreSQL has room for 64 locks for each transaction by default, and a run takes two.


def register(core: Core, agent: Address, known: Mapping[str, Task]) -> None:
    for task in known.values():
        if task.cron is not None:
            store = partial(ticks.register, agent=agent, name=task.name, cron=task.cron)
            core.database.write(store, repeatable=True)


def make_tick(core: Core, task: Task, schedule: ScheduleRow, now: int, retry: Retry, executors: Executors) -> None:
    """Make the schedule's latest tick. If that fails, the tick stays due, and `retry` says when to try again."""
    tick = ticks.latest(schedule, now)
    try:
        subjects = _list_subjects(task, executors)
    except BaseException as error:
        shortest, longest = (max(rest, values.SECOND // 10) for rest in task.policy.backoff)
        retry.at, retry.failures = now + min(shortest << min(retry.failures, 62), longest), retry.failures + 1
        if retry.failures == 1:
            _log.warning("%s: schedule %r could not list its subjects.", schedule.scope, task.name, exc_info=error)
        with suppress(StoreUnavailable):
            core.database.write(partial(ticks.report_failure, tick=tick, error=exceptions.describe(error)))
        return
    retry.failures, retry.at = 0, 0
    targets = [replace(schedule.scope, subject=subject) for subject in subjects]
    for start in range(0, max(len(targets), 1), _SUBJECTS_AT_ONCE):
        end = start + _SUBJECTS_AT_ONCE
        make = partial(ticks.make_runs, tick=tick, targets=targets[start:end], is_last=end >= len(targets))
        if not core.database.write(make, repeatable=True):
            return
    if tick.missed:
        _log.warning("%s: schedule %r missed %d ticks before %s.", schedule.scope, task.name, tick.missed, tick.label)


def _list_subjects(task: Task, executors: Executors) -> tuple[str | None, ...]:
    if task.subjects is None:
        return (None,)
    if not callable(task.subjects):
        return task.subjects
    list_them: Callable[[], Any] = task.subjects
    found = list_them()
    return tasks.check_subjects(executors.on_loop(_await(found)).result() if inspect.isawaitable(found) else found)


async def _await(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
