"""`Worker`: the tasks of one agent, and the call that works on their runs."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from decklog._leases import leases
from decklog._storage import Duration, values
from decklog._store.scope import Scope
from decklog._worker import tasks
from decklog._worker.dispatcher import Dispatcher
from decklog._worker.executors import Executors
from decklog._worker.tasks import Retry, Subjects, Task
from decklog.errors import InvalidInput

if TYPE_CHECKING:
    import asyncio

    from decklog import aio

F = TypeVar("F", bound=Callable[[Any], Any])

DEFAULT_GRACE_SECONDS = 25  # Kubernetes kills a process 30 seconds after it has asked it to stop.
_MAX_CONCURRENCY = 1000

is_being_loaded: ContextVar[bool] = ContextVar("is_being_loaded", default=False)
"""`decklog work` sets this while it imports a module, whose own call of `run` would ignore the command's options."""

_on_main_thread: list[Dispatcher] = []
_earlier_handlers: dict[int, Any] = {}


class BaseWorker:
    """What the sync and the async worker share, which is all but `run`."""

    def __init__(
        self, agent: "Scope | aio.Scope", *, concurrency: int = 4, lease: Duration = leases.DEFAULT_LEASE_SECONDS
    ) -> None:
        scope = getattr(agent, "_handle", agent)
        if not isinstance(scope, Scope) or scope.subject_name is not None:
            raise InvalidInput(
                f"A worker serves an agent with all its subjects, and was given {values.excerpt(repr(agent))}. Pass "
                "store.agent(...)."
            )
        if values.check_count(concurrency, "concurrency", least=1) > _MAX_CONCURRENCY:
            raise InvalidInput(
                f"`concurrency` is {concurrency}. Pass at most {_MAX_CONCURRENCY}, and start more workers."
            )
        self._agent = scope
        self._concurrency = concurrency
        self._lease = values.parse_duration(lease, "lease")
        self._tasks: dict[str, Task] = {}
        self._retries: dict[str, Retry] = {}
        self._dispatchers: set[Dispatcher] = set()
        self._is_stop_pending = False
        self._was_stopped = False

    def __repr__(self) -> str:
        return f"<Worker of {self._agent.agent_name!r}: {', '.join(self._tasks) or 'no tasks'}>"

    def task(
        self,
        name: str,
        *,
        cron: str | None = None,
        zone: str = "UTC",
        subjects: Subjects | None = None,
        max_attempts: int = 20,
        backoff: tuple[Duration, Duration] = (1, 600),
        timeout: Duration | None = None,
    ) -> Callable[[F], F]:
        """Make a sync or async function of the run the task for each run whose key is `name`, or begins `name:`.

        An async function gets the async form of the run. What the function returns is the run's result. A resumed
        function starts from the top, and its steps and effects return what they saved. A failed attempt rests for
        `backoff[0]`, doubling up to `backoff[1]`, and after `max_attempts` failures with no progress between, the run
        is given up with an alert. `timeout` ends an attempt's lease.

        With `cron`, each tick in `zone` makes a run, in the agent's scope or in each of `subjects`, which is a list or
        a function that gives one.

        `cron` has the five usual fields, and daylight saving neither skips a daily tick nor doubles it. A tick's run
        has a key such as `triage:2026-12-28T08:00Z`, and that time as its input. Ticks begin once a worker has seen the
        schedule, and of missed ones only the latest is made up. A tick waits for an earlier one's attempt in its scope,
        but not for its sleeps or rests. While a `subjects` function fails, it is tried again with `backoff`, and an
        alert says so.

        A rest has up to a tenth added at random. Progress is a new step, a done effect or a met wait. A crash and a
        `timeout` count as failures, and only the first crash is followed by no rest. Frameworks swallow errors, so what
        is stored decides how an attempt ends. The first of these that fits counts:

        - It raised `Rejected`, `Denied` or `TimedOut`: the run is given up at once.
        - It raised `Busy` or `StoreUnavailable`, met `Busy` in an effect that it did not drop, or was cut short by a
          shutdown: it is tried again, less and less often, and no failure is counted.
        - It left an effect unknown that no `recover` can settle: the run waits for `resolve`, with an alert.
        - It left any other effect unknown or failed: it has failed.
        - It met something to wait for: the run waits, even if it then raised another error.
        - It raised anything else, or left an approval unused or a plan undone: it has failed.
        - It returned: the run has succeeded.
        """
        self._refuse_duplicate(tasks.check_task_name(name))
        policy = tasks.parse_policy(max_attempts, backoff)
        longest = None if timeout is None else values.parse_duration(timeout, "timeout")
        schedule, listed = tasks.parse_schedule(cron, zone, subjects)

        def register(fn: F) -> F:
            self._refuse_duplicate(name)
            tasks.check_function(fn, name)
            self._tasks[name] = Task(name, fn, policy, longest, schedule, listed)
            return fn

        return register

    def stop(self) -> None:
        """Ask `run` to return, as SIGTERM does. Any thread or task may call it, and it does not wait."""
        self._is_stop_pending = True
        for dispatcher in self._dispatchers.copy():
            dispatcher.request_stop()

    def _refuse_duplicate(self, name: str) -> None:
        if name in self._tasks:
            raise InvalidInput(f"This worker already has a task {name!r}. Give each task a name of its own.")
        if len(self._tasks) >= tasks.MAX_TASKS:
            raise InvalidInput(f"A worker can have at most {tasks.MAX_TASKS} tasks. Share them out among several.")

    @contextmanager
    def _dispatching(self, until_idle: bool, loop: "asyncio.AbstractEventLoop | None") -> Iterator[Dispatcher]:
        values.check_flag(until_idle, "until_idle")
        if is_being_loaded.get():
            raise InvalidInput('It runs the worker as it is loaded. Put that call under `if __name__ == "__main__":`.')
        if not self._tasks:
            raise InvalidInput('This worker has no tasks. Add one with @worker.task("name") before it runs.')
        for retry in self._retries.values():
            retry.at = 0
        dispatcher = Dispatcher(
            self._agent._core,
            self._agent._address,
            dict(self._tasks),
            Executors(loop),
            self._retries,
            concurrency=self._concurrency,
            lease=self._lease,
        )
        self._dispatchers.add(dispatcher)
        if self._is_stop_pending and not until_idle:  # The thread that was to run it had not begun yet.
            dispatcher.request_stop()
        try:
            with _stopping_on_signals(dispatcher):
                yield dispatcher
        finally:
            self._is_stop_pending, self._was_stopped = False, dispatcher.is_stopping
            self._dispatchers.discard(dispatcher)


