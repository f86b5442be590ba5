"""The demo's agent: one day's tickets for one customer, in a process of its own, as cron would start it."""

import json
import re
import sys
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from typing import Any

import decklog

NAME = "triage"
MONDAY, TUESDAY = "2026-03-02", "2026-03-03"

_INBOX: dict[tuple[str, str], list[dict[str, Any]]] = {
    ("acme", MONDAY): [{"id": "A-1", "topic": "billing", "refund": {"order": 4711, "amount": 120}}],
    ("globex", MONDAY): [{"id": "G-1", "topic": "billing", "refund": {"order": 8150, "amount": 45}}],
    ("acme", TUESDAY): [{"id": "A-2", "topic": "billing"}],
    ("globex", TUESDAY): [{"id": "G-2", "topic": "billing"}],
}


def work(store: decklog.Store, bank_port: int, customer: str, day: str) -> None:
    def find_refund(order: int, amount: int) -> decklog.Happened | decklog.Absent:
        found = ask_bank(bank_port, f"/refunds/{order}")
        return decklog.Happened(found[0]) if found else decklog.Absent()

    def refund(order: int, amount: int) -> Any:
        return ask_bank(bank_port, "/refunds", {"customer": customer, "order": order, "amount": amount})

    with store.agent(NAME).subject(customer).run(day) as run:
        prompt = run.brief("triage today's tickets").text
        queues = {}
        for ticket in run.step("fetch", partial(_INBOX.get, (customer, day))):
            if owed := ticket.get("refund"):
                run.effect(f"refund:{owed['order']}", refund, args=owed, recover=decklog.Probe(find_refund, settle=1))
            queues[ticket["id"]] = _choose_queue(prompt, ticket["topic"])
        run.result = queues


def ask_bank(port: int, path: str, payment: object = None) -> Any:
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as bank:
        bank.request("POST" if payment else "GET", path, json.dumps(payment) if payment else None)
        return json.load(bank.getresponse())


def _choose_queue(prompt: str, topic: str) -> str:
    """Stands in for a model: it knows only what the prompt says."""
    rule = re.search(rf"{topic} tickets go to the (\w+) queue", prompt, re.IGNORECASE)
    return rule[1] if rule else "unsorted"


if __name__ == "__main__":
    with decklog.open(embedder=None) as opened:
        work(opened, int(sys.argv[1]), *sys.argv[2:])
