"""How often history search finds the messages that answer a question, beside plain cosine and plain BM25.

    python -m benchmarks.recall FOLDER [--signals] [--vectors FILE]

FOLDER has one JSON file for each scope, with `messages` (id, session, at, speaker, text) and `questions` (question,
evidence, category), and may have offtopic.txt with one query on each line. In order of name, the first, third and fifth
file and so on are the half to tune on, and the others are held out. Figures are percentages, unless they say otherwise.

The plain methods index each message whole, behind its speaker's name.
"""

import argparse
import json
import math
import pickle
import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import Any
from unittest import mock

import numpy as np

import decklog
from decklog._search import analyser, model, ranking

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
LIMIT, QUOTED_LINES, KEYWORDS = 10, 40, 4

Files = dict[str, dict]
Embed = Callable[[list[str]], list[Any]]
Search = Callable[[str, str], Sequence[str]]
"""This takes a scope's name and a query, and returns the ids of the best messages."""


@contextmanager
def cached_model(path: Path | None) -> Iterator[Embed]:
    """The default model, which embeds each text once."""
    vectors = pickle.loads(path.read_bytes()) if path and path.exists() else {}
    known = len(vectors)

    def embed(texts: list[str]) -> list[Any]:
        if new := [text for text in texts if text not in vectors]:
            vectors.update(zip(new, model.shared_model(None)(new), strict=True))
        return [vectors[text] for text in texts]

    yield embed
    if path and len(vectors) > known:
        path.write_bytes(pickle.dumps(vectors))


def read_files(folder: Path) -> Files:
    return {file.stem: json.loads(file.read_bytes()) for file in sorted(folder.glob("*.json"))}


def fill(store: decklog.Store, files: Files) -> None:
    for name, file in files.items():
        for session, messages in groupby(file["messages"], lambda message: message["session"]):
            store.agent(name).history.append(str(session), messages)


def ours(store: decklog.Store, **options: Any) -> Search:
    return lambda name, query: [hit.id for hit in store.agent(name).history.search(query, limit=LIMIT, **options)]


def plain_cosine(files: Files, embed: Embed) -> Search:
    """Each message has one vector, of as much as the model's window holds."""
    vectors = {name: np.array(embed(_with_speakers(file))) for name, file in files.items()}
    units = {name: each / np.linalg.norm(each, axis=1, keepdims=True) for name, each in vectors.items()}
    return lambda name, query: _best(files[name], units[name] @ embed([query])[0])


def plain_bm25(files: Files) -> Search:
    """It has the usual constants, and decklog's stems and stop words."""
    counts = {name: [Counter(analyser.terms(text)) for text in _with_speakers(file)] for name, file in files.items()}
    lengths = {name: np.array([each.total() for each in messages]) for name, messages in counts.items()}

    def search(name: str, query: str) -> list[str]:
        length = lengths[name]
        scores = np.zeros(len(length))
        for term in set(analyser.terms(query)):
            frequency = np.array([each[term] for each in counts[name]])
            holders = np.count_nonzero(frequency)
            idf = math.log(1 + (len(length) - holders + 0.5) / (holders + 0.5))
            scores += idf * frequency / (frequency + 1.2 * (0.25 + 0.75 * length / length.mean()))
        return _best(files[name], scores)

    return search


def _with_speakers(file: dict) -> list[str]:
    """Questions name people, so the plain methods would be at a loss without the speaker's name."""
    return [f"{each['speaker']}: {each['text']}" for each in file["messages"]]


def _best(file: dict, scores: Any) -> list[str]:
    return [file["messages"][at]["id"] for at in np.argsort(-scores, kind="stable")[:LIMIT]]


def evidence(search: Search, category: object = None) -> Callable[[str, dict], list[float]]:
    """Measure the share of each question's evidence that is found."""
    return lambda name, file: [
        100 * len(set(search(name, asked["question"])) & set(asked["evidence"])) / len(set(asked["evidence"]))
        for asked in file["questions"]
        if category in (None, asked["category"])
    ]


def assistants_lines(file: dict) -> list[str]:
    """Draw a sentence or a line, of 8 to 40 words, from each of some of the assistant's messages."""
    chance = random.Random(0)
    replies = [each["text"] for each in file["messages"] if each["speaker"].lower() == "assistant"]
    drawn = chance.sample(replies, min(QUOTED_LINES, len(replies)))
    lines = (
        [line.strip() for line in re.split(r"(?<=[.!?])\s+|\n", text) if 8 <= len(line.split()) <= 40] for text in drawn
    )
    return [chance.choice(each) for each in lines if each]


