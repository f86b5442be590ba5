"""decklog keeps the figures of the workspace-decay benchmark, and the benchmark notices a system that does not."""

import importlib
from pathlib import Path

import pytest

DAYS = 28  # Enough for every kind of day to come up with this seed.


@pytest.fixture
def decay(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    importlib.import_module("benchmarks.decay.play")
    importlib.import_module("benchmarks.decay.ours")
    return importlib.import_module("benchmarks.decay")


def test_every_fault_is_reported_and_nothing_false_or_outdated_is_said(decay, url):
    counts = decay.play.play(decay.ours.Decklog, 0, DAYS, idle=60, location=url if "://" in url else None)

    always = [f"fault/{day.__name__}:" for day in decay.play.scenarios(decay.faults)]
    always += ["kind named", "whole", "old mention found by name"]
    never = [f"false gap/{day.__name__}:" for day in decay.play.scenarios(decay.healthy)]
    never += ["extra gap", "shown/replaced", "shown/expired", "shown/foreign", "old mention shown"]
    shares = {measure: decay.play.share(counts, measure) for measure in always + never}
    assert all(total for _, total in shares.values())
    assert shares == {measure: (total * (measure in always), total) for measure, (_, total) in shares.items()}


def test_the_oracle_catches_a_system_that_mixes_customers_keeps_old_values_and_cries_wolf(decay):
    class Careless:
        def __init__(self, world):
            self.first = {}

        def __getattr__(self, name):
            return lambda *told, **options: ""

        def remember(self, customer, item):
            self.first.setdefault((customer, item.key or item.text), item.text)

        def brief(self, *asked):
            return decay.adapter.Briefing("\n".join(self.first.values()), [("stale", "something")])

    counts = decay.play.play(Careless, 0, DAYS, idle=60)

    for measure in ("false gap/", "extra gap", "shown/replaced", "shown/foreign", "old mention shown"):
        assert decay.play.share(counts, measure)[0] > 0, measure
    for measure in ("fault/", "old mention found"):
        assert decay.play.share(counts, measure)[0] == 0, measure
    whole, healthy = decay.play.share(counts, "whole")
    assert whole < healthy
