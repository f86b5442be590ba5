"""Staged faults. Each is judged by the ledger of the bank that was paid, which no engine can see."""

import logging
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import Self

from benchmarks.acting.crew import FORKS
from benchmarks.acting.engines import Agent, Engine, Payment

A, B = ("a", 10), ("b", 20)
SHORT_LEASE = 0.5
OVERLAP_SECONDS = 4  # How long a call stays under way for a second process to repeat it. DBOS recovers in one or two.
TIMEOUT = 60


@dataclass(frozen=True)
class Outcome:
    paid: str
    ending: str
    """How the later process ended."""
    delay: float | None
    """Seconds from its start to its first payment."""


class Stage:
    """A store, a bank, and the processes that work on one run."""

    def __init__(self, engine: type[Engine], store: str) -> None:
        self._engine, self._store = engine, store
        self._processes: list[BaseProcess] = []
        self._ledger = tempfile.TemporaryFile("a+", buffering=1)  # noqa: SIM115
        self._last_words = FORKS.SimpleQueue()
        self.opened = FORKS.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        self._ledger.close()

    def pay(self, payee: str, amount: int) -> None:
        self._ledger.write(f"{payee}:{amount} {os.getpid()} {time.monotonic()}\n")

    def start(self, agent: Agent, *, worker: str = "worker", lease: float = 30) -> BaseProcess:
        self.opened.clear()
        process = FORKS.Process(target=self._work, args=(agent, worker, lease))
        process.start()
        self._processes.append(process)
        return process

    def outcome(self) -> Outcome:
        for process in self._processes:
            process.join(TIMEOUT)
        endings = {}
        while not self._last_words.empty():
            pid, *words = self._last_words.get()
            endings[pid] = words
        later = self._processes[-1].pid
        began, ending = endings.get(later, (0, "hung"))
        self._ledger.seek(0)
        entries = [line.split() for line in self._ledger]
        delay = next((float(at) - began for _, pid, at in entries if int(pid) == later), None)
        return Outcome(" ".join(sorted(payment for payment, _, _ in entries)), ending, delay)

    def _work(self, agent: Agent, worker: str, lease: float) -> None:
        logging.disable()
        began, ending = time.monotonic(), "finished"
        try:
            engine = self._engine(self._store, worker, agent, lease)
            self.opened.set()
            engine.run("payday", len(agent.plan))
        except Exception as error:
            ending = type(error).__name__
        self._last_words.put((os.getpid(), began, ending))
        os._exit(0)


def killed_after_the_call(stage: Stage) -> None:
    def pay_and_die(payee: str, amount: int) -> None:
        stage.pay(payee, amount)
        signal.raise_signal(signal.SIGKILL)

    stage.start(Agent([A], pay_and_die)).join(TIMEOUT)
    stage.start(Agent([A], stage.pay))


def second_process(stage: Stage, worker: str = "worker") -> None:
    calling, answered = FORKS.Event(), FORKS.Event()

    def pay_slowly(payee: str, amount: int) -> None:
        calling.set()
        answered.wait(TIMEOUT)
        stage.pay(payee, amount)

    stage.start(Agent([A], pay_slowly))
    calling.wait(TIMEOUT)
    second = stage.start(Agent([A], stage.pay), worker=worker)
    stage.opened.wait(TIMEOUT)
    second.join(OVERLAP_SECONDS)
    answered.set()


def frozen_then_woken(stage: Stage) -> None:
    def freeze_and_pay(payee: str, amount: int) -> None:
        signal.raise_signal(signal.SIGSTOP)
        stage.pay(payee, amount)

    frozen = stage.start(Agent([A], freeze_and_pay), lease=SHORT_LEASE)
    os.waitpid(frozen.pid, os.WUNTRACED)
    time.sleep(2 * SHORT_LEASE)
    second = stage.start(Agent([A], stage.pay))
    stage.opened.wait(TIMEOUT)
    second.join(OVERLAP_SECONDS)
    os.kill(frozen.pid, signal.SIGCONT)


def restarted(stage: Stage, plan: Sequence[Payment] = (A, B)) -> None:
    """Killed between paying a and paying b, and started again with this plan."""

    def die_before_b(payee: str) -> None:
        if payee == "b":
            signal.raise_signal(signal.SIGKILL)

    stage.start(Agent([A, B], stage.pay, die_before_b)).join(TIMEOUT)
    stage.start(Agent(plan, stage.pay))


FAULTS: dict[str, Callable[[Stage], None]] = {
    "Killed right after the call": killed_after_the_call,
    "A second process starts, with the same worker name": second_process,
    "A second process starts, with its own name": lambda stage: second_process(stage, "another"),
    "Frozen, taken over, then wakes": frozen_then_woken,
    "Killed after paying a, then plans b, a": lambda stage: restarted(stage, [B, A]),
    "Killed after paying a 10, then plans 99": lambda stage: restarted(stage, [("a", 99), B]),
}


def hold(engine: type[Engine], fault: str | None, store: str) -> Outcome:
    """Stage one of `FAULTS`, or with `None` a plain restart."""
    with Stage(engine, store) as stage:
        (restarted if fault is None else FAULTS[fault])(stage)
        return stage.outcome()
