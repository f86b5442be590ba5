"""Effects while an import, export, prune or erase of 100,000 rows runs, on both databases.

Each job is the real command in a process of its own. This process meanwhile carries out one effect after another in
another scope, and notes the longest that one took. The first line of each table has no job beside it.

Run: python -m benchmarks.maintenance [ROWS]
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.acting.stores import DATABASES, throwaway

import decklog

BETWEEN_EFFECTS = 0.005
IDLE_SECONDS = 5
CONVERSATION_LENGTH = 100


def fill(url: str, rows: int) -> None:
    """85% messages, and 5% each of effects and their two events."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(5000)]
    with decklog.open(url) as store:
        scope = store.agent("default").subject("large")
        for number in range(rows * 85 // 100 // CONVERSATION_LENGTH):
            texts = [" ".join(chance.choices(words, k=20)) for _ in range(CONVERSATION_LENGTH)]
            scope.history.append(f"talk {number}", [{"speaker": "ana", "text": text} for text in texts])
        for number in range(rows * 5 // 100):
            scope.effect(f"refund:{number}", dict, args={"order": number})


def beside(job: list[str], scope: decklog.Scope) -> str:
    began, waits, failures = time.monotonic(), [], 0
    with subprocess.Popen(job, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            start = time.monotonic()
            try:
                scope.effect(os.urandom(8).hex(), dict)
            except decklog.DecklogError:
                failures += 1
            waits.append(time.monotonic() - start)
            time.sleep(BETWEEN_EFFECTS)
    if process.returncode:
        sys.exit(f"{job} ended with code {process.returncode}")
    median = sorted(waits)[len(waits) // 2]
    return (
        f"{time.monotonic() - began:.1f} s | {len(waits):,} | {failures} | {median * 1000:.0f} ms | "
        f"{max(waits) * 1000:.0f} ms"
    )


def main(rows: int) -> None:
    os.environ["DECKLOG_MODEL"] = "off"
    program = [sys.executable, "-m", "decklog"]
    with throwaway() as stores:
        seed, again = (str(Path(stores.folder, name)) for name in ("seed.jsonl", "again.jsonl"))
        fill(source := stores.new("SQLite"), rows)
        subprocess.run([*program, "export", seed, "--store", source], check=True)
        jobs = {
            "import": ["import", seed],
            "export": ["export", again],
            "prune": ["prune", "--history", "0", "--trail", "0"],
            "import after it": ["import", seed],
            "erase": ["erase", "--subject", "large", "--yes"],
        }
        print("| Database | Job | Took | Effects | Failed | Median | Longest |\n|---|---|---|---|---|---|---|")
        for database in DATABASES:
            with decklog.open(url := stores.new(database)) as store:
                scope = store.agent("busy")
                print(f"| {database} | none | {beside(['sleep', str(IDLE_SECONDS)], scope)} |", flush=True)
                for name, words in jobs.items():
                    print(f"| {database} | {name} | {beside([*program, *words, '--store', url], scope)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
