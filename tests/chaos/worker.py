"""The agent under test. Like many frameworks, it swallows errors, retries at once, rewords, and changes its plan."""

import os
import random
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import decklog
from chaos import interrupts, jobs, service
from chaos.calls import Calls, Unaffordable
from chaos.clock import SteppedClock
from chaos.doors import entered, got
from chaos.life import Life
from decklog import aio, testing

RACE = "racing start turned away"
REPLAN = "run resumed in another order"
HELD_BACK = "retry held back, since an earlier attempt might yet act"
STALE = "spending refused, since the budget's reading was stale"
SWALLOWED = "run refused success, since a failure was swallowed"

# Any other error is a finding.
_EXPECTED = (
    decklog.AlreadyDone,
    decklog.ApprovalPending,
    decklog.Cancelled,
    decklog.LeaseLost,
    decklog.NeedsReview,
    decklog.StoreUnavailable,
    decklog.Unfinished,
    *interrupts.RAISED,
)
_TRIES = 3

Outcome = Literal["done", "open", "declined", "unaffordable", "for a person"]


class _NotThrough(Exception):
    """Fails a run on purpose."""


async def start(life: Life, tell: Callable[..., None]) -> "Worker":
    clock = SteppedClock(life.seed, tell) if life.clock_steps else None
    store = await got((aio if life.aio else decklog).open(life.url, actor=_actor(), embedder=None, clock=clock))
    if life.point is not None:
        testing.crash_at(store, life.point, key=life.key, signal=life.signal)
    return Worker(store, life, tell, clock)


