"""Maps tables to export records. The fields are the store's columns, so both share one format number."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from decklog._storage import Database, Transaction
from decklog._storage.database import Column
from decklog._storage.tables import TABLES, ScopedTable

_SUMMARY_RECORDS = {
    "conversations": "conversation",
    "messages": "message",
    "memories": "memory",
    "runs": "run",
    "effects": "effect",
}


@dataclass(frozen=True, eq=False)
class Layout:
    """A table is exported without `seq`, which is local to a database. The order of lines replaces it."""

    table: ScopedTable
    columns: list[Column]
    names: list[str]
    order: str

    def select_rows(self, scope_ids: Iterable[str]) -> str:
        # The ids are hashes, and too many to bind as parameters.
        id_list = ", ".join(f"'{scope_id}'" for scope_id in scope_ids) or "NULL"
        selected = f"SELECT scope, {', '.join(self.names)} FROM {self.table.name}"
        return f"{selected} WHERE scope IN ({id_list}) ORDER BY {self.order}"


def read_layouts(database: Database, tx: Transaction) -> dict[str, Layout]:
    """Return the layouts by record name."""
    found = {}
    for table in TABLES:
        if table.record is not None:
            stored = database.columns(tx, table.name)
            columns = [column for column in stored if column.name not in ("seq", "scope")]
            order = "seq" if any(column.name == "seq" for column in stored) else ", ".join(table.key_columns)
            names = [column.name for column in columns]
            found[table.record] = Layout(table, columns, names, order if table.interleaved else f"scope, {order}")
    return found


def summarize_counts(counts: Counter[str]) -> dict[str, int]:
    return {**{name: counts[record] for name, record in _SUMMARY_RECORDS.items()}, "records": counts.total()}
