"""Restoring an export: all of it is checked, and then what the store lacks is added in batches."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

from decklog._memory import history
from decklog._search import index
from decklog._search.index import Corpus
from decklog._storage import batches, scopes
from decklog._storage.database import Database
from decklog._storage.transaction import Transaction
from decklog._transfer import exports, merging
from decklog._transfer.export_reader import Fields, Owner, Reader
from decklog._transfer.exports import Layout

_BATCH_CHARACTERS = 500_000  # Indexing this much text takes about a tenth of a second.


def restore(database: Database, file: BinaryIO, name: str, corpora: Mapping[str, Corpus]) -> Counter[str]:
    """Count the records added, by kind, and under `differing` those that the store has with other content."""
    reader = Reader(file, name, database.read(partial(exports.layouts, database)))
    for _ in reader.rows():
        pass
    database.store_id = database.write(lambda tx: _adopt(tx, reader.store_id), repeatable=True)
    counts: Counter[str] = Counter()
    for (owner, layout), rows in groupby(reader.rows(), key=itemgetter(0, 1)):
        if layout is not None:
            section = _Section(database, owner, layout, corpora.get(layout.table.corpus or ""))
            section.restore(map(itemgetter(2), rows), counts)
        elif owner.address is not None:
            database.write(partial(scopes.register, scope=owner.address), synced=False, repeatable=True)
    return counts


def _adopt(tx: Transaction, store_id: str) -> str:
    """A store that has not acted yet takes the id of the exported one, from which idempotency tokens derive.

    An effect that was sent after the export was made then goes out under the same token again.
    """
    tx.lock("", "migration")
    if not any(tx.one(f"SELECT 1 FROM {table} LIMIT 1") for table in ("decklog_effects", "decklog_remnants")):
        tx.execute("UPDATE decklog_meta SET value = ? WHERE name = 'store_id'", store_id)
    return str(tx.value("SELECT value FROM decklog_meta WHERE name = 'store_id'"))


class _Section:
    """The rows of one table in one scope."""

    def __init__(self, database: Database, owner: Owner, layout: Layout, corpus: Corpus | None) -> None:
        self._database = database
        self._owner = owner
        self._layout = layout
        self._table = layout.table
        self._corpus = corpus
        self._key = itemgetter(*(layout.table.key_columns or layout.names))

    def restore(self, rows: Iterable[Fields], counts: Counter[str]) -> None:
        for batch in _batches(self._unknown(rows, counts)):
            batches.write(self._database, partial(self._add, rows=batch), repeatable=False)

    def _unknown(self, rows: Iterable[Fields], counts: Counter[str]) -> Iterator[Fields]:
        """Leave out what the store has. Rows are counted off, since the trail can hold the same one twice."""
        keys, contents = self._database.read(self._stored)
        for row in rows:
            if keys and keys[key := _hash(self._key(row))]:
                keys[key] -= 1
                if _hash(tuple(row.values())) in contents:
                    continue
                counts["differing"] += self._table.record != "conversation"
                if self._table.record not in merging.WEIGHED:
                    continue
            else:
                counts[str(self._table.record)] += 1
            yield row

    def _stored(self, tx: Transaction) -> tuple[Counter[bytes], set[bytes]]:
        keys: Counter[bytes] = Counter()
        contents = set()
        for row in self._database.stream(tx, self._layout.query(), self._owner.id):
            keys[_hash(self._key(dict(zip(self._layout.names, row, strict=True))))] += 1
            contents.add(_hash(row))
        return keys, contents

    def _add(self, tx: Transaction, rows: list[Fields]) -> None:
        owner, scope, table = self._owner, self._owner.address, self._table.name
        tx.lock_scope(owner.id)
        if scope is not None:
            scopes.register(tx, scope)
        if rule := merging.RULES.get(self._table.record):
            rows = rule(tx, owner, rows)
        if self._table.record == "conversation":  # Its messages follow, and are counted as they are added.
            rows = [{**row, "messages": 0} for row in rows]
        newest = self._corpus and tx.value(f"SELECT MAX(seq) FROM {table} WHERE scope = ?", owner.id)
        into = f"{table} (scope, {', '.join(self._layout.names)})"
        tx.insert(into, [(owner.id, *row.values()) for row in rows], "ON CONFLICT DO NOTHING")
        if self._corpus is None or scope is None:
            return
        if added := self._corpus.read(tx, scope, f"seq > {newest or 0} ORDER BY seq"):
            index.add(tx, self._corpus, scope, {seq: index.prepare(document) for seq, document in added})
        if self._corpus is history.CORPUS:
            _count_messages(tx, owner.id, [document for _, document in added])


def _count_messages(tx: Transaction, scope_id: str, added: list[index.Document]) -> None:
    def furthest(column: str, beyond: str) -> str:
        new, old = f"excluded.{column}", f"decklog_conversations.{column}"
        return f"{column} = CASE WHEN {new} {beyond} {old} THEN {new} ELSE {old} END"

    times: dict[str, list[int]] = {}
    for message in added:
        times.setdefault(message.label, []).append(message.at)
    tx.insert(
        "decklog_conversations (scope, id, messages, first_at, last_at)",
        [(scope_id, name, len(each), min(each), max(each)) for name, each in times.items()],
        "ON CONFLICT (scope, id) DO UPDATE SET messages = decklog_conversations.messages + excluded.messages, "
        f"{furthest('first_at', '<')}, {furthest('last_at', '>')}",
    )


def _batches(rows: Iterable[Fields]) -> Iterator[list[Fields]]:
    batch: list[Fields] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
        if len(batch) == batches.ROWS or size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _hash(content: object) -> bytes:
    return hashlib.blake2b(repr(content).encode(), digest_size=12).digest()
