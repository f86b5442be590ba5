"""A worker's loop, from its start to its shutdown. It looks at what is due, fills its free slots, and waits.

It runs none of the user's functions itself, and keeps nothing that another worker would need to carry on.
"""

import logging
import queue
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

from decklog._core import Core
from decklog._leases import leases
from decklog._limits import room
from decklog._runs import dispatch
from decklog._runs.records import HeldRun
from decklog._schedules import records as schedules
from decklog._schedules.records import ScheduleRow
from decklog._storage import Address, Transaction, database, values
from decklog._worker.attempts import Attempt
from decklog._worker.executors import Executors
from decklog._worker.tasks import Retry, Task
from decklog._worker.watch import Watch
from decklog.errors import CommitInDoubt, DecklogError, Refused, StoreUnavailable

_log = logging.getLogger("decklog")

_POLL_SECONDS = 0.1  # A pooler delivers no notifications. This is one small read, and bounds how late work starts.
_CONTENDED_SECONDS = 0.005
_ENDING_SECONDS = 0.05  # Storing an attempt's ending takes far less, unless it waits for a lock.
_OUTAGE_POLL_SECONDS = 0.5
_LONGEST_OUTAGE_UNTIL_IDLE = 60.0  # A worker that is meant to return must not wait for its store without end.
_CANCEL_SECONDS = 5.0  # An async task that is still running this long after it was cancelled counts as stuck.
_MOST_TAKEN_AT_ONCE = 16


@dataclass(frozen=True)
class Outlook:
    """What one read of the store has shown."""

    now: int
    ready_tasks: list[str]
    next_due: int | None
    next_review: int | None
    schedules: list[ScheduleRow]
    """The schedules of this worker's tasks that are not paused."""


@dataclass(frozen=True)
class _TickEnded:
    name: str
    crash: BaseException | None


Event: TypeAlias = Attempt | _TickEnded | Literal["stop"]


