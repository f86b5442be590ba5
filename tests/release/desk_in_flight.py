"""A worker's desk with a run at every kind of wait. It is in the kept stores from format 2 on."""

import contextlib

import decklog

HOUR, DAY = 3600, 86_400
KEYS = [
    f"{task}:1" for task in ("asleep", "signalled", "listening", "asking", "spending", "resting", "closed", "undone")
]


class AccountClosed(Exception):
    pass


def make_worker(store, bank):
    """`bank(key)` stands for the outside world."""
    worker = decklog.Worker(store.agent("desk"), concurrency=1)

    def pay(run, key, **options):
        return run.effect(key, bank, args={"key": key}, **options)

    @worker.task("daily", cron="0 9 * * *", zone="Europe/Berlin", subjects=["acme"])
    def daily(run):
        pay(run, run.key)

    @worker.task("asleep")
    def asleep(run):
        pay(run, "before the sleep")
        run.sleep("follow-up", 2 * HOUR)
        pay(run, "after the sleep")

    @worker.task("signalled")
    def signalled(run):
        run.sleep("first", 2 * HOUR)
        return run.wait_for("early")

    @worker.task("listening")
    def listening(run):
        return run.wait_for("settled", timeout=DAY)

    @worker.task("asking")
    def asking(run):
        pay(run, "approved", approval=True)

    @worker.task("spending")
    def spending(run):
        pay(run, "within the limit", spends={"refunds": 70})
        pay(run, "over the limit", spends={"refunds": 70})

    @worker.task("resting", backoff=(HOUR, HOUR))
    def resting(run):
        pay(run, "declined", safe_errors=[ConnectionRefusedError])

    @worker.task("closed")
    def closed(run):
        with contextlib.suppress(decklog.Rejected):
            pay(run, "rejected", final_errors=[AccountClosed])
        run.sleep("later", 2 * HOUR)

    @worker.task("undone")
    def undone(run):
        pay(run, "charge")
        pay(run, "refund", undoes="charge")
        run.sleep("later", 2 * HOUR)

    return worker


def leave(store):
    def bank(key):
        if error := {"declined": ConnectionRefusedError, "rejected": AccountClosed}.get(key):
            raise error

    acme = store.agent("desk").subject("acme")
    acme.limits.set("refunds", 100, per=2 * HOUR)
    for key in KEYS:
        acme.runs.create(key)
    acme.runs.signal("signalled:1", "early", "kept")
    make_worker(store, bank).run(until_idle=True)
