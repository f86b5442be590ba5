"""Keeps workers busy under faults until enough have hit, lets them finish in peace, and calls the checker."""

import logging
import os
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import decklog
from chaos import checker, faults, jobs
from chaos.account import Account
from chaos.backups import Backups, OfPostgres, OfSQLite
from chaos.faults import CANCEL, RESTORE, Outside
from chaos.host import Host
from chaos.life import Life
from chaos.person import Notes, Operator
from chaos.service import Ledger, Service
from support import PostgresServer

_JOBS_PER_LIFE = 3
_FAULTS_PER_CANCEL = 25
_FAULTS_PER_RESTORE = 150
_FAULTS_FORGOTTEN = 30  # Between a backup and its restore.
# The lock file that proves a worker's death is removed after a minute, unless the live store still needs it.
_OLDEST_BACKUP_SECONDS = 30
_TICK = 0.03
_WATCH_SECONDS = 1
_IDLE_ROUNDS = 10  # No job needs more than three rounds in peace: to ask for approval, to act, and to see the end.
_STALLED_SECONDS = 120


@dataclass
class Report:
    hits: Counter[str] = field(default_factory=Counter)
    """The faults that hit, by kind."""
    points: Counter[str] = field(default_factory=Counter)
    """Where the signals among them hit."""
    seen: Counter[str] = field(default_factory=Counter)
    """Races, changes of plan and the like. They cost nothing to provoke, so they are not counted as faults."""
    violations: list[str] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)
    notes: Notes = field(default_factory=Notes)
    account: Account | None = None


@contextmanager
def target(store: str, count: int) -> Iterator[tuple[str, list[Outside], Backups | None]]:
    """The URL for `store`, and the faults and restores that it may suffer if it is the harness's own."""
    if store == "sqlite":
        with tempfile.TemporaryDirectory(prefix="decklog-chaos-") as folder:
            path = os.path.join(folder, "decklog.db")
            yield path, [], OfSQLite(path)
    elif store == "postgres":
        with PostgresServer({"fsync": "on"}) as server:
            yield server.url, faults.of_server(server, count), OfPostgres(server)
    else:
        yield store, [], None


def run(
    url: str,
    count: int,
    seed: int,
    *,
    prefixes: Sequence[Sequence[str]] = ((),) * 4,
    outside: Sequence[Outside] = (),
    backups: Backups | None = None,
    including: Collection[str] = (),
    interface: str = "127.0.0.1",
    patience: float = Life.patience,
    grace: float = Life.grace,
    fail_fast: bool = False,
) -> Report:
    """Inflict `count` faults on a new agent in the store, with one worker at a time behind each prefix command.

    It goes on past `count` until each kind in `including` has hit. The service listens on `interface`.
    With `fail_fast` it stops at the first violation, and the report then has no account.
    """
    logging.getLogger("decklog").addHandler(logging.NullHandler())
    with ExitStack() as stack:
        env = {"DECKLOG_LOCK_DIR": stack.enter_context(tempfile.TemporaryDirectory(prefix="decklog-chaos-locks-"))}
        hosts = [stack.enter_context(Host(prefix, env)) for prefix in prefixes]
        trial = _Trial(url, count, including, seed, hosts, interface, patience, grace, fail_fast)
        return trial.carry_out(outside, backups)


