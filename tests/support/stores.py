"""The shortest ways to write to a store, to read it back, and to reach behind the API."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any

import decklog


def write(store: "decklog.Store", key: str, value: object = None) -> Any:
    """Record a finished effect that was given `value` and returned it."""
    return store.agent("writer").effect(key, lambda value: value, args={"value": value})


def written(store: "decklog.Store") -> list[str]:
    """The keys of all that `write` has recorded, sorted."""
    return sorted(effect.key for effect in store.agent("writer").effects.all(status="done"))


@contextlib.contextmanager
def raw_connection(url: str) -> Iterator[Any]:
    """The driver's own connection, in autocommit mode, as another program would have."""
    if url.startswith("postgresql://"):
        import psycopg

        connection = psycopg.connect(url, autocommit=True)
    else:
        connection = sqlite3.connect(url, isolation_level=None)
    with contextlib.closing(connection):
        yield connection
