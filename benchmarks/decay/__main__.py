"""Play workloads that decay, and count the faults that decklog's briefs report and the gaps that are false."""

import argparse
import logging
from collections import Counter

from benchmarks.decay import faults, healthy
from benchmarks.decay.ours import Decklog
from benchmarks.decay.play import play, scenarios, share

KINDS = "missing stale changed interrupted unknown_effect unfinished conflict omitted degraded".split()
ROWS = {
    "Faults reported by the next brief": "fault/",
    **{f"  {kind}": f"fault/{kind}" for kind in KINDS},
    "Faulty briefs with a false gap too": "extra gap",
    "Healthy briefs with a false gap": "false gap/",
    "Healthy briefs with all rules and needs": "whole",
    "Briefs with a replaced value as current": "shown/replaced",
    "Briefs with an expired value as current": "shown/expired",
    "Briefs with another customer's value": "shown/foreign",
    "Briefs with an old value, marked so": "shown/marked",
    "Briefs with a mention from 60 days ago": "old mention shown",
    "Such mentions found by name": "old mention found by name",
    "Such mentions found in other words": "old mention found in other words",
}
DETAILS = {
    **{f"Reported: {each.__name__}": f"fault/{each.__name__}:" for each in scenarios(faults)},
    **{f"False gap: {each.__name__}": f"false gap/{each.__name__}:" for each in scenarios(healthy)},
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decay", description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--days", type=int, default=70)
    parser.add_argument("--details", action="store_true", help="add a row for each kind of day")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # The faults are meant.
    counts = sum((play(Decklog, seed, options.days) for seed in range(options.seeds)), Counter[str]())
    rows = {**ROWS, **DETAILS} if options.details else ROWS
    for title, prefix in rows.items():
        print(title.ljust(max(map(len, rows))), "{:>4} of {}".format(*share(counts, prefix)))


if __name__ == "__main__":
    main()
