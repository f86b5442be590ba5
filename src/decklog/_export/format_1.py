"""Applies migration 2 to the rows of a format 1 export. Other new columns stay empty."""

from collections.abc import Iterable, Iterator

from decklog._effects import records as effect_records
from decklog._export.layouts import Layout
from decklog._export.reader import ExportedRow, ExportedScope, Fields


class Upgrade:
    """The trail comes after the effects, so `scan` must see the whole file before `apply` runs."""

    def __init__(self) -> None:
        self._unfinished: set[tuple[str, str]] = set()
        self._planned: set[tuple[str, str]] = set()

    def scan(self, scope: ExportedScope, layout: Layout, row: Fields) -> None:
        if layout.table.record == "effect" and row["status"] not in ("done", "dropped"):
            self._unfinished.add((scope.id, row["key"]))
        elif layout.table.record == "event" and (effect := (scope.id, row["key"])) in self._unfinished:
            if row["kind"] == "effect.planned":
                self._planned.add(effect)
            elif row["kind"] == "effect.dropped":
                self._planned.discard(effect)

    def apply(self, rows: Iterable[ExportedRow]) -> Iterator[ExportedRow]:
        for scope, layout, row in rows:
            if layout.table.record == "effect":
                if row["sent_at"] is None and row["status"] in effect_records.UNDER_WAY:
                    row["sent_at"] = row["updated_at"]
                if (scope.id, row["key"]) in self._planned:
                    row["planned"] = 1
            yield scope, layout, row
