"""One life of a `decklog.Worker` process, and the faults that it is given."""

import os
import random
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import decklog
from chaos import clock, faults, interrupts, service
from chaos.desk import cases
from chaos.desk.tasks import Tasks
from chaos.doors import got
from chaos.life import Life
from decklog import aio, testing

FAULTS = (
    *(faults.KILL, faults.FREEZE, faults.TERMINATE, faults.TIME_OUT, *service.MISHAPS, clock.FORWARD, clock.BACK),
    *(interrupts.KEYBOARD, interrupts.ORDINARY, interrupts.CANCELLATION),
)

_EVENTS = (
    *("run.started", "run.waiting", "run.failed", "run.succeeded", "run.interrupted"),
    *("effect.started", "effect.done", "effect.failed", "effect.unknown"),
)
_DESK_EVENTS = (
    *("run.created", "wait.started", "wait.met", "wait.timed_out", "limit.reached"),
    *("effect.awaiting_approval", "effect.rejected", "effect.undoing"),
)
_SCHEDULE_EVENTS = ("run.created", "schedule.ticked", "step.done")
_MISHAP_RATE = 0.4
_LONGEST_LIFE = 1.5
_FURTHEST_STEP = 120  # Two ticks.
_CONCURRENCY = 3


def afflict(life: Life, chance: random.Random, fast_since: float) -> Life:
    """Orders for a worker of the desk or of the schedule, with mishaps, and either interrupts or one signal."""
    has_schedule = chance.random() < 0.25
    life = replace(
        life,
        seed=chance.getrandbits(32),
        aio=chance.random() < 0.35,
        lease=cases.LEASE,
        mishap_rate=_MISHAP_RATE,
        lasts=chance.uniform(0.5, 1) * _LONGEST_LIFE,
        fast_since=fast_since if has_schedule else None,
        clock_steps=has_schedule and chance.random() < 0.5,
    )
    if chance.random() < 0.2:
        raised = chance.choice([interrupts.KEYBOARD, interrupts.ORDINARY])
        return replace(life, interrupt=interrupts.CANCELLATION if life.aio else raised)
    life = replace(
        life,
        signal=chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM]),
        frozen_for=chance.uniform(1.1, 2) * cases.LEASE,
    )
    if chance.random() < 0.3:
        return replace(life, delay=chance.uniform(0, _LONGEST_LIFE / 3))
    event = chance.choice([*_EVENTS, *(_SCHEDULE_EVENTS if has_schedule else _DESK_EVENTS)])
    anywhere = f"{chance.choice(['before', 'after'])} {event}"
    return replace(life, point=chance.choice([anywhere, anywhere, chance.choice(faults.AROUND_THE_CALL)]))


async def start(life: Life, tell: Callable[..., None]) -> "Process":
    door, agent, speed, fast = aio if life.aio else decklog, life.agent, 1, None
    if life.fast_since is not None:
        agent, speed = cases.schedule_agent(agent), cases.SPEED
        fast = clock.SteppedClock(life.seed, tell, partial(cases.fast_time, life.fast_since), _FURTHEST_STEP)
    store = await got(door.open(life.url, actor=f"worker-{os.getpid()}", embedder=None, clock=fast))
    if life.point is not None:
        testing.crash_at(store, life.point, signal=life.signal)
    worker = door.Worker(store.agent(agent), concurrency=_CONCURRENCY, lease=life.lease * speed)
    Tasks(life, tell, fast.may_step if fast and life.clock_steps else lambda chance: None).give_to(worker)
    return Process(store, worker, life, tell)


class Process:
    def __init__(self, store: Any, worker: Any, life: Life, tell: Callable[..., None]) -> None:
        self.store = store
        self._worker = worker
        self._life = life
        self._tell = tell
        self._is_time_up = threading.Event()

    async def work(self, allow: Callable[[float], None] = lambda seconds: None) -> None:
        """Run the worker until its time is up or SIGTERM comes. After an interrupt, it is run again."""
        life = self._life
        if not life.lasts:
            await got(self._worker.run(until_idle=True))
            return
        threading.Timer(life.lasts, self._stop).start()
        interrupter = interrupts.Interrupter(life.interrupt, life.seed, makes_calls=False)
        while not (await interrupter.during(self._run()) or self._is_time_up.is_set()):
            pass
        if interrupter.count:
            self._tell(hit=life.interrupt)
            self._tell(seen=interrupts.SINGLE, times=interrupter.count)
        elif not self._is_time_up.is_set():
            self._tell(**{"hit": faults.TERMINATE} if life.signal == signal.SIGTERM else {"error": "a worker gave up"})

    async def _run(self) -> bool:
        """Whether the worker came to its end without an interrupt."""
        try:
            # With little or no grace, a shutdown hands attempts back in the middle.
            await got(self._worker.run(grace=(0, 0.02, 5)[self._life.seed % 3]))
        except decklog.Refused as refusal:
            if "still running after their time-out" not in str(refusal):
                raise
            self._is_time_up.set()
        except BaseException as error:  # Python's own `Thread.start` can turn an interrupt into a KeyError.
            if not any(isinstance(each, interrupts.RAISED) for each in (error, error.__context__)):
                raise
            return False
        return True

    def _stop(self) -> None:
        self._is_time_up.set()
        while True:  # An interrupt may undo one request, with the call of `run` that it was for.
            self._worker.stop()
            time.sleep(1)
