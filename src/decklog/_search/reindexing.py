"""Brings an index up to date in short transactions, so that no other writer waits long."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from decklog._search import analyser, index
from decklog._search.embedding import Embedder, Signature
from decklog._search.index import Corpus, Document, Entry, IndexHeader
from decklog._storage import Address, Database, Transaction, values
from decklog._trail import events

BATCH = 256
_NO_MODEL = b""  # No embedder matches it, so nobody adds vectors while the old ones are being removed.
_BATCH_CHARACTERS = 1_000_000
_PAUSE_SECONDS = 0.005  # Writers that poll for the lock get it between batches.


class _Analysed(NamedTuple):
    document: Document
    entry: Entry
    chunks: int


def analyse_again(database: Database, corpus: Corpus, scope: Address, docs: Sequence[int], wait: float) -> int:
    """Give these documents today's terms, keep their vectors, and return how many still exist."""
    condition = f"seq IN ({index.sql_list(docs)})"
    documents = database.read(lambda tx: corpus.read(tx, scope, condition))
    analysed = {doc: _analyse(corpus, document) for doc, document in documents}

    def store(tx: Transaction) -> int:
        index.lock(tx, corpus, scope)
        header, current = index.read_header(tx, corpus, scope), dict(corpus.read(tx, scope, condition))
        if header and current:
            _replace_terms(tx, corpus, scope, header, current, analysed)
        return len(current)

    return database.write(store, synced=False, repeatable=True, wait=wait)


def embed_documents(
    database: Database, embedder: Embedder, corpus: Corpus, scope: Address, docs: Sequence[int]
) -> None:
    """Raises `ModelFailed`."""
    condition = f"seq IN ({index.sql_list(docs)})"
    documents = dict(database.read(lambda tx: corpus.read(tx, scope, condition)))
    embedded = embedder.embed([corpus.chunks(document.text) for document in documents.values()])
    entries = dict(zip(documents, map(index.build_entry, documents.values(), embedded.vectors), strict=True))

    def store(tx: Transaction) -> None:
        index.lock(tx, corpus, scope)
        # A document may have been replaced or erased while the model ran.
        unchanged = {
            doc: entries[doc] for doc, current in corpus.read(tx, scope, condition) if documents.get(doc) == current
        }
        if unchanged:
            index.replace(tx, corpus, scope, unchanged, embedded.signature)

    database.write(store, synced=False, repeatable=True)


def embed_missing(database: Database, embedder: Embedder, corpus: Corpus, scope: Address) -> Iterator[int]:
    """Embed what has no vector yet, and yield the size of each batch. Raises `ModelFailed`."""
    query = (
        "SELECT doc FROM decklog_entries WHERE scope = ? AND corpus = ? AND doc > ? AND terms IS NOT NULL "
        f"AND vectors IS NULL ORDER BY doc LIMIT {BATCH}"
    )
    after = 0

    def next_batch(tx: Transaction) -> list[int]:
        return [doc for (doc,) in tx.all(query, scope.id, corpus.name, after)]

    header = database.read(lambda tx: index.read_header(tx, corpus, scope))
    while header and (docs := database.read(next_batch)) and embedder.signature().matches(header.model):
        embed_documents(database, embedder, corpus, scope, docs)
        after = docs[-1]
        yield len(docs)


def rebuild(database: Database, corpus: Corpus, scope: Address, signature: Signature | None) -> Iterator[int]:
    """Index every document again, and yield each batch's size. Intact vectors that suit `signature` stay.

    An index whose rebuilding was interrupted reads as out of date.
    """

    def begin(tx: Transaction) -> bool:
        index.lock(tx, corpus, scope)
        old = index.read_header(tx, corpus, scope)
        if old is None and not corpus.read(tx, scope, "TRUE LIMIT 1"):
            return False
        model = old and old.model
        if signature is not None and not signature.matches(model):
            model = _NO_MODEL
        index.save_header(tx, corpus, scope, IndexHeader(index.UNFINISHED, model, values.new_id(), 0))
        return True

    after = 0
    more = database.write(begin, repeatable=True)
    while more:
        docs, more = _rebuild_batch(database, corpus, scope, after)
        after = max(docs, default=after)
        yield len(docs)
        time.sleep(_PAUSE_SECONDS * more)


def _rebuild_batch(database: Database, corpus: Corpus, scope: Address, after: int) -> tuple[list[int], bool]:
    """Return the batch, and whether more may follow. The texts are analysed before the lock is taken."""
    analysed, size = {}, 0
    for doc, document in database.read(lambda tx: corpus.read(tx, scope, f"seq > {after} ORDER BY seq LIMIT {BATCH}")):
        analysed[doc] = _analyse(corpus, document)
        if (size := size + len(document.text)) >= _BATCH_CHARACTERS:
            break
    limit = len(analysed) if size >= _BATCH_CHARACTERS else BATCH

    def store(tx: Transaction) -> tuple[list[int], bool]:
        index.lock(tx, corpus, scope)
        if (header := index.read_header(tx, corpus, scope)) is None:
            return [], False  # The scope has been erased meanwhile.
        documents = dict(corpus.read(tx, scope, f"seq > {after} ORDER BY seq LIMIT {limit}"))
        more = len(documents) == limit
        _replace_terms(tx, corpus, scope, header, documents, analysed)
        _delete_orphans(tx, corpus, scope, after, list(documents), more)
        if not more:
            finished = IndexHeader(analyser.version(), header.model or None, values.new_id(), 0)
            index.save_header(tx, corpus, scope, finished)
            events.record(tx, scope, "index.rebuilt", corpus.name)
        return list(documents), more

    return database.write(store, synced=False, repeatable=True)


def _analyse(corpus: Corpus, document: Document) -> _Analysed:
    return _Analysed(document, index.build_entry(document), len(corpus.chunks(document.text)))


def _replace_terms(
    tx: Transaction,
    corpus: Corpus,
    scope: Address,
    header: IndexHeader,
    documents: dict[int, Document],
    analysed: dict[int, _Analysed],
) -> None:
    """Only a document that has changed since it was `analysed` is analysed under the lock."""
    old_vectors = {entry.doc: entry.vectors for entry in index.read_entries(tx, corpus, scope, header, list(documents))}
    entries = {}
    for doc, document in documents.items():
        ready = analysed[doc] if doc in analysed and analysed[doc].document == document else _analyse(corpus, document)
        # An entry of format 1 has no checksum, so only its text shows that whole vectors were lost or added.
        vectors = old_vectors.get(doc)
        is_complete = vectors and len(vectors) == ready.chunks * len(header.model or b"")
        entries[doc] = ready.entry._replace(vectors=vectors if is_complete else None)
    index.replace(tx, corpus, scope, entries, Signature(header.model, 0) if header.model else None)


def _delete_orphans(tx: Transaction, corpus: Corpus, scope: Address, after: int, batch: list[int], more: bool) -> None:
    """Remove the batch's entries that have content but no document. Only damage leaves any."""
    end = f"AND doc <= {max(batch)}" if more else ""
    query = (
        f"SELECT seq, doc FROM decklog_entries WHERE scope = ? AND corpus = ? AND doc > {after} {end} "
        "AND (terms IS NOT NULL OR vectors IS NOT NULL)"
    )
    documents = set(batch)
    if orphans := [seq for seq, doc in tx.all(query, scope.id, corpus.name) if doc not in documents]:
        tx.execute(f"DELETE FROM decklog_entries WHERE seq IN ({index.sql_list(orphans)})")
        index.renew_generation(tx, corpus, scope)