class Worker:
    def __init__(self, store: Any, life: Life, tell: Callable[..., None], clock: SteppedClock | None = None) -> None:
        self._agent = store.agent(life.agent)
        self._life = life
        self._tell = tell
        self._clock = clock
        self._may_step_clock = clock.may_step if clock else lambda chance: None
        self._random = random.Random(life.seed)
        self._interrupter = interrupts.Interrupter(life.interrupt, life.seed)
        self._calls = Calls(self._agent, life, self._interrupter.aim_at_outcome)

    async def work(self, allow: Callable[[float], None] = lambda seconds: None) -> None:
        """Do the jobs. `allow` is told how long the next piece may take before the worker counts as hung."""
        for job in self._life.jobs:
            allow(self._life.patience)
            parts = [self._try_loose, self._try_run, self._try_spending, self._try_stray]
            self._random.shuffle(parts)
            if all([await self._interrupter.during(self._guarded(partial(part, job))) for part in parts]):
                self._tell(settled=job)
        if self._interrupter.count:
            self._tell(hit=self._life.interrupt)
            self._tell(seen=interrupts.SINGLE, times=self._interrupter.count)
            await self._await_recovery(allow)

    async def _await_recovery(self, allow: Callable[[float], None]) -> None:
        """Return once this process can write again, and has let go of all that it was doing when it was interrupted."""
        if self._clock is not None:
            self._clock.catch_up()
            time.sleep(jobs.LEASE)  # A lease that is still being renewed must not pass for expired.
        # An effect in a run has the run's short lease. Any other has 30 seconds, and may take that long to let go.
        quick_check = partial(self._holds_no_effect, only_in_runs=True)
        for check, seconds in [(quick_check, self._life.grace), (self._has_recovered, self._life.patience)]:
            allow(seconds)
            while not await self._guarded(check):
                time.sleep(jobs.SETTLE)

    async def _guarded(self, part: Callable[[], Coroutine[Any, Any, bool]]) -> bool:
        """Whether nothing is left of this part of a job that a worker could do."""
        try:
            return await part()
        except decklog.Busy:
            self._tell(seen=RACE)
        except (_NotThrough, *_EXPECTED) as error:
            return isinstance(error, decklog.AlreadyDone)
        return False

    async def _try_loose(self, job: int) -> bool:
        return {await self._try_effect(self._agent, key) for key in jobs.loose_keys(job)} == {"done"}

    async def _try_run(self, job: int) -> bool:
        outcomes: dict[str, Outcome] = {}
        try:
            async with entered(self._agent.run(jobs.run_key(job), lease=self._life.lease, allow_unknown=True)) as run:
                keys = _order(job, run.attempt)
                await got(run.step("read", lambda: job))
                await got(run.plan({key: {"key": key} for key in keys if jobs.is_planned(key)}))
                if run.attempt > 1 and keys != _order(job, run.attempt - 1):
                    self._tell(seen=REPLAN)
                outcomes = {key: await self._try_effect(run, key) for key in keys}
                if not all(outcome == "done" or _binds_its_run(key, outcome) for key, outcome in outcomes.items()):
                    raise _NotThrough
        except decklog.Unfinished:
            if "declined" in outcomes.values():
                self._tell(seen=SWALLOWED)
        return set(outcomes.values()) <= {"done", "for a person"}

    async def _try_spending(self, job: int) -> bool:
        through = True
        for key in self._random.sample(jobs.spend_keys(job), 2):
            scope = self._scope_of(key)
            if (outcome := await self._try_effect(scope, key)) == "unaffordable":
                with suppress(decklog.Refused):  # Another worker is at it again.
                    await got(scope.effects.drop(key, "The budget is spent."))
            through &= outcome in ("done", "unaffordable")
        return through

    async def _try_stray(self, job: int) -> bool:
        if (key := jobs.stray_key(job)) is None:
            return True
        scope, lease = self._scope_of(key), self._life.lease
        match jobs.kind_of(key):
            case "swallowed":
                async with entered(scope.run(key, lease=lease)) as run:
                    if await self._try_effect(run, jobs.hopeless_key(job)) != "declined":
                        raise _NotThrough
            case "queued":
                await got(scope.runs.create(key))
            case "paused":
                async with entered(scope.run(key, lease=lease)) as run:
                    await got(run.pause("It waits for the customer."))
            case "given-up":
                await got(scope.runs.create(key))
                for _ in range(jobs.MAX_ATTEMPTS):
                    with suppress(_NotThrough, decklog.NotFound):
                        async with entered(scope.runs.next(max_attempts=jobs.MAX_ATTEMPTS, lease=lease)):
                            raise _NotThrough
        return True

    async def _try_effect(self, within: Any, key: str) -> Outcome:
        self._may_step_clock(0.02)
        for _ in range(_TRIES):
            try:
                return "open" if isinstance(await self._calls.make(within, key), decklog.Pending) else "done"
            except TimeoutError:
                self._may_step_clock(0.7)  # The request may still be on its way.
                # A spender mostly turns to the other effect of its budget, which must then be refused.
                if self._random.random() < (0.7 if jobs.kind_of(key) == "spend" else 0.2):
                    break
            except service.Declined:
                if jobs.kind_of(key) == "hopeless" or self._random.random() < 0.5:
                    return "declined"
            except Unaffordable:
                return "unaffordable"
            except decklog.StaleState:
                self._tell(seen=STALE)
                break
            except decklog.Busy:
                self._tell(seen=RACE)
                break
            except decklog.InvalidInput:
                if not jobs.has_unstorable_result(key):
                    raise
            except decklog.NeedsReview as error:
                if "not known to have stopped" in str(error):
                    self._tell(seen=HELD_BACK)
                return "for a person" if jobs.kind_of(key) == "plain" else "open"
            except _EXPECTED:
                break
        return "open"

    async def _holds_no_effect(self, *, only_in_runs: bool) -> bool:
        for scope in self._scopes():
            for effect in await got(scope.effects.all(status="started")):
                starts = [event for event in await got(scope.events(key=effect.key)) if event.kind == "effect.started"]
                if starts[-1].actor == _actor() and (effect.run is not None or not only_in_runs):
                    return False
        return True

    async def _has_recovered(self) -> bool:
        await got(self._agent.state.set("last worker", _actor()))
        runs = [run for scope in self._scopes() for run in await got(scope.runs.all(status="in_progress"))]
        holds_run = any(run.holder.startswith(f"{_actor()} ") for run in runs)
        return not holds_run and await self._holds_no_effect(only_in_runs=False)

    def _scopes(self) -> list[Any]:
        keys = [key for job in self._life.jobs for key in (*jobs.spend_keys(job), jobs.stray_key(job)) if key]
        return list({jobs.subject_of(key): self._scope_of(key) for key in [*keys, jobs.run_key(0)]}.values())

    def _scope_of(self, key: str) -> Any:
        subject = jobs.subject_of(key)
        return self._agent if subject is None else self._agent.subject(subject)


def _binds_its_run(key: str, outcome: Outcome) -> bool:
    """Whether the store knows enough to keep the run from success, so that the worker may swallow the outcome."""
    return jobs.is_planned(key) or (outcome == "declined" and jobs.kind_of(key) in jobs.NEED_APPROVAL)


def _actor() -> str:
    return f"worker-{os.getpid()}"


def _order(job: int, attempt: int) -> list[str]:
    keys = jobs.own_keys(job)
    return random.Random(f"{job} {attempt}").sample(keys, len(keys))
