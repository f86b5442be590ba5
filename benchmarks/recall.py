"""How often history search finds the messages that answer a question, and how often it rightly finds nothing.

    python -m benchmarks.recall FOLDER [--signals]

FOLDER has one JSON file for each scope, with `messages` (id, session, at, speaker, text) and `questions` (question,
evidence, category), and offtopic.txt with one query on each line. --signals also takes each signal out in turn.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from functools import cache
from itertools import groupby
from pathlib import Path
from statistics import mean
from unittest import mock

import decklog
from decklog._search import model, ranking

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


def recall(store: decklog.Store, files: dict[str, dict], *, abstain: bool) -> dict[str, float]:
    """The share of a question's evidence in the top 10, as a percentage, averaged over all and by category."""
    shares = defaultdict(list)
    for name, file in files.items():
        for asked in file["questions"]:
            found = {hit.id for hit in store.agent(name).history.search(asked["question"], abstain=abstain)}
            share = len(found & set(asked["evidence"])) / len(set(asked["evidence"]))
            for group in ("all", CATEGORIES.get(asked["category"], str(asked["category"]))):
                shares[group].append(share)
    return {group: round(100 * mean(each), 1) for group, each in sorted(shares.items())}


def refused(store: decklog.Store, files: dict[str, dict], queries: list[str]) -> float:
    return round(100 * mean(not store.agent(name).history.search(query) for name in files for query in queries), 1)


def signals(path: Path, files: dict[str, dict]) -> None:
    vector = cache(lambda text: model.shared_model(None)([text])[0])  # The same queries are asked many times over.
    with (
        decklog.open(path, embedder=lambda texts: [*map(vector, texts)]) as full,
        decklog.open(path, embedder=None) as plain,
    ):
        whole = [recall(store, files, abstain=False)["all"] for store in (full, plain)]
        print("Points lost without a signal, with the model and without:")
        for signal in ranking.WEIGHTS:
            with mock.patch.dict(ranking.WEIGHTS, {signal: 0}):
                without = [recall(store, files, abstain=False)["all"] for store in (full, plain)]
            print(f"  {signal:14}{whole[0] - without[0]:5.1f}{whole[1] - without[1]:6.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--signals", action="store_true")
    options = parser.parse_args()
    files = {file.stem: json.loads(file.read_bytes()) for file in sorted(options.folder.glob("*.json"))}
    offtopic = [line for line in (options.folder / "offtopic.txt").read_text("utf-8-sig").splitlines() if line.strip()]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "store.db")
        with decklog.open(path) as full, decklog.open(path, embedder=None) as plain:
            for name, file in files.items():
                for session, messages in groupby(file["messages"], lambda message: message["session"]):
                    full.agent(name).history.append(str(session), messages)
            for label, store in (("With the model", full), ("Words alone", plain)):
                print(f"{label}, abstain=False: {recall(store, files, abstain=False)}")
                print(f"{label}, abstain=True:  {recall(store, files, abstain=True)}")
                print(f"{label}, off-topic queries that get nothing: {refused(store, files, offtopic)}")
        if options.signals:
            signals(path, files)


if __name__ == "__main__":
    main()
