"""What every chaos run does, whatever the work: it keeps the hosts busy, counts faults, and notes violations."""

import random
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import decklog
from chaos import faults, interrupts
from chaos.account import Account
from chaos.faults import Outside
from chaos.host import Host
from chaos.life import Life
from chaos.service import Ledger, Service

_TICK = 0.03
_WATCH_SECONDS = 1
_STALLED_SECONDS = 120


@dataclass(frozen=True)
class Plan:
    url: str
    agent: str
    count: int
    seed: int
    outside: Sequence[Outside] = ()
    including: Collection[str] = ()
    """The run goes on past `count` until each of these kinds of fault has hit."""
    interface: str = "127.0.0.1"
    """Where the service listens."""
    patience: float = Life.patience
    grace: float = Life.grace
    fail_fast: bool = False
    """Stop at the first violation. The report then has no account."""
    ctrl_c: bool = True
    """Whether interrupts may be `KeyboardInterrupt`, at which psycopg asks the server to cancel its query."""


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
    account: Account | None = None
    tally: Counter[str] = field(default_factory=Counter)
    """How much the checker's rules had to judge."""


class Trial(ABC):
    """A subclass supplies the work, the person who attends to it, and the checker."""

    _person: Any

    def __init__(self, plan: Plan, hosts: list[Host]) -> None:
        self._plan = plan
        self._hosts = hosts
        self._service = Service(self._hit, plan.interface)
        self._report = Report(ledger=self._service.ledger)
        self._orders = Life(
            _as_worker(plan.url), plan.agent, self._service.address, [], patience=plan.patience, grace=plan.grace
        )
        self._guard = threading.Lock()
        self._over = threading.Event()
        self._last_hit = time.monotonic()

    def carry_out(self) -> Report:
        plan = self._plan
        with self._person:
            with self._service:
                for host in self._hosts:  # Warms them up before the database can be taken away.
                    self._live(host, self._orders)
                loops = [
                    partial(self._repeat, 0, self._keep_busy, host, random.Random(f"{plan.seed} host {number}"))
                    for number, host in enumerate(self._hosts)
                ]
                loops += [partial(self._repeat, _TICK, self._attend, random.Random(f"{plan.seed} operator"))]
                loops += [partial(self._repeat, _TICK, self._strike)]
                loops += [partial(self._repeat, _WATCH_SECONDS, self._watch)] if plan.fail_fast else []
                self._together(loops)
                for fault in plan.outside:
                    fault.heal()
                if plan.fail_fast and self._report.violations:
                    return self._report
                self._finish_in_peace()
            self._judge()
        return self._report

    @abstractmethod
    def _keep_busy(self, host: Host, chance: random.Random) -> None:
        """Have one afflicted worker live on the host."""

    @abstractmethod
    def _operate(self, chance: random.Random) -> None:
        """Let the person take one turn."""

    @abstractmethod
    def _violations_so_far(self) -> list[str]: ...

    @abstractmethod
    def _finish_in_peace(self) -> None: ...

    @abstractmethod
    def _judge(self) -> None:
        """Put the account, the violations and the tally in the report."""

    def _settle(self, job: int) -> None:  # noqa: B027 - Only workers that are given their jobs tell of this.
        """A worker has found nothing left to do in this job."""

    def _strike(self) -> None:
        for fault in self._plan.outside:
            if self._is_due(fault.name, fault.every) and fault.strike():
                self._hit(fault.name)

    def _attend(self, chance: random.Random) -> None:
        with suppress(decklog.StoreUnavailable):
            self._operate(chance)

    def _watch(self) -> None:
        with suppress(decklog.StoreUnavailable):
            if found := self._violations_so_far():
                self._fail(found)

    def _repeat(self, pause: float, action: Callable[..., None], *args: object) -> None:
        while not self._over.wait(pause):
            action(*args)

    def _together(self, loops: Sequence[Callable[[], None]]) -> None:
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
            if hits.total() >= self._plan.count and all(hits[wanted] for wanted in self._plan.including):
                self._over.set()

    def _is_due(self, kind: str, every: int, early_by: int = 0) -> bool:
        with self._guard:
            return (self._report.hits[kind] + 1) * every - early_by <= self._report.hits.total()

    def _live(self, host: Host, life: Life) -> None:
        if life.interrupt == interrupts.KEYBOARD and not self._plan.ctrl_c:
            life = replace(life, interrupt=interrupts.ORDINARY)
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
                    case {"settled": job} if not self._over.is_set():
                        self._settle(job)

    def _live_on_each_machine(self, life: Life) -> None:
        """Only the machine on which a worker died can tell that it is dead."""
        for host in {host.prefix: host for host in self._hosts}.values():
            self._live(host, life)

    def _fail(self, violations: list[str]) -> None:
        self._report.violations += violations
        self._over.set()
        if self._plan.fail_fast:
            for host in self._hosts:
                host.kill()


def _as_worker(url: str) -> str:
    """The URL with a name by which the workers' connections can be told from all others."""
    if not url.startswith(("postgresql://", "postgres://")):
        return url
    return f"{url}{'&' if '?' in url else '?'}application_name={faults.WORKER_APPLICATION}"
