"""The chaos run with workers on separate hosts, through partitions. Needs Linux and root. Exits with 1 on a violation.

The database is reached directly, behind PgBouncer in transaction mode, or across failovers to a synchronous standby.
With lossy-failover the standby is asynchronous: that is outside the guarantees, and shows that the checker can fail.

Three hosts run two workers each. It needs iproute2 and nftables, and for that layout pgbouncer. A partition cuts one
host off from the database, or from the service too, in one direction or both. A brief one lasts 0.2 to 2 seconds,
against a lease of 0.15, and a long one about 20, past the time-outs of both decklog and the server. In a failover,
replication is cut, the primary goes on for a second and crashes, the standby is promoted, and the old primary is
rebuilt as its standby.

Only the host on which a worker died can tell that it is dead, so each host takes part in finishing the work.
"""

import argparse
import shutil
import sys
import time

from chaos import command, harness, network, servers

_HOSTS = 3
_WORKERS_PER_HOST = 2
_PROGRAMS = {"ip": "iproute2", "nft": "nftables", "unshare": "util-linux", "nsenter": "util-linux"}

_LAYOUTS = {
    "direct": lambda count, hub: servers.direct(count),
    "pgbouncer": lambda count, hub: servers.pooled(count),
    "failover": lambda count, hub: servers.replicated(count, hub, synchronous=True),
    "lossy-failover": lambda count, hub: servers.replicated(count, hub, synchronous=False),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos.fleet", description=__doc__)
    parser.add_argument("layout", choices=_LAYOUTS)
    parser.add_argument(
        "--no-ctrl-c",
        dest="ctrl_c",
        action="store_false",
        help="raise no KeyboardInterrupt, whose request to cancel a query crashes PgBouncer 1.18",
    )
    options = command.parse(parser)
    needed = _PROGRAMS | ({"pgbouncer": "pgbouncer"} if options.layout == "pgbouncer" else {})
    if missing := sorted({package for program, package in needed.items() if not shutil.which(program)}):
        parser.error(f"install these, and put their programs on the PATH: {', '.join(missing)}")

    began = time.monotonic()
    try:
        with (
            network.private_network(_HOSTS) as fleet,
            _LAYOUTS[options.layout](options.faults, fleet.hub) as (url, outside),
        ):
            report = harness.run(
                url,
                options.faults,
                options.seed,
                work=options.work,
                ctrl_c=options.ctrl_c,
                prefixes=[host.prefix for host in fleet.hosts] * _WORKERS_PER_HOST,
                outside=[*outside, *fleet.partitions(options.faults, options.seed)],
                interface=network.HUB[0],
            )
            report.seen["packet dropped"] = fleet.packets_dropped()
    except network.Unavailable as error:
        parser.error(str(error))
    return command.conclude(report, time.monotonic() - began)


if __name__ == "__main__":
    sys.exit(main())