class _Floor:
    """Where the workers and the operator take their turns, and which a restore clears."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._present = 0
        self._closed = False

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._closed)
            self._present += 1
        try:
            yield
        finally:
            with self._changed:
                self._present -= 1
                self._changed.notify_all()

    @contextmanager
    def cleared(self) -> Iterator[None]:
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: self._present == 0)
            try:
                yield
            finally:
                self._closed = False
                self._changed.notify_all()


class _Trial:
    def __init__(
        self,
        url: str,
        count: int,
        including: Collection[str],
        seed: int,
        hosts: list[Host],
        interface: str,
        patience: float,
        grace: float,
        fail_fast: bool,
    ) -> None:
        agent = f"chaos-{os.urandom(4).hex()}"
        self._count = count
        self._including = including
        self._fail_fast = fail_fast
        self._seed = seed
        self._hosts = hosts
        self._service = Service(self._hit, interface)
        self._operator = Operator(url, agent, self._service.ledger)
        self._report = Report(ledger=self._service.ledger, notes=self._operator.notes)
        self._orders = Life(_as_worker(url), agent, self._service.address, [], patience=patience, grace=grace)
        self._guard = threading.Lock()
        self._floor = _Floor()
        self._over = threading.Event()
        self._last_hit = time.monotonic()
        self._backed_up_at: float | None = None
        # As many open jobs as workers, so that workers meet often and still get something done.
        self._open = list(range(max(len(hosts), _JOBS_PER_LIFE)))
        self._jobs = max(len(self._open), jobs.FEWEST)
        self._backlog = list(range(len(self._open), self._jobs))

    def carry_out(self, outside: Sequence[Outside], backups: Backups | None) -> Report:
        report = self._report
        with self._operator:
            with self._service:
                for host in self._hosts:  # Warms them up before the database can be taken away.
                    self._live(host, self._orders)
                loops = [partial(self._keep_busy, host, number) for number, host in enumerate(self._hosts)]
                loops += [self._operate, partial(self._strike, outside, backups)]
                self._together([*loops, self._watch] if self._fail_fast else loops)
                for fault in outside:
                    fault.heal()
                if self._fail_fast and report.violations:
                    return report
                self._finish_in_peace()
            report.account = self._operator.take_stock(self._jobs)
        report.violations += checker.violations(report.ledger, report.notes, report.account)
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
            hits = self._report.hits
            hits[kind] += 1
            self._last_hit = time.monotonic()
            if hits.total() >= self._count and all(hits[wanted] for wanted in self._including):
                self._over.set()

    def _is_due(self, kind: str, every: int, early_by: int = 0) -> bool:
        with self._guard:
            return (self._report.hits[kind] + 1) * every - early_by <= self._report.hits.total()

    def _keep_busy(self, host: Host, number: int) -> None:
        chance = random.Random(f"{self._seed} host {number}")
        while not self._over.is_set():
            with self._floor.turn():
                life = replace(self._orders, jobs=chance.sample(self._open, _JOBS_PER_LIFE))
                self._live(host, faults.afflict(life, chance))

    def _live(self, host: Host, life: Life) -> None:
        for told in host.live(life):
            if "hit" in told:
                self._hit(told["hit"])
            with self._guard:
                match told:
                    case {"at": point}:
                        self._report.points[point] += 1
                    case {"seen": what}:
                        self._report.seen[what] += told.get("times", 1)
                    case {"error": error}:
                        self._fail([error])
                    case {"settled": job} if job in self._open and not self._over.is_set():
                        self._open[self._open.index(job)] = self._next_job()

    def _fail(self, violations: list[str]) -> None:
        self._report.violations += violations
        self._over.set()
        if self._fail_fast:
            for host in self._hosts:
                host.kill()

    def _next_job(self) -> int:
        if self._backlog:
            return self._backlog.pop(0)
        self._jobs += 1
        return self._jobs - 1

    def _operate(self) -> None:
        chance = random.Random(f"{self._seed} operator")
        while not self._over.wait(_TICK):
            with self._floor.turn(), suppress(decklog.StoreUnavailable):
                self._operator.reopen_and_approve()
                if self._is_due(CANCEL, _FAULTS_PER_CANCEL) and self._operator.cancel(chance.choice(self._open)):
                    self._hit(CANCEL)

    def _watch(self) -> None:
        report = self._report
        while not self._over.wait(_WATCH_SECONDS):
            with self._floor.turn(), suppress(decklog.StoreUnavailable):
                if found := checker.violations_so_far(report.ledger, report.notes, self._operator.trail()):
                    self._fail(found)

    def _strike(self, outside: Sequence[Outside], backups: Backups | None) -> None:
        while not self._over.wait(_TICK):
            for fault in outside:
                if self._is_due(fault.name, fault.every) and fault.strike():
                    self._hit(fault.name)
            if backups is not None:
                self._back_up_or_restore(backups)

    def _back_up_or_restore(self, backups: Backups) -> None:
        every = max(1, min(_FAULTS_PER_RESTORE, self._count // 2))
        if self._backed_up_at is None:
            if self._is_due(RESTORE, every, early_by=_FAULTS_FORGOTTEN):
                self._backed_up_at = time.monotonic()
                self._operator.back_up(backups)
        elif self._is_due(RESTORE, every):
            with self._floor.cleared():
                if time.monotonic() - self._backed_up_at < _OLDEST_BACKUP_SECONDS:
                    self._restore(backups)
            self._backed_up_at = None

    def _restore(self, backups: Backups) -> None:
        self._service.wait_for_stragglers()
        self._operator.restore(backups)
        self._backlog = [job for job in self._unfinished() if job not in self._open]
        self._hit(RESTORE)

    def _unfinished(self) -> list[int]:
        return list(checker.unfinished(self._report.ledger, self._operator.look(self._jobs)))

    def _finish_in_peace(self) -> None:
        chance = random.Random(f"{self._seed} peace")
        left: list[int] = []
        idle = 0
        while idle < _IDLE_ROUNDS:
            self._service.wait_for_stragglers()
            self._operator.reopen_and_approve()
            before, left = left, self._unfinished()
            if not left:
                return
            idle = idle + 1 if set(before) <= set(left) else 0
            # Only the machine on which a worker died can tell that it is dead.
            for host in {host.prefix: host for host in self._hosts}.values():
                self._live(host, replace(self._orders, jobs=left, seed=chance.getrandbits(32)))


def _as_worker(url: str) -> str:
    """The URL with a name by which the workers' connections can be told from all others."""
    if not url.startswith(("postgresql://", "postgres://")):
        return url
    return f"{url}{'&' if '?' in url else '?'}application_name={faults.WORKER_APPLICATION}"
