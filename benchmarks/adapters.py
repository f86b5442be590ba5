"""What the adapters add: a wrapped tool beside a bare effect, and a hook beside a bare interpreter.

Run: python -m benchmarks.adapters
"""

import asyncio
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.startup import BYTES_PER_RSS_UNIT, LAUNCHER, Cost

import decklog
from decklog import aio
from decklog.integrations import once

BATCHES, CALLS = 41, 50
ROUNDS = 15
BARE, IDLE = "python -c pass", "PreToolUse (nothing to do)"


def refund(order: int, cents: int, note: str = "It arrived broken") -> dict[str, int]:
    return {"refunded": cents}


async def refund_async(order: int, cents: int, note: str = "It arrived broken") -> dict[str, int]:
    return {"refunded": cents}


async def compare(name: str, effect: Callable[..., object], fn: Callable[..., object], scope: decklog.Scope) -> None:
    """Each call has a new key. The two take turns by the batch, so that a busy spell slows both alike."""
    orders, wrapped = count(), once(scope, name + ":{order}", may_vary=["note"])(fn)

    def bare(order: int, cents: int) -> object:
        args = {"order": order, "cents": cents, "note": "It arrived broken"}
        return effect(f"{name}:{order}", fn, args=args, may_vary=["note"])

    async def batch(tool: Callable[..., object]) -> tuple[float, float]:
        cpu, wall = time.process_time(), time.perf_counter()
        for _ in range(CALLS):
            if inspect.isawaitable(result := tool(order=next(orders), cents=1250)):
                await result
        return (time.process_time() - cpu) / CALLS, (time.perf_counter() - wall) / CALLS

    pairs = [(await batch(wrapped), await batch(bare)) for _ in range(BATCHES)]
    cpu, wall = (median(ours[part] / theirs[part] for ours, theirs in pairs) for part in (0, 1))
    bare_us = median(theirs[0] for _, theirs in pairs) * 1e6
    print(f"once / effect, {name:6} CPU {cpu:.2f}, time {wall:.2f}   (a bare effect: {bare_us:.0f} µs of CPU)")


async def report_tools(folder: Path) -> None:
    with decklog.open(folder / "tools.db", embedder=None) as store:
        scope = store.agent("bench")
        with scope.run("all") as run:
            await compare("sync", run.effect, refund, scope)
            await compare("async", aio.Run(run).effect, refund_async, scope)


def measure(command: list[str], event: object, folder: Path) -> Cost:
    """With compiled modules kept, as they are after an ordinary install."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    launch = [sys.executable, "-S", "-c", LAUNCHER, *command]
    output = subprocess.check_output(launch, input=json.dumps(event), env=environment, text=True)
    seconds, cpu_seconds, peak = output.split()[-3:]
    return Cost(float(seconds) * 1000, float(cpu_seconds) * 1000, int(peak) * BYTES_PER_RSS_UNIT / 1e6)


def report_hooks(folder: Path) -> None:
    (project := folder / "project").mkdir()
    (file := project / "main.py").write_text("print('Hello')\n")
    subprocess.run(["git", "init", "--quiet", project], check=True)
    hook = [sys.executable, "-P", "-m", "decklog", "hook", "--store", str(folder / "hooks.db")]
    with decklog.open(hook[-1], embedder=None) as store:
        store.agent("default").memory.remember("Never push to main", kind="rule")
        store.agent("default").memory.remember("Invoices are rendered by the Typst worker")
    costs: dict[str, list[Cost]] = {}
    for number in range(ROUNDS + 1):
        events = {
            IDLE: {"tool_name": "Bash", "tool_input": {"command": "ls"}},
            "PostToolUse (Read)": {"tool_name": "Read", "tool_input": {"file_path": str(file)}},
            "UserPromptSubmit": {"prompt": f"Do step {number}"},
            "Stop": {"last_assistant_message": f"Step {number} is done"},
            "SessionStart": {"source": "startup"},
            "SessionEnd (nothing new)": {"reason": "other"},
        }
        costs.setdefault(BARE, []).append(measure([sys.executable, "-c", "pass"], None, folder))
        for name, fields in events.items():
            event = {"hook_event_name": name.split()[0], "session_id": "bench", "cwd": str(project), **fields}
            costs.setdefault(name, []).append(measure(hook, event, folder))
    for name, rounds in costs.items():
        pairs = list(zip(rounds, costs[BARE], strict=True))[1:]  # The first round compiles.
        cpu, wall = median(a.cpu_ms / b.cpu_ms for a, b in pairs), median(a.ms / b.ms for a, b in pairs)
        ms, peak = median(a.cpu_ms for a, _ in pairs), max(a.peak_mb for a, _ in pairs)
        print(f"{name:28}{ms:5.0f} ms of CPU{peak:6.1f} MB at peak   over bare: CPU {cpu:.1f}, time {wall:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(report_tools(Path(temporary)))
        report_hooks(Path(temporary))
