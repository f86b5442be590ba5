"""Brings a database to the format of this release, by numbered migrations applied under a lock.

Migration N is the folder `migrations/000N`. Its SQL is shared: each database respells only the column types.
"""

import os
import re
from collections.abc import Iterator

from decklog._storage import values
from decklog._storage.database import Database
from decklog._storage.transaction import Transaction
from decklog.errors import NotFound, Refused

FORMAT = 2


def prepare(database: Database, *, create: bool) -> None:
    stored, store_id = database.read(lambda tx: _stored_format(tx, database))
    if stored == 0 and not create:
        raise NotFound(f"There is no store at {database.location}. Check it, or write to it to create one.")
    if stored < FORMAT:
        store_id = database.write(lambda tx: _upgrade(tx, database), repeatable=True)
    database.store_id = store_id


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
    for number in range(stored + 1, FORMAT + 1):
        for statement in _statements(number, database):
            tx.execute(statement)
    tx.insert(
        "decklog_meta (name, value)",
        [("format", str(FORMAT)), ("store_id", store_id)],
        "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
    )
    return store_id


def _statements(number: int, database: Database) -> Iterator[str]:
    folder = os.path.join(os.path.dirname(__file__), "migrations", f"{number:04}")
    types = database.column_types
    for name in sorted(os.listdir(folder)):
        with open(os.path.join(folder, name), encoding="utf-8") as file:
            script = re.sub(r"--.*", "", file.read())
        script = re.sub(rf"\b({'|'.join(types)})\b", lambda word: types[word[0]], script)
        yield from filter(str.strip, script.split(";"))
