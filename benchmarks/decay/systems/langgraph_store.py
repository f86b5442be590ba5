"""LangGraph's `SqliteStore`: a namespace for each customer, keys, filters, and `ttl`, swept before every brief."""

from datetime import UTC, datetime
from pathlib import Path

from benchmarks import memory_peers
from benchmarks.decay.adapter import Surroundings
from benchmarks.decay.systems.stores import OnAStore, Record, WithChecks


class LangGraph(OnAStore):
    def __init__(self, world: Surroundings) -> None:
        super().__init__(world)
        self._store = memory_peers.open_langgraph(Path(world.location), world.embed, ttl={"refresh_on_read": False})
        # It expires items by SQLite's clock.
        self._store.conn.create_function(
            "current_timestamp", 0, lambda: f"{datetime.fromtimestamp(world.now, UTC):%Y-%m-%d %H:%M:%S}"
        )

    def put(self, customer: str | None, slot: str, record: Record, until: float | None) -> None:
        index = None if record["shelf"] == "knowledge" else False
        self._store.put(_namespace(customer), slot, record, index=index, ttl=until and (until - self.world.now) / 60)

    def delete(self, customer: str | None, slot: str) -> None:
        self._store.delete(_namespace(customer), slot)

    def shelf(self, customer: str | None, shelf: str) -> list[Record]:
        return [item.value for item in self._store.search(_namespace(customer), filter={"shelf": shelf}, limit=100)]

    def get(self, customer: str | None, key: str) -> Record | None:
        item = self._store.get(_namespace(customer), key)
        return item and item.value

    def search(self, customer: str | None, query: str, limit: int) -> list[tuple[float, Record]]:
        found = self._store.search(_namespace(customer), query=query, filter={"shelf": "knowledge"}, limit=limit)
        return [(hit.score, hit.value) for hit in found]

    def deliver_pending(self) -> None:
        super().deliver_pending()
        self._store.sweep_ttl()


class CheckedLangGraph(WithChecks, LangGraph):
    pass


def _namespace(customer: str | None) -> tuple[str, ...]:
    return ("shared",) if customer is None else ("customers", customer, "memories")
