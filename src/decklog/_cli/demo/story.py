"""The demo's script. Every outcome that it prints is read back from the bank or the store."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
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
_PATIENCE_SECONDS = 90  # Longer than a lease, for a machine on which a dead holder is not noticed at once.
_POLL_SECONDS = 0.05

_Process = subprocess.Popen[bytes]


@command("demo", scoped=False)
def demo(call: Invocation) -> None:
    """Watch a worker die after a refund, and another finish the job.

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
        self._heading("One agent serves two customers, acme and globex. It pays a ticket's refund, then routes it.")
        self._print("rule", f"{rule.text} (for both)")
        with self._worker() as first:
            crash = self._crash(first)
        requests_before = len(self._bank.requests)
        with self._worker() as second:
            restart = self._restart(second, requests_before)
            queues = self._correct(second)
            second.terminate()
            _expect_exit(second, 0)
        return {"crash": crash, "restart": restart, "queues": queues, "ledger": self._audit()}

    def _crash(self, worker: _Process) -> dict[str, Any]:
        self._heading("1. Monday. A worker is killed after the bank pays, before it hears back.")
        self._print("worker", f"process {worker.pid} starts")
        self._bank.instead_of_next_receipt = worker.kill
        self._create_run("acme", MONDAY)
        _expect_exit(worker, -signal.SIGKILL)
        self._print_ledger()
        self._print("worker", f"process {worker.pid} died of {signal.Signals(-worker.returncode).name}")
        return self._print_refund_state()

    def _restart(self, worker: _Process, requests_before: int) -> dict[str, Any]:
        self._heading("2. A second worker finds the run by itself. It asks the bank instead of paying again.")
        self._print("worker", f"process {worker.pid} starts")
        run = self._await_run(worker, "acme", MONDAY)
        requests = self._bank.requests[requests_before:]
        self._print("bank", f"received {', '.join(requests)}")
        state = self._print_refund_state()
        self._print_queues("acme", run)
        return {"requests": requests, **state}

    def _correct(self, worker: _Process) -> dict[str, Any]:
        self._heading("3. globex has its Monday too. Then an operator corrects the agent, for acme only.")
        monday = {"acme": self._await_run(worker, "acme", MONDAY).result, "globex": self._day(worker, "globex", MONDAY)}
        correction = self._acme.memory.remember(_CORRECTION, kind="correction", key="billing-route", locked=True)
        self._print("fix", f"{correction.text} (for acme)")

        self._heading("4. Tuesday. Each run knows only what its own customer's brief tells it.")
        return {MONDAY: monday, TUESDAY: {customer: self._day(worker, customer, TUESDAY) for customer in _CUSTOMERS}}

    def _audit(self) -> list[dict[str, Any]]:
        self._heading("5. The bank's own ledger.")
        ledger = self._print_ledger()
        orders = {refund["order"] for refund in ledger}
        self._print("total", f"{len(ledger)} refunds for {len(orders)} orders: {len(ledger) - len(orders)} paid twice")
        return ledger

    @contextmanager
    def _worker(self) -> Iterator[_Process]:
        argv = [sys.executable, "-P", "-m", agent.__name__, str(self._bank.port)]
        environment = {**os.environ, "DECKLOG_URL": self._url}
        with subprocess.Popen(argv, env=environment, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()

    def _day(self, worker: _Process, customer: str, day: str) -> Any:
        self._create_run(customer, day)
        run = self._await_run(worker, customer, day)
        self._print_queues(customer, run)
        return run.result

    def _create_run(self, customer: str, day: str) -> None:
        self._triage.subject(customer).runs.create(agent.run_key(day), input=day)

    def _await_run(self, worker: _Process, customer: str, day: str) -> decklog.RunRecord:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while worker.poll() is None and time.monotonic() < deadline:
            run = self._triage.subject(customer).runs.get(agent.run_key(day))
            if run is not None and run.status == "success":
                return run
            time.sleep(_POLL_SECONDS)
        raise _failure(worker, f"did not finish the tickets of {customer} for {day}")

    def _print_ledger(self) -> list[dict[str, Any]]:
        ledger: list[dict[str, Any]] = agent.ask_bank(self._bank.port, "/refunds")
        for refund in ledger:
            self._print("bank", "{receipt}: paid ${amount} to {customer} for order {order}".format(**refund))
        return ledger

    def _print_refund_state(self) -> dict[str, str]:
        run, effect = self._acme.runs.get(agent.run_key(MONDAY)), self._acme.effects.get(_REFUND)
        assert run is not None
        assert effect is not None
        receipt = f" (receipt {effect.result['receipt']})" if effect.result else ""
        self._print("store", f"{effect.key} is {effect.status}{receipt}")
        self._print("store", f"run {run.key}, attempt {run.attempts}: {run.status}")
        return {"run": run.status, "effect": effect.status}

    def _print_queues(self, customer: str, run: decklog.RunRecord) -> None:
        for ticket, queue in run.result.items():
            self._print("store", f"{customer}: billing ticket {ticket} went to the {queue} queue")

    def _heading(self, text: str) -> None:
        if not self._quiet:
            click.secho(f"\n{text}", bold=True)

    def _print(self, source: str, text: str) -> None:
        if not self._quiet:
            render.line(f"   {source:<7} {text}")


def _expect_exit(worker: _Process, code: int) -> None:
    try:
        ended_with = worker.wait(_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        raise _failure(worker, "did not end") from None
    if ended_with != code:
        raise _failure(worker, f"ended with code {ended_with}")


def _failure(worker: _Process, what: str) -> click.ClickException:
    worker.kill()
    _, errors = worker.communicate()
    return click.ClickException(f"The demo's worker {what}.\n{errors.decode(errors='replace')}")