def keywords_question(file: dict) -> Callable[[str], str]:
    """Ask about a line by its rarest words, in alphabetical order."""
    holders = Counter(word for each in file["messages"] for word in set(analyser.words(each["text"])))

    def ask(line: str) -> str:
        words = sorted({word for word in analyser.words(line) if analyser.terms(word)})
        return f"What did you say about {' '.join(sorted(sorted(words, key=holders.__getitem__)[:KEYWORDS]))}?"

    return ask


def in_passage(store: decklog.Store, *, quoted: bool) -> Callable[[str, dict], list[float]]:
    def measure(name: str, file: dict) -> list[float]:
        ask, search = str if quoted else keywords_question(file), store.agent(name).history.search
        return [100 * any(line in hit.passage for hit in search(ask(line))) for line in assistants_lines(file)]

    return measure


def characters(store: decklog.Store, field: str) -> Callable[[str, dict], list[float]]:
    return lambda name, file: [
        sum(len(getattr(hit, field)) for hit in store.agent(name).history.search(asked["question"]))
        for asked in file["questions"]
    ]


def refused(store: decklog.Store, queries: list[str]) -> Callable[[str, dict], list[float]]:
    return lambda name, _: [100 * (not store.agent(name).history.search(query)) for query in queries]


def report(title: str, files: Files, measure: Callable[[str, dict], list[float]]) -> None:
    """Print the mean of each half and of both, unless there is nothing to measure."""
    by_file = [measure(name, file) for name, file in files.items()]
    columns = [[figure for each in part for figure in each] for part in (by_file[::2], by_file[1::2], by_file)]
    if columns[-1]:
        means = "".join(f"{mean(column) if column else math.nan:10.1f}" for column in columns)
        print(f"{title:58}{means}{len(columns[1]):12}", flush=True)


def signals(files: Files, stores: Sequence[decklog.Store]) -> None:
    def tuned_half(store: decklog.Store) -> float:
        measure = evidence(ours(store, abstain=False))
        return mean(share for name, file in list(files.items())[::2] for share in measure(name, file))

    whole = [tuned_half(store) for store in stores]
    print("Points that the tuned half loses without a signal, with the model and with none:")
    for signal in ranking.WEIGHTS:
        with mock.patch.dict(ranking.WEIGHTS, {signal: 0}):
            lost = [before - tuned_half(store) for before, store in zip(whole, stores, strict=True)]
        print(f"  {signal:18}" + "".join(f"{each:6.1f}" for each in lost))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--signals", action="store_true", help="also take each signal out in turn")
    parser.add_argument("--vectors", type=Path, help="a file in which embeddings stay, for the next run")
    options = parser.parse_args()
    if not (files := read_files(options.folder)):
        parser.error(f"{options.folder} has no JSON files.")
    listed = options.folder / "offtopic.txt"
    offtopic = [line for line in listed.read_text("utf-8-sig").splitlines() if line.strip()] if listed.exists() else []
    with (
        tempfile.TemporaryDirectory() as scratch,
        cached_model(options.vectors) as embed,
        decklog.open(Path(scratch, "store.db"), embedder=embed) as full,
        decklog.open(Path(scratch, "store.db"), embedder=None) as plain,
    ):
        fill(full, files)
        print(f"{'':58}{'tuned':>10}{'held out':>10}{'all':>10}{'n held out':>12}")
        report("Plain cosine: evidence in the top 10", files, evidence(plain_cosine(files, embed)))
        report("Plain BM25: evidence in the top 10", files, evidence(plain_bm25(files)))
        for label, store in (("With the model", full), ("With none", plain)):
            report(f"{label}: evidence in the top 10", files, evidence(ours(store)))
            report("  with abstain=False", files, evidence(ours(store, abstain=False)))
            for category in sorted({asked["category"] for file in files.values() for asked in file["questions"]}):
                report(
                    f"    {CATEGORIES.get(category, category)}", files, evidence(ours(store, abstain=False), category)
                )
            report("  off-topic queries that get nothing", files, refused(store, offtopic))
            report("  a line of the assistant's, quoted, is in a passage", files, in_passage(store, quoted=True))
            report("  the same, asked about by its four rarest words", files, in_passage(store, quoted=False))
        for field in ("text", "passage"):
            report(f"Characters of `{field}` in one search", files, characters(full, field))
        if options.signals:
            signals(files, [full, plain])


if __name__ == "__main__":
    main()
