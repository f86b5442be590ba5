"""Worker processes that share a store, and make payments that cost nothing as fast as their engine allows."""

import multiprocessing
import resource
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection

from benchmarks.acting.engines import Agent, Engine

LONGEST_RUN = 1000
FORKS = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Shift:
    """What one round of work took."""

    effects: int
    seconds: float
    cpu_seconds: float
    peak_memory: int

    @property
    def rate(self) -> float:
        return self.effects / self.seconds

    @property
    def ms(self) -> float:
        return 1000 / self.rate

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_seconds / self.effects


class Crew:
    def __init__(self, engine: type[Engine], store: str, size: int) -> None:
        self._pipes: list[Connection] = []
        self._processes = []
        for number in range(size):
            ours, theirs = FORKS.Pipe()
            process = FORKS.Process(target=_serve, args=(engine, store, f"worker-{number}", theirs), daemon=True)
            process.start()
            theirs.close()
            ours.recv()  # One at a time, so that only the first creates the tables.
            self._pipes.append(ours)
            self._processes.append(process)

    def work(self, effects_each: int, how: str = "run") -> Shift:
        """`how` names the engine's method: "run" for effects in one run, or "drain" for a queued run each."""
        began = time.perf_counter()
        for pipe in self._pipes:
            pipe.send((effects_each, how))
        calls, cpu, peaks = zip(*[pipe.recv() for pipe in self._pipes], strict=True)
        seconds = time.perf_counter() - began
        if set(calls) != {effects_each}:
            raise AssertionError(f"each worker should have made {effects_each} calls, not {calls}")
        return Shift(sum(calls), seconds, sum(cpu), max(peaks))

    def dismiss(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()


def _serve(engine: type[Engine], store: str, name: str, orders: Connection) -> None:
    calls = runs = 0

    def pay(payee: str, amount: int) -> object:
        nonlocal calls
        calls += 1
        return {"receipt": payee, "amount": amount}

    worker = engine(store, name, Agent([(f"payee-{number}", number) for number in range(LONGEST_RUN)], pay))
    orders.send("ready")
    while True:
        wanted, how = orders.recv()
        calls, cpu = 0, time.process_time()
        for made in range(0, wanted, LONGEST_RUN):
            runs += 1
            getattr(worker, how)(f"{name}-run-{runs}", min(LONGEST_RUN, wanted - made))
        orders.send((calls, time.process_time() - cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
