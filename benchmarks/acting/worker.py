"""decklog's worker by itself: how soon it wakes a run, and what runs that sleep cost it."""

import os
import random
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from statistics import median, quantiles

from benchmarks import peers
from benchmarks.acting import measures
from benchmarks.acting.stores import DATABASES, Stores

import decklog

WAKINGS = 60
SUBJECTS, SLEEPERS_EACH = 1000, 100
IDLE_SECONDS = 15
TIMEOUT = 60

# It prints when a run's code goes on. The wall clock is the one that both processes and the local server share.
_WORKER = """
import logging, sys, time, decklog

logging.disable(logging.WARNING)  # Each request for approval would be one.

worker = decklog.Worker(decklog.open(sys.argv[1], embedder=None).agent("bench"))
report = lambda: print(time.time(), flush=True)
worker.task("signal")(lambda run: [run.wait_for("go"), report()])
worker.task("approval")(lambda run: run.effect(run.key, report, approval=True))
worker.task("time")(lambda run: [run.sleep("rest", until=run.input), report()])
worker.task("sleep")(lambda run: run.sleep("rest", 30 * 86_400))
worker.task("nightly", cron="0 3 1 1 *")(lambda run: None)
worker.run()
"""


def waking(stores: Stores) -> None:
    for database in DATABASES:
        url = stores.new(database)
        with decklog.open(url, embedder=None) as store, _worker(url) as process:
            print(f"From another process to the task's code, {database}, ms:")
            for kind, wake in {"signal": _signal, "approval": _approve, "time": _let_time_come}.items():
                delays = []
                for number in range(WAKINGS):
                    began = wake(store.agent("bench"), f"{kind}:{number}")
                    delays.append(1000 * (_next_report(process) - began))
                print(f"    {kind}: median {median(delays):.0f}, 95th percentile {quantiles(delays, n=20)[-1]:.0f}")


def sleepers(stores: Stores) -> None:
    from support.sleepers import put_to_sleep  # Making the stores has put the tests on the path.

    for database in DATABASES:
        crowded, empty = stores.new(database), stores.new(database)
        with decklog.open(crowded, embedder=None) as among, decklog.open(empty, embedder=None) as alone:
            put_to_sleep(among.agent("bench"), SUBJECTS, SLEEPERS_EACH)
            stores.settle()
            rounds = [[_drain(store.agent("bench"), number) for store in (among, alone)] for number in range(8)]
        ratio = measures.ratio(*zip(*rounds[1:], strict=True), float)
        print(f"Time to drain among {SUBJECTS * SLEEPERS_EACH:,} sleeping runs against none, {database}:\n    {ratio}")
        _idle(crowded)


def _signal(agent: decklog.Scope, key: str) -> float:
    _start_waiting(agent, key)
    began = time.time()
    agent.runs.signal(key, "go")
    return began


def _approve(agent: decklog.Scope, key: str) -> float:
    _start_waiting(agent, key)
    version, began = agent.effects.get(key).version, time.time()
    agent.effects.approve(key, version=version)
    return began


def _let_time_come(agent: decklog.Scope, key: str) -> float:
    due = time.time() + random.uniform(0.25, 0.45)
    agent.runs.create(key, input=datetime.fromtimestamp(due, UTC).isoformat())
    return due


def _start_waiting(agent: decklog.Scope, key: str) -> None:
    agent.runs.create(key)
    _wait_until(lambda: agent.runs.get(key).status == "waiting")
    time.sleep(random.uniform(0, 0.2))  # The event then falls anywhere between two of the worker's polls.


def _drain(agent: decklog.Scope, batch: int) -> float:
    paid: list[None] = []
    worker = decklog.Worker(agent)
    worker.task("pay")(lambda run: run.effect(run.key, lambda: paid.append(None)))
    worker.task("sleep")(lambda run: sys.exit("A sleeping run was woken."))
    for number in range(measures.QUEUED_RUNS):
        agent.subject(f"customer-{number * 5 % SUBJECTS}").runs.create(f"pay:{batch}:{number}")
    began = time.perf_counter()
    worker.run(until_idle=True)
    if len(paid) != measures.QUEUED_RUNS:
        raise AssertionError(f"the worker should have made {measures.QUEUED_RUNS} calls, not {len(paid)}")
    return time.perf_counter() - began


def _idle(url: str) -> None:
    """This reads Linux's /proc. The worker has done one run, so all that it needs is loaded."""
    with decklog.open(url, embedder=None) as store, _worker(url) as process:
        _signal(store.agent("bench"), "signal:first")
        _next_report(process)
        time.sleep(1)
        before = _cpu_seconds(process.pid)
        time.sleep(IDLE_SECONDS)
        share = (_cpu_seconds(process.pid) - before) / IDLE_SECONDS
        peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    print(f"An idle worker among them:\n    {share:.2%} of a core, at most {int(peak) * 1024 / 1e6:.0f} MB")


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _worker(url: str) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-c", _WORKER, url]
    with subprocess.Popen(command, env=peers.environment(), stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield process
        finally:
            process.terminate()


def _next_report(process: subprocess.Popen) -> float:
    if not select.select([process.stdout], [], [], TIMEOUT)[0]:
        raise TimeoutError("the worker did not go on with the run")
    return float(process.stdout.readline())


def _wait_until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError("the worker did not take the run")
        time.sleep(0.01)
