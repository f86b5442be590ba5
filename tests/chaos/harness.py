"""Keeps workers busy under faults until enough have hit, lets them finish in peace, and calls the checker."""

import logging
import os
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import decklog
from chaos import checker, faults, jobs
from chaos.faults import Outside
from chaos.host import Host
from chaos.service import Act, Service
from chaos.worker import Life
from support import PostgresServer

CANCEL = "run cancelled while held"

_JOBS_PER_LIFE = 3
_FAULTS_PER_CANCEL = 20
_TICK = 0.03
_IDLE_ROUNDS = 10  # No job needs more than three rounds in peace: to ask for approval, to act, and to see the end.
_STALLED_SECONDS = 120


@dataclass
class Report:
    hits: Counter[str] = field(default_factory=Counter)
    """The faults that hit, by kind."""
    points: Counter[str] = field(default_factory=Counter)
    """Where the signals among them hit."""
    seen: Counter[str] = field(default_factory=Counter)
    """Races and changes of plan. They cost nothing to provoke, so they are not counted as faults."""
    violations: list[str] = field(default_factory=list)
    ledger: list[Act] = field(default_factory=list)
    account: checker.Account | None = None


@contextmanager
def target(store: str, count: int) -> Iterator[tuple[str, list[Outside]]]:
    """The URL for `store`, and the faults that it may suffer. A store that is not the harness's own suffers none."""
    if store == "sqlite":
        with tempfile.TemporaryDirectory(prefix="decklog-chaos-") as folder:
            yield os.path.join(folder, "decklog.db"), []
    elif store == "postgres":
        with PostgresServer({"fsync": "on"}) as server:
            yield server.url, faults.of_server(server, count)
    else:
        yield store, []


def run(
    url: str,
    count: int,
    seed: int,
    *,
    prefixes: Sequence[Sequence[str]] = ((),) * 4,
    outside: Sequence[Outside] = (),
    interface: str = "127.0.0.1",
) -> Report:
    """Inflict `count` faults on a new agent in the store, with one worker at a time behind each prefix command.

    The service listens on `interface`.
    """
    logging.getLogger("decklog").addHandler(logging.NullHandler())
    with ExitStack() as stack:
        locks = stack.enter_context(tempfile.TemporaryDirectory(prefix="decklog-chaos-locks-"))
        store = stack.enter_context(decklog.open(url, actor="operator", embedder=None))
        env = {"DECKLOG_LOCK_DIR": locks}
        hosts = [stack.enter_context(Host(prefix, env)) for prefix in prefixes]
        return _Trial(url, store, count, seed, hosts, interface).carry_out(outside)


