"""Runs one search, from the query to ranked documents. The model never runs inside a transaction."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from decklog._search import coverage, embedding, health, index, passages, query, ranking, reindexing, relevance
from decklog._search.cache import Cache
from decklog._search.embedding import Embedder, ModelFailed, Signature
from decklog._search.health import Problem
from decklog._search.index import Corpus
from decklog._search.ranking import Scored
from decklog._search.snapshot import Array, Collection, Snapshot
from decklog._search.upgrading import Upgrader
from decklog._storage import Address, Database, values
from decklog.errors import StoreUnavailable

_MAX_EMBEDDED_CHARACTERS = 2000  # The rest of a longer query counts by its terms only.


@dataclass(frozen=True)
class SearchRequest:
    text: str
    conversational: bool = False
    """If set, documents with one label are the turns of a conversation."""
    abstain: bool = True
    for_brief: bool = False
    """If set, the matches are for a brief, and must meet a higher threshold."""
    labels: Sequence[str] | None = None
    speaker: str | None = None
    since: int | None = None
    until: int | None = None
    zone: tzinfo | None = None
    """The query's dates are days of this zone, or else of the store's."""


class Match(NamedTuple):
    doc: int
    score: float
    why: tuple[str, ...]
    position: int
    terms: list[str]


@dataclass(frozen=True)
class Results:
    """Results hold the matching documents, and the problems that degraded the search."""

    problems: list[Problem] = field(default_factory=list)
    _scored: Scored | None = None
    _positions: Array = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    _query: str = ""
    _vectors: Array | None = None

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def scored(self) -> Scored | None:
        """Every document's scores, whether it matches or not."""
        return self._scored

    def docs(self, count: int) -> list[int]:
        """Return the best documents. Among equals, the newest comes first."""
        return self._scored.collection.doc[self._top_positions(count)].tolist() if self._scored else []

    def matches(self, count: int) -> Iterator[Match]:
        if (scored := self._scored) is not None:
            positions = self._top_positions(count)
            for position, terms in zip(positions.tolist(), scored.bm25.terms_in(positions), strict=True):
                doc, score = int(scored.collection.doc[position]), float(scored.score[position])
                yield Match(doc, round(score, 4), scored.why(position, terms), position, terms)

    def passage(self, match: Match, text: str) -> str:
        """Return the part of a match's text that matched."""
        if len(text) <= passages.MAX_CHARACTERS:
            return text
        scored = self._scored
        assert scored is not None

        def cosines() -> list[float]:
            if self._vectors is None or scored.cosine is None or np.isnan(scored.cosine[match.position]):
                return []
            ((segment, row),) = scored.collection.entries(np.array([match.position]))
            return list(segment.chunk_cosines(row, self._vectors).tolist())

        weights = scored.bm25.weights
        whole = sum(weights.values())
        shares = {term: weights[term] / whole for term in match.terms}
        return passages.choose(text, passages.Clues(self._query, scored.query.terms, shares, cosines))

    def _top_positions(self, count: int) -> Array:
        assert self._scored is not None
        positions, scores = self._positions, self._scored.score[self._positions].round(6)
        if 0 < count < len(positions):
            leading = scores >= np.partition(scores, -count)[-count]
            positions, scores = positions[leading], scores[leading]
        return positions[np.lexsort((-self._scored.collection.doc[positions], -scores))][:count]


