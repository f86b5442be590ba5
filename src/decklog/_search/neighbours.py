"""Measures how close the documents of a scope are to one another, or to a text, with no threshold of relevance.

All that is known of one person looks alike to a model, since each text names them and has the same tone. So two texts
are compared by what sets them apart from the rest: the mean vector of the other documents is subtracted first.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property

import numpy as np

from decklog._search import embedding, health, query, ranking
from decklog._search.embedding import Embedder, ModelFailed, Signature
from decklog._search.engine import SearchEngine
from decklog._search.finder import index_problems
from decklog._search.health import Problem
from decklog._search.index import Corpus
from decklog._search.languages import Kind
from decklog._search.snapshot import Array, Collection
from decklog._storage import Address, Database, values

WORDS_WEIGHT = 0.25
"""Shared words add up to this much to a cosine, since a model hardly tells one name or number from another."""

_NEAR_COPY = 0.8  # Near copies have this plain cosine.
_MEAN_SAMPLE = 128  # The mean of more vectors than this is hardly different.
_PRIOR_DOCUMENTS = 3  # The mean of one or two others is mostly their own topics, so it is diluted with so many zeros.
_FIRST_BATCH = 32
_FEW = 8
_MAX_LATER = 3000  # Looking further back would make a brief cost several searches.
_MAX_CHARACTERS = 2000  # The rest of a longer text is not compared.


class Neighbours:
    """Compares the documents of a collection. It reads nothing, so it can be used inside a transaction."""

    def __init__(self, collection: Collection, embedder: Embedder | None, signature: Signature | None) -> None:
        self._collection = collection
        self._embedder = embedder
        self._signature = signature
        self._starts = np.cumsum([0, *map(len, collection.snapshots)])
        self._latest: dict[int, tuple[Array, Array | None]] = {}

    @classmethod
    def load(
        cls, database: Database, engine: SearchEngine, corpus: Corpus, scope: Address, *, may_embed: bool = True
    ) -> "tuple[Neighbours | None, datetime]":
        """Return the neighbours, if there are documents, and the time. Never call it inside a transaction."""
        now, snapshots = engine.finder.cache.current(database, corpus, list(scope.visible.values()))
        problems: list[Problem] = index_problems(corpus, snapshots)
        signature = None
        if engine.embedder is not None and any(map(len, snapshots.values())):
            try:
                snapshots = engine.finder.embed_backlog(corpus, snapshots, problems) if may_embed else snapshots
                signature = engine.embedder.signature()
            except ModelFailed as failure:
                problems.append(health.model_problem(failure))
        engine.warn(problems)
        nonempty = [each for each in snapshots.values() if len(each)]
        neighbours = cls(Collection(nonempty, False), engine.embedder, signature) if nonempty else None
        return neighbours, values.to_datetime(now)

    def __len__(self) -> int:
        return len(self._collection)

    def nearest(self, text: str, now: datetime, doc: int | None = None) -> Iterator[list[int]]:
        """Return all documents in growing batches, nearest first. This call may run the model, but the batches do not.

        If `doc` is the text's own document, its stored vector is used. Raises `ModelFailed`.
        """
        parsed = query.parse(text[:_MAX_CHARACTERS], (), now)
        own = self.positions([-1 if doc is None else doc])
        is_stored = bool(self._has_vector(own)[0])
        vector = self._vectors(own) if is_stored else self._embed(text[:_MAX_CHARACTERS], parsed)
        return self._batches(self._word_shares(parsed), vector, is_stored)

    def by_words(self, text: str, now: datetime) -> Iterator[list[int]]:
        """This is `nearest` for when the model has failed."""
        return self._batches(self._word_shares(query.parse(text[:_MAX_CHARACTERS], (), now)), None, False)

    def cosines(self, ours: Sequence[int], theirs: Sequence[int], *, centred: bool) -> Array:
        """Return a row for each of our documents, with a column for each of theirs. Without a vector, it is NaN."""
        found = np.full((len(ours), len(theirs)), np.nan, dtype=np.float32)
        rows, columns = self.positions(ours), self.positions(theirs)
        known_rows, known_columns = self._has_vector(rows), self._has_vector(columns)
        if known_rows.any() and known_columns.any():
            left, right = self._vectors(rows[known_rows]), self._vectors(columns[known_columns])
            cosines = self._centred(left, right, is_stored=True) if centred else self._above_floor(left @ right.T)
            found[np.ix_(known_rows, known_columns)] = cosines
        return found

    def are_near_copies(self, ours: Sequence[int], theirs: Sequence[int]) -> list[list[bool]]:
        return list((self.cosines(ours, theirs, centred=False) >= _NEAR_COPY).tolist())

    def count_distinct(self) -> float:
        """Estimate how many documents have a vector, with near copies counted once."""
        return self._centre[1] if self._readable.any() else 0.0

    def later(self, doc: int, text: str, now: datetime) -> dict[int, float]:
        """Return the closest few of the later documents with this one's label, each with its closeness."""
        collection, own = self._collection, self.positions([doc])
        label = int(collection.label[own[0]])
        if label not in self._latest:
            alike = np.flatnonzero(collection.label == label)
            latest = alike[np.argsort(collection.doc[alike], kind="stable")[-_MAX_LATER:]]
            known = latest[self._readable[latest]]
            self._latest[label] = latest, self._vectors(known) if len(known) else None
        (latest, vectors), at = self._latest[label], collection.at[own[0]]
        is_later = (collection.at[latest] > at) | ((collection.at[latest] == at) & (collection.doc[latest] > doc))
        closeness = np.full(len(latest), np.nan)
        if vectors is not None and self._has_vector(own)[0]:
            closeness[self._readable[latest]] = self._centred(self._vectors(own), vectors, is_stored=True)[0]
        if (unknown := np.isnan(closeness) & is_later).any():
            closeness[unknown] = self._word_shares(query.parse(text[:_MAX_CHARACTERS], (), now))[latest[unknown]]
        docs, closeness = collection.doc[latest[is_later]], closeness[is_later]
        best = np.lexsort((-docs, -closeness))[:_FEW]
        return dict(zip(docs[best].tolist(), closeness[best].tolist(), strict=True))

    def positions(self, docs: Sequence[int]) -> Array:
        """A document that was stored after the snapshots were taken gets -1."""
        inside = np.flatnonzero(np.isin(self._collection.doc, docs))
        known = dict(zip(self._collection.doc[inside].tolist(), inside.tolist(), strict=True))
        return np.array([known.get(doc, -1) for doc in docs], dtype=np.int64)

    def _batches(self, shares: Array, vector: Array | None, is_stored: bool) -> Iterator[list[int]]:
        """One pass over the vectors gives the order nearly right, and each batch is then ordered exactly."""
        docs, scores = self._collection.doc, shares
        if vector is not None:
            scores = np.where(self._readable, self._rough_cosines(vector) + WORDS_WEIGHT * shares, shares)
        done, size = 0, _FIRST_BATCH
        while done < len(docs):
            size = min(size, len(docs))
            leading = np.flatnonzero(scores >= np.partition(scores, -size)[-size])
            batch = leading[np.lexsort((-docs[leading], -scores[leading]))][done:size]
            exact, known = scores[batch], self._readable[batch]
            if vector is not None and known.any():
                cosines = self._centred(vector, self._vectors(batch[known]), is_stored=is_stored)[0]
                exact[known] = cosines + WORDS_WEIGHT * shares[batch[known]]
            yield docs[batch[np.lexsort((-docs[batch], -exact))]].tolist()
            done, size = size, 4 * size

    def _word_shares(self, parsed: query.Query) -> Array:
        """Return each document's BM25 score, as a share of what a document with all the text's words gets."""
        bm25 = ranking.TermScores(self._collection, parsed)
        return np.asarray(bm25.score / max(bm25.score.max(), sum(bm25.weights.values()) / 2, 1e-9))

    def _embed(self, text: str, parsed: query.Query) -> Array | None:
        embedder = self._embedder
        if embedder is None or not self._readable.any() or not embedder.can_search(text):
            return None
        if embedder.is_english_only and parsed.language is Kind.OTHER:
            return None
        embedded = embedder.embed([embedding.chunks(text)])
        total = embedding.unit_vectors(embedded.vectors[0], len(embedded.signature.vector)).sum(axis=0, keepdims=True)
        return np.asarray(total / max(float(np.linalg.norm(total)), 1e-9))

    def _rough_cosines(self, vector: Array) -> Array:
        """These lack only the lengths of the documents' centred vectors."""
        mean, count = self._centre
        mean = mean * count / (count + _PRIOR_DOCUMENTS)
        centred = (vector - mean).astype(np.float32)
        dots = [
            each.cosines(centred) if self._readable[start:end].any() else np.full(len(each), np.nan)
            for each, start, end in zip(self._collection.snapshots, self._starts, self._starts[1:], strict=False)
        ]
        return np.asarray((np.concatenate(dots) - centred[0] @ mean) / max(float(centred[0] @ centred[0]), 1e-9))

    def _centred(self, left: Array, right: Array, *, is_stored: bool) -> Array:
        """Each pair is centred on the mean of the other documents. With its own two, a lone pair would be opposites.

        `is_stored` says whether the left vectors are documents too, as the right ones are.
        """
        (mean, count), own = self._centre, int(is_stored)
        between = self._above_floor(left @ right.T)
        left_sum = count * self._above_floor(left @ mean)[:, None]
        right_sum = count * self._above_floor(right @ mean)[None, :]
        sum_sum = count**2 * self._above_floor(mean @ mean)
        divisor = max(count - 1 - own, 0) + _PRIOR_DOCUMENTS
        left_mean, right_mean = (left_sum - between - own) / divisor, (right_sum - 1 - own * between) / divisor
        mean_mean = (sum_sum - 2 * right_sum + 1 + own * (1 + 2 * between - 2 * left_sum)) / divisor**2
        squares = (1 - 2 * left_mean + mean_mean) * (1 - 2 * right_mean + mean_mean)
        return np.asarray((between - left_mean - right_mean + mean_mean) / np.sqrt(squares.clip(min=1e-9)))

    def _above_floor(self, cosines: Array) -> Array:
        floor = self._signature.floor if self._signature else 0.0
        return np.asarray((cosines - floor) / (1 - floor))

    @cached_property
    def _readable(self) -> Array:
        """Tell which documents have a vector that means something. An English model finds all German alike."""
        collection, signature = self._collection, self._signature
        if signature is None or self._embedder is None:
            return np.zeros(len(collection), dtype=bool)
        suits = [signature.matches(each.header.model) for each in collection.snapshots]
        readable = np.repeat(suits, np.diff(self._starts)) & (collection.chunks > 0)
        return np.asarray(readable & ~(collection.in_language(Kind.OTHER) & self._embedder.is_english_only))

    @cached_property
    def _centre(self) -> tuple[Array, float]:
        """Return the mean vector, and how many documents it stands for. A pile of near copies counts as one."""
        positions = np.flatnonzero(self._readable)
        sample = self._vectors(positions[:: -(-len(positions) // _MEAN_SAMPLE)])
        weights = 1 / np.count_nonzero(self._above_floor(sample @ sample.T) >= _NEAR_COPY, axis=1).clip(min=1)
        mean = (weights @ sample / weights.sum()).astype(np.float32)
        return mean, float(weights.mean() * len(positions))

    def _has_vector(self, positions: Array) -> Array:
        return np.asarray((positions >= 0) & self._readable[positions])

    def _vectors(self, positions: Array) -> Array:
        assert self._signature is not None
        if len(self._collection.snapshots) == 1:
            return self._collection.snapshots[0].directions(positions)
        vectors = np.empty((len(positions), len(self._signature.vector)), dtype=np.float32)
        for each, start, end in zip(self._collection.snapshots, self._starts, self._starts[1:], strict=False):
            if (inside := (positions >= start) & (positions < end)).any():
                vectors[inside] = each.directions(positions[inside] - start)
        return vectors
