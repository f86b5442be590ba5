"""The demo's agent: a worker, in a process of its own, whose one task is a day's tickets for one customer."""

import json
import os
import re
import sys
import threading
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from typing import Any

import decklog

NAME = "triage"
MONDAY, TUESDAY = "2026-03-02", "2026-03-03"

_INBOX: dict[tuple[str | None, str], list[dict[str, Any]]] = {
    ("acme", MONDAY): [{"id": "A-1", "topic": "billing", "refund": {"order": 4711, "amount": 120}}],
    ("globex", MONDAY): [{"id": "G-1", "topic": "billing", "refund": {"order": 8150, "amount": 45}}],
    ("acme", TUESDAY): [{"id": "A-2", "topic": "billing"}],
    ("globex", TUESDAY): [{"id": "G-2", "topic": "billing"}],
}


def run_key(day: str) -> str:
    return f"tickets:{day}"


def make_worker(store: decklog.Store, bank_port: int) -> decklog.Worker:
    worker = decklog.Worker(store.agent(NAME))

    def refund(customer: str, order: int, amount: int) -> Any:
        return ask_bank(bank_port, "/refunds", {"customer": customer, "order": order, "amount": amount})

    def find_refund(customer: str, order: int, amount: int) -> decklog.Happened | decklog.Absent:
        found = ask_bank(bank_port, f"/refunds/{order}")
        return decklog.Happened(found[0]) if found else decklog.Absent()

    @worker.task("tickets")
    def tickets(run: decklog.Run) -> dict[str, str]:
        customer, prompt = run.scope.subject_name, run.brief("triage today's tickets").text
        queues = {}
        for ticket in run.step("fetch", partial(_INBOX.get, (customer, run.input))):
            if owed := ticket.get("refund"):
                probe = decklog.Probe(find_refund, settle=1)
                run.effect(f"refund:{owed['order']}", refund, args={"customer": customer, **owed}, recover=probe)
            queues[ticket["id"]] = _choose_queue(prompt, ticket["topic"])
        return queues

    return worker


def ask_bank(port: int, path: str, payment: object = None) -> Any:
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as bank:
        bank.request("POST" if payment else "GET", path, json.dumps(payment) if payment else None)
        return json.load(bank.getresponse())


def _choose_queue(prompt: str, topic: str) -> str:
    """Stands in for a model: it knows only what the prompt says."""
    rule = re.search(rf"{topic} tickets go to the (\w+) queue", prompt, re.IGNORECASE)
    return rule[1] if rule else "unsorted"


def _work_until_input_ends(worker: decklog.Worker) -> None:
    """The demo holds the other end of standard input, so no worker outlives it, however it ends."""

    def stop_at_end() -> None:
        os.read(sys.stdin.fileno(), 1)
        worker.stop()

    threading.Thread(target=stop_at_end, daemon=True).start()
    worker.run()


if __name__ == "__main__":
    with decklog.open(embedder=None) as opened:
        _work_until_input_ends(make_worker(opened, int(sys.argv[1])))
