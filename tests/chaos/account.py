"""What the store says of the work, read through the public API and the CLI."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import decklog


@dataclass(frozen=True)
class Account:
    """It covers the first `jobs` jobs. No key is used in two scopes."""

    jobs: int
    effects: dict[str, decklog.Effect]
    runs: dict[str, decklog.RunRecord]
    trail: Sequence[decklog.Event] = ()
    """That of each scope that has runs to judge, one after the other."""
    shown: frozenset[tuple[str | None, str]] = frozenset()
    """The subject and key of each item in `decklog status`."""

    alerts: frozenset[tuple[str, str | None]] = frozenset()
    """The kind and key of each open alert."""

    def status(self, key: str) -> str:
        found = self.effects.get(key) or self.runs.get(key)
        return found.status if found else "not recorded"


def scopes_of(agent: decklog.Scope) -> list[decklog.Scope]:
    return [agent, *map(agent.subject, agent.subjects(limit=None))]


def read(agent: decklog.Scope, count: int) -> Account:
    scopes = scopes_of(agent)
    return Account(
        count,
        {effect.key: effect for scope in scopes for effect in scope.effects.all(limit=None)},
        {run.key: run for scope in scopes for run in scope.runs.all(limit=None)},
    )


def shown_by_status(url: str, agent: str) -> frozenset[tuple[str | None, str]]:
    printed = subprocess.run(
        [sys.executable, "-m", "decklog", "status", "--json", "--limit=1000000", "--store", url, "--agent", agent],
        env={**os.environ, "PYTHONPATH": str(Path(decklog.__file__).parents[1])},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    sections = [section for section in json.loads(printed).values() if isinstance(section, list)]
    return frozenset((item["subject"], item["key"]) for section in sections for item in section)
