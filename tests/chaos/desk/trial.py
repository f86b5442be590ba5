"""The chaos run for the desk."""

import random
import time
from dataclasses import replace

from chaos.desk import cases, checker, process
from chaos.desk.clerk import Clerk
from chaos.faults import CANCEL, FAULTS_PER_CANCEL
from chaos.host import Host
from chaos.service import Ledger
from chaos.trial import Plan, Trial

_CASES_PER_HOST = 3
# In peace, nothing is due later than a deadline, a limit's window or a step of the clock, which is two seconds.
_IDLE_ROUNDS = 20


class DeskTrial(Trial):
    def __init__(self, plan: Plan, hosts: list[Host]) -> None:
        super().__init__(plan, hosts)
        self._person = Clerk(plan.url, plan.agent, self._service.ledger, plan.seed)

    def _keep_busy(self, host: Host, chance: random.Random) -> None:
        self._live(host, process.afflict(self._orders, chance, self._person.fast_since))

    def _operate(self, chance: random.Random) -> None:
        self._person.open_cases(_CASES_PER_HOST * len(self._hosts))
        self._person.attend()
        if self._is_due(CANCEL, 2 * FAULTS_PER_CANCEL) and self._person.cancel():
            self._hit(CANCEL)

    def _violations_so_far(self) -> list[str]:
        ledger = Ledger(list(self._report.ledger.acts), list(self._report.ledger.requests))
        return checker.violations_so_far(ledger, self._person.notes, self._person.trail())

    def _finish_in_peace(self) -> None:
        clerk, ledger = self._person, self._report.ledger
        self._service.wait_for_stragglers()
        clerk.wind_down()
        idle = 0
        while idle < _IDLE_ROUNDS:
            acts = len(ledger.acts)
            clerk.attend()
            for fast_since in (None, clerk.fast_since):
                self._live_on_each_machine(replace(self._orders, lasts=0, fast_since=fast_since))
            if not checker.unfinished(ledger, clerk.look()):
                return
            idle = idle + 1 if len(ledger.acts) == acts else 0
            time.sleep(cases.SLEEP)

    def _judge(self) -> None:
        report, notes = self._report, self._person.notes
        report.account = self._person.take_stock()
        report.violations += checker.violations(report.ledger, notes, report.account)
        report.tally = checker.tally(report.ledger, report.account)
