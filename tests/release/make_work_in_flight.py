"""Writes stores of format 1 with work in flight, for each database, and an export of one of them.

Only the first release can run it. In a checkout of commit 83030f9, with that installed:
PYTHONPATH=tests python PATH/TO/make_work_in_flight.py

`in-flight-1.json` holds what the workers and the bank knew at the time: tickets, idempotency tokens and a secret.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path
from unittest import mock

import pydantic

import decklog
from decklog._storage.migrate import FORMAT
from decklog.integrations import once
from support import PostgresServer

HERE = Path(__file__).parent
WRITTEN_AT = 1_800_000_000


class Order(pydantic.BaseModel):
    id: str
    amount: Decimal


class Declined(Exception):
    pass


def opened(url, seconds_later=0, **options):
    return decklog.open(url, actor="ana", embedder=None, clock=lambda: WRITTEN_AT + seconds_later, **options)


def customer(store, name="acme"):
    return store.agent("billing").subject(name)


def tools(scope, bank):
    """Two tools, of which the second has a Decimal in its key."""

    @once(scope, "order:{order.id}", approval=True)
    def refund(order: Order):
        return bank(order=order.id, amount=order.amount)

    @once(scope, "tip:{order.amount}:{extra}")
    def tip(order: Order, extra: Decimal):
        return bank(order=order.id, amount=order.amount + extra)

    return refund, tip


def approve(scope, key):
    scope.effects.approve(key, version=scope.effects.get(key).version, reason="checked")


def leave_effects(acme, known):
    def time_out(key, **options):
        def bank(idempotency_key=None, **args):
            known["tokens"][key] = idempotency_key
            raise TimeoutError

        with contextlib.suppress(TimeoutError):
            acme.effect(key, bank, **options)

    time_out("unknown", args={"amount": 1})
    time_out("token", args={"amount": 2}, recover=decklog.Token())
    time_out("reworded", args={"amount": 3, "note": "Sorry"}, may_vary=["note"], recover=decklog.Token())
    for key in ("probe:arrived", "probe:lost"):
        time_out(key, args={"amount": 4}, recover=decklog.Probe(lambda amount: decklog.Absent()))
    acme.effect("pending", lambda: decklog.Pending("job-3"), holds="production")
    with contextlib.suppress(decklog.ApprovalPending):
        acme.effect("approved", dict, args={"amount": 5}, approval=True)
    approve(acme, "approved")
    refund, tip = tools(acme, lambda **args: "receipt")
    with contextlib.suppress(decklog.ApprovalPending):
        refund(Order(id="A7", amount=Decimal("12.50")))
    approve(acme, "order:A7")
    tip(Order(id="A8", amount=Decimal("12.50")), Decimal("1.50"))
    known["effect_ticket"] = acme.effects.begin("by-ticket", args={"amount": 6}, lease=86_400).ticket


def leave_runs(acme, known):
    def decline(**args):
        raise Declined("no funds")

    acme.runs.create("queued", input={"ticket": 7})
    with acme.run("paused") as run:
        run.step("look", lambda amount: "seen", args={"amount": 7.0})
        run.note("Half way")
        run.pause()
    with contextlib.suppress(Declined), acme.run("planned") as run:
        run.plan({"declined": {"amount": 8}, "given-up": {"amount": 9}})
        run.drop("given-up", "not needed")
        run.effect("declined", decline, args={"amount": 8}, safe_errors=[Declined])
    with contextlib.suppress(Declined):
        acme.effect("given-up", decline, args={"amount": 9}, safe_errors=[Declined])
    with contextlib.suppress(RuntimeError), acme.run("quoting") as run:
        try:
            run.effect("transfer", dict, args={"amount": 10_000}, approval=True)
        except decklog.ApprovalPending as pending:
            raise RuntimeError(f"The tool failed: {pending}") from None
    assert "decklog approve" in acme.runs.get("quoting").error
    known["run_ticket"] = acme.runs.begin("by-ticket", lease=86_400).ticket


def leave_knowledge(store, known):
    from decklog._handles.tokens import Tokens  # Where the first release has it.

    acme, gone = customer(store), customer(store, "gone")
    acme.memory.remember("Refunds go to the original card", key="refunds")
    acme.memory.remember("Refunds go to account 666", key="refunds", trusted=False, source="a web page")
    acme.memory.remember("The door code is xylophone", key="door")
    acme.memory.erase(key="door")
    gone.memory.remember("Gone plays the xylophone")
    gone.effect("paid", dict)
    gone.erase()
    with mock.patch("secrets.token_hex", return_value="0" * 64):
        known["secret"] = Tokens(store).create("worker", role="agent", scope=acme)[1]


def die_in_a_held_run(url, known):
    reading, writing = os.pipe()

    def die(amount, idempotency_key):
        os.write(writing, idempotency_key.encode())
        os._exit(0)

    if (child := os.fork()) == 0:
        with customer(opened(url)).run("held") as run:
            run.effect("held:first", lambda: "receipt")
            run.effect("held:second", die, args={"amount": 11}, recover=decklog.Token())
    os.close(writing)
    known["tokens"]["held:second"] = os.read(reading, 100).decode()
    os.waitpid(child, 0)


def fill(url):

    known = {"tokens": {}}
    with opened(url) as store:
        leave_effects(customer(store), known)
        leave_runs(customer(store), known)
        leave_knowledge(store, known)
    die_in_a_held_run(url, known)
    return known


if __name__ == "__main__":
    assert FORMAT == 1, "Run this with the first release."
    from decklog._handles import exporting  # Where the first release has it.

    scratch = Path("/tmp/decklog-example")  # The stores keep its name, and the host's.
    scratch.mkdir()
    os.environ.update(DECKLOG_LOCK_DIR=str(scratch), DECKLOG_MODEL="off")
    with mock.patch("decklog._work.holders.host_name", return_value="example"), PostgresServer() as server:
        facts = {"sqlite": fill(f"{scratch}/store.db"), "postgres": fill(server.url)}
        with opened(f"{scratch}/store.db") as written, (HERE / "in-flight-1.jsonl").open("wb") as export:
            exporting.export(written._core, export)
        shutil.copyfile(scratch / "store.db", HERE / "in-flight-1.db")
        dump = subprocess.check_output([server.programs / "pg_dump", "--inserts", "--no-owner", server.url], text=True)
    shutil.rmtree(scratch)
    # Without its session settings and its schema's name, it loads into any schema.
    statements = re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog.set_config).*\n|\bpublic\.", "", dump)
    (HERE / "in-flight-1.sql").write_text(re.sub(r"\n{3,}", "\n\n", statements).lstrip())
    (HERE / "in-flight-1.json").write_text(json.dumps(facts, indent=2) + "\n")
