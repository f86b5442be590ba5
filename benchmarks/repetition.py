"""How well the repetition guard tells a repeat from another point, beside plain cosine and plain words, and how fast.

FOLDER holds files of pairs, `*.jsonl`, with `a`, `b`, `same` and optionally `topic`. In a file of `histories/`, a plain
line is an earlier comment. A line after `~` rewords the one above it freely, and one after `=` also avoids its words.
One after `*` was written as a later comment on the same point, with no rule about its words.
A line after `+` makes a different point.
Constants are chosen on the first, third and so on of the pairs and of the histories. The rest are held out.

Run: python -m benchmarks.repetition FOLDER [--half tuning] [--offtopic FILE] [--judge] [--only pairs comments ...]
"""

import argparse
import json
import math
import multiprocessing
import random
import re
import resource
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np

import decklog
from decklog._repetition import said as entries
from decklog._search import index, model

LEVELS = {"new": 0, "similar": 1, "repeat": 2}
HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2), "both": slice(None)}
HISTORIES = Path(__file__).with_name("histories")
LOOSENESS = {"~": "freely reworded", "=": "avoiding the words", "*": "a later comment"}
WORKERS, ROUNDS, ENTRIES = 8, 100, 100_000
REWORDINGS = [
    "We should add an index on the orders table to speed up this query.",
    "Adding an index to the orders table would speed up this query.",
    "This query would be faster with an index on the orders table.",
    "To speed up this query, add an index on the orders table.",
    "An index on the orders table would make this query faster.",
    "I suggest indexing the orders table so this query runs faster.",
    "Hi all! Indexing the orders table will speed this query up. Hope that helps.",
]
CLOSE = "Great work, but an index on the orders table would speed up this query."
LOOSE = "Great work, but this query needs an index on the orders table to be fast."  # Only `similar` to some.
RACES = [("Close rewordings", CLOSE, "repeat"), ("One is loose", LOOSE, "repeat"), ("One is loose", LOOSE, "similar")]


@cache
def vector(text):
    (found,) = model.shared_model(None)([text])
    return found / np.linalg.norm(found)


def embed(texts):
    """The default model, remembered, so that the guard and plain cosine do not both pay for it."""
    return [vector(text) for text in texts]


def words(text):
    return re.findall(r"\w+", text.lower())


def overlap(a, b):
    ours, theirs = set(words(a)), set(words(b))
    return len(ours & theirs) / len(ours | theirs)


def bm25(query, texts, k1=1.2, b=0.75):
    counts = [Counter(words(text)) for text in texts]
    lengths, scores = np.array([count.total() for count in counts]), np.zeros(len(texts))
    for word in set(words(query)):
        uses = np.array([count[word] for count in counts])
        rarity = math.log((len(texts) + 1) / (np.count_nonzero(uses) + 0.5))
        scores += rarity * uses * (k1 + 1) / (uses + k1 * (1 - b + b * lengths / lengths.mean()))
    return scores


def auc(scores, same):
    yes, no = scores[same][:, None], scores[~same][None]
    return (yes > no).mean() + (yes == no).mean() / 2


def table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name, *figures in rows:
        print(f"| {name} | {' | '.join(f'{figure:.3f}' for figure in figures)} |", flush=True)


def pairs(store, sets, offtopic):
    rows, cosines, unrelated = [], [], []
    for name, found in sets.items():
        verdicts = []
        for number, pair in enumerate(found):
            said = store.agent(name).subject(str(number)).said
            said.record(pair["a"])
            verdicts.append(said.check(pair["b"]))
            if number < 4 * len(offtopic):
                unrelated.append(said.check(offtopic[number % len(offtopic)]).level == "new")
        assert not any(verdict.degraded and "script" not in verdict.reason for verdict in verdicts)
        same = np.array([pair["same"] for pair in found])
        level, score = np.array([(LEVELS[verdict.level], verdict.score) for verdict in verdicts]).T
        cosine = np.array([vector(pair["a"]) @ vector(pair["b"]) for pair in found])
        cosines.append((cosine, same))
        blocked = level == 2
        rates = blocked[~same].mean(), blocked[same].mean(), (level[same] > 0).mean()
        shared = np.array([overlap(pair["a"], pair["b"]) for pair in found])
        rows.append([name, *(auc(each, same) for each in (score, cosine, shared)), *rates])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    header = ["Set", "AUC", "AUC of cosine", "AUC of word overlap"]
    table([*header, "Different, blocked", "Repeats, blocked", "Repeats, not new"], rows)

    def at(threshold):
        return np.mean([[(each[kind] >= threshold).mean() for kind in (~same, same)] for each, same in cosines], 0)

    thresholds = np.linspace(0.3, 1.001, 702)
    best = max(thresholds, key=lambda threshold: at(threshold) @ [-1, 1])
    safe = min(threshold for threshold in thresholds if at(threshold)[0] <= 0.03)
    table(
        ["Plain cosine", "Threshold", "Different, blocked", "Repeats, blocked"],
        [["most accurate", best, *at(best)], ["at 3% false blocks", safe, *at(safe)]],
    )
    if unrelated:
        print(f"\nOff-topic texts that are new: {np.mean(unrelated):.3f} of {len(unrelated)} checks")


