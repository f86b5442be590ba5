"""The demo's script. Every outcome that it prints is read back from the bank or the store."""

import os
import signal
import subprocess
import sys
import tempfile
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.demo import agent
from decklog._cli.demo.agent import MONDAY, TUESDAY
from decklog._cli.demo.bank import Bank
from decklog._cli.invocation import Invocation, command

_CUSTOMERS = ("acme", "globex")
_REFUND = "refund:4711"
_RULE = "Billing tickets go to the general queue"
_CORRECTION = "Billing tickets go to the priority queue"


@command("demo", scoped=False)
def demo(call: Invocation) -> None:
    """Watch an agent survive a crash and keep two customers apart.

    It uses a throwaway store. To look around afterwards, name an empty one with --store.
    """
    with tempfile.TemporaryDirectory(prefix="decklog-demo-") as folder, Bank() as bank:
        url = os.path.join(folder, "demo.db") if call.store is None else call.store
        with decklog.open(url, embedder=None) as store:
            if store.scopes():
                raise decklog.Refused("The demo needs an empty store, and this one is in use. Leave out --store.")
            facts = _Story(store, url, bank, quiet=call.json).play()
    if call.json:
        render.print_json(facts)


class _Story:
    def __init__(self, store: decklog.Store, url: str, bank: Bank, *, quiet: bool) -> None:
        self._triage = store.agent(agent.NAME)
        self._acme = self._triage.subject("acme")
        self._url = url
        self._bank = bank
        self._quiet = quiet

    def play(self) -> dict[str, Any]:
        rule = self._triage.memory.remember(_RULE, kind="rule", key="billing-route")
        self._heading("One agent triages tickets for two customers, acme and globex.")
        self._print("rule", f"{rule.text} (for both)")
        return {"crash": self._crash(), "restart": self._restart(), "queues": self._correct(), "ledger": self._audit()}

    def _crash(self) -> dict[str, Any]:
        self._heading("1. Monday. acme's worker is killed after the bank pays, before it hears back.")
        worker = self._start_worker("acme", MONDAY)
        self._bank.instead_of_next_receipt = worker.kill
        _expect_exit(worker, -signal.SIGKILL)
        self._print("worker", f"process {worker.pid} died of {signal.Signals(-worker.returncode).name}")
        self._print_ledger()
        return self._print_refund_state()

    def _restart(self) -> dict[str, Any]:
        self._heading("2. The worker starts again. It asks the bank instead of paying again.")
        before = len(self._bank.requests)
        _expect_exit(self._start_worker("acme", MONDAY), 0)
        requests = self._bank.requests[before:]
        self._print("bank", f"received {', '.join(requests)}")
        return {"requests": requests, **self._print_refund_state()}

    def _correct(self) -> dict[str, Any]:
        self._heading("3. globex has its Monday too. Then an operator corrects the agent, for acme only.")
        _expect_exit(self._start_worker("globex", MONDAY), 0)
        monday = self._print_queues(MONDAY)
        correction = self._acme.memory.remember(_CORRECTION, kind="correction", key="billing-route", locked=True)
        self._print("fix", f"{correction.text} (for acme)")

        self._heading("4. Tuesday. New processes, which know only what their briefs tell them.")
        for worker in [self._start_worker(customer, TUESDAY) for customer in _CUSTOMERS]:
            _expect_exit(worker, 0)
        return {MONDAY: monday, TUESDAY: self._print_queues(TUESDAY)}

    def _audit(self) -> list[dict[str, Any]]:
        self._heading("5. The bank's own ledger.")
        ledger = self._print_ledger()
        orders = {refund["order"] for refund in ledger}
        self._print("total", f"{len(ledger)} refunds for {len(orders)} orders: {len(ledger) - len(orders)} paid twice")
        return ledger

    def _start_worker(self, customer: str, day: str) -> subprocess.Popen[bytes]:
        argv = [sys.executable, "-P", "-m", agent.__name__, str(self._bank.port), customer, day]
        environment = {**os.environ, "DECKLOG_URL": self._url}
        return subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def _print_ledger(self) -> list[dict[str, Any]]:
        ledger: list[dict[str, Any]] = agent.ask_bank(self._bank.port, "/refunds")
        for refund in ledger:
            self._print("bank", "{receipt}: paid ${amount} to {customer} for order {order}".format(**refund))
        return ledger

    def _print_refund_state(self) -> dict[str, str]:
        run, effect = self._acme.runs.get(MONDAY), self._acme.effects.get(_REFUND)
        assert run is not None
        assert effect is not None
        receipt = f" (receipt {effect.result['receipt']})" if effect.result else ""
        self._print("store", f"{effect.key} is {effect.status}{receipt}; run {run.key}: {run.status}")
        return {"run": run.status, "effect": effect.status}

    def _print_queues(self, day: str) -> dict[str, Any]:
        queues = {}
        for customer in _CUSTOMERS:
            run = self._triage.subject(customer).runs.get(day)
            assert run is not None
            queues[customer] = run.result
            for ticket, queue in run.result.items():
                self._print("store", f"{customer}: billing ticket {ticket} went to the {queue} queue")
        return queues

    def _heading(self, text: str) -> None:
        if not self._quiet:
            click.secho(f"\n{text}", bold=True)

    def _print(self, source: str, text: str) -> None:
        if not self._quiet:
            render.line(f"   {source:<7} {text}")


def _expect_exit(worker: subprocess.Popen[bytes], code: int) -> None:
    _, errors = worker.communicate()
    if worker.returncode != code:
        raise click.ClickException(f"A worker ended with code {worker.returncode}.\n{errors.decode(errors='replace')}")
