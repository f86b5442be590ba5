"""The console's pages at 100,000 runs and 1,000 customers, beside a small store and a plain query, on both databases.

Each customer has 100 runs over 100 days, with their steps, effects and events, a limit, 6 rules and 20 facts. One
customer is written through the library, and SQL copies its rows to the others, interleaved among 50 of them at a
time. The small store has 10 such customers. Both then get the same trouble: approvals, unknown effects, given-up runs,
contested memories and a queue under a limit.

A real server runs in this process, with the default model unless DECKLOG_MODEL says otherwise. Each page is loaded once
to warm up, and then in rounds that go through both stores in turn. A time is the median from sending the request to
having the whole page. The baseline is the plainest query that an overview needs, a count of the large store's runs by
status, with no server and no page. CPU time is that of this process, so it leaves out PostgreSQL's own.
The inbox and the review compare the rules of some more customers at each load, so the large store's times include that.

Run: python -m benchmarks.console [--customers N] [--rounds N] [--database NAME] [PAGE ...]
"""

import argparse
import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks import peers
from benchmarks.acting.stores import DATABASES, throwaway

import decklog
from decklog._server.console.display import link
from decklog._storage import Address, scopes
from decklog.testing import Clock

sys.path.append(str(peers.ROOT / "tests"))
from support import served

SMALL, RUNS, TROUBLES, AT_ONCE, DAY = 10, 100, 30, 50, 86_400
RULES = (
    "Refunds go back to the card that paid",
    "Never promise a delivery date",
    "Write to the accounts team in German",
    "Escalate a broken pump to field service",
    "Invoices carry the purchase order number",
    "Do not call before ten in the morning",
)
FACTS = [
    f"{thing} {state}"
    for thing, state in zip(
        "Dana Omar Ines Kofi Mira Tomas Amara Dev Yuki Lars Noor Pia Raul Sana Theo Uma Vik Wen Xia Zoe".split(),
        "signs contracts,runs the warehouse,is on leave,handles customs,prefers email,moved to Porto,leads design,"
        "owns billing,audits suppliers,drives the van,keeps the keys,books travel,tests samples,trains newcomers,"
        "fixes printers,orders steel,answers phones,plans shifts,writes manuals,chairs meetings".split(","),
        strict=True,
    )
]
_COPIED = "runs leases steps effects events timers limits spending memories indexes entries".split()
_NEW_DOC = (
    "(SELECT seq FROM decklog_memories own WHERE own.scope = s.scope "
    "AND own.id = (SELECT id FROM decklog_memories WHERE seq = t.doc))"
)


def pages(today: str) -> dict[str, str]:
    one = Address("desk", name(7))
    return {
        "overview": link("overview"),
        "overview of an agent": link("overview", agent="desk"),
        "inbox": link(),
        "runs": link("runs"),
        "runs that wait": link("runs", status="waiting"),
        "runs by part of a name": link("runs", subject="MER-000", part=1),
        "runs of a day": link("runs", since=today, until=today),
        "a run": link("run", one, key="refund:50"),
        "effects": link("effects"),
        "effects of a customer": link("effects", one, since="last week"),
        "undone effects": link("effects", status="undone"),
        "an effect": link("effect", one, key="refund:50"),
        "schedules": link("schedules"),
        "limits": link("limits"),
        "memories": link("memories"),
        "a customer's memories": link("subject", one),
        "promises": link("promises"),
        "review": link("review"),
        "audit": link("audit"),
    }


def name(number: int) -> str:
    return f"customer-{number:04}"


def fill(store: decklog.Store, clock: Clock, customers: int) -> None:
    desk = store.agent("desk")
    worker = decklog.Worker(desk)
    worker.task("digest", cron="0 7 * * *")(lambda run: None)
    _write_one_customer(desk.subject(name(0)), clock)
    worker.run(until_idle=True)
    database = store._core.database
    for first in range(1, customers, AT_ONCE):
        database.write(partial(_copy_it, database=database, numbers=range(first, customers)[:AT_ONCE]), synced=False)
    _add_trouble(desk, customers)
    if "://" in database.location:  # As autovacuum would have done while such a store grew.
        for table in ("scopes", *_COPIED):
            database.write(lambda tx, table=table: tx.execute(f"ANALYZE decklog_{table}"))


def _write_one_customer(customer: decklog.Scope, clock: Clock) -> None:
    customer.limits.set("refunds", 50_000, per=DAY)
    for number in range(RUNS - 1):
        clock.advance(DAY)
        with customer.run(f"refund:{number}") as run:
            run.step("look-up", lambda: {"status": "damaged"})
            args = {"order": number, "amount": 1250, "currency": "EUR"}
            run.effect(f"refund:{number}", lambda **sent: "R-1002", args=args, spends={"refunds": 1250})
    with contextlib.suppress(decklog.Waiting), customer.run("return:1") as run:
        run.wait_for("parcel", timeout=14 * DAY)
    for rule in RULES:
        customer.memory.remember(rule, kind="rule")
    for fact in FACTS:
        customer.memory.remember(fact)
    customer.memory.recall("refunds")  # This embeds them.


