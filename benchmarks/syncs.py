"""Disk syncs per effect on SQLite, beside plain commits with the same durability. Needs strace.

Each figure is the difference between a long and a short run, so creating and closing the store cancel out.

Run: python -m benchmarks.syncs
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

SHORT, LONG = 100, 2100

PLAIN_COMMITS = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (key PRIMARY KEY, status)")
for key in range(int(sys.argv[2])):
    db.execute("INSERT INTO t VALUES (?, 'started')", [key])
    db.execute("UPDATE t SET status = 'done' WHERE key = ?", [key])
"""
EFFECTS = """
import decklog, sys
scope = decklog.open(sys.argv[1]).agent("bench")
for order in range(int(sys.argv[2])):
    scope.effect(f"refund:{order}", dict, args={"order": order})
"""
EFFECTS_IN_A_RUN = """
import decklog, sys
with decklog.open(sys.argv[1]).agent("bench").run("today") as run:
    for order in range(int(sys.argv[2])):
        run.effect(f"refund:{order}", dict, args={"order": order})
"""


def count_syncs(program: str, effects: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace")
        strace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=fsync,fdatasync", f"--output={trace}"]
        subprocess.run([*strace, sys.executable, "-c", program, f"{folder}/bench.db", str(effects)], check=True)
        return len(re.findall(r"sync\(", trace.read_text()))


def syncs_per_effect(program: str) -> float:
    return (count_syncs(program, LONG) - count_syncs(program, SHORT)) / (LONG - SHORT)


def main() -> None:
    baseline = syncs_per_effect(PLAIN_COMMITS)
    print(f"{'sqlite3, intent and outcome':30}{baseline:6.3f} syncs per effect")
    for name, program in [("scope.effect", EFFECTS), ("run.effect", EFFECTS_IN_A_RUN)]:
        syncs = syncs_per_effect(program)
        print(f"{name:30}{syncs:6.3f} syncs per effect, {syncs / baseline:.2f} times the baseline")


if __name__ == "__main__":
    main()