class _Trial:
    def __init__(
        self, url: str, store: decklog.Store, count: int, seed: int, hosts: list[Host], interface: str
    ) -> None:
        self._url = _as_worker(url)
        self._agent = f"chaos-{os.urandom(4).hex()}"
        self._scope = store.agent(self._agent)
        self._count = count
        self._seed = seed
        self._hosts = hosts
        self._report = Report()
        self._service = Service(self._hit, interface)
        self._guard = threading.Lock()
        self._over = threading.Event()
        self._last_hit = time.monotonic()
        # As many open jobs as workers, so that workers meet often and still get something done.
        self._jobs = max(len(hosts), _JOBS_PER_LIFE)
        self._open = list(range(self._jobs))

    def carry_out(self, outside: Sequence[Outside]) -> Report:
        report = self._report
        with self._service:
            for host in self._hosts:  # Warms them up before the database can be taken away.
                self._live(host, self._life([]))
            loops = [partial(self._keep_busy, host, number) for number, host in enumerate(self._hosts)]
            self._together([*loops, self._operate, partial(self._strike, outside)])
            for fault in outside:
                fault.heal()
            self._finish_in_peace()
        report.ledger, report.account = self._service.ledger, checker.read_account(self._scope, self._jobs)
        report.violations += checker.violations(report.ledger, report.account)
        return report

    def _together(self, loops: list[Callable[[], None]]) -> None:
        with ThreadPoolExecutor(len(loops)) as pool:
            running = [pool.submit(loop) for loop in loops]
            for future in running:
                future.add_done_callback(lambda _: self._over.set())
            try:
                while not self._over.wait(1):
                    if time.monotonic() - self._last_hit > _STALLED_SECONDS:
                        self._report.violations.append("the workers stalled, so that no fault could hit")
                        break
            finally:
                self._over.set()
        for future in running:
            future.result()

    def _hit(self, kind: str) -> None:
        with self._guard:
            self._report.hits[kind] += 1
            self._last_hit = time.monotonic()
            if self._report.hits.total() >= self._count:
                self._over.set()

    def _hits(self) -> int:
        with self._guard:
            return self._report.hits.total()

    def _life(self, chosen: list[int]) -> Life:
        return Life(self._url, self._agent, self._service.address, chosen)

    def _keep_busy(self, host: Host, number: int) -> None:
        chance = random.Random(f"{self._seed} host {number}")
        while not self._over.is_set():
            self._live(host, faults.afflict(self._life(chance.sample(self._open, _JOBS_PER_LIFE)), chance))

    def _live(self, host: Host, life: Life) -> None:
        for told in host.live(life):
            if "hit" in told:
                self._hit(told["hit"])
            with self._guard:
                match told:
                    case {"at": point}:
                        self._report.points[point] += 1
                    case {"seen": what}:
                        self._report.seen[what] += 1
                    case {"error": error}:
                        self._report.violations.append(f"a worker failed: {error}")
                        self._over.set()
                    case {"settled": job} if job in self._open and not self._over.is_set():
                        self._open[self._open.index(job)] = self._jobs
                        self._jobs += 1

    def _operate(self) -> None:
        """Be the person who approves, cancels and reopens, but never resolves."""
        chance = random.Random(f"{self._seed} operator")
        while not self._over.wait(_TICK):
            with suppress(decklog.StoreUnavailable):
                self._reopen_and_approve()
                if self._report.hits[CANCEL] * _FAULTS_PER_CANCEL < self._hits():
                    self._cancel(jobs.run_key(chance.choice(self._open)))

    def _cancel(self, key: str) -> None:
        if (found := self._scope.runs.get(key)) and found.status == "in_progress":
            with suppress(decklog.Refused):  # It has succeeded meanwhile.
                self._scope.runs.cancel(key)
                self._hit(CANCEL)

    def _reopen_and_approve(self) -> None:
        for cancelled in self._scope.runs.all(status="cancelled"):
            self._scope.runs.reopen(cancelled.key)
        for effect in self._scope.effects.all(status="awaiting_approval"):
            with suppress(decklog.VersionConflict):
                self._scope.effects.approve(effect.key, version=effect.version)

    def _strike(self, outside: Sequence[Outside]) -> None:
        while not self._over.wait(_TICK):
            for fault in outside:
                if (self._report.hits[fault.name] + 1) * fault.every <= self._hits() and fault.strike():
                    self._hit(fault.name)

    def _finish_in_peace(self) -> None:
        left: list[int] = []
        idle = 0
        while idle < _IDLE_ROUNDS:
            self._reopen_and_approve()
            account = checker.read_account(self._scope, self._jobs, trail=False)
            before, left = left, [job for job in range(self._jobs) if checker.unfinished(job, account)]
            if not left:
                return
            idle = idle + 1 if set(before) <= set(left) else 0
            # Only the machine on which a worker died can tell that it is dead.
            for host in {host.prefix: host for host in self._hosts}.values():
                self._live(host, self._life(left))
            time.sleep(jobs.SETTLE)


def _as_worker(url: str) -> str:
    """The URL with a name by which the workers' connections can be told from all others."""
    if not url.startswith(("postgresql://", "postgres://")):
        return url
    return f"{url}{'&' if '?' in url else '?'}application_name={faults.WORKER_APPLICATION}"
