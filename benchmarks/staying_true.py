"""Whether a brief still tells the truth after months of one person's life, beside a plain cosine store.

Run: python -m benchmarks.staying_true [lives] [preferences] [speed] [--preferences FILE] [--tuning] [--cache FILE]

In a file of `lives/`, a line is one of these:

    = a fact | what it later changes to | a question in the person's words
    - a fact that stays true | a question, if any
    ~ a passing mention
    * a reading that is noted every other day, with {} for its number
    ? a task that has nothing to do with the person

FILE maps topics to pairs of a `preference` and a later `request`. Constants are chosen on the first half of the lives,
and on the first, third and so on of each topic's pairs, which `--tuning` plays. The rest are held out.

A life is six months of one person: 30 facts, of which 10 change, 3 passing mentions, and a reading every other day.
Each is played in 3 orders. No model takes part, so nothing is ever replaced. The cosine store shows its nearest 4 texts
for a life, 2 of the 20 facts, and as many preferences as fit the same 2,000 tokens.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol

import numpy as np
from benchmarks import briefs, memory_peers
from benchmarks.memory_peers import Embed

import decklog
from decklog._brief import token_count
from decklog._memory import related
from decklog.testing import Clock

LIVES = Path(__file__).with_name("lives")
DAY, MONTH = 86_400, 30
BUDGET, FEW_LINES, SEEDS = 2000, 4, 3
STORED = 10_000


class System(Protocol):
    def remember(self, text: str, kind: str = "fact", key: str | None = None) -> None: ...

    def shown(self, task: str) -> list[str]:
        """The texts that would go into the prompt."""


class Ours:
    def __init__(self, scope: decklog.Scope) -> None:
        self._scope = scope

    def remember(self, text: str, kind: str = "fact", key: str | None = None) -> None:
        self._scope.memory.remember(text, kind=kind, key=key)

    def shown(self, task: str) -> list[str]:
        text = self._scope.brief(task, budget=BUDGET).text
        return [json.loads(quoted) for quoted in re.findall(r'\): (".*")$', text, re.MULTILINE)]


class Cosine:
    """It shows the nearest few texts, or without `top` as many as fit the budget."""

    def __init__(self, embed: Embed, top: int | None) -> None:
        self._embed, self._top = embed, top
        self._vectors: dict[str, list[float]] = {}

    def remember(self, text: str, kind: str = "fact", key: str | None = None) -> None:
        (self._vectors[text],) = self._embed([text])

    def shown(self, task: str) -> list[str]:
        texts = list(self._vectors)
        nearest = [texts[n] for n in np.argsort(np.array(list(self._vectors.values())) @ self._embed([task])[0])[::-1]]
        fitting = np.cumsum([token_count.estimate(f"- {text}\n") for text in nearest[:100]]).searchsorted(BUDGET)
        return nearest[: self._top or fitting]


@contextmanager
def scopes(embed: Embed, clock: Clock) -> Iterator[Iterator[decklog.Scope]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        decklog.open(Path(folder, "db"), embedder=embed, clock=clock) as store,
    ):
        yield (store.agent("assistant").subject(str(number)) for number in count())


def live(path: Path, system: System, clock: Clock, seed: int) -> Counter[str]:
    """Facts are told in the first two months, and change in the next four. Every other one has a key of its own."""
    lines: dict[str, list[list[str]]] = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        lines.setdefault(line[0], []).append(line[2:].split(" | "))
    dice, end = random.Random(seed), 6 * MONTH
    facts = [(dice.randrange(2 * MONTH), text) for text, *_ in lines["="]]
    facts += [(dice.randrange(2 * MONTH, end), new) for _, new, _ in lines["="]]
    facts += [(dice.randrange(end), text) for text, *_ in lines["-"]]
    events = [(day, text, "fact", f"k{n}" if dice.random() < 0.5 else None) for n, (day, text) in enumerate(facts)]
    events += [(day, lines["*"][0][0].format(dice.randrange(80, 900)), "fact", None) for day in range(0, end, 2)]
    events += [(end - 1 - dice.randrange(14), text, "mention", None) for (text,) in lines["~"]]
    today = 0
    for day, text, kind, key in sorted(events, key=lambda event: event[0]):
        clock.advance((day - today) * DAY + 1)
        today = day
        system.remember(text, kind, key)

    counts, mentions = Counter[str](), {text for (text,) in lines["~"]}
    for old, new, question in lines["="]:
        shown = system.shown(question)
        counts.update(
            changes=1, told=new in shown and len(shown) <= FEW_LINES, outdated=old in shown and new not in shown
        )
        counts.update(asked=1, lines=len(shown), mentioned=not mentions.isdisjoint(shown))
    for fact, question in (line for line in lines["-"] if len(line) == 2):
        shown = system.shown(question)
        counts.update(facts=1, found=fact in shown, asked=1, lines=len(shown), mentioned=not mentions.isdisjoint(shown))
    for (task,) in lines["?"]:
        shown = system.shown(task)
        counts.update(unrelated=1, intruded=bool(shown), mentioned=not mentions.isdisjoint(shown))
    return counts


def lives(embed: Embed, *, tuning: bool) -> None:
    paths = sorted(LIVES.glob("*.txt"))
    paths = paths[: len(paths) // 2] if tuning else paths[len(paths) // 2 :]
    clock = Clock()
    with scopes(embed, clock) as fresh:
        for name, new in {"decklog": lambda: Ours(next(fresh)), "cosine": lambda: Cosine(embed, FEW_LINES)}.items():
            n = sum((live(path, new(), clock, seed) for path in paths for seed in range(SEEDS)), Counter[str]())
            print(
                f"{name}: of {n['changes']} changes, {n['told']} are told in at most {FEW_LINES} lines and "
                f"{n['outdated']} show the old fact alone; {n['found']} of {n['facts']} steady facts are shown; "
                f"{n['lines'] / n['asked']:.1f} lines a question; {n['intruded']} of {n['unrelated']} unrelated tasks "
                f"get a line; {n['mentioned']} of {n['asked'] + n['unrelated']} briefs have an unrelated mention"
            )


def ask(system: System, pairs: Sequence[dict[str, str]], kind: str) -> Counter[str]:
    for pair in pairs:
        system.remember(pair["preference"], kind)
    counts = Counter[str]()
    for pair in pairs:
        shown = system.shown(pair["request"])
        counts.update(asked=1, found=pair["preference"] in shown, others=len(set(shown) - {pair["preference"]}))
    return counts


def preferences(embed: Embed, path: Path, *, tuning: bool) -> None:
    """The held-out half has one round fewer, so its 160 are made up with a round of the other, which is not scored."""
    rounds = list(zip(*json.loads(path.read_text(encoding="utf-8")).values(), strict=True))
    chosen = rounds[0 if tuning else 1 :: 2]

    def report(title: str, n: Counter[str]) -> None:
        print(f"{title}: {n['found'] / n['asked']:.1%} of {n['asked']}, with {n['others'] / n['asked']:.2f} others")

    with scopes(embed, Clock()) as fresh:
        for name, new in {"decklog": lambda: Ours(next(fresh)), "cosine, top 2": lambda: Cosine(embed, 2)}.items():
            report(f"One of 20 facts, {name}", sum((ask(new(), pairs, "fact") for pairs in chosen), Counter[str]()))
        systems = {"decklog": Ours(next(fresh)), "cosine": Cosine(embed, None)}
        for name, system in systems.items():
            for pair in () if tuning else rounds[0]:
                system.remember(pair["preference"], "preference")
            report(f"One of 160 preferences, {name}", ask(system, [p for pairs in chosen for p in pairs], "preference"))


def speed() -> None:
    """Both sides run the real model, since embedding is much of their cost."""
    dice, numbers = random.Random(1), count()
    with tempfile.TemporaryDirectory() as folder:
        briefs.fill(path := str(Path(folder, "db")), STORED)
        with decklog.open(path) as store:
            scope = store.agent("triage")

            def remember(*, as_tool: bool) -> None:
                memory = scope.memory.remember(f"{briefs.fact(dice)} (note {next(numbers)})")
                if as_tool:
                    related.to_memory(store._core, scope._address, memory)
                else:
                    scope.memory.related(memory.text)

            print(f"Among {STORED:,} memories:")
            briefs.compare(
                {
                    "remember, as the tool": partial(remember, as_tool=True),
                    "remember and related": partial(remember, as_tool=False),
                    "brief": lambda: scope.brief(f"{briefs.fact(dice)}: what happened?"),
                    "recall": lambda: scope.memory.recall(f"{briefs.fact(dice)}: what happened?"),
                }
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.staying_true", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["lives", "preferences", "speed"])
    parser.add_argument("--preferences", type=Path, help="a JSON file; without it, that part is left out")
    parser.add_argument("--tuning", action="store_true", help="play the half on which constants are chosen")
    parser.add_argument("--cache", type=Path, help="keep the vectors in this file, for the next run")
    options = parser.parse_args()
    known = json.loads(options.cache.read_text()) if options.cache and options.cache.exists() else {}
    cached, embed = len(known), memory_peers.cached_minilm(known)
    if "lives" in options.parts:
        lives(embed, tuning=options.tuning)
    if "preferences" in options.parts and options.preferences:
        preferences(embed, options.preferences, tuning=options.tuning)
    if "speed" in options.parts:
        speed()
    if options.cache and len(known) > cached:
        options.cache.write_text(json.dumps(known))


if __name__ == "__main__":
    main()
