"""Time and peak memory of `decklog import` on generated exports, and what the import costs another writer.

Run: python -m benchmarks.importing FOLDER [--source chatgpt] [--megabytes 50 500]
FOLDER is scratch space, and needs three times the largest size.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, count
from pathlib import Path
from string import ascii_lowercase

from benchmarks.startup import BYTES_PER_RSS_UNIT, LAUNCHER

import decklog

VOCABULARY = 200_000  # More words than the analyser's caches hold, drawn by Zipf's law.
TURNS = 20
WORDS = {"user": 30, "assistant": 250}
SNIPPETS, SNIPPET_WORDS = 8, 80  # Search results behind a ChatGPT reply. They leave a quarter of the file as prose.
EFFECT_EVERY = 0.05
Prose = Callable[[int], str]


def prose() -> Prose:
    chance = random.Random(0)
    words = ["".join(chance.choices(ascii_lowercase, k=chance.randint(3, 9))) for _ in range(VOCABULARY)]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    drawn = chance.choices(words, cum_weights=weights, k=10 * VOCABULARY)

    def passage(length: int) -> str:
        start = chance.randrange(len(drawn) - length)
        return " ".join(drawn[start : start + length])

    return passage


def turns(number: int, text: Prose) -> Iterator[tuple[str, str | None, str, str]]:
    for turn in range(TURNS):
        role = "assistant" if turn % 2 else "user"
        yield f"{number:032}-{turn}", f"{number:032}-{turn - 1}" if turn else None, role, text(WORDS[role])


def chatgpt(number: int, text: Prose) -> str:
    mapping = {}
    for key, parent, role, said in turns(number, text):
        message = {
            "id": key,
            "author": {"role": role, "name": None, "metadata": {}},
            "create_time": 1.7e9 + number,
            "content": {"content_type": "text", "parts": [said]},
            "status": "finished_successfully",
            "metadata": {"finish_details": {"type": "stop"}},
            "recipient": "all",
        }
        if role == "assistant":
            found = [{"url": f"https://example.com/{key}", "snippet": text(SNIPPET_WORDS)} for _ in range(SNIPPETS)]
            message["metadata"] = {"search_result_groups": found}
        mapping[key] = {"id": key, "parent": parent, "message": message}
    return json.dumps({"id": f"chat-{number}", "title": text(4), "mapping": mapping, "current_node": key})


def claude_code(number: int, text: Prose) -> str:
    common = {"sessionId": f"session-{number}", "timestamp": "2026-03-01T09:30:00Z"}
    return "\n".join(
        json.dumps({**common, "type": role, "uuid": key, "parentUuid": parent, "message": {"id": key, "content": said}})
        for key, parent, role, said in turns(number, text)
    )


def mem0(number: int, text: Prose) -> str:
    whose = {"user_id": f"user-{number % 100}", "agent_id": "support", "created_at": "2026-03-01T09:30:00Z"}
    return json.dumps({"id": f"{number:036}", "memory": text(12), "hash": f"{number:032}", **whose})


SOURCES = {
    "chatgpt": ("[", chatgpt, ", ", "]"),
    "claude-code": ("", claude_code, "\n", "\n"),
    "mem0": ('{"results": [', mem0, ", ", "]}"),
}


def generate(path: Path, source: str, size: int) -> None:
    opening, record, between, closing = SOURCES[source]
    text = prose()
    with path.open("w") as file:
        for number in count():
            size -= file.write((between if number else opening) + record(number, text))
            if size <= 0:
                break
        file.write(closing)


def measure(folder: Path, source: str, megabytes: int) -> float:
    """Print one import's figures, and return its CPU seconds for each megabyte."""
    export, url = folder / "export", str(folder / "store.db")
    generate(export, source, megabytes * 10**6)
    command = [str(Path(sys.executable).with_name("decklog")), "import", str(export), "--store", url, "--json"]
    launch = [sys.executable, "-S", "-c", LAUNCHER, *command]
    waits = []
    with decklog.open(url, embedder=None) as store, ThreadPoolExecutor() as pool:
        importing = pool.submit(subprocess.check_output, launch, env=os.environ | {"DECKLOG_MODEL": "off"}, text=True)
        while not importing.done():
            began = time.perf_counter()
            store.agent("other").effect(f"effect:{len(waits)}", lambda: None)
            waits.append(time.perf_counter() - began)
            time.sleep(EFFECT_EVERY)
    report, figures = importing.result().splitlines()
    seconds, cpu_seconds, peak = map(float, figures.split())
    added = json.loads(report)
    print(
        f"{source} {megabytes:4} MB: {added['messages'] + added['memories']:9,} stored in {seconds:5.0f} s, "
        f"{cpu_seconds:6.1f} s of CPU, {peak * BYTES_PER_RSS_UNIT / 1e6:4.0f} MB at peak; "
        f"the slowest of {len(waits):,} effects meanwhile took {max(waits):.2f} s",
        flush=True,
    )
    return cpu_seconds / megabytes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", choices=SOURCES, default="chatgpt")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[50, 500])
    options = parser.parse_args()
    rates = []
    for size in options.megabytes:
        with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
            rates.append(measure(Path(scratch), options.source, size))
    print(f"CPU for each megabyte, last size over first: {rates[-1] / rates[0]:.2f}")
