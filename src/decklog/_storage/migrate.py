"""Brings a database to the format of this release, by numbered migrations applied under a lock.

Migration N is the folder `migrations/000N`. Its SQL is shared: each database respells only the column types.
All that a store lacks is applied in one transaction, so a migration that is killed leaves the store as it was.
"""

import os
import re
import time

from decklog._storage import locks, values
from decklog._storage.database import Database, Transaction
from decklog.errors import NotFound, Refused, StoreUnavailable

FORMAT = 2

# PostgreSQL looks for a deadlock after a second, and then fails one side. The migration gives way well before that.
_TABLE_WAIT_MILLISECONDS = 150
_PAUSE_SECONDS = 0.2  # Workers that queued behind a failed try proceed during this pause.
_LOCK_CONFLICTS = ("55P03", "40P01")  # These are PostgreSQL's codes for a lock timeout and a deadlock.
_LOCK_ORDER = ("decklog_runs", "decklog_leases", "decklog_effects", "decklog_events")
"""Most transactions reach these tables in this order, so following it avoids most deadlocks."""


def prepare(database: Database, *, create: bool) -> None:
    stored, store_id = database.read(lambda tx: _stored_format(tx, database))
    if stored == 0 and not create:
        raise NotFound(f"There is no store at {database.location}. Check it, or write to it to create one.")
    if stored == 0:
        store_id = database.write(lambda tx: _upgrade(tx, database), repeatable=True)
    elif stored < FORMAT:
        store_id = _upgrade_in_use(database, stored)
    database.store_id = store_id


def columns_added_since(stored: int) -> set[tuple[str, str]]:
    """Each table and column that the migrations after this format add to a table that was there."""
    return set(re.findall(r"ALTER TABLE (\w+)\s+ADD COLUMN (\w+)", _script_since(stored)))


def _upgrade_in_use(database: Database, stored: int) -> str:
    """Upgrade a store that older workers may be using, trying again for as long as they are in the way."""
    deadline = time.monotonic() + locks.LOCK_TIMEOUT
    while True:
        try:
            return database.write(lambda tx: _upgrade(tx, database), repeatable=True)
        except StoreUnavailable as error:
            if getattr(error.__cause__, "sqlstate", None) not in _LOCK_CONFLICTS or time.monotonic() >= deadline:
                raise type(error)(
                    f"The store has format {stored}, and this version of decklog must upgrade it to format {FORMAT} "
                    f"before it can read it. That takes a user who may alter its tables, and it failed. {error}"
                ) from error
        time.sleep(_PAUSE_SECONDS)


def _stored_format(tx: Transaction, database: Database) -> tuple[int, str]:
    if not database.has_table(tx, "decklog_meta"):
        return 0, values.new_id()
    meta: dict[str, str] = dict(tx.all("SELECT name, value FROM decklog_meta"))
    if int(meta["format"]) > FORMAT:
        raise Refused(
            f"The store at {database.location} has format {meta['format']}, from a newer version of decklog; this "
            f"one reads up to format {FORMAT}. Upgrade decklog."
        )
    return int(meta["format"]), meta["store_id"]


def _upgrade(tx: Transaction, database: Database) -> str:
    tx.lock("", "migration")
    stored, store_id = _stored_format(tx, database)
    if stored == FORMAT:
        return store_id  # Another process has done it meanwhile.
    script = _script_since(stored)
    if stored > 0 and database.location.startswith("postgresql://"):
        _lock_tables(tx, database, script)
    types = database.column_types
    for statement in re.sub(rf"\b({'|'.join(types)})\b", lambda word: types[word[0]], script).split(";"):
        if statement.strip():
            tx.execute(statement)
    tx.insert(
        "decklog_meta (name, value)",
        [("format", str(FORMAT)), ("store_id", store_id)],
        "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
    )
    return store_id


def _lock_tables(tx: Transaction, database: Database, script: str) -> None:
    """Lock every table that the script touches before any work is done, or give way to the workers.

    These statements are sent with the script and the commit, so a frozen process blocks nobody.
    """
    named = set(re.findall(r"\bdecklog_\w+", script))
    in_order = [name for name in _LOCK_ORDER if name in named] + sorted(named.difference(_LOCK_ORDER))
    if tables := ", ".join(name for name in in_order if database.has_table(tx, name)):
        # This mode stops no worker. It is waited for in full, since autovacuum yields only to a longer wait.
        tx.execute(f"LOCK TABLE {tables} IN SHARE UPDATE EXCLUSIVE MODE")
        tx.execute(f"SET LOCAL lock_timeout = {_TABLE_WAIT_MILLISECONDS}")
        tx.execute("SET LOCAL statement_timeout = 0")  # A limit meant for queries would never let a migration end.
        tx.execute(f"LOCK TABLE {tables} IN ACCESS EXCLUSIVE MODE")


def _script_since(stored: int) -> str:
    """The SQL of every migration after this format, without its comments."""
    scripts = []
    for number in range(stored + 1, FORMAT + 1):
        folder = os.path.join(os.path.dirname(__file__), "migrations", f"{number:04}")
        for name in sorted(os.listdir(folder)):
            with open(os.path.join(folder, name), encoding="utf-8") as file:
                scripts.append(re.sub(r"--.*", "", file.read()))
    return ";".join(scripts)
