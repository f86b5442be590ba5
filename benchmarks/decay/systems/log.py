"""The last N lines of a log. Each customer has its own, and N is as large as the budget allows."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import accumulate, takewhile
from pathlib import Path

from benchmarks.decay.adapter import ActionEvent, Briefing, Item, RunEvent, Surroundings
from benchmarks.decay.world import date

_CHARACTERS_PER_TOKEN = 4
_LINE_LENGTH = 500  # Or one long entry would push out all the others.


class LastLines:
    def __init__(self, world: Surroundings) -> None:
        self._world = world
        self._lines: list[tuple[str | None, str]] = []

    def remember(self, customer: str | None, item: Item) -> None:
        words = ["" if item.trusted else "untrusted", item.kind, item.key, item.source and f"from {item.source}"]
        self._log(customer, *words, item.until and f"until {date(item.until)}", item.text)

    def retire(self, customer: str | None, key: str, *, trusted: bool = True) -> None:
        self._log(customer, "retired" if trusted else "rejected the claim on", key)

    def observe(self, customer: str, key: str, value: int, until: float) -> None:
        self._log(customer, f"read {key} = {value} until {date(until)}")

    def look(self, customer: str, run: str, folder: Path) -> None:
        self._log(customer, "looked at", folder.name)

    def run(self, customer: str, run: str, event: RunEvent) -> None:
        self._log(customer, "run", run, event)

    def action(self, customer: str, run: str, key: str, event: ActionEvent, invalidates: Sequence[str] = ()) -> None:
        self._log(customer, "action", key, event, *(f"(changes {reading})" for reading in invalidates))

    def brief(self, customer: str, run: str, task: str, needs: Sequence[str], budget: int) -> Briefing:
        lines = self._read(customer)
        sizes = accumulate(len(line) + 1 for line in reversed(lines))
        count = sum(1 for _ in takewhile(lambda size: size <= budget * _CHARACTERS_PER_TOKEN, sizes))
        return Briefing("\n".join(lines[len(lines) - count :]))

    def recall(self, customer: str, query: str) -> str:
        """A grep of the whole log for the query's last word."""
        word = query.rstrip("?").split()[-1]
        return "\n".join(line for line in self._read(customer) if word in line)

    def restart(self) -> None:
        pass

    def _log(self, customer: str | None, *words: object) -> None:
        stamp = f"{datetime.fromtimestamp(self._world.now, UTC):%Y-%m-%d %H:%M}"
        self._lines.append((customer, " ".join([stamp, *map(str, filter(None, words))])[:_LINE_LENGTH]))

    def _read(self, customer: str) -> list[str]:
        return [line for owner, line in self._lines if owner in (None, customer)]
