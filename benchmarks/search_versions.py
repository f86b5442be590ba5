"""The cost of a history search in this tree and in another installation of decklog, which take turns at each query.

    python -m benchmarks.search_versions FOLDER OTHER_PYTHON [--vectors FILE]

FOLDER is in the form that benchmarks/recall.py reads. Each side fills a store of its own, and searches with defaults.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median

from benchmarks import peers, recall

import decklog


def serve(folder: str, vectors: str) -> None:
    """What each side's process does."""
    files = recall.read_files(Path(folder))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "store.db")
        with recall.cached_model(Path(vectors)) as embed, decklog.open(path, embedder=embed) as store:
            recall.fill(store, files)
        with decklog.open(path) as store:
            for name, file in files.items():
                store.agent(name).history.search(file["messages"][0]["text"])
            print("ready", flush=True)
            for name, query in map(json.loads, sys.stdin):
                began = time.process_time()
                store.agent(name).history.search(query)
                print(1000 * (time.process_time() - began), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("other_python")
    parser.add_argument("--vectors", type=Path, help="a file in which embeddings stay, for the next run")
    options = parser.parse_args()
    files = recall.read_files(options.folder)
    kinds = {
        "Questions": [(name, each["question"]) for name, file in files.items() for each in file["questions"]],
        "Quoted lines": [(name, line) for name, file in files.items() for line in recall.assistants_lines(file)],
    }
    code = f"import sys; sys.path[0] = {str(peers.ROOT)!r}; "
    code += "from benchmarks.search_versions import serve; serve(*sys.argv[1:])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": peers.environment()}
    with ExitStack() as stack:
        vectors = options.vectors or Path(stack.enter_context(tempfile.TemporaryDirectory()), "vectors")
        sides = []
        for python in (sys.executable, options.other_python):
            sides.append(stack.enter_context(subprocess.Popen([python, "-c", code, options.folder, vectors], **pipes)))
            if not sides[-1].stdout.readline():
                sys.exit(f"{python} could not fill its store.")

        def cost(side: subprocess.Popen, query: tuple[str, str]) -> float:
            print(json.dumps(query), file=side.stdin, flush=True)
            return float(side.stdout.readline())

        print(f"ms of CPU, with the query's embedding; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        for kind, queries in kinds.items():
            if rounds := [[cost(side, query) for side in sides] for query in queries]:
                for average in (median, mean):
                    here, other = map(average, zip(*rounds, strict=True))
                    print(f"{kind}, {average.__name__}: {here:.2f} here, {other:.2f} there, ratio {here / other:.2f}")


if __name__ == "__main__":
    main()
