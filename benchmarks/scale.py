"""Whether a scope stays quick in a large store, how search grows with a scope, and what many scopes cost in memory.

    python -m benchmarks.scale [--postgres URL] [--scopes 1000]

Messages are drawn from a made-up vocabulary with the frequencies of real words. Their vectors come from a cheap
function of the default model's size; queries are embedded by the real model too, so that its time is counted.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, count
from pathlib import Path

import numpy as np

import decklog
from decklog._search import cache, model

WORDS = [f"{'bdfgklmnprst'[n % 12]}{'aeiou'[n % 5]}{'lmnrs'[n // 5 % 5]}o{n}" for n in range(20_000)]
FREQUENCIES = list(accumulate(1 / (rank + 50) for rank in range(len(WORDS))))  # Zipf's law, without the stop words.
VECTORS = np.random.default_rng(0).standard_normal((4096, 384), dtype=np.float32)
PER_SCOPE, PER_CONVERSATION, QUERIES = 1000, 50, 60


def cheap(texts: list[str]) -> np.ndarray:
    return VECTORS[[zlib.crc32(text.encode()) % len(VECTORS) for text in texts]]


def as_slow_as_the_model(texts: list[str]) -> np.ndarray:
    model.shared_model(None)(["When did Ana say that the shipment would arrive?"] * len(texts))
    return cheap(texts)


def sentence(chance: random.Random, length: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=FREQUENCIES, k=length))


def fill(scope: decklog.Scope, messages: int, seed: int) -> None:
    chance = random.Random(seed)
    size = max(PER_CONVERSATION, min(500, messages // 2000))
    for start in range(0, messages, size):
        talk = [{"speaker": ("Ana", "Bo")[turn % 2], "text": sentence(chance, 14)} for turn in range(size)]
        scope.history.append(f"talk {start}", talk)


def medians(calls: list[Callable[[str], object]]) -> list[float]:
    """Milliseconds for each call, taking turns so that a busy machine slows them alike."""
    chance, times = random.Random(1), [[] for _ in calls]
    for _ in range(QUERIES):
        query = sentence(chance, 5)
        for call, taken in zip(calls, times, strict=True):
            began = time.perf_counter()
            call(query)
            taken.append(1000 * (time.perf_counter() - began))
    return [statistics.median(taken) for taken in times]


def operations(scope: decklog.Scope) -> dict[str, Callable[[str], object]]:
    chance, keys = random.Random(2), count()
    for _ in range(100):
        scope.memory.remember(sentence(chance, 10))
    return {
        "search": lambda query: scope.history.search(query, abstain=False),
        "brief": scope.brief,
        "effect": lambda query: scope.effect(f"pay:{next(keys)}", dict),
    }


def in_new_process(url: str, agent: str) -> dict[str, float]:
    return json.loads(
        subprocess.run([sys.executable, __file__, "--visit", url, agent], capture_output=True, check=True).stdout
    )


def visit(url: str, agent: str) -> None:
    """Search each subject of the agent once, as a new process."""
    with decklog.open(url, embedder=as_slow_as_the_model) as store:
        as_slow_as_the_model(["load"])
        scopes = [store.agent(agent).subject(name) for name in store.agent(agent).subjects()]
        before, began = megabytes(), time.perf_counter()
        for scope in scopes:
            scope.history.search(sentence(random.Random(3), 5), abstain=False)
        print(
            json.dumps(
                {"seconds": round(time.perf_counter() - began, 2), "MB before": before, "MB at peak": megabytes()}
            )
        )


def megabytes() -> int:
    status = Path("/proc/self/status")  # `ru_maxrss` would carry over the parent's peak on Linux.
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) // 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024**2


def crowded_store(alone_url: str, crowded_url: str, scopes: int) -> None:
    with decklog.open(alone_url, embedder=cheap) as alone, decklog.open(crowded_url, embedder=cheap) as crowded:
        fill(alone.agent("many").subject("0"), PER_SCOPE, 0)
        for number in range(scopes):
            fill(crowded.agent("many").subject(str(number)), PER_SCOPE, number)
        ours, theirs = (operations(store.agent("many").subject("0")) for store in (alone, crowded))
        for name in ours:
            small, large = medians([ours[name], theirs[name]])
            print(f"{name} among {scopes:,} scopes: {large:.2f} ms, alone {small:.2f} ms, ratio {large / small:.2f}")
    print(
        f"A worker that searches each in turn, with a cache of {cache.MAX_BYTES // 2**20} MiB:",
        in_new_process(crowded_url, "many"),
    )


def large_scope(url: str, sizes: list[int]) -> None:
    with decklog.open(url, embedder=cheap) as store:
        for size in sizes:
            fill(store.agent(f"size {size}").subject("one"), size, size)
            print(f"A new process's first search in {size:,} messages:", in_new_process(url, f"size {size}"))
    for label, embedder in (("with the model", as_slow_as_the_model), ("with no model", None)):
        with decklog.open(url, embedder=embedder) as store:
            histories = [store.agent(f"size {size}").subject("one").history for size in sizes[:2]]
            small, large = medians([lambda query, each=each: each.search(query, abstain=False) for each in histories])
            print(f"Search {label} in {sizes[:2]}: {small:.1f} and {large:.1f} ms, ratio {large / small:.1f}")


@contextmanager
def places(postgres: str | None) -> Iterator[list[str]]:
    """Three empty stores: files, or schemas that are dropped afterwards."""
    if postgres is None:
        with tempfile.TemporaryDirectory() as folder:
            yield [f"{folder}/{number}.db" for number in range(3)]
        return
    import psycopg

    schemas = [f"decklog_scale_{random.randbytes(4).hex()}" for _ in range(3)]
    with psycopg.connect(postgres, autocommit=True) as connection:
        try:
            for schema in schemas:
                connection.execute(f"CREATE SCHEMA {schema}")
            yield [f"{postgres}{'&' if '?' in postgres else '?'}options=-csearch_path%3D{schema}" for schema in schemas]
        finally:
            connection.execute(f"DROP SCHEMA IF EXISTS {', '.join(schemas)} CASCADE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgres", metavar="URL")
    parser.add_argument("--scopes", type=int, default=1000, help="0 skips the crowded store")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000], help="of the large scopes")
    parser.add_argument("--visit", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.visit:
        return visit(*options.visit)
    with places(options.postgres) as (alone, crowded, large):
        large_scope(large, options.sizes)
        if options.scopes:
            crowded_store(alone, crowded, options.scopes)
    return None


if __name__ == "__main__":
    main()
