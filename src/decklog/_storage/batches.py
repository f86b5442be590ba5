"""Splits long jobs into short transactions, so that no other writer waits long."""

import time
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import Any, TypeVar

from decklog._storage.database import Database, Row, Transaction, Work

T = TypeVar("T")

BATCH_SIZE = 500  # A transaction of this many rows takes tens of milliseconds.
_PAUSE = 0.01  # This outlasts the polling interval of SQLite's write lock, so waiting writers get in.


def write(database: Database, work: Work[T], *, repeatable: bool = True) -> T:
    result = database.write(work, repeatable=repeatable)
    time.sleep(_PAUSE)
    return result


def in_batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_SIZE)):
        yield batch


def seq_condition(seqs: Iterable[int], condition: str) -> str:
    """Return SQL that finds rows by `seq` and then tests `condition`.

    CASE hides the condition from SQLite, which would otherwise scan the whole scope for every batch.
    """
    return f"seq IN ({', '.join(map(str, seqs)) or 'NULL'}) AND CASE WHEN {condition} THEN 1 END = 1"


def read_pages(
    database: Database | Transaction, columns: str, table: str, condition: str, *params: Any
) -> Iterator[list[Row]]:
    """Yield `seq` and the columns of the matching rows, with one transaction for each page."""
    seqs = database.read(lambda tx: tx.all(f"SELECT seq FROM {table} WHERE {condition}", *params))
    for batch in in_batches(sorted(seq for (seq,) in seqs)):
        # The condition is repeated since SQLite may have given a deleted row's number to another.
        query = f"SELECT seq, {columns} FROM {table} WHERE {seq_condition(batch, condition)}"
        if rows := database.read(lambda tx: tx.all(query, *params)):  # noqa: B023
            yield rows


def placeholders(items: Sized) -> str:
    return ", ".join("?" * len(items)) or "NULL"
