"""Each comparison. Contestants take turns in short rounds, and a ratio is the median of the rounds' own ratios."""

import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from benchmarks.acting import trials
from benchmarks.acting.contestant import NAMES, Contestant
from benchmarks.acting.crew import Shift
from benchmarks.acting.stores import DATABASES, Stores

ROUNDS = 25
EFFECTS_EACH = {1: 100, 8: 25}  # By the number of workers. This is also the length of a run.
QUEUED_RUNS = 100
WARM_UP = 10
SLOW_SYNC_MS = 5
SYNCED_EFFECTS = 1000
RESTARTS = 3
TRIALS_PER_DATABASE = 2
YOUNG, OLD = 1000, 100_000


def speed(contestants: Sequence[Contestant], stores: Stores) -> None:
    for database in DATABASES:
        for workers, effects in EFFECTS_EACH.items():
            with _crews(contestants, stores, database, workers):
                shifts = _take_turns(contestants, effects, ROUNDS)
            _compare(f"Effects a second, {database}, {workers} at work", shifts, lambda shift: shift.rate, ".0f")
            if workers == 1:
                _compare(f"Client CPU per effect, {database}, ms", shifts, lambda shift: shift.cpu_ms, ".2f")


def queues(contestants: Sequence[Contestant], stores: Stores) -> None:
    queueing = [each for each in contestants if each.name != "LangGraph"]  # It has no queue.
    for database in DATABASES:
        with _crews(queueing, stores, database, 1, "drain"):
            shifts = _take_turns(queueing, QUEUED_RUNS, ROUNDS, "drain")
        _compare(f"Runs of one effect, queued and drained, a second, {database}", shifts, lambda each: each.rate, ".0f")
        _compare(f"Client CPU per run, {database}, ms", shifts, lambda shift: shift.cpu_ms, ".2f")


def syncs(contestants: Sequence[Contestant], stores: Stores) -> None:
    def log_syncs(contestant: Contestant, effects: int) -> int:
        store, before = stores.new("PostgreSQL"), stores.log_syncs()
        contestant.ask("hire", store, 1)
        contestant.ask("work", effects)
        contestant.ask("dismiss")
        return stores.log_syncs() - before

    # The difference between a long and a short run leaves out the making of the tables.
    counts = [
        [(log_syncs(each, 2 * SYNCED_EFFECTS) - log_syncs(each, SYNCED_EFFECTS)) / SYNCED_EFFECTS]
        for each in contestants
    ]
    _compare("Disk syncs per effect, PostgreSQL", counts, float, ".3f")
    if not shutil.which("strace"):
        print("Disk syncs on SQLite were not measured: install strace.")
        return
    counts = []
    with _traced(stores) as traced, _crews(traced, stores, "SQLite", 1):
        for contestant in traced:
            before = _syncs_so_far(stores, contestant.name)
            contestant.ask("work", SYNCED_EFFECTS)
            counts.append([(_syncs_so_far(stores, contestant.name) - before) / SYNCED_EFFECTS])
    _compare("Disk syncs per effect, SQLite", counts, float, ".3f")
    with _traced(stores, f"--inject=fsync,fdatasync:delay_exit={SLOW_SYNC_MS * 1000}") as slowed:
        for workers, effects in [(1, 50), (8, 10)]:
            with _crews(slowed, stores, "SQLite", workers):
                shifts = _take_turns(slowed, effects, 3)
            title = f"Effects a second, SQLite, {workers} at work, syncs {SLOW_SYNC_MS} ms slower"
            _compare(title, shifts, lambda shift: shift.rate, ".0f")


def restart(contestants: Sequence[Contestant], stores: Stores) -> None:
    for database in DATABASES:
        rounds = [[each.ask("hold", None, [stores.new(database)])[0] for each in contestants] for _ in range(RESTARTS)]
        outcomes = list(zip(*rounds, strict=True))
        _compare(f"Restart to the next effect, {database}, ms", outcomes, lambda outcome: 1000 * outcome.delay, ".0f")


