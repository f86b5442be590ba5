"""How the time of a call grows with what is stored: each case at a size and at ten times that size, on both databases.

A ratio of about 10 is linear, and one near 100 is quadratic. Large stores are made by copying rows that the library
wrote. Batch jobs pause between their writes to let others in; those pauses are left out, since they would hide a
quadratic part.

Run: python -m benchmarks.growth [--scale FACTOR] [CASE ...]
"""

import argparse
import os
import time
from collections.abc import Callable

from benchmarks.acting.stores import DATABASES, throwaway

import decklog
from decklog._erasure import pruning
from decklog._storage import batches

Timed = Callable[[], object]


def multiply(scope: decklog.Scope, table: str, count: int, renamed: str, condition: str = "TRUE") -> None:
    """Make `count` of each row that matches, with a number added to the columns in `renamed`."""
    database = scope._core.database

    def copy(tx) -> None:
        names = [column.name for column in database.columns(tx, table) if column.name != "seq"]
        picked = [f"{name} || n" if name in renamed.split() else name for name in names]
        tx.execute(
            f"INSERT INTO {table} ({', '.join(names)}) WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL "
            f"SELECT n + 1 FROM numbers WHERE n < {count - 1}) SELECT {', '.join(picked)} FROM numbers, {table} "
            f"WHERE {condition}"
        )

    database.write(copy)


def fill_with_runs(scope: decklog.Scope, count: int) -> None:
    with scope.run("daily", reason="the daily round") as run:
        run.note("Half way through the list")
        run.brief("triage the tickets")
        run.effect("mail", dict, reason="a reminder")
    for table, renamed in (("runs", "key"), ("briefs", "run"), ("notes", "run"), ("effects", "key run")):
        multiply(scope, f"decklog_{table}", count, renamed)


def fill_with_messages(scope: decklog.Scope, count: int) -> None:
    scope.history.append("talk", [{"speaker": "ana", "text": f"This is message number {n}"} for n in range(count)])


def contest(scope: decklog.Scope, count: int) -> None:
    scope.memory.remember("The limit is 100", key="limit")
    scope.memory.remember("The limit is higher: ", key="limit", trusted=False)
    multiply(scope, "decklog_memories", count, "id slot text", "trusted = 0")


def erase_memory(scope: decklog.Scope, count: int) -> Timed:
    scope.memory.remember("Never promise a delivery date", kind="rule", key="dates")
    fill_with_runs(scope, count)
    return lambda: scope.memory.erase(key="dates")


def erase_versions(scope: decklog.Scope, count: int) -> Timed:
    for text in ("The queue has this length: ", "The queue is empty"):
        scope.memory.remember(text, key="queue")
    multiply(scope, "decklog_memories", count, "id text", "ended_at IS NOT NULL")
    with scope.run("daily") as run:
        run.summarize("Answered the tickets.")
    multiply(scope, "decklog_memories", count, "id slot text", "kind = 'summary'")
    return lambda: scope.memory.erase(key="queue")


def erase_conversation(scope: decklog.Scope, count: int) -> Timed:
    fill_with_messages(scope, count)
    return lambda: scope.history.erase("talk")


def erase_scope(scope: decklog.Scope, count: int) -> Timed:
    fill_with_runs(scope, count)
    return scope.erase


def prune_history(scope: decklog.Scope, count: int) -> Timed:
    fill_with_messages(scope, count)
    return lambda: pruning.prune(scope._core, scope._address, {"history": 0}, dry_run=False, reason=None)


def prune_runs(scope: decklog.Scope, count: int) -> Timed:
    fill_with_runs(scope, count)
    return lambda: pruning.prune(scope._core, scope._address, {"runs": 0}, dry_run=False, reason=None)


def brief_conflicts(scope: decklog.Scope, count: int) -> Timed:
    contest(scope, count)
    return lambda: scope.brief("what is the limit")


def index_marks(scope: decklog.Scope, count: int) -> Timed:
    text = "a" + "\u0315" * count + "\u0300" * count
    return lambda: scope.history.append("talk", [{"speaker": "ana", "text": text}])


CASES = {
    erase_memory: 5000,
    erase_versions: 500,
    erase_conversation: 4000,
    erase_scope: 3000,
    prune_history: 4000,
    prune_runs: 3000,
    brief_conflicts: 500,
    index_marks: 2000,
}


def seconds(url: str, case: Callable[[decklog.Scope, int], Timed], count: int) -> float:
    with decklog.open(url) as store:
        store.agent("warm").memory.remember("This loads the analyser")
        store.agent("warm").brief("and the search")
        call = case(store.agent("triage").subject("acme"), count)
        if url.startswith("postgres"):  # As autovacuum would have done while such a store grew.
            store._core.database.write(lambda tx: tx.execute("ANALYZE"))
        began = time.perf_counter()
        call()
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(case.__name__ for case in CASES))
    parser.add_argument("--scale", type=float, default=1, help="Multiply every size by this.")
    options = parser.parse_args()
    if unknown := set(options.cases) - {case.__name__ for case in CASES}:
        parser.error(f"There is no case called {', '.join(sorted(unknown))}.")
    os.environ["DECKLOG_MODEL"] = "off"
    batches._PAUSE = 0
    print("| Case | Database | Size | At that size | At ten times | Ratio |\n|---|---|---|---|---|---|")
    with throwaway() as stores:
        for case, size in CASES.items():
            count = round(size * options.scale)
            for database in DATABASES if case.__name__ in (options.cases or [case.__name__]) else ():
                small, large = (seconds(stores.new(database), case, each) for each in (count, 10 * count))
                figures = f"{small:.3f} s | {large:.3f} s | {large / small:.1f}"
                print(f"| {case.__name__} | {database} | {count:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
