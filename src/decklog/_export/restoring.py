"""Restoring an export: all of it is checked, and then what the store lacks is added in batches."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

from decklog._export import format_1, merging, writer
from decklog._export.reader import Fields, Owner, Reader
from decklog._export.writer import Layout
from decklog._history import messages
from decklog._search import index
from decklog._search.index import Corpus
from decklog._storage import batches, scopes
from decklog._storage.database import Database, Transaction
from decklog._storage.scopes import Address

_BATCH_CHARACTERS = 500_000  # Indexing this much text takes about a tenth of a second.
_BATCH_SCOPES = 50  # Each costs a few round trips, with all of them locked.

Owned = tuple[Owner, Fields]
Prepared = dict[index.Document, index.Entry]


def restore(database: Database, file: BinaryIO, name: str, corpora: Mapping[str, Corpus]) -> Counter[str]:
    """Count the records added, by kind, and under `differing` those that the store has with other content."""
    reader = Reader(file, name, database.read(partial(writer.layouts, database)))
    upgrade = format_1.Upgrade()
    for owner, layout, row in reader.rows():
        upgrade.learn(owner, layout, row)
    database.store_id = database.write(lambda tx: _adopt(tx, reader.store_id), repeatable=True)
    counts: Counter[str] = Counter()
    upgraded = upgrade.applied(reader.rows()) if reader.format == 1 else reader.rows()
    for layout, rows in groupby(upgraded, key=itemgetter(1)):
        section = _Section(database, layout, corpora.get(layout.table.corpus or ""))
        section.restore(map(itemgetter(0, 2), rows), counts)
    for addresses in batches.in_batches(owner.address for owner in reader.owners.values() if owner.address):
        batches.write(database, partial(_register, addresses))  # A scope may be listed and yet have no row left.
    return counts


def _adopt(tx: Transaction, store_id: str) -> str:
    """A store that has not acted yet takes the id of the exported one, from which idempotency tokens derive.

    An effect that was sent after the export was made then goes out under the same token again.
    """
    tx.lock("", "migration")
    if not any(tx.one(f"SELECT 1 FROM {table} LIMIT 1") for table in ("decklog_effects", "decklog_remnants")):
        tx.execute("UPDATE decklog_meta SET value = ? WHERE name = 'store_id'", store_id)
    return str(tx.value("SELECT value FROM decklog_meta WHERE name = 'store_id'"))


def _register(addresses: list[Address], tx: Transaction) -> None:
    for address in addresses:
        scopes.register(tx, address)


class _Section:
    """The rows of one table."""

    def __init__(self, database: Database, layout: Layout, corpus: Corpus | None) -> None:
        self._database = database
        self._layout = layout
        self._table = layout.table
        self._corpus = corpus
        self._key = itemgetter(*(layout.table.key_columns or layout.names))

    def restore(self, rows: Iterable[Owned], counts: Counter[str]) -> None:
        for batch in _batches(self._unknown(rows, counts)):
            batches.write(self._database, partial(self._add, batch, self._prepared(batch)), repeatable=False)

    def _unknown(self, rows: Iterable[Owned], counts: Counter[str]) -> Iterator[Owned]:
        """Leave out what the store has. Rows are counted off, since the trail can hold the same one twice."""
        stored: dict[str, tuple[Counter[bytes], set[bytes]]] = {}
        for owner, row in rows:
            if owner.id not in stored:
                if not self._table.interleaved:
                    stored.clear()
                stored[owner.id] = self._database.read(partial(self._stored, owner))
            keys, contents = stored[owner.id]
            if keys and keys[key := _hash(self._key(row))]:
                keys[key] -= 1
                if _hash(tuple(row.values())) in contents:
                    continue
                counts["differing"] += self._table.record != "conversation"
                if self._table.record not in merging.WEIGHED:
                    continue
            else:
                counts[str(self._table.record)] += 1
            yield owner, row

    def _stored(self, owner: Owner, tx: Transaction) -> tuple[Counter[bytes], set[bytes]]:
        keys: Counter[bytes] = Counter()
        contents = set()
        for row in self._database.stream(tx, self._layout.query([owner.id])):
            keys[_hash(self._key(dict(zip(self._layout.names, row[1:], strict=True))))] += 1
            contents.add(_hash(row[1:]))
        return keys, contents

    def _prepared(self, batch: list[Owned]) -> Prepared:
        """Messages are most of the text, so they are analysed before the transaction, which others wait for."""
        if self._corpus is not messages.CORPUS:
            return {}
        turns = (
            messages.NewMessage(row["conversation"], row["id"], row["speaker"], row["text"], row["at"])
            for _, row in batch
        )
        return {document: index.prepare(document) for document in map(messages.NewMessage.document, turns)}

    def _add(self, batch: list[Owned], prepared: Prepared, tx: Transaction) -> None:
        by_owner: dict[Owner, list[Fields]] = {}
        for owner, row in batch:
            by_owner.setdefault(owner, []).append(row)
        named = [owner.address for owner in by_owner if owner.address is not None]
        for owner in sorted(by_owner, key=_locking_order):
            tx.lock_scope(owner.id)
        _register(named, tx)
        rule = merging.RULES.get(self._table.record, merging.as_they_are)
        merged = {owner: iter(rule(tx, owner, rows)) for owner, rows in by_owner.items()}
        rows = [(owner.id, *row.values()) for owner, _ in batch if (row := next(merged[owner], {}))]
        newest = self._corpus and tx.value(f"SELECT MAX(seq) FROM {self._table.name}")
        tx.insert(f"{self._table.name} (scope, {', '.join(self._layout.names)})", rows, "ON CONFLICT DO NOTHING")
        if self._corpus is not None:
            for scope in named:
                _index(tx, self._corpus, scope, newest or 0, prepared)


def _locking_order(owner: Owner) -> tuple[bool, str]:
    """Subjects before their agent, as in a subject's own transactions, so that the two do not deadlock."""
    return owner.address is None or owner.address.subject is None, owner.id


def _index(tx: Transaction, corpus: Corpus, scope: Address, after: int, prepared: Prepared) -> None:
    if added := corpus.read(tx, scope, f"seq > {after} ORDER BY seq"):
        index.add(tx, corpus, scope, {seq: prepared.get(each) or index.prepare(each) for seq, each in added})
    if corpus is messages.CORPUS:
        messages.extend_conversations(tx, scope, [(message.label, message.at) for _, message in added])


def _batches(rows: Iterable[Owned]) -> Iterator[list[Owned]]:
    batch: list[Owned] = []
    size, owners = 0, set()
    for owner, row in rows:
        batch.append((owner, row))
        owners.add(owner.id)
        size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
        if len(batch) == batches.ROWS or size >= _BATCH_CHARACTERS or len(owners) == _BATCH_SCOPES:
            yield batch
            batch, size, owners = [], 0, set()
    if batch:
        yield batch


def _hash(content: object) -> bytes:
    return hashlib.blake2b(repr(content).encode(), digest_size=12).digest()
