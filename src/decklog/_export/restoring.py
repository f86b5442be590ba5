"""Restores an export. The whole file is checked before the missing rows are added in batches."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter

from decklog._core import Core
from decklog._export import format_1, merging
from decklog._export.layouts import Layout, read_layouts, summarize_counts
from decklog._export.reader import ExportedScope, Fields, Reader
from decklog._history import messages
from decklog._search import index
from decklog._search.index import Corpus
from decklog._storage import Address, Database, Transaction, batches, scopes
from decklog.errors import InvalidInput

_BATCH_CHARACTERS = 500_000  # Indexing this much text takes about a tenth of a second.
_BATCH_SCOPES = 50  # Each costs a few round trips while all are locked.

ScopedRow = tuple[ExportedScope, Fields]
IndexEntries = dict[index.Document, index.Entry]


def restore(core: Core, path: str | os.PathLike[str]) -> dict[str, int]:
    """Add and index what the store lacks of an export, and count it.

    `differing` counts the records that the store has with other content. A damaged file raises `InvalidInput` and
    changes nothing. To finish an interrupted restore, run it again.
    """
    database, corpora = core.database, {corpus.name: corpus for corpus in core.corpora()}
    counts: Counter[str] = Counter()
    with _reading(database, path) as reader:
        upgrade = format_1.Upgrade()
        for owner, layout, row in reader.read_rows():  # This first pass also checks the whole file.
            upgrade.scan(owner, layout, row)
        database.store_id = database.write(lambda tx: _adopt_store_id(tx, reader.store_id), repeatable=True)
        upgraded = upgrade.apply(reader.read_rows()) if reader.format == 1 else reader.read_rows()
        for layout, rows in groupby(upgraded, key=itemgetter(1)):
            restorer = _TableRestorer(database, layout, corpora.get(layout.table.corpus or ""))
            restorer.restore(map(itemgetter(0, 2), rows), counts)
        for addresses in batches.in_batches(owner.address for owner in reader.owners.values() if owner.address):
            batches.write(database, partial(_register_scopes, addresses))  # A listed scope may have no rows.
    differing = counts.pop("differing", 0)
    return {**summarize_counts(counts), "differing": differing}


def check(core: Core, path: str | os.PathLike[str]) -> None:
    """Raise `InvalidInput` if the export is damaged."""
    with _reading(core.database, path) as reader:
        for _ in reader.read_rows():
            pass


@contextmanager
def _reading(database: Database, path: str | os.PathLike[str]) -> Iterator[Reader]:
    try:
        with open(path, "rb") as file:
            yield Reader(file, os.fspath(path), database.read(partial(read_layouts, database)))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror or error}. Name an ordinary file.") from error


def _adopt_store_id(tx: Transaction, store_id: str) -> str:
    """Give a store that has not acted yet the exported id, from which idempotency tokens derive.

    An effect that was sent after the export then goes out under the same token again.
    """
    tx.lock("", "migration")
    if not any(tx.one(f"SELECT 1 FROM {table} LIMIT 1") for table in ("decklog_effects", "decklog_remnants")):
        tx.execute("UPDATE decklog_meta SET value = ? WHERE name = 'store_id'", store_id)
    return str(tx.value("SELECT value FROM decklog_meta WHERE name = 'store_id'"))


def _register_scopes(addresses: list[Address], tx: Transaction) -> None:
    for address in addresses:
        scopes.register(tx, address)


class _TableRestorer:
    def __init__(self, database: Database, layout: Layout, corpus: Corpus | None) -> None:
        self._database = database
        self._layout = layout
        self._table = layout.table
        self._corpus = corpus
        self._key = itemgetter(*(layout.table.key_columns or layout.names))

    def restore(self, rows: Iterable[ScopedRow], counts: Counter[str]) -> None:
        for batch in _split_into_batches(self._rows_to_merge(rows, counts)):
            entries = self._prepare_entries(batch)
            batches.write(self._database, partial(self._insert_batch, batch, entries), repeatable=False)

    def _rows_to_merge(self, rows: Iterable[ScopedRow], counts: Counter[str]) -> Iterator[ScopedRow]:
        """Skip the rows that the store has. Keys are counted, since the trail can hold duplicates."""
        stored: dict[str, tuple[Counter[bytes], set[bytes]]] = {}
        for owner, row in rows:
            if owner.id not in stored:
                if not self._table.interleaved:
                    stored.clear()
                stored[owner.id] = self._database.read(partial(self._hash_stored_rows, owner))
            keys, contents = stored[owner.id]
            if keys and keys[key := _hash(self._key(row))]:
                keys[key] -= 1
                if _hash(tuple(row.values())) in contents:
                    continue
                counts["differing"] += self._table.record != "conversation"
                if self._table.record not in merging.MERGED_ON_CONFLICT:
                    continue
            else:
                counts[str(self._table.record)] += 1
            yield owner, row

    def _hash_stored_rows(self, owner: ExportedScope, tx: Transaction) -> tuple[Counter[bytes], set[bytes]]:
        keys: Counter[bytes] = Counter()
        contents = set()
        for row in self._database.stream(tx, self._layout.select_rows([owner.id])):
            keys[_hash(self._key(dict(zip(self._layout.names, row[1:], strict=True))))] += 1
            contents.add(_hash(row[1:]))
        return keys, contents

    def _prepare_entries(self, batch: list[ScopedRow]) -> IndexEntries:
        """Analyse messages, which are most of the text, before the transaction that others wait for."""
        if self._corpus is not messages.CORPUS:
            return {}
        new_messages = (
            messages.NewMessage(row["conversation"], row["id"], row["speaker"], row["text"], row["at"])
            for _, row in batch
        )
        return {document: index.build_entry(document) for document in map(messages.NewMessage.document, new_messages)}

    def _insert_batch(self, batch: list[ScopedRow], entries: IndexEntries, tx: Transaction) -> None:
        by_owner: dict[ExportedScope, list[Fields]] = {}
        for owner, row in batch:
            by_owner.setdefault(owner, []).append(row)
        addresses = [owner.address for owner in by_owner if owner.address is not None]
        # Subjects are locked before their agent, as in their own transactions, to avoid deadlocks.
        for owner in sorted(by_owner, key=lambda each: (each.address is None or each.address.subject is None, each.id)):
            tx.lock_scope(owner.id)
        _register_scopes(addresses, tx)
        rule = merging.RULES.get(self._table.record)
        merged = {owner: iter(rule(tx, owner, rows) if rule else rows) for owner, rows in by_owner.items()}
        rows = [(owner.id, *row.values()) for owner, _ in batch if (row := next(merged[owner], {}))]
        last_seq = self._corpus and tx.value(f"SELECT MAX(seq) FROM {self._table.name}")
        tx.insert(f"{self._table.name} (scope, {', '.join(self._layout.names)})", rows, "ON CONFLICT DO NOTHING")
        if self._corpus is not None:
            for scope in addresses:
                _index_new_rows(tx, self._corpus, scope, last_seq or 0, entries)


def _index_new_rows(tx: Transaction, corpus: Corpus, scope: Address, after: int, entries: IndexEntries) -> None:
    if added := corpus.read(tx, scope, f"seq > {after} ORDER BY seq"):
        index.add(tx, corpus, scope, {seq: entries.get(each) or index.build_entry(each) for seq, each in added})
    if corpus is messages.CORPUS:
        messages.extend_conversations(tx, scope, [(message.label, message.at) for _, message in added])


def _split_into_batches(rows: Iterable[ScopedRow]) -> Iterator[list[ScopedRow]]:
    batch: list[ScopedRow] = []
    size, owners = 0, set()
    for owner, row in rows:
        batch.append((owner, row))
        owners.add(owner.id)
        size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
        if len(batch) == batches.BATCH_SIZE or size >= _BATCH_CHARACTERS or len(owners) == _BATCH_SCOPES:
            yield batch
            batch, size, owners = [], 0, set()
    if batch:
        yield batch


def _hash(content: object) -> bytes:
    return hashlib.blake2b(repr(content).encode(), digest_size=12).digest()