class Dispatcher:
    def __init__(
        self,
        core: Core,
        agent: Address,
        tasks: Mapping[str, Task],
        executors: Executors,
        retries: dict[str, Retry],
        *,
        concurrency: int,
        lease: int,
    ) -> None:
        self.next_wake: int | None = None
        """After an idle return, the next time at which anything is due, by the store's clock."""
        self._core = core
        self._agent = agent
        self._tasks = tasks
        self._executors = executors
        self._retries = retries
        self._concurrency = concurrency
        self._lease = lease
        self._watch = Watch(core, agent, tasks)
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._running: set[Attempt] = set()
        self._timed_out: set[Attempt] = set()
        self._ticking: set[str] = set()
        self._in_doubt: list[HeldRun] = []
        self._ready_tasks: list[str] = []
        self._last_scope = ""
        self._look_at = 0.0
        self._stop_requests = 0
        self._are_schedules_stored = all(task.cron is None for task in tasks.values())
        self._outage_since: float | None = None

    @property
    def is_stopping(self) -> bool:
        return self._stop_requests > 0

    def request_stop(self) -> None:
        """A signal's handler may call this. A second request ends the wait for running attempts."""
        self._events.put("stop")

    def run(self, *, until_idle: bool, grace: float) -> None:
        database.this_thread.on_outage = self._note_outage
        try:
            try:
                self._work(until_idle)
            except DecklogError:
                self._shut_down(grace)
                raise
            self._shut_down(grace)
        finally:
            database.this_thread.on_outage = None
            self._executors.close()

    def _work(self, until_idle: bool) -> None:
        self._receive(0)
        while not self._stop_requests:
            try:
                is_idle = self._step()
                if until_idle and is_idle:
                    self._watch.look_for_untaken_runs(is_last_look=True)
                    return
                has_room = self._ready_tasks and len(self._running) < self._concurrency
                pause = _CONTENDED_SECONDS if has_room else self._look_at - time.monotonic()
            except StoreUnavailable as outage:
                self._note_outage(outage)
                if until_idle and time.monotonic() - (self._outage_since or 0) > _LONGEST_OUTAGE_UNTIL_IDLE:
                    raise
                pause = _OUTAGE_POLL_SECONDS
            self._receive(pause)
            if self._ready_tasks and any(attempt.has_returned for attempt in self._running):
                self._receive(_ENDING_SECONDS)  # Another slot is about to come free, and one commit can fill both.

    def _step(self) -> bool:
        """Do what is due, and return whether nothing was due and nothing is under way."""
        self._end_timed_out()
        self._refuse_if_stuck()
        is_idle = False
        if not self._are_schedules_stored:
            from decklog._worker import ticker

            ticker.register(self._core, self._agent, self._tasks)
            self._are_schedules_stored = True
        if self._in_doubt:
            self._start(self._core.database.read(self._confirm_taken))
        if time.monotonic() >= self._look_at:
            was_quiet = not (self._running or self._ticking)
            if self._outage_since is None:
                self._watch.look_for_lost_holders({attempt.run.ticket for attempt in self._running})
            outlook = self._core.database.read(self._look)
            self._note_recovery()
            self._look_at, self._ready_tasks = time.monotonic() + _POLL_SECONDS, outlook.ready_tasks
            is_idle = not self._act_on(outlook) and was_quiet and not (self._ready_tasks or self._ticking)
            self._watch.look_for_untaken_runs()
        if self._ready_tasks and (free := self._concurrency - len(self._running)) > 0:
            self._take(min(free, _MOST_TAKEN_AT_ONCE))
        return is_idle

    def _look(self, tx: Transaction) -> Outlook:
        agent, has_schedules = self._agent, any(task.cron for task in self._tasks.values())
        times = f"SELECT ({dispatch.NEXT_DUE}), ({room.NEXT_REVIEW})", agent.agent, agent.agent
        tx.prefetch(*times)
        if has_schedules:
            schedules.prefetch_rows(tx, agent)
        ready = [name for (name,) in tx.all(dispatch.ready_tasks_sql(len(self._tasks)), *self._tasks, agent.agent)]
        next_due, next_review = tx.all(*times)[0]
        stored = schedules.list_rows(tx, agent) if has_schedules else []
        own = [row for row in stored if not row.paused and row.name in self._tasks and self._tasks[row.name].cron]
        return Outlook(tx.now, ready, next_due, next_review, own)

    def _act_on(self, outlook: Outlook) -> bool:
        """Wake the runs, serve the limit and begin the ticks whose time has come. Return whether to look again."""
        now, write = outlook.now, partial(self._core.database.write, synced=False, repeatable=True)
        times = [outlook.next_due, outlook.next_review]
        runs_are_due, room_is_due = (at is not None and at <= now for at in times)
        if runs_are_due:
            write(lambda tx: dispatch.wake_due(tx, self._agent))
        if room_is_due:
            write(lambda tx: room.review_due(tx, self._agent))
        for schedule in outlook.schedules:
            retry = self._retries.setdefault(schedule.name, Retry())
            times.append(max(schedule.next_tick, retry.at))
            if max(schedule.next_tick, retry.at) <= now and schedule.name not in self._ticking:
                self._ticking.add(schedule.name)
                self._executors.on_thread(partial(self._tick, schedule, now, retry))
        self.next_wake = min((at for at in times if at is not None and at > now), default=None)
        if runs_are_due or room_is_due:
            self._look_at = time.monotonic() + (_CONTENDED_SECONDS if self._running else 0)
        elif self.next_wake is not None:
            self._look_at = min(self._look_at, time.monotonic() + (self.next_wake - now) / values.SECOND)
        return runs_are_due or room_is_due

    def _tick(self, schedule: ScheduleRow, now: int, retry: Retry) -> None:
        from decklog._worker import ticker

        crash = None
        try:
            ticker.make_tick(self._core, self._tasks[schedule.name], schedule, now, retry, self._executors)
        except StoreUnavailable:
            pass  # The tick is still due once the store is back.
        except Exception:
            retry.at = now + 60 * values.SECOND
            _log.exception("%s: schedule %r could not make its tick.", self._agent, schedule.name)
        except BaseException as simulated:
            crash = simulated
        self._events.put(_TickEnded(schedule.name, crash))

    def _take(self, count: int) -> None:
        request = leases.request_for_process(self._core, self._lease)
        policies = {name: self._tasks[name].policy for name in self._ready_tasks}
        uncommitted: list[HeldRun] = []

        def take(tx: Transaction) -> dispatch.Taken:
            taken = dispatch.take(tx, self._agent, policies, self._last_scope, request, count)
            uncommitted[:] = taken.runs
            return taken

        try:
            taken = self._core.database.write(take)
        except CommitInDoubt:
            self._in_doubt = uncommitted
            raise
        self._last_scope = taken.last_scope
        if taken.were_all_seen:
            self._ready_tasks = []
            if not (self._running or taken.runs):
                self._look_at = min(self._look_at, time.monotonic() + _CONTENDED_SECONDS)
        self._start(taken.runs)

    def _confirm_taken(self, tx: Transaction) -> list[HeldRun]:
        """Those runs that a commit in doubt did take. Left alone, each would count as a failure."""
        return [
            held
            for held in self._in_doubt
            if leases.read(tx, held.run.scope, "run", held.run.key).is_held_with(held.ticket)
        ]

    def _start(self, taken: list[HeldRun]) -> None:
        self._in_doubt = []
        for held in taken:
            attempt = Attempt(self._core, self._tasks[str(held.run.task)], held, self._events.put)
            self._running.add(attempt)
            attempt.start(self._executors)

    def _receive(self, timeout: float) -> None:
        """Wait for the first event, and take in any others that have come."""
        with suppress(queue.Empty):
            event = self._events.get(timeout=max(0, timeout))
            while True:
                self._handle(event)
                event = self._events.get_nowait()

    def _handle(self, event: Event) -> None:
        if isinstance(event, str):
            self._stop_requests += 1
            return
        if isinstance(event, Attempt):
            self._running.discard(event)
            self._timed_out.discard(event)
        else:
            self._ticking.discard(event.name)
        if event.crash is not None:
            raise event.crash
        if not self._ready_tasks:
            self._look_at = 0  # What has just ended may have made more work.

    def _end_timed_out(self) -> None:
        for attempt in [attempt for attempt in self._running if attempt.has_timed_out]:
            attempt.time_out()
            self._running.remove(attempt)
            self._timed_out.add(attempt)
            self._look_at = 0

    def _refuse_if_stuck(self) -> None:
        cancelled_before = time.monotonic() - _CANCEL_SECONDS
        stuck = [
            attempt
            for attempt in self._timed_out
            if not attempt.has_returned and (not attempt.task.is_async or (attempt.ousted_at or 0) < cancelled_before)
        ]
        if len(stuck) >= self._concurrency:
            raise Refused(
                f"The worker has stopped, since {len(stuck)} attempts are still running after their time-out, such as "
                f"{stuck[0]}. A thread cannot be ended, so restart the process, and give the calls that hang a "
                "time-out of their own."
            )

    def _shut_down(self, grace: float) -> None:
        """Let what is running end, for at most `grace` seconds, and hand the rest back."""
        deadline = time.monotonic() + grace
        if self._running:
            _log.info("Stopping. %d running attempts have %g seconds to end.", len(self._running), grace)
        while (
            (self._running or self._ticking) and self._stop_requests < 2 and (left := deadline - time.monotonic()) > 0
        ):
            with suppress(DecklogError):
                self._end_timed_out()
            self._receive(min(left, _POLL_SECONDS))
        with suppress(DecklogError):  # With no store, the leases run out instead.
            for attempt in self._running:
                attempt.abandon()
            for attempt in self._running:
                attempt.hand_back()

    def _note_outage(self, cause: BaseException) -> None:
        self._look_at = 0
        if self._outage_since is None:
            self._outage_since = time.monotonic()
            _log.warning("The worker cannot use its store, and keeps trying. %s", cause)

    def _note_recovery(self) -> None:
        if self._outage_since is not None:
            lasted, self._outage_since = time.monotonic() - self._outage_since, None
            self._watch.hold_off(min(lasted, self._lease / values.SECOND / 2))
            _log.info("The worker is going on, after %.0f seconds without its store.", lasted)
