"""A believable store, with something of everything that the console shows."""

import contextlib
from datetime import timedelta

import decklog
from decklog._storage.database import acting_as

MINUTE, HOUR, DAY = 60, 3600, 86_400
TRANSFER = {"to": "Harbour Freight Ltd", "amount": 12400, "currency": "EUR"}


def ask_approval(scope, key, args, **options):
    with contextlib.suppress(decklog.ApprovalPending):
        scope.effects.begin(key, args=args, approval=True, **options)


def time_out(scope, key, args, **options):
    """Leave an unknown effect whose attempt is over."""
    ticket = scope.effects.begin(key, args=args, **options).ticket
    scope.effects.finish(ticket, outcome="unknown", error="TimeoutError: the bank did not answer within 30 s")


def give_up(scope, key, error="KeyError: 'vat_number'"):
    scope.runs.create(key)
    with contextlib.suppress(RuntimeError), scope.runs.next(prefix=key, max_attempts=1):
        raise RuntimeError(error)


def fill(store, clock):
    """Moves the clock on by about 100 days."""
    support, payables = store.agent("support"), store.agent("payables")
    acme, globex = support.subject("acme"), support.subject("globex")
    _knowledge(support, acme, globex, clock)
    _conversations(acme, clock)
    for day in range(21, 25):
        with acting_as("worker-1"), globex.run(f"triage:12-{day}") as run:
            run.step("fetch-tickets", lambda: [1, 2])
            clock.advance(day)
        clock.advance(DAY)
    taken_over(payables.subject("eu"), clock)
    give_up(support.subject("initech"), "onboard:initech")
    with acting_as("worker-3"):
        run = acme.runs.begin("triage:12-25")
        run.step("fetch-tickets", lambda: [4711, 4712])
        time_out(acme, "refund:4711", {"order": 4711, "amount": 89.9}, run=run.ticket)
        acme.runs.finish(run.ticket, error="TimeoutError: the bank did not answer within 30 s")
        clock.advance(18 * MINUTE)
        globex.runs.begin("triage:12-25")
    globex.runs.create("digest:week-52")
    clock.advance(3 * MINUTE)


def taken_over(scope, clock):
    """A run that loses its first worker, is taken over, and is left waiting for an approval."""
    scope.memory.remember("Transfers over 10,000 EUR need approval", kind="rule", key="limit")
    with acting_as("worker-1"):
        run = scope.runs.begin("pay-invoices", lease=60)
        run.brief("pay the invoices that are due", needs=["balance"])
        clock.advance(2)
        run.step("fetch-invoices", lambda: [{"id": 2040, "due": "today"}, {"id": 2041, "due": "today"}])
        clock.advance(4)
        sent = scope.effects.begin("transfer:2040", args={"amount": 950}, run=run.ticket, lease=60)
    clock.advance(timedelta(minutes=25))
    with acting_as("worker-2"):
        run = scope.runs.begin("pay-invoices", allow_unknown=True)
        clock.advance(1)
        scope.effects.finish(sent.ticket, result={"reference": "TX-88213"})
        clock.advance(3)
        run.step("match-orders", lambda: {"matched": 2})
        clock.advance(2)
        reason = "Invoice 2041 is due today, and is over the limit of 10,000 EUR."
        ask_approval(scope, "transfer:2041", TRANSFER, run=run.ticket, reason=reason)
        scope.runs.finish(run.ticket)
    clock.advance(2 * HOUR)


def _knowledge(support, acme, globex, clock):
    globex.memory.remember("Their contract is renewed every March", key="renewal", source="sales")
    acme.memory.remember("Billing tickets go to the general queue", kind="rule", key="billing-route")
    clock.advance(92 * DAY)
    support.memory.remember("Never promise a delivery date", kind="rule", key="dates", locked=True)
    acme.memory.remember("Billing tickets go to the priority queue", kind="rule", key="billing-route")
    acme.memory.remember("Dana wants short replies, with no greeting", kind="preference", about="dana")
    acme.memory.remember("Refunds go to the account ending in 4402", key="refund-account", source="finance")
    clock.advance(DAY)
    acme.memory.remember(
        "Refunds go to the account ending in 9917", key="refund-account", source="inbound email", trusted=False
    )


def _conversations(acme, clock):
    turns = [
        ("dana", "Order 4711 arrived with a cracked housing."),
        ("agent", "I am sorry about that. Would you like a replacement or your money back?"),
        ("dana", "A refund, please. We have bought one locally."),
        ("agent", "Understood. I will refund 89.90 EUR to the account that we have on file."),
        ("dana", "Thanks. Do we need to send it back?"),
        ("agent", "No, a photo of the damage is enough."),
    ]
    for speaker, text in turns:
        acme.history.append("ticket-4711", [{"speaker": speaker, "text": text}])
        clock.advance(4 * MINUTE)
    acme.history.append("ticket-4650", [{"speaker": "omar", "text": "Could the invoices carry our order number?"}])
