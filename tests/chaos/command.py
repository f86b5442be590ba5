"""The options and the report that the harness's commands share."""

import argparse
import re
from collections import Counter, defaultdict

from chaos.harness import WORKS
from chaos.host import RANDOM_MOMENT
from chaos.trial import Report

_SHOWN_OF_A_KIND = 3


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--faults", type=positive, default=1000, help="how many must hit (default: %(default)s)")
    parser.add_argument(
        "--work",
        choices=WORKS,
        default="jobs",
        help="jobs in `with` blocks, or a desk that `decklog.Worker` runs (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def conclude(report: Report, seconds: float) -> int:
    """Print the report, and return the exit code."""
    _table(f"{report.hits.total()} faults hit in {seconds:.0f} s", report.hits)
    reached = len(report.points.keys() - {RANDOM_MOMENT})
    print(f"Signals hit {reached} points, and {report.points[RANDOM_MOMENT]} random moments")
    _table("Besides", report.seen)
    print(f"{len(report.ledger.acts)} acts in the ledger")
    if report.account is not None:
        _table("Runs", Counter(run.status for run in report.account.runs.values()))
        _table("Effects", Counter(effect.status for effect in report.account.effects.values()))
        _table("The checker", report.tally)
    print(f"{len(report.violations)} violations", *_some_of_each_kind(report.violations), sep="\n  ")
    return 1 if report.violations else 0


def _some_of_each_kind(violations: list[str]) -> list[str]:
    kinds = defaultdict(list)
    for violation in violations:
        kinds[re.sub(r"\d+", "", violation)].append(violation)
    return [violation for alike in kinds.values() for violation in alike[:_SHOWN_OF_A_KIND]]


def _table(title: str, counts: Counter[str]) -> None:
    print(title, *(f"{count:7}  {name}" for name, count in sorted(counts.items())), sep="\n")
