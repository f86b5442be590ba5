"""Compare decklog with DBOS and LangGraph. With no part named, every part is run."""

import argparse
import os
import platform
import sqlite3
import time
from contextlib import ExitStack, nullcontext

from benchmarks.acting import measures, stores, worker
from benchmarks.acting.contestant import NAMES, Contestant

TIMED = {"speed": measures.speed, "queues": measures.queues, "syncs": measures.syncs, "restart": measures.restart}
ALONE = {"waking": worker.waking, "sleepers": worker.sleepers}
PARTS = [*TIMED, *ALONE, "faults", "growth"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.acting", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parts = parser.parse_args().only
    began = time.monotonic()
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}")
    with ExitStack() as stack:
        made = stack.enter_context(stores.throwaway())
        contestants = [stack.enter_context(Contestant(name)) for name in NAMES]
        for part, measure in TIMED.items():
            if part in parts:
                measure(contestants, made)
        for part, measure_alone in ALONE.items():
            if part in parts:
                measure_alone(made)
        with measures.growth(made) if "growth" in parts else nullcontext():
            if "faults" in parts:  # Nothing in them is timed, so they can share the machine with the ageing.
                measures.faults(contestants, made)
    print(f"Took {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