def faults(contestants: Sequence[Contestant], stores: Stores) -> None:
    def tally(contestant: Contestant, fault: str) -> str:
        fresh = [stores.new(database) for database in DATABASES for _ in range(TRIALS_PER_DATABASE)]
        seen = Counter(f"paid {each.paid}, {each.ending}" for each in contestant.ask("hold", fault, fresh))
        return "; ".join(f"{outcome} ({count} of {len(fresh)})" for outcome, count in seen.most_common())

    with ThreadPoolExecutor() as threads:
        for fault in trials.FAULTS:
            tallies = threads.map(tally, contestants, [fault] * len(contestants))
            print(fault, *(f"{name:12}{seen}" for name, seen in zip(NAMES, tallies, strict=True)), sep="\n    ")


@contextmanager
def growth(stores: Stores) -> Iterator[None]:
    """Age a worker and its store on each database during the block, then set each against a new one."""
    with ExitStack() as stack:
        veterans = {database: stack.enter_context(Contestant("decklog")) for database in DATABASES}
        with ThreadPoolExecutor() as threads:
            ageing = []
            for database, veteran in veterans.items():
                veteran.ask("hire", stores.new(database), 1)
                ageing.append(threads.submit(veteran.ask, "work", OLD))
            yield
            for aged in ageing:
                aged.result()
        stores.settle()
        for database, veteran in veterans.items():
            with Contestant("decklog") as novice:
                novice.ask("hire", stores.new(database), 1)
                old, young = _take_turns([veteran, novice], YOUNG // 20, 20)
            print(
                f"decklog after {OLD:,} effects against its first {YOUNG:,}, {database}:\n"
                f"    time {ratio(old, young, lambda shift: shift.ms)}, "
                f"CPU {ratio(old, young, lambda shift: shift.cpu_ms)}, "
                f"peak memory {old[-1].peak_memory / young[-1].peak_memory:.2f}"
            )


@contextmanager
def _crews(
    contestants: Sequence[Contestant], stores: Stores, database: str, workers: int, how: str = "run"
) -> Iterator[None]:
    for contestant in contestants:
        contestant.ask("hire", stores.new(database), workers)
        contestant.ask("work", WARM_UP, how)
    stores.settle()
    yield
    for contestant in contestants:
        contestant.ask("dismiss")


@contextmanager
def _traced(stores: Stores, *options: str) -> Iterator[list[Contestant]]:
    strace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=fsync,fdatasync", *options]
    with ExitStack() as stack:
        yield [stack.enter_context(Contestant(name, [*strace, f"--output={stores.folder}/{name}"])) for name in NAMES]


def _syncs_so_far(stores: Stores, name: str) -> int:
    return len(re.findall(r"sync\(", Path(stores.folder, name).read_text()))


def _take_turns(contestants: Sequence[Contestant], effects: int, rounds: int, how: str = "run") -> list[list[Shift]]:
    shifts: dict[Contestant, list[Shift]] = {contestant: [] for contestant in contestants}
    for number in range(rounds):
        first = number % len(contestants)
        for contestant in [*contestants[first:], *contestants[:first]]:
            shifts[contestant].append(contestant.ask("work", effects, how))
    return list(shifts.values())


def ratio(ours: Sequence, theirs: Sequence, figure: Callable[..., float]) -> str:
    ratios = [figure(one) / figure(other) for one, other in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.3g} ({min(ratios):.3g} to {max(ratios):.3g})"


def _compare(title: str, results: Sequence[Sequence], figure: Callable[..., float], style: str) -> None:
    medians = [f"{name} {median(map(figure, rounds)):{style}}" for name, rounds in zip(NAMES, results, strict=False)]
    print(f"{title}:\n    {', '.join(medians)}; decklog / DBOS {ratio(results[0], results[1], figure)}")
