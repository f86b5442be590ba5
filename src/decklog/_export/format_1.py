"""Gives the rows of a format 1 export what migration 2 gives the rows of a store. Other new columns stay empty."""

from collections.abc import Iterable, Iterator

from decklog._effects import records as effect_records
from decklog._export.reader import Fields, Owner
from decklog._export.writer import Layout

Exported = tuple[Owner, Layout, Fields]


class Upgrade:
    """The trail comes after the effects, so it must `learn` from the whole file before it is applied."""

    def __init__(self) -> None:
        self._unfinished: set[tuple[str, str]] = set()
        self._planned: set[tuple[str, str]] = set()

    def learn(self, owner: Owner, layout: Layout, row: Fields) -> None:
        if layout.table.record == "effect" and row["status"] not in ("done", "dropped"):
            self._unfinished.add((owner.id, row["key"]))
        elif layout.table.record == "event" and (effect := (owner.id, row["key"])) in self._unfinished:
            if row["kind"] == "effect.planned":
                self._planned.add(effect)
            elif row["kind"] == "effect.dropped":
                self._planned.discard(effect)

    def applied(self, rows: Iterable[Exported]) -> Iterator[Exported]:
        for owner, layout, row in rows:
            if layout.table.record == "effect":
                if row["sent_at"] is None and row["status"] in effect_records.UNDER_WAY:
                    row["sent_at"] = row["updated_at"]
                if (owner.id, row["key"]) in self._planned:
                    row["planned"] = 1
            yield owner, layout, row
