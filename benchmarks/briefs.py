"""What a brief costs: its growth over a year, its time among 100,000 memories, and the check of a tracked folder.

Run: python -m benchmarks.briefs [growth] [memories] [folder]
"""

import itertools
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import decklog
from decklog._memory import recall, slots
from decklog._memory.memories import TABLE
from decklog._search import index
from decklog._storage.database import Transaction

DAY = 86_400
MEMORIES, EMBEDDED, FILES, ROUNDS = 100_000, 2000, 10_000, 41
TASK = "triage today's tickets about invoices and refunds"
THINGS = "invoice refund parcel password licence contract server backup laptop meeting report warranty".split()
FAULTS = ["was late", "was sent twice", "needs approval", "went missing", "has expired", "was disputed", "is overdue"]
PLACES = "Oslo Lima Accra Perth Kyoto Quito Delhi Porto Cairo Turin".split()
# About the length of a Python project's, since the cost of a rule library grows with the rules.
IGNORED = ["__pycache__/", "*.py[cod]", *(f"*.ext{n}" for n in range(40)), *(f"out{n}/" for n in range(40))]
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def fact(dice: random.Random) -> str:
    return f"The {dice.choice(THINGS)} for {dice.choice(PLACES)} {dice.choice(FAULTS)}"


def cpu_seconds() -> float:
    """Of this process and of those that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def compare(sides: dict[str, Callable[[], object]]) -> None:
    """The sides take turns, so that a busy spell slows them alike. The last is the one to compare with."""
    costs: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name, side in sides.items():
            began = cpu_seconds()
            side()
            costs[name].append(cpu_seconds() - began)
    *_, peer = costs.values()
    for name, rounds in costs.items():
        ratio = median(ours / theirs for ours, theirs in zip(rounds, peer, strict=True))
        print(f"  {name:24}{median(rounds) * 1000:8.1f} ms of CPU, ratio {ratio:.2f}")


def growth(folder: Path) -> None:
    """Each day a run keeps two facts, replaces one, writes notes, acts three times and leaves a summary."""
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    dice, now, sizes = random.Random(0), time.time(), []
    with decklog.open(folder / "year.db", clock=lambda: now) as store:
        scope = store.agent("triage")
        for thing in THINGS[:5]:
            scope.memory.remember(f"Send any question about a {thing} to its own queue", kind="rule")
        for day in range(366):
            with scope.run(f"day-{day}") as run:
                scope.state.observe("queue", partial(dice.randrange, 100), max_age=3600)
                sizes.append(len(tokenizer.encode(run.brief(TASK, needs=["queue"]).text)))
                run.step("fetch", list)
                for ticket in range(3):
                    run.effect(f"reply:{day}:{ticket}", dict)
                    run.note(f"{fact(dice)} (ticket {day}-{ticket})", keep=ticket > 0)
                scope.memory.remember(f"{dice.choice(PLACES)} is on call", key="on-call")
                scope.memory.remember(fact(dice), kind="mention", source="customer")
            now += DAY
    print(f"Tokens after 7 runs: {sizes[7]}; after 365: {sizes[365]}; ratio {sizes[365] / sizes[7]:.2f}")


def memories(folder: Path) -> None:
    """The store is filled here and measured in a new process, whose peak memory is then the brief's own."""
    for step in ("fill", "measure"):
        code = f"from benchmarks.briefs import {step}; {step}({str(folder / 'large.db')!r})"
        subprocess.run([sys.executable, "-c", code], check=True)


def fill(path: str, memories: int = MEMORIES) -> None:
    """Rows go straight into a new store, with one real vector for each wording, or it would take an hour."""
    dice = random.Random(0)
    wordings = sorted({fact(dice) for _ in range(EMBEDDED)})
    with decklog.open(path) as store:
        scope, core = store.agent("triage"), store._core
        embedded = core.search.embed(recall.CORPUS, wordings)
        assert embedded is not None, "This needs the default model."

        def remember(tx: Transaction, first: int) -> None:
            entries = {}
            for number in range(first, first + 1000):
                place = dice.randrange(len(wordings))
                said = slots.NewMemory(f"{wordings[place]} (case {number})", "fact", f"k{number}")
                memory = slots.build_row(tx, scope._address, said)
                TABLE.save(tx, memory)
                entries[number + 1] = index.build_entry(recall._document(memory), embedded.vectors[place])
            index.add(tx, recall.CORPUS, scope._address, entries, embedded.signature)

        for first in range(0, memories, 1000):
            core.database.write(partial(remember, first=first), synced=False)
        for thing in THINGS:
            scope.memory.remember(f"Send any question about a {thing} to its own queue", kind="rule")
        with scope.run("yesterday"):
            pass


def measure(path: str) -> None:
    tasks = [f"find out why the {thing} for {place} was late" for thing in THINGS for place in PLACES]

    def asking(call: Callable[[str], object], first: int) -> Callable[[], object]:
        turn = itertools.cycle(tasks[first:] + tasks[:first])
        return lambda: call(next(turn))

    with decklog.open(path) as store, store.agent("triage").run("today") as run:
        scope = store.agent("triage")
        assert "case" in run.brief(TASK).text
        print(f"Among {MEMORIES:,} memories:")
        needing = partial(run.brief, needs=["k7", "k70000"])
        calls = {
            "run.brief, with needs": needing,
            "run.brief": run.brief,
            "scope.brief": scope.brief,
            "memory.recall": scope.memory.recall,
        }
        compare({name: asking(call, place * len(tasks) // 4) for place, (name, call) in enumerate(calls.items())})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * BYTES_PER_RSS_UNIT
    print(f"  peak memory, with the model: {peak / 1e6:.0f} MB")


def folder(parent: Path) -> None:
    root, dice = parent / "repository", random.Random(0)
    for number in range(FILES):
        path = root / f"package{number % 20}" / f"module{number % 500}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dice.randbytes(2000))
    (root / ".gitignore").write_text("\n".join(IGNORED))
    time.sleep(2)  # Git reads a file again for as long as it is as new as the index.
    git = ["git", "-C", root, "-c", "user.name=n", "-c", "user.email=n@example.com", "-c", "gc.auto=0"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add files"]):
        subprocess.run([*git, *words], check=True)
    with decklog.open(parent / "folder.db") as store, store.agent("coder").run("today") as run:
        began = cpu_seconds()
        run.track(root)
        print(f"An unchanged folder of {FILES:,} files, first tracked in {cpu_seconds() - began:.2f} s of CPU:")
        assert run.brief(TASK).complete
        status = partial(subprocess.run, [*git, "status", "--porcelain"], check=True)
        compare({"run.brief": partial(run.brief, TASK), "git status": status})


def main(chosen: Sequence[str]) -> None:
    parts = {part.__name__: part for part in (growth, memories, folder)}
    for name in chosen or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1:])
