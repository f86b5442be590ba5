"""Run workers under faults, and check that nothing was done twice or lost. Exits with 1 if anything was."""

import argparse
import sys
import time
from collections import Counter

from chaos import faults, harness
from chaos.host import RANDOM_MOMENT

_VIOLATIONS_SHOWN = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument(
        "--store",
        default="sqlite",
        help="'sqlite' or 'postgres' for a throwaway store, or the path or URL of a scratch store of your own",
    )
    parser.add_argument("--faults", type=_positive, default=1000, help="how many must hit (default: %(default)s)")
    parser.add_argument("--workers", type=_positive, default=6, help="how many at a time (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    began = time.monotonic()
    with harness.target(options.store, options.faults) as (url, outside):
        report = harness.run(url, options.faults, options.seed, prefixes=[()] * options.workers, outside=outside)
    _show(report, time.monotonic() - began)
    return 1 if report.violations else 0


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _show(report: harness.Report, seconds: float) -> None:
    _table(f"{report.hits.total()} faults hit in {seconds:.0f} s", report.hits)
    reached = sum(point in report.points for point in faults.POINTS)
    print(f"Signals hit {reached} of {len(faults.POINTS)} points, and {report.points[RANDOM_MOMENT]} random moments")
    _table("Besides", report.seen)
    _table("Runs", Counter(report.account.runs.values()))
    _table("Effects", Counter(effect.status for effect in report.account.effects.values()))
    print(f"{len(report.ledger)} acts in the ledger")
    print(f"{len(report.violations)} violations", *report.violations[:_VIOLATIONS_SHOWN], sep="\n  ")


def _table(title: str, counts: Counter[str]) -> None:
    print(title, *(f"{count:7}  {name}" for name, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    sys.exit(main())
