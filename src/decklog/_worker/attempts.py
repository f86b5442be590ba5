"""One attempt under a worker: it keeps the lease alive, calls the task, and stores how that ended."""

import contextvars
import logging
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from decklog._core import Core
from decklog._leases import leases
from decklog._runs import transitions
from decklog._runs.calls import CallsUnderWay
from decklog._runs.records import HeldRun, RunRecord
from decklog._runtime import flows, tracing, worker_context
from decklog._storage import Transaction, values
from decklog._store.run import Run, Runs
from decklog._worker.executors import Executors
from decklog._worker.tasks import Task
from decklog.errors import Cancelled, InvalidInput, LeaseLost, StoreUnavailable

if TYPE_CHECKING:
    from concurrent.futures import Future

_log = logging.getLogger("decklog")
_OUTAGE_PAUSE_SECONDS = 0.5


class Attempt:
    """`on_end` is called once, from another thread, when the function has returned and its ending is stored."""

    def __init__(self, core: Core, task: Task, held: HeldRun, on_end: Callable[["Attempt"], object]) -> None:
        self.task = task
        self.run = Run(core, held)
        self.run._is_under_worker = True
        self._calls = self.run._calls = CallsUnderWay()
        self.has_returned = False
        self.crash: BaseException | None = None
        """The simulated crash that `decklog.testing` raised while the ending was stored, if it did."""
        self.ousted_at: float | None = None
        """When the worker stopped waiting for the function, by the monotonic clock."""
        self._core = core
        self._on_end = on_end
        self._started = (time.monotonic(), core.database._fixed_time())
        self._is_abandoned = threading.Event()
        self._future: Future[None] | None = None
        self._renewal = core.heartbeat.start(held.lease.duration, self._renew)

    def __str__(self) -> str:
        return f"{self.run._address}: run {self.run.key!r}"

    def start(self, executors: Executors) -> None:
        context = contextvars.copy_context()
        context.run(worker_context.current_run.set, self.run)
        if self.task.is_async:
            self._future = context.run(executors.on_loop, self._call_async(executors))
        else:
            executors.on_thread(lambda: self._finish(*context.run(self._call)))

    @property
    def has_timed_out(self) -> bool:
        """It goes by real time, or by a test's clock, so a step of the database's clock ends no attempt."""
        if self.task.timeout is None or self.has_returned:
            return False
        began, began_on_clock = self._started
        on_clock = 0 if began_on_clock is None else (self._core.database._fixed_time() or 0) - began_on_clock
        return max((time.monotonic() - began) * values.SECOND, on_clock) >= self.task.timeout

    def time_out(self) -> None:
        seconds = (self.task.timeout or 0) / values.SECOND
        error = f"TimeoutError: it was still running after its time-out of {seconds:g} seconds"
        self._oust(lambda tx: transitions.time_out(tx, self.run._address, self.run.ticket, error))
        _log.warning("%s has timed out after %g seconds, in attempt %d.", self, seconds, self.run.attempt)

    def abandon(self) -> None:
        """Stop keeping the lease alive, and stop waiting for the store to come back."""
        self._is_abandoned.set()
        self._core.heartbeat.stop(self._renewal)

    def hand_back(self) -> None:
        self._oust(lambda tx: transitions.hand_back(tx, self.run._address, self.run.ticket))
        _log.warning("%s did not end in time for the shutdown, and was handed back.", self)

    def _oust(self, work: Callable[[Transaction], None]) -> None:
        self._core.database.write(work, repeatable=True)
        self.ousted_at = time.monotonic()
        self._core.heartbeat.stop(self._renewal)
        if self._future is not None:
            self._future.cancel()

    def _call(self) -> tuple[Any, BaseException | None]:
        try:
            with self._span():
                return flows.refuse_unrun_result(self.task.fn(self.run)), None
        except BaseException as error:  # Not even SystemExit ends the worker.
            return None, error

    async def _call_async(self, executors: Executors) -> None:
        from decklog import aio

        outcome: tuple[Any, BaseException | None]
        try:
            with self._span():
                outcome = await self.task.fn(aio.Run(self.run)), None
        except BaseException as error:
            outcome = None, error
        executors.on_thread(lambda: self._finish(*outcome))

    def _span(self) -> Any:
        return tracing.span("attempt", self.run._address, self.run.key, attempt=self.run.attempt)

    def _finish(self, result: Any, error: BaseException | None) -> None:
        self._calls.when_none(self._close_run, unless=lambda: self.ousted_at is not None or self._is_abandoned.is_set())
        try:
            if self.ousted_at is None:
                self._store_ending(self.run.result if result is None else result, error)
        except (LeaseLost, Cancelled) as ousted:
            _log.info("%s: %s", self.run._address, ousted.problem)
        except Exception:
            _log.exception("%s: its ending could not be stored, so it goes on once its lease has run out.", self)
        except BaseException as crash:
            self.crash = crash
        finally:
            self._core.heartbeat.stop(self._renewal)
            self._on_end(self)

    def _close_run(self) -> None:
        self.has_returned = self.run._ended = True

    def _store_ending(self, result: Any, error: BaseException | None) -> None:
        failure, runs = None if error is None else self.run._failure(error), Runs(self._core, self.run._address)
        while True:
            try:
                record = runs._finish(self.run.ticket, result, failure, self.run)
            except InvalidInput as unstorable:
                if failure is not None:
                    raise
                result, error, failure = None, unstorable, self.run._failure(unstorable)
            except StoreUnavailable:
                if self._is_abandoned.wait(_OUTAGE_PAUSE_SECONDS):
                    return None
            else:
                return self._log_ending(record, error if failure and failure.cause == "error" else None)

    def _log_ending(self, record: RunRecord, error: BaseException | None) -> None:
        if record.status == "success":
            _log.info("%s succeeded.", self)
        elif record.status == "waiting":
            awaited = " or ".join(map(str, record.waits)) or "its next attempt"
            _log.info("%s waits for %s.%s", self, awaited, f" It ended with {record.error}" if error else "")
        else:
            _log.warning("%s failed in attempt %d: %s", self, self.run.attempt, record.error, exc_info=error)

    def _renew(self) -> bool:
        def renew(tx: Transaction) -> bool:
            return leases.renew_if_held(tx, self.run._address, "run", self.run.ticket)

        try:
            return self._core.database.write(renew, synced=False, repeatable=True)
        except StoreUnavailable:
            return True  # The worker reports the outage, once.
