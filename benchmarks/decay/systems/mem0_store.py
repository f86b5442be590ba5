"""mem0 with `infer=False`: a user for each customer, metadata filters, `update`, and `expiration_date`."""

from pathlib import Path
from typing import Any

from benchmarks import memory_peers
from benchmarks.decay.adapter import Surroundings
from benchmarks.decay.systems.stores import OnAStore, Record, WithChecks
from benchmarks.decay.world import date


class Mem0(OnAStore):
    def __init__(self, world: Surroundings) -> None:
        super().__init__(world)
        self._memory = memory_peers.open_mem0(Path(world.location), world.embed)
        self._ids: dict[tuple[str | None, str], str] = {}

    def put(self, customer: str | None, slot: str, record: Record, until: float | None) -> None:
        fields = {name: value for name, value in record.items() if name != "text"}
        options = {"metadata": {**fields, "slot": slot}, "expiration_date": until and date(until - 1)}  # Its last day.
        if known := self._ids.get((customer, slot)):
            self._memory.update(known, record["text"], **options)
        else:
            added = self._memory.add(record["text"], **_owner(customer), infer=False, **options)
            self._ids[customer, slot] = added["results"][0]["id"]

    def delete(self, customer: str | None, slot: str) -> None:
        if known := self._ids.pop((customer, slot), None):
            self._memory.delete(known)

    def shelf(self, customer: str | None, shelf: str) -> list[Record]:
        return self._all(customer, shelf=shelf)

    def get(self, customer: str | None, key: str) -> Record | None:
        return next(iter(self._all(customer, slot=key)), None) if (customer, key) in self._ids else None

    def search(self, customer: str | None, query: str, limit: int) -> list[tuple[float, Record]]:
        found = self._memory.search(query, filters={**_owner(customer), "shelf": "knowledge"}, top_k=limit)
        return [(hit["score"], _record(hit)) for hit in found["results"]]

    def _all(self, customer: str | None, **filters: str) -> list[Record]:
        return [_record(each) for each in self._memory.get_all(filters={**_owner(customer), **filters})["results"]]


class CheckedMem0(WithChecks, Mem0):
    pass


def _owner(customer: str | None) -> dict[str, str]:
    return {"agent_id": "accounts"} if customer is None else {"user_id": customer}


def _record(memory: dict[str, Any]) -> Record:
    return {**memory["metadata"], "text": memory["memory"]}