def read_history(file):
    """Return the earlier comments, each loose repeat with its mark and original, and the different points."""
    earlier, repeats, different = [], [], []
    for line in file.read_text().splitlines():
        if line.startswith(tuple(f"{mark} " for mark in LOOSENESS)):
            repeats.append((line[0], line[2:], earlier[-1]))
        elif line.startswith("+ "):
            different.append(line[2:])
        elif not line.startswith("#"):
            earlier.append(line)
    return earlier, repeats, different


def comments(store, files):
    found, levels = defaultdict(list), []
    for file in files:
        earlier, repeats, different = read_history(file)
        said = store.agent("comments").subject(file.stem).said
        for text in earlier:
            said.record(text)
        for mark, text, original in repeats:
            verdict = said.check(text)
            plain = np.array(embed(earlier)) @ vector(text), bm25(text, earlier)
            in_top_3 = [earlier.index(original) in np.argsort(-scores)[:3] for scores in plain]
            seen = [original in [near.text for near in verdict.nearest], *in_top_3, verdict.level != "new"]
            found[LOOSENESS[mark]].append(seen)
            found["all"].append(seen)
        levels += [said.check(text).level for text in different]
    table(
        ["Loose repeats", "Original in `nearest`", "In cosine's top 3", "In BM25's top 3", "Flagged"],
        [[f"{name} ({len(found[name])})", *np.mean(found[name], axis=0)] for name in (*LOOSENESS.values(), "all")],
    )
    counts = Counter(levels)
    print(f"\nOf {len(levels)} different points, {counts['similar']} are similar and {counts['repeat']} are blocked")


def history(store, sets):
    """Upper bounds: a text is labelled against one earlier text, and may truly repeat another in the history."""
    topics = defaultdict(list)
    for pair in (pair for found in sets.values() for pair in found if pair.get("topic")):
        topics[pair["topic"]].append(pair)
    rows = []
    for size in (20, 200) if topics else ():
        seen, sizes = [], []
        for topic, found in topics.items():
            probes, said = found[:20], store.agent(f"history of {size}").subject(topic).said
            texts = [pair["a"] for pair in found] + [pair["b"] for pair in found[20:]]
            earlier = [text for text in dict.fromkeys(texts) if all(text != pair["b"] for pair in probes)][:size]
            sizes.append(len(earlier))
            for text in earlier:
                said.record(text)
            for pair in probes:
                closest = max(vector(pair["b"]) @ vector(text) for text in earlier)
                seen.append((pair["same"], LEVELS[said.check(pair["b"]).level], closest))
        same, level, cosine = np.array(seen).T
        other = same == 0
        rates = (level[other] == 2).mean(), (level[other] == 1).mean(), (level[~other] > 0).mean()
        rows.append([f"up to {size}, mean {statistics.mean(sizes):.0f}", *rates, (cosine[other] >= 0.8).mean()])
    header = ["Texts on one topic", "Different, blocked", "Different, similar", "Repeats, not new"]
    table([*header, "Different, cosine of 0.8 or more"], rows)


