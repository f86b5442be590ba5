"""Long jobs as short transactions, with a pause between them, so that no other writer waits long."""

import time
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import Any, TypeVar

from decklog._storage.database import Database, Row, Work

T = TypeVar("T")

ROWS = 500
"""Of one transaction, which then takes tens of milliseconds."""

_PAUSE = 0.01  # Longer than those who wait for SQLite's write lock sleep between tries, so that they get their turn.


def write(database: Database, work: Work[T], *, repeatable: bool = True) -> T:
    """One step of a long job."""
    result = database.write(work, repeatable=repeatable)
    time.sleep(_PAUSE)
    return result


def in_batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, ROWS)):
        yield batch


def among(seqs: Iterable[int], condition: str) -> str:
    """The SQL condition for those of these rows that match, which finds them by their numbers.

    CASE hides the condition from the planner. SQLite would else walk an index of the whole scope for every batch.
    """
    return f"seq IN ({', '.join(map(str, seqs)) or 'NULL'}) AND CASE WHEN {condition} THEN 1 END = 1"


def pages(database: Database, columns: str, table: str, condition: str, *params: Any) -> Iterator[list[Row]]:
    """The `seq` and the columns of the rows that match, a page at a time, with no transaction open in between."""
    seqs = database.read(lambda tx: tx.all(f"SELECT seq FROM {table} WHERE {condition}", *params))
    for batch in in_batches(sorted(seq for (seq,) in seqs)):
        # The condition is repeated since SQLite may have given a deleted row's number to another.
        query = f"SELECT seq, {columns} FROM {table} WHERE {among(batch, condition)}"
        if rows := database.read(lambda tx: tx.all(query, *params)):  # noqa: B023
            yield rows


def placeholders(items: Sized) -> str:
    return ", ".join("?" * len(items)) or "NULL"
