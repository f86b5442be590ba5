"""What a short-lived process pays: the time and peak memory of `import decklog` and `decklog exec`.

Run: python -m benchmarks.startup
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import peers

ROUNDS = 21
REPLAY, PEER = "decklog exec, finished key", "import dbos"
LIST_IMPORTS = "import sys; before = set(sys.modules); import decklog; print(*set(sys.modules) - before)"

# A child's peak starts at its parent's size, so the parent is the smallest Python there is and not this script.
LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    ms: float
    cpu_ms: float
    peak_mb: float


def measure(command: list[str]) -> Cost:
    cached = {name: value for name, value in peers.environment().items() if name != "PYTHONDONTWRITEBYTECODE"}
    output = subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, *command], env=cached, text=True)
    seconds, cpu_seconds, peak = output.split()[-3:]
    return Cost(float(seconds) * 1000, float(cpu_seconds) * 1000, int(peak) * BYTES_PER_RSS_UNIT / 1e6)


def commands(store: str, key: str) -> dict[str, list[str]]:
    decklog = str(Path(sys.executable).with_name("decklog"))
    once = [decklog, "exec", "--store", store, "--key", key, "--", "true"]
    return {
        "python -c pass": [sys.executable, "-c", "pass"],
        "import decklog": [sys.executable, "-c", "import decklog"],
        "decklog exec, new key": once,
        REPLAY: once,
        PEER: [str(peers.python()), "-c", "import dbos"],
    }


def report_costs() -> None:
    costs: dict[str, list[Cost]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for number in range(ROUNDS):  # The commands take turns, so that a busy spell slows them all alike.
            for name, command in commands(f"{folder}/bench.db", f"job:{number}").items():
                costs.setdefault(name, []).append(measure(command))
    for name, rounds in costs.items():
        ms, cpu_ms = median(cost.ms for cost in rounds), median(cost.cpu_ms for cost in rounds)
        print(f"{name:28}{ms:6.0f} ms{cpu_ms:6.0f} ms of CPU{max(cost.peak_mb for cost in rounds):7.1f} MB at peak")
    pairs = list(zip(costs[REPLAY], costs[PEER], strict=True))
    print(
        f"{REPLAY} / {PEER}: time {median(ours.ms / theirs.ms for ours, theirs in pairs):.3f}, "
        f"CPU {median(ours.cpu_ms / theirs.cpu_ms for ours, theirs in pairs):.3f}"
    )


def report_imports() -> None:
    modules = subprocess.check_output([sys.executable, "-c", LIST_IMPORTS], text=True).split()
    others = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"decklog"}
    print(f"import decklog loads {len(modules)} modules. Other packages: {', '.join(sorted(others)) or 'none'}")


if __name__ == "__main__":
    report_costs()
    report_imports()
