"""The chaos run for the jobs, which workers carry out in `with` blocks of their own, across restores."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from chaos import checker, faults, jobs
from chaos.backups import Backups
from chaos.faults import CANCEL, FAULTS_PER_CANCEL, RESTORE
from chaos.host import Host
from chaos.person import Operator
from chaos.trial import Plan, Trial

_JOBS_PER_LIFE = 3
_FAULTS_PER_RESTORE = 150
_FAULTS_FORGOTTEN = 30  # Between a backup and its restore.
# The lock file that proves a worker's death is removed after a minute, unless the live store still needs it.
_OLDEST_BACKUP_SECONDS = 30
_IDLE_ROUNDS = 10  # No job needs more than three rounds in peace: to ask for approval, to act, and to see the end.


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


class JobTrial(Trial):
    def __init__(self, plan: Plan, hosts: list[Host], backups: Backups | None) -> None:
        super().__init__(plan, hosts)
        self._person = Operator(plan.url, plan.agent, self._service.ledger)
        self._backups = backups
        self._floor = _Floor()
        self._backed_up_at: float | None = None
        # As many open jobs as workers, so that workers meet often and still get something done.
        self._open = list(range(max(len(hosts), _JOBS_PER_LIFE)))
        self._jobs = max(len(self._open), jobs.FEWEST)
        self._backlog = list(range(len(self._open), self._jobs))

    def _keep_busy(self, host: Host, chance: random.Random) -> None:
        with self._floor.turn():
            life = replace(self._orders, jobs=chance.sample(self._open, _JOBS_PER_LIFE))
            self._live(host, faults.afflict(life, chance))

    def _settle(self, job: int) -> None:
        if job in self._open:
            self._open[self._open.index(job)] = self._next_job()

    def _next_job(self) -> int:
        if self._backlog:
            return self._backlog.pop(0)
        self._jobs += 1
        return self._jobs - 1

    def _operate(self, chance: random.Random) -> None:
        with self._floor.turn():
            self._person.reopen_and_approve()
            if self._is_due(CANCEL, FAULTS_PER_CANCEL) and self._person.cancel(chance.choice(self._open)):
                self._hit(CANCEL)

    def _violations_so_far(self) -> list[str]:
        with self._floor.turn():
            return checker.violations_so_far(self._report.ledger, self._person.notes, self._person.trail())

    def _strike(self) -> None:
        super()._strike()
        if self._backups is not None:
            self._back_up_or_restore(self._backups)

    def _back_up_or_restore(self, backups: Backups) -> None:
        every = max(1, min(_FAULTS_PER_RESTORE, self._plan.count // 2))
        if self._backed_up_at is None:
            if self._is_due(RESTORE, every, early_by=_FAULTS_FORGOTTEN):
                self._backed_up_at = time.monotonic()
                self._person.back_up(backups)
        elif self._is_due(RESTORE, every):
            with self._floor.cleared():
                if time.monotonic() - self._backed_up_at < _OLDEST_BACKUP_SECONDS:
                    self._restore(backups)
            self._backed_up_at = None

    def _restore(self, backups: Backups) -> None:
        self._service.wait_for_stragglers()
        self._person.restore(backups)
        self._backlog = [job for job in self._unfinished() if job not in self._open]
        self._hit(RESTORE)

    def _unfinished(self) -> list[int]:
        return list(checker.unfinished(self._report.ledger, self._person.look(self._jobs)))

    def _finish_in_peace(self) -> None:
        chance = random.Random(f"{self._plan.seed} peace")
        left: list[int] = []
        idle = 0
        while idle < _IDLE_ROUNDS:
            self._service.wait_for_stragglers()
            self._person.reopen_and_approve()
            before, left = left, self._unfinished()
            if not left:
                return
            idle = idle + 1 if set(before) <= set(left) else 0
            self._live_on_each_machine(replace(self._orders, jobs=left, seed=chance.getrandbits(32)))

    def _judge(self) -> None:
        report, notes = self._report, self._person.notes
        report.account = self._person.take_stock(self._jobs)
        report.violations += checker.violations(report.ledger, notes, report.account)
        report.tally = checker.tally(report.ledger, notes, report.account)