def racer(url, worker, start, wins):
    with decklog.open(url) as store:
        for number in range(len(wins)):
            _, last, block = RACES[number // ROUNDS]
            said = store.agent("race").subject(str(number)).said
            start.wait(300)
            try:
                said.reserve([*REWORDINGS, last][worker], block=block)
            except decklog.Repeated:
                continue
            with wins.get_lock():
                wins[number] += 1


def race(url):
    spawn = multiprocessing.get_context("spawn")
    start, wins = spawn.Barrier(WORKERS), spawn.Array("i", ROUNDS * len(RACES))
    workers = [spawn.Process(target=racer, args=(url, worker, start, wins)) for worker in range(WORKERS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert not any(worker.exitcode for worker in workers)
    print(f"\nRounds of {ROUNDS} in which exactly one of {WORKERS} processes won")
    for number, (name, _, block) in enumerate(RACES):
        print(f"{name}, block={block}: {wins[number * ROUNDS : (number + 1) * ROUNDS].count(1)}", flush=True)


def fill(url, texts):
    """Entries in bulk, below the public API: each mixes the words, and the vectors, of two real texts."""
    vectors, chance = np.array(embed(texts)), random.Random(0)
    with decklog.open(url) as store:
        scope, core = store.agent("scale")._address, store._core
        signature = core.search.embedder.signature()

        def add(tx):
            for _ in range(5000):
                one, other = chance.sample(range(len(texts)), 2)
                text = " ".join(texts[one].split()[:8] + texts[other].split()[-8:]).replace(".", "")
                mixed = vectors[one] + vectors[other]
                stored = np.rint(mixed / np.abs(mixed).max() * 127).astype(np.int8).tobytes()
                entries.add(tx, scope, entries.draft(decklog.Say(text), stored, signature), "recorded")

        for _ in range(ENTRIES // 5000):
            core.database.write(add)
        assert core.database.read(lambda tx: index.read_header(tx, entries.CORPUS, scope)).changes == ENTRIES


def peak_bytes():
    """On Linux, `ru_maxrss` would include the parent's peak."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def timed(url, queries):
    """In a process of its own, so that its peak is the check's. The sides alternate, and CPU time is counted."""
    with decklog.open(url) as store:
        said, bare = store.agent("scale").said, model.shared_model(None)
        for query in queries[:20]:
            assert not said.check(query).degraded
        peak = peak_bytes()
        matrix = np.random.default_rng(0).standard_normal((ENTRIES, 384), dtype=np.float32)
        ours, theirs = [], []
        for query in queries[20:]:
            start = time.process_time()
            said.check(query)
            between = time.process_time()
            (matrix @ bare([query])[0]).argmax()
            ours.append(between - start)
            theirs.append(time.process_time() - between)
    check, floor = statistics.median(ours) * 1000, statistics.median(theirs) * 1000
    print(f"\nA check against {ENTRIES:,} entries: {check:.1f} ms; one embedding and a scan: {floor:.1f} ms")
    print(f"Ratio: {check / floor:.2f}. Peak memory: {peak / 1e6:.0f} MB")


def scale(url, sets):
    found = [pair for each in sets.values() for pair in each[:200]]
    fill(url, [pair["a"] for pair in found])
    queries = [pair["b"] for pair in random.Random(0).sample(found, min(80, len(found)))]
    worker = multiprocessing.get_context("spawn").Process(target=timed, args=(url, queries))
    worker.start()
    worker.join()


def main():
    parts = ["pairs", "comments", "history", "race", "scale"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=HALVES, default="held-out", help="default: %(default)s")
    parser.add_argument("--offtopic", type=Path, help="unrelated texts, one a line")
    parser.add_argument("--judge", action="store_true", help="use EntailmentJudge for the pairs and the histories")
    parser.add_argument("--limit", type=int, help="pairs from each file")
    parser.add_argument("--store", help="an empty store; by default, a temporary SQLite file")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    half = HALVES[options.half]
    sets = {
        file.stem: [json.loads(line) for line in file.read_text().splitlines()][half][: options.limit]
        for file in sorted(options.folder.glob("*.jsonl"))
    }
    if not sets:
        parser.error(f"{options.folder} has no .jsonl file")
    with tempfile.TemporaryDirectory() as folder:
        url = options.store or f"{folder}/store.db"
        with decklog.open(url, embedder=embed, judge=decklog.EntailmentJudge() if options.judge else None) as store:
            if "pairs" in options.only:
                pairs(store, sets, options.offtopic.read_text().strip().splitlines() if options.offtopic else [])
            if "comments" in options.only:
                comments(store, sorted(HISTORIES.glob("*.txt"))[half])
            if "history" in options.only:
                history(store, sets)
        if "race" in options.only:
            race(url)
        if "scale" in options.only:
            scale(url, sets)


if __name__ == "__main__":
    main()
