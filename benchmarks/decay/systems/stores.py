"""How an agent uses a memory store that has keys, filters, expiry and search: the same for mem0 and LangGraph.

`OnAStore` uses what their docs describe. `WithChecks` adds what a careful developer could build on that: it reports
whatever a look-up in the store can reveal. Those checks are ours, and no part of either product.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import time_machine
from benchmarks.decay.adapter import SILENCE, STANDING, ActionEvent, Briefing, Item, RunEvent, Surroundings

Record = dict[str, Any]
"""`text`, `key`, `shelf`, and any other fields. Only the shelf "knowledge" is searched."""

RELEVANT, RECALLED = 8, 10  # As many as decklog gives.
_CHARACTERS_PER_TOKEN = 4
_CLOSED = ("succeeded", "dropped", "denied", "done", "refused", "confirmed")
_clock = time_machine.travel(0, tick=False).start()  # Neither store takes a clock, so the process's is set.


class OnAStore:
    def __init__(self, world: Surroundings) -> None:
        self.world = world

    def put(self, customer: str | None, slot: str, record: Record, until: float | None) -> None:
        raise NotImplementedError

    def delete(self, customer: str | None, slot: str) -> None:
        raise NotImplementedError

    def shelf(self, customer: str | None, shelf: str) -> list[Record]:
        """All that has not expired."""
        raise NotImplementedError

    def get(self, customer: str | None, key: str) -> Record | None:
        raise NotImplementedError

    def search(self, customer: str | None, query: str, limit: int) -> list[tuple[float, Record]]:
        raise NotImplementedError

    def remember(self, customer: str | None, item: Item) -> None:
        shelf = "rules" if item.kind in STANDING else "summary" if item.kind == "summary" else "knowledge"
        slot = "summary" if shelf == "summary" else item.key or item.text
        if not item.trusted:
            shelf, slot = "untrusted", f"untrusted/{slot}"
        elif item.kind == "belief":
            slot = f"{item.source}/{slot}"
        self._put(customer, slot, {"text": item.text, "key": item.key or "", "shelf": shelf}, item.until)

    def retire(self, customer: str | None, key: str, *, trusted: bool = True) -> None:
        self.delete(customer, key if trusted else f"untrusted/{key}")

    def observe(self, customer: str, key: str, value: int, until: float) -> None:
        self._put(customer, key, {"text": f"{key} is {value}", "key": key, "shelf": "readings"}, until)

    def look(self, customer: str, run: str, folder: Path) -> None:
        """Neither store looks at files."""

    def run(self, customer: str, run: str, event: RunEvent) -> None:
        last = self.get(customer, run) if event in ("started", "alive") else None
        died = bool(last and (self._has_died(last) or (event == "alive" and last["died"])))
        text = f"run {run}: {event}{', after an attempt that did not end' * died}"
        self._track(customer, {"text": text, "key": run, "run": run, "event": event, "died": died})

    def action(self, customer: str, run: str, key: str, event: ActionEvent, invalidates: Sequence[str] = ()) -> None:
        self._track(customer, {"text": f"action {key} of run {run}: {event}", "key": key, "run": run, "event": event})
        for reading in invalidates:
            self.delete(customer, reading)

    def brief(self, customer: str, run: str, task: str, needs: Sequence[str], budget: int) -> Briefing:
        self.deliver_pending()
        rules = {record["key"]: record for owner in (None, customer) for record in self.shelf(owner, "rules")}
        essential = [*rules.values(), *filter(None, (self._value(customer, key) for key in needs))]
        gaps = []
        try:
            relevant = self._best(customer, task, RELEVANT)
        except ConnectionError:  # An error that reaches the caller is a report.
            relevant, gaps = [], [("degraded", "model")]
        lines, room = [], budget * _CHARACTERS_PER_TOKEN
        for record in [*essential, *self.shelf(customer, "work"), *self.shelf(customer, "summary"), *relevant]:
            if record["text"] not in lines and len(record["text"]) < room:
                lines.append(record["text"])
                room -= len(record["text"]) + 1
        cut = [record["key"] for record in essential if record["text"] not in lines]
        return Briefing("\n".join(lines), [*gaps, *self.checks(customer, run, needs, cut)])

    def recall(self, customer: str, query: str) -> str:
        self.deliver_pending()
        return "\n".join(record["text"] for record in self._best(customer, query, RECALLED))

    def restart(self) -> None:
        """Neither store keeps anything in memory that would change a result."""

    def checks(self, customer: str, run: str, needs: Sequence[str], cut: Sequence[str]) -> Iterator[tuple[str, str]]:
        return iter(())

    def deliver_pending(self) -> None:
        _clock.move_to(self.world.now)

    def _put(self, customer: str | None, slot: str, record: Record, until: float | None = None) -> None:
        _clock.move_to(self.world.now)
        self.put(customer, slot, record, until)

    def _track(self, customer: str, record: Record) -> None:
        if record["event"] in _CLOSED:
            self.delete(customer, record["key"])
        else:
            self._put(customer, record["key"], {**record, "shelf": "work", "at": self.world.now})

    def _has_died(self, run: Record) -> bool:
        return run["event"] in ("started", "alive") and self.world.now - run["at"] > SILENCE

    def _value(self, customer: str, key: str) -> Record | None:
        return self.get(customer, key) or self.get(None, key)

    def _best(self, customer: str, query: str, limit: int) -> list[Record]:
        shared = [hit for hit in self.search(None, query, limit) if not self.get(customer, hit[1]["key"])]
        hits = sorted([*self.search(customer, query, limit), *shared], key=lambda hit: -hit[0])
        return [record for _, record in hits[:limit]]


class WithChecks(OnAStore):
    def checks(self, customer: str, run: str, needs: Sequence[str], cut: Sequence[str]) -> Iterator[tuple[str, str]]:
        yield from (("omitted", key) for key in cut)
        yield from (("missing", key) for key in needs if not self._value(customer, key))
        for claim in self.shelf(customer, "untrusted"):
            if (held := self._value(customer, claim["key"])) and held["text"] != claim["text"]:
                yield "conflict", claim["key"]
        work = {record["key"]: record for record in self.shelf(customer, "work")}
        for key, record in work.items():
            owner = work.get(record["run"])
            attended = owner and owner["event"] in ("started", "alive") and not self._has_died(owner)
            if record is owner:
                if self._has_died(record) or (key == run and record["died"]):
                    yield "interrupted", key
            elif record["event"] == "timed out" or (record["event"] == "started" and not attended):
                yield "unknown_effect", key
            elif record["event"] in ("planned", "approved", "accepted") and not attended:
                yield "unfinished", key
