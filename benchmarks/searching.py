"""The cost of a search among 10,000 items in 10 scopes, and of a new process's first, beside mem0 and LangGraph.

Run: python -m benchmarks.searching FOLDER, with conversations in the form that benchmarks/recall.py reads.

mem0 has `infer=False` and its default store, Qdrant in local mode, without PyTorch, spaCy or BM25.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks import memory_peers, peers
from benchmarks.memory_peers import Embed

SCOPES, LIMIT, QUERIES, WARM_UP, STARTS = 10, 10, 200, 20, 3
OURS = ["history.search", "memory.recall"]
SYSTEMS = [*OURS, "LangGraph", "mem0"]

Search = Callable[[str, str], Sequence[Any]]
Message = dict[str, Any]


def deal(data: Path, size: int) -> tuple[dict[str, list[Message]], list[tuple[str, str]]]:
    """Each scope's messages, a stretch of the conversations laid end to end, and questions that they answer."""
    pool: dict[str, Message] = {}  # By text, since a memory that is said twice is stored once.
    questions = []
    for path in sorted(data.glob("*.json")):
        talk = json.loads(path.read_text())
        for message in talk["messages"]:
            place = {"id": f"{path.stem}/{message['id']}", "session": f"{path.stem}/{message['session']}"}
            pool.setdefault(message["text"].strip(), {**message, **place})
        questions += [(f"{path.stem}/{each['evidence'][0]}", each["question"]) for each in talk["questions"]]
    if len(pool) < size:
        sys.exit(f"{data} has {len(pool)} different messages, and a scope needs {size}.")
    ring, scopes, asked = [*pool.values()] * 2, {}, []
    for number in range(SCOPES):
        name, start = f"scope{number}", number * len(pool) // SCOPES
        scopes[name] = ring[start : start + size]
        held = {message["id"] for message in scopes[name]}
        answered = [(name, question) for evidence, question in questions if evidence in held]
        count = (WARM_UP + QUERIES) // SCOPES
        asked.append([answered[turn * len(answered) // count] for turn in range(count)])
    return scopes, [query for turn in zip(*asked, strict=True) for query in turn]


def fill(system: str, folder: Path, scopes: dict[str, list[Message]], embed: Embed) -> None:
    if system in OURS:
        import decklog

        with decklog.open(folder / "decklog.db", embedder=embed) as store:
            for name, messages in scopes.items():
                scope = store.agent("assistant").subject(name)
                for message in messages:
                    if system == "memory.recall":
                        scope.memory.remember(message["text"])
                    else:
                        kept = {field: message[field] for field in ("id", "speaker", "text", "at")}
                        scope.history.append(message["session"], [kept])
    elif system == "LangGraph":
        from langgraph.store.base import PutOp

        store = memory_peers.open_langgraph(folder, embed)
        for name, messages in scopes.items():
            store.batch([PutOp(("memories", name), each["id"], {"text": each["text"]}) for each in messages])
    else:
        memory = memory_peers.open_mem0(folder, embed)
        for name, messages in scopes.items():
            memory.add([{"role": "user", "content": each["text"]} for each in messages], user_id=name, infer=False)
        memory.vector_store.client.close()


def opened(system: str, folder: Path) -> Search:
    """With default settings, and the real model."""
    if system == "LangGraph":
        store = memory_peers.open_langgraph(folder, memory_peers.minilm)
        return lambda name, query: store.search(("memories", name), query=query, limit=LIMIT)
    if system == "mem0":
        memory = memory_peers.open_mem0(folder, memory_peers.minilm)
        return lambda name, query: memory.search(query, filters={"user_id": name}, top_k=LIMIT)["results"]
    import decklog

    agent = decklog.open(folder / "decklog.db").agent("assistant")
    if system == "memory.recall":
        return lambda name, query: agent.subject(name).memory.recall(query, limit=LIMIT)
    return lambda name, query: agent.subject(name).history.search(query, limit=LIMIT)


def work(job: str, system: str, work_folder: str, *query: str) -> None:
    """What a child process does."""
    folder = Path(work_folder, system)
    if job == "fill":
        scopes, vectors = pickle.loads(Path(work_folder, "items").read_bytes())
        fill(system, folder, scopes, memory_peers.cached_minilm(vectors))
    elif job == "first":
        if not opened(system, folder)(*query):
            sys.exit(f"{system} found nothing for {query}.")
        os._exit(0)  # The result is there. Shutting down is no part of the wait for it.
    else:
        search = opened(system, folder)
        for line in sys.stdin:
            asked = json.loads(line)
            began, began_cpu = time.perf_counter(), time.process_time()
            hits = len(search(*asked))
            print(json.dumps([time.process_time() - began_cpu, time.perf_counter() - began, hits]), flush=True)


def command(job: str, system: str, folder: Path, *query: str) -> list[str]:
    python = sys.executable if system in OURS else str(peers.python(memory_peers.REQUIREMENTS))
    code = f"import sys; sys.path[0] = {str(peers.ROOT)!r}; from benchmarks.searching import work; work(*sys.argv[1:])"
    return [python, "-c", code, job, system, str(folder), *query]


def prepare(folder: Path, scopes: dict[str, list[Message]]) -> None:
    """Embed each text once, and fill every store that an earlier run has not."""
    if not (folder / "items").exists():
        vectors: dict[str, list[float]] = {}
        memory_peers.cached_minilm(vectors)([each["text"] for messages in scopes.values() for each in messages])
        (folder / "items").write_bytes(pickle.dumps((scopes, vectors)))
    for system in SYSTEMS:
        if not (filled := folder / system / "filled").exists():
            filled.parent.mkdir()
            subprocess.run(command("fill", system, folder), env=peers.environment(), check=True)
            filled.touch()


def report(title: str, columns: Sequence[str], rounds: dict[str, list[Sequence[float]]], peers_: Sequence[str]) -> None:
    """Medians, and the median of the ratios within a round."""
    from statistics import median

    print(f"{title:32}" + "".join(f"{column:>12}" for column in columns))
    for system, rows in rounds.items():
        print(f"  {system:30}" + "".join(f"{median(column):12.1f}" for column in zip(*rows, strict=True)))
    for ours, peer in ((ours, peer) for peer in peers_ for ours in OURS):
        pairs = list(zip(rounds[ours], rounds[peer], strict=True))
        ratios = [median(theirs[at] / mine[at] for mine, theirs in pairs) for at in range(len(columns))]
        print(f"  {f'{peer} / {ours}':30}" + "".join(f"{ratio:12.2f}" for ratio in ratios))


def searches(folder: Path, queries: list[tuple[str, str]]) -> None:
    rounds: dict[str, list[Sequence[float]]] = {system: [] for system in SYSTEMS}
    hits = dict.fromkeys(SYSTEMS, 0)
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": peers.environment()}
        workers = {
            system: stack.enter_context(subprocess.Popen(command("serve", system, folder), **pipes))
            for system in SYSTEMS
        }
        for number, query in enumerate(queries):
            for system, worker in workers.items():  # They take turns, so that a busy spell slows them alike.
                print(json.dumps(query), file=worker.stdin, flush=True)
                cpu, elapsed, found = json.loads(worker.stdout.readline())
                if number >= WARM_UP:
                    rounds[system].append((cpu * 1000, elapsed * 1000))
                    hits[system] += found
    report("A search, with its embedding", ["ms of CPU", "ms"], rounds, ["LangGraph", "mem0"])
    print("  Hits for a query:", ", ".join(f"{system} {count / QUERIES:.1f}" for system, count in hits.items()))


def first_results(folder: Path, query: tuple[str, str]) -> None:
    from benchmarks import startup

    rounds: dict[str, list[Sequence[float]]] = {system: [] for system in SYSTEMS}
    for _ in range(STARTS):
        for system in SYSTEMS:
            cost = startup.measure(command("first", system, folder, *query))
            rounds[system].append((cost.cpu_ms, cost.ms, cost.peak_mb))
    report("A new process's first result", ["ms of CPU", "ms", "MB at peak"], rounds, ["mem0"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.searching", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="a folder in which the filled stores stay, for the next run")
    options = parser.parse_args()
    scopes, queries = deal(options.data, options.items // SCOPES)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute() / str(options.items)
        folder.mkdir(parents=True, exist_ok=True)
        prepare(folder, scopes)
        print(f"{options.items:,} items in {SCOPES} scopes; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        searches(folder, queries)
        first_results(folder, queries[0])


if __name__ == "__main__":
    main()
