"""Run workers under faults, and check that nothing was done twice or lost. Exits with 1 if anything was.

Run: PYTHONPATH=tests python -m chaos. The seed fixes the choice of faults but not the system's scheduling, so no two
runs are alike. --store may be a scratch store of your own: the harness adds agents to it, but does not restore it, stop
its server or drop its connections. The desk makes a tick each second, so on an overloaded machine its run may never
end.
"""

import argparse
import sys
import time

from chaos import command, harness
from chaos.life import Life


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument(
        "--store",
        default="sqlite",
        help="'sqlite' or 'postgres' for a throwaway store, or the path or URL of a scratch store of your own",
    )
    parser.add_argument("--workers", type=command.positive, default=6, help="how many at a time (default: %(default)s)")
    parser.add_argument(
        "--patience",
        type=command.positive,
        default=Life.patience,
        help="the seconds on one job after which a worker has hung (default: %(default)s)",
    )
    parser.add_argument(
        "--grace",
        type=command.positive,
        default=Life.grace,
        help="the seconds in which an interrupted worker must let go of its runs' effects (default: %(default)s)",
    )
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first violation")
    options = command.parse(parser)

    began = time.monotonic()
    with harness.target(options.store, options.faults) as (url, outside, backups):
        prefixes = [()] * options.workers
        report = harness.run(
            url,
            options.faults,
            options.seed,
            work=options.work,
            prefixes=prefixes,
            outside=outside,
            backups=backups,
            patience=options.patience,
            grace=options.grace,
            fail_fast=options.fail_fast,
        )
    return command.conclude(report, time.monotonic() - began)


if __name__ == "__main__":
    sys.exit(main())