class Worker(BaseWorker):
    """Works on the runs of an agent and all its subjects, at most `concurrency` at a time.

    Any number of workers may run, on any number of machines, with no leader. The others notice that one has died in
    about a second on the same machine, and after `lease` from another.

    A worker takes only the runs that `runs.create` or a schedule made. It serves subjects in turn, and each subject's
    runs in the order in which they fell due. A run whose task it lacks is left for another worker, with an
    `overdue_run` alert after three days. A worker may have up to 500 tasks, and a `concurrency` of up to 1,000.

    Every effect that is called inside an attempt belongs to that run, and one of another scope is refused. A thread
    that a task starts can use `run` and `run.scope`. To call tools there, start it with
    `contextvars.copy_context().run`. An attempt ends only once its steps and effects have, so `asyncio.gather` may
    carry out several.

    A process of the first release may create runs for a worker, but cannot wake one. So upgrade whatever approves or
    resolves before you start a worker.
    """

    def run(self, *, until_idle: bool = False, grace: Duration = DEFAULT_GRACE_SECONDS) -> None:
        """Work until SIGTERM, SIGINT or `stop`, then give running attempts `grace` to end, and hand the rest back.

        With `until_idle` it does all that is due by the store's clock, and returns.

        A second signal ends the `grace`. No error in a task ends the worker, but once `concurrency` threads are stuck
        past their `timeout`, this raises `Refused`, for a supervisor to restart the process.

        It looks for work ten times a second. If the database goes away, it logs that once and goes on when it is back.
        With `until_idle` it raises `StoreUnavailable` after a minute.
        """
        seconds = values.parse_duration(grace, "grace", zero=True) / values.SECOND
        with self._dispatching(until_idle, None) as dispatcher:
            dispatcher.run(until_idle=until_idle, grace=seconds)


@contextmanager
def _stopping_on_signals(dispatcher: Dispatcher) -> Iterator[None]:
    """Only the main thread can handle signals, and its event loop may run several workers. Others need `stop`."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if not _on_main_thread:
        _earlier_handlers.update(
            {number: signal.signal(number, _stop_all) for number in (signal.SIGTERM, signal.SIGINT)}
        )
    _on_main_thread.append(dispatcher)
    try:
        yield
    finally:
        _on_main_thread.remove(dispatcher)
        if not _on_main_thread:
            for number, handler in _earlier_handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)


def _stop_all(number: int, frame: object) -> None:
    for dispatcher in _on_main_thread:
        dispatcher.request_stop()
