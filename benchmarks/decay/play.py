"""Plays a seeded workload against one adapter. The seed alone decides what happens."""

import inspect
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

from benchmarks.decay import faults, healthy, routine
from benchmarks.decay.adapter import Adapter, Surroundings
from benchmarks.decay.world import DAY, HOUR, LONG_AGO, World

CUSTOMERS = ("acme", "acme-eu", "globex")  # One name begins with another, which a careless prefix match confuses.
FAULTY_SHARE = 1 / 3

Scenario = Callable[[routine.Day], Iterator[None]]


def scenarios(module: ModuleType) -> list[Scenario]:
    return [each for name, each in vars(module).items() if inspect.isgeneratorfunction(each) and name[0] != "_"]


def play(
    adapter: Callable[[Surroundings], Adapter], seed: int, days: int, *, idle: int = 0, location: str | None = None
) -> Counter[str]:
    """For each measure, how often it happened ("…:count") and how often it could have ("…:of").

    `idle` days pass between the one-off mentions and the first day of work, so that a short play has old ones too.
    """
    with tempfile.TemporaryDirectory() as folder:
        world = World(adapter, seed, Path(folder).resolve(), location)
        bad, good = _dealt(faults, world.dice), _dealt(healthy, world.dice)
        mentions = [
            (customer, queries, world.remember(customer, wording, "mention"))
            for customer in CUSTOMERS
            for wording, queries in routine.MENTIONS.items()
        ]
        began = world.now
        world.now += idle * DAY
        routine.set_up(world, CUSTOMERS)
        for _ in range(days):
            # Every customer's evening comes before any morning, so each is briefed while others have faults open.
            world.now = world.midnight(0) + 20 * HOUR
            under_way = []
            for customer in CUSTOMERS:
                scenario = next(bad if world.dice.random() < FAULTY_SHARE else good)
                day = routine.Day(world, customer, scenario.__name__)
                next(story := scenario(day))
                under_way.append((day, story))
            world.now = world.midnight() + 8 * HOUR
            for day, story in under_way:
                next(story, None)
                day.finish()
        if world.now - began >= LONG_AGO:
            for mention in mentions:
                world.ask_for(*mention)
        return world.counts


def share(counts: Counter[str], prefix: str) -> tuple[int, int]:
    """The count and its total, over the measures whose names begin so."""
    count, total = (
        sum(number for name, number in counts.items() if name.startswith(prefix) and name.endswith(suffix))
        for suffix in (":count", ":of")
    )
    return count, total


def _dealt(module: ModuleType, dice: random.Random) -> Iterator[Scenario]:
    """Like cards, so that all have come up before any comes again."""
    deck = scenarios(module)
    while True:
        yield from dice.sample(deck, len(deck))
