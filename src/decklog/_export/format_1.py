"""Applies migration 2 to the rows of a format 1 export. Other new columns stay empty."""

from collections.abc import Iterable, Iterator

from decklog._effects import records as effect_records
from decklog._export.layouts import Layout
from decklog._export.reader import ExportedRow, ExportedScope, Fields
from decklog._runs import records as run_records


class Upgrade:
    """The trail comes after the effects and runs, so `scan` must see the whole file before `apply` runs."""

    def __init__(self) -> None:
        self._unfinished: set[tuple[str, str]] = set()
        self._planned: set[tuple[str, str]] = set()
        self._created: set[tuple[str, str]] = set()

    def scan(self, scope: ExportedScope, layout: Layout, row: Fields) -> None:
        if layout.table.record == "effect" and row["status"] not in ("done", "dropped"):
            self._unfinished.add((scope.id, row["key"]))
        elif layout.table.record == "event" and row["kind"] == "run.created":
            self._created.add((scope.id, row["key"]))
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
            elif layout.table.record == "run" and row["task"] is None:
                was_never_entered = row["attempts"] == 0
                if was_never_entered or row["input"] is not None or (scope.id, row["key"]) in self._created:
                    _queue(scope, row)
            yield scope, layout, row


def _queue(scope: ExportedScope, run: Fields) -> None:
    """Let a worker find a run that `create` made."""
    run["agent"], run["task"] = scope.require_address().agent, run_records.task_of(run["key"])
    is_given_up = run["max_attempts"] is not None and run["failures"] >= run["max_attempts"]
    if run["status"] in ("pending", "waiting", "failed") and not is_given_up:
        run["due_at"], run["queue_state"] = run["finished_at"] or run["created_at"], "ready"