def _copy_it(tx, database, numbers: range) -> None:
    for number in numbers:
        scopes.register(tx, Address("desk", name(number)))
    for table in (f"decklog_{each}" for each in _COPIED):
        columns = [column.name for column in database.columns(tx, table)]
        names = [column for column in columns if column != "seq"]
        picked = [{"scope": "s.scope", "doc": _NEW_DOC}.get(column, f"t.{column}") for column in names]
        tx.execute(
            f"INSERT INTO {table} ({', '.join(names)}) SELECT {', '.join(picked)} FROM {table} t, decklog_scopes s "
            f"WHERE t.scope = ? AND s.subject >= ? {'ORDER BY t.seq' * ('seq' in columns)}",
            *(Address("desk", name(0)).id, name(numbers[0])),
        )


def _add_trouble(desk: decklog.Scope, customers: int) -> None:
    desk.limits.set("goodwill", 100, per=DAY)
    for number in range(TROUBLES):
        customer = desk.subject(name(number * 37 % customers))
        with contextlib.suppress(decklog.ApprovalPending):
            customer.effects.begin(f"transfer:{number}", args={"amount": 12_400}, approval=True)
        customer.effects.finish(customer.effects.begin(f"payout:{number}").ticket, outcome="unknown", error="Timeout")
        customer.memory.remember("Refunds go to account 4402", key=f"account-{number}")
        customer.memory.remember("Refunds go to account 9917", key=f"account-{number}", trusted=False)
        for task in ("onboard", "voucher"):
            customer.runs.create(f"{task}:{number}")
        with contextlib.suppress(KeyError), customer.runs.next(prefix=f"onboard:{number}", max_attempts=1):
            raise KeyError("vat_number")
        with contextlib.suppress(decklog.OverLimit), customer.run(f"voucher:{number}") as run:
            run.effect(f"voucher:{number}", dict, spends={"goodwill": 60})


@contextlib.contextmanager
def serving(url: str, customers: int) -> Iterator[tuple[decklog.Store, Callable[[str], object]]]:
    clock = Clock(time.time() // DAY * DAY - (RUNS - 1.5) * DAY)  # It ends today, at noon.
    with decklog.open(url, clock=clock) as store:
        fill(store, clock, customers)
        with served.in_thread(store) as server, served.client(server, served.token(store, "ann", "operator")) as http:
            yield store, lambda page: http.get(page).raise_for_status()


def milliseconds(calls: list[Callable[[], object]], rounds: int) -> list[tuple[float, float]]:
    """Return the median wall and CPU time of each call. They take turns, and the first round is not counted."""
    taken: list[list[tuple[float, float]]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, times in zip(calls, taken, strict=True):
            wall, cpu = time.perf_counter(), time.process_time()
            call()
            times.append((1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)))
    return [(median(wall for wall, _ in times[1:]), median(cpu for _, cpu in times[1:])) for times in taken]


def main() -> None:
    urls = pages(time.strftime("%Y-%m-%d", time.gmtime()))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="*", metavar="PAGE", help=", ".join(urls))
    parser.add_argument("--customers", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--database", choices=DATABASES)
    options = parser.parse_args()
    if unknown := set(options.pages) - set(urls):
        parser.error(f"There is no page called {', '.join(sorted(unknown))}.")
    logging.getLogger("decklog").setLevel(logging.ERROR)  # The trouble raises alerts.
    with throwaway() as stores:
        for database in [options.database] if options.database else DATABASES:
            began = time.perf_counter()
            with (
                serving(stores.new(database), SMALL) as (_, load_small),
                serving(stores.new(database), options.customers) as (store, load_large),
            ):
                read = store._core.database.read
                count = partial(read, lambda tx: tx.all("SELECT status, COUNT(*) FROM decklog_runs GROUP BY status"))
                runs = sum(number for _, number in count())
                print(f"\n{database}: {runs:,} runs, filled in {time.perf_counter() - began:.0f} s\n")
                print("| Page | Small | Large | Its CPU | Large / small | Baseline | Large / baseline |")
                print("|---" * 7 + "|")
                for page in options.pages or urls:
                    calls = [partial(load_small, urls[page]), partial(load_large, urls[page]), count]
                    (small, _), (large, cpu), (plain, _) = milliseconds(calls, options.rounds)
                    figures = f"{small:.0f} ms | {large:.0f} ms | {cpu:.0f} ms | {large / small:.1f}"
                    print(f"| {page} | {figures} | {plain:.0f} ms | {large / plain:.1f} |", flush=True)


if __name__ == "__main__":
    main()
