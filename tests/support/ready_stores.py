"""Empty stores that are made once and used again, since running the migrations costs more than most tests do."""

import contextlib
import os
import shutil
import sqlite3

import decklog
from decklog._storage import values

# This changes with any DDL, and once a table has grown or been analysed, which could change a query's plan.
_SHAPE = """
    SELECT string_agg(concat_ws(' ', c.oid, c.xmin, relhastriggers, reltuples > 0, pg_relation_size(c.oid) > 65536, (
        SELECT sum(a.xmin::text::bigint) FROM pg_attribute a WHERE attrelid = c.oid
    )), ',' ORDER BY c.oid), array_agg(relname::text) FILTER (WHERE relkind = 'r' AND relname <> 'decklog_meta')
    FROM pg_class c WHERE relnamespace = %s::regnamespace AND relkind IN ('r', 'i')
"""
_RESTART = "SELECT setval(oid, 1, false) FROM pg_class WHERE relnamespace = %s::regnamespace AND relkind = 'S'"


class ReadySqlite:
    def __init__(self, folder):
        self._template = folder / "template.db"
        decklog.open(self._template, embedder=None).close()

    def put_at(self, path):
        shutil.copy(self._template, path)
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("UPDATE decklog_meta SET value = ? WHERE name = 'store_id'", [values.new_id()])


class ReadyPostgres:
    """A schema cannot be copied, so one is emptied and renamed for each test, unless the last one has altered it."""

    def __init__(self, server):
        import psycopg

        self._server = server
        self._spare = None
        # It stays open, since a new session spends longer reading the catalogue than emptying the tables.
        self._connection = psycopg.connect(server.url, autocommit=True, options="-clock_timeout=30s")

    def close(self):
        self._connection.close()

    @contextlib.contextmanager
    def url(self):
        name = f"store_{os.urandom(6).hex()}"
        url = f"{self._server.url}&options=-csearch_path%3D{name}"
        if self._spare is None:
            self._connection.execute(f"CREATE SCHEMA {name}")
            decklog.open(url, embedder=None).close()
            shape = self._connection.execute(_SHAPE, [name]).fetchone()
        else:
            (old_name, shape), self._spare = self._spare, None
            self._connection.execute(f"ALTER SCHEMA {old_name} RENAME TO {name}")
        try:
            yield url
        finally:
            self._take_back(name, shape)

    def _take_back(self, name, shape):
        execute = self._connection.execute
        if execute(_SHAPE, [name]).fetchone()[0] != shape[0]:
            execute(f"DROP SCHEMA {name} CASCADE")
            return
        # The new name comes first, so that nothing which the test left running can write after the rows have gone.
        spare = f"spare_{name}"
        execute(f"ALTER SCHEMA {name} RENAME TO {spare}")
        execute(
            f"LOCK TABLE {', '.join(f'{spare}.{table}' for table in shape[1])};"
            + "".join(f"DELETE FROM {spare}.{table};" for table in shape[1])
            + f"DELETE FROM {spare}.decklog_meta WHERE name NOT IN ('format', 'store_id');"
            + f"UPDATE {spare}.decklog_meta SET value = '{values.new_id()}' WHERE name = 'store_id'"
        )
        execute(_RESTART, [spare])
        self._spare = spare, shape
