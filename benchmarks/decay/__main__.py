"""Play workloads that decay against decklog, mem0, a LangGraph store and a log, or against an adapter of your own."""

import argparse
import json
import logging
import pkgutil
import subprocess
import sys
from collections import Counter

from benchmarks import memory_peers, peers
from benchmarks.decay import faults, healthy
from benchmarks.decay.play import play, scenarios, share

SYSTEMS = {
    "decklog": "ours:Decklog",
    "mem0": "mem0_store:Mem0",
    "mem0+checks": "mem0_store:CheckedMem0",
    "LangGraph": "langgraph_store:LangGraph",
    "LangGraph+checks": "langgraph_store:CheckedLangGraph",
    "log": "log:LastLines",
}
KINDS = "missing stale changed interrupted unknown_effect unfinished conflict omitted degraded".split()
ROWS = {
    "Faults reported by the next brief": "fault/",
    **{f"  {kind}": f"fault/{kind}" for kind in KINDS},
    "Reported, or traceable in the text": "reported or traceable",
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


def played(system: str, options: argparse.Namespace) -> Counter[str]:
    """In a process of its own, since a peer has another environment and has its clock set."""
    adapter = f"benchmarks.decay.systems.{SYSTEMS[system]}" if system in SYSTEMS else system
    python = peers.python(memory_peers.REQUIREMENTS) if system in SYSTEMS and "_store:" in adapter else sys.executable
    sizes = ["--seeds", str(options.seeds), "--days", str(options.days)]
    command = [python, "-m", "benchmarks.decay", "--counts", *sizes, adapter]
    return Counter(json.loads(subprocess.check_output(command, env=peers.environment()).splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decay", description=__doc__)
    parser.add_argument("systems", nargs="*", default=[*SYSTEMS], help=f"{', '.join(SYSTEMS)}, or module:Class")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--days", type=int, default=70)
    parser.add_argument("--details", action="store_true", help="add a row for each kind of day")
    parser.add_argument("--counts", action="store_true", help="play each module:Class here, and print JSON")
    options = parser.parse_args()
    if options.counts:
        logging.disable(logging.WARNING)  # The faults are meant.
        for adapter in map(pkgutil.resolve_name, options.systems):
            print(json.dumps(sum((play(adapter, seed, options.days) for seed in range(options.seeds)), Counter())))
        return
    results = {system: played(system, options) for system in options.systems}
    rows = {**ROWS, **DETAILS} if options.details else ROWS
    width = max(map(len, rows))
    print(" " * width + "".join(f"{system:>18}" for system in results))
    for title, prefix in rows.items():
        cells = ("{} of {}".format(*share(counts, prefix)) for counts in results.values())
        print(title.ljust(width) + "".join(f"{cell:>18}" for cell in cells))


if __name__ == "__main__":
    main()