class Finder:
    """The finder is the part of `SearchEngine` that needs NumPy, so it is loaded only by a search."""

    def __init__(self, database: Database, embedder: Embedder | None, zone: tzinfo) -> None:
        self._zone = zone
        self._database = database
        self._embedder = embedder
        self.cache = Cache()
        self._upgrader = Upgrader(database, self.cache)

    def find(self, corpus: Corpus, scopes: Sequence[Address], request: SearchRequest) -> Results:
        now, snapshots = self.cache.current(self._database, corpus, scopes)
        problems = index_problems(corpus, snapshots)
        if not request.text or not _has_candidates(snapshots, request):
            return Results(problems)
        snapshots = self._upgrader.advance(corpus, snapshots)
        speakers = {name for each in snapshots.values() for name in each.speakers if name}
        local_now = values.to_datetime(now).astimezone(request.zone or self._zone)
        has_old_entries = any(len(each.old_entries) for each in snapshots.values())
        parsed = query.parse(request.text, speakers, local_now, for_old_entries=has_old_entries)
        text = (parsed.without_names if request.conversational else request.text)[:_MAX_EMBEDDED_CHARACTERS]
        embedded = None
        if self._embedder is not None:
            try:
                snapshots = self.embed_backlog(corpus, snapshots, problems)
                if self._embedder.can_search(text):
                    embedded = self._embedder.embed([embedding.chunks(text)])
            except ModelFailed as failure:
                problems.append(health.model_problem(failure))
        if not (nonempty := [each for each in snapshots.values() if len(each)]):
            return Results(problems)
        collection = Collection(nonempty, request.conversational)
        vectors = cosines = None
        is_multilingual = self._embedder is not None and not self._embedder.is_english_only
        if embedded is not None:
            vectors = embedding.unit_vectors(embedded.vectors[0], len(embedded.signature.vector))
            cosines = _cosines(nonempty, embedded.signature, vectors)
            if not is_multilingual:
                cosines = coverage.without_other_languages(cosines, collection, parsed)
        scored = ranking.score(collection, parsed, cosines, is_multilingual=is_multilingual)
        allowed = _filter_mask(collection, request)
        if not request.conversational:
            allowed &= relevance.filter_memories(scored, for_brief=request.for_brief)
        elif request.abstain:
            allowed = relevance.filter_messages(
                scored, allowed, has_period=(request.since, request.until) != (None, None)
            )
        return Results(problems, scored, np.flatnonzero(allowed), request.text, vectors)

    def embed_backlog(
        self, corpus: Corpus, snapshots: dict[Address, Snapshot], problems: list[Problem]
    ) -> dict[Address, Snapshot]:
        """Embed a batch of the backlog, and add what remains to `problems`. Raises `ModelFailed`."""
        assert self._embedder is not None
        signature = self._embedder.signature()
        missing = {
            scope: each.unembedded[-reindexing.BATCH :].tolist()
            for scope, each in snapshots.items()
            if len(each.unembedded) and signature.matches(each.header.model)
        }
        if missing:
            with suppress(StoreUnavailable):  # A store that can only be read can still be searched.
                for scope, docs in missing.items():
                    reindexing.embed_documents(self._database, self._embedder, corpus, scope, docs)
            _, snapshots = self.cache.current(self._database, corpus, list(snapshots))
        for scope, each in snapshots.items():
            # Documents stored since then are no problem, since the next search embeds them.
            backlog = int(np.count_nonzero(each.unembedded <= max(missing.get(scope, [0]))))
            if problem := health.vector_problem(corpus, scope, each.header, signature, backlog):
                problems.append(problem)
        return snapshots


def index_problems(corpus: Corpus, snapshots: dict[Address, Snapshot]) -> list[Problem]:
    problems = (
        health.damage_problem(corpus, scope, snapshot.damaged_count)
        or health.analyser_problem(corpus, scope, snapshot.header)
        for scope, snapshot in snapshots.items()
    )
    return list(filter(None, problems))


def _has_candidates(snapshots: dict[Address, Snapshot], request: SearchRequest) -> bool:
    """Without candidates, no model needs to be loaded."""
    nonempty = [each for each in snapshots.values() if len(each)]
    return bool(nonempty) and (request.labels is None or bool(_filter_mask(Collection(nonempty, False), request).any()))


def _filter_mask(collection: Collection, request: SearchRequest) -> Array:
    allowed = np.ones(len(collection), dtype=bool)
    if request.labels is not None:
        allowed &= np.isin(collection.label, [index.label_code(label) for label in request.labels])
    if request.speaker is not None:
        allowed &= collection.spoken_by(request.speaker)
    if request.since is not None:
        allowed &= collection.at >= request.since
    if request.until is not None:
        allowed &= collection.at <= request.until
    return allowed


def _cosines(snapshots: Sequence[Snapshot], signature: Signature, vectors: Array) -> Array:
    """Cosines are rescaled so that unrelated texts get 0. A document without a usable vector gets NaN."""
    cosines = [
        snapshot.cosines(vectors) if signature.matches(snapshot.header.model) else np.full(len(snapshot), np.nan)
        for snapshot in snapshots
    ]
    return np.asarray((np.concatenate(cosines) - signature.floor) / (1 - signature.floor))
