"""One search, from text to ranked documents. The model runs between transactions, never in one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from decklog._search import embedding, health, index, query, ranking, reindexing, relevance
from decklog._search.cache import Cache
from decklog._search.collection import Collection
from decklog._search.embedding import Embedded, Embedder, ModelFailed
from decklog._search.health import Problem
from decklog._search.index import Corpus
from decklog._search.ranking import Scored
from decklog._search.snapshot import Array, Snapshot
from decklog._storage.database import Database
from decklog._storage.scopes import Address
from decklog.errors import StoreUnavailable

_GIST_CHARACTERS = 2000  # Of a longer query, the rest counts by its words only.


@dataclass(frozen=True)
class SearchRequest:
    text: str
    conversational: bool = False
    """Whether documents with one label are the turns of a conversation."""
    abstain: bool = True
    unasked: bool = False
    """Whether the matches are for a brief, rather than for someone who searches."""
    labels: Sequence[str] | None = None
    speaker: str | None = None
    since: int | None = None
    until: int | None = None


class Match(NamedTuple):
    doc: int
    score: float
    why: tuple[str, ...]


@dataclass(frozen=True)
class Results:
    """The documents that match, and whatever kept the search from being whole."""

    troubles: list[Problem] = field(default_factory=list)
    _scored: Scored | None = None
    _places: Array = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    def __len__(self) -> int:
        return len(self._places)

    def docs(self, count: int) -> list[int]:
        """The best, and among equals the newest."""
        return [int(self._scored.field.doc[place]) for place in self._best(count)] if self._scored else []

    def matches(self, count: int) -> Iterator[Match]:
        if (scored := self._scored) is not None:
            for place in self._best(count):
                yield Match(int(scored.field.doc[place]), round(float(scored.score[place]), 4), scored.why(place))

    def _best(self, count: int) -> Array:
        assert self._scored is not None
        places, scores = self._places, self._scored.score[self._places].round(6)
        if 0 < count < len(places):
            leading = scores >= np.partition(scores, -count)[-count]
            places, scores = places[leading], scores[leading]
        return places[np.lexsort((-self._scored.field.doc[places], -scores))][:count]


class Finder:
    """The search of one open store."""

    def __init__(self, database: Database, embedder: Embedder | None) -> None:
        self._database = database
        self._embedder = embedder
        self.cache = Cache()

    def find(self, corpus: Corpus, scopes: Sequence[Address], request: SearchRequest) -> Results:
        now, snapshots = self.cache.current(self._database, corpus, scopes)
        troubles = problems_of(corpus, snapshots)
        if not request.text or not _has_candidates(snapshots, request):
            return Results(troubles)
        asked = query.parse(request.text, {name for each in snapshots.values() for name in each.speakers if name}, now)
        gist = (asked.gist if request.conversational else request.text)[:_GIST_CHARACTERS]
        embedded = None
        if self._embedder is not None:
            try:
                snapshots = self.with_vectors(corpus, snapshots, troubles)
                if self._embedder.understands(gist):
                    embedded = self._embedder.embed([embedding.pieces(gist)])
            except ModelFailed as failure:
                troubles.append(health.of_model(failure))
        if not (filled := [each for each in snapshots.values() if len(each)]):
            return Results(troubles)
        documents = Collection(filled, request.conversational)
        scored = ranking.score(documents, asked, None if embedded is None else _cosines(filled, embedded))
        allowed = _allowed(documents, request)
        if not request.conversational:
            allowed &= relevance.of_memories(scored, unasked=request.unasked)
        elif request.abstain:
            allowed = relevance.of_messages(scored, allowed)
        return Results(troubles, scored, np.flatnonzero(allowed))

    def with_vectors(
        self, corpus: Corpus, snapshots: dict[Address, Snapshot], troubles: list[Problem]
    ) -> dict[Address, Snapshot]:
        """Embed a batch of what has no vectors yet, and add to `troubles` what remains. Raises `ModelFailed`."""
        assert self._embedder is not None
        signature = self._embedder.signature()
        missing = {
            scope: each.unembedded[-reindexing.BATCH :].tolist()
            for scope, each in snapshots.items()
            if len(each.unembedded) and signature.matches(each.head.model)
        }
        if missing:
            with suppress(StoreUnavailable):  # A store that can only be read can still be searched.
                for scope, docs in missing.items():
                    reindexing.embed(self._database, self._embedder, corpus, scope, docs)
            _, snapshots = self.cache.current(self._database, corpus, list(snapshots))
        for scope, each in snapshots.items():
            # What another process has stored since is no trouble: the next search embeds it.
            left = int(np.count_nonzero(each.unembedded <= max(missing.get(scope, [0]))))
            if trouble := health.of_vectors(corpus, scope, each.head, signature, left):
                troubles.append(trouble)
        return snapshots


def problems_of(corpus: Corpus, snapshots: dict[Address, Snapshot]) -> list[Problem]:
    """What is wrong with these indexes, whichever embedder is used."""
    troubles = (
        health.of_damage(corpus, scope, each.damaged) or health.of_terms(corpus, scope, each.head)
        for scope, each in snapshots.items()
    )
    return list(filter(None, troubles))


def _has_candidates(snapshots: dict[Address, Snapshot], request: SearchRequest) -> bool:
    """Whether there is anything to rank. If not, no model is loaded."""
    filled = [each for each in snapshots.values() if len(each)]
    return bool(filled) and (request.labels is None or bool(_allowed(Collection(filled, False), request).any()))


def _allowed(documents: Collection, request: SearchRequest) -> Array:
    allowed = np.ones(len(documents), dtype=bool)
    if request.labels is not None:
        allowed &= np.isin(documents.label, [index.label_code(label) for label in request.labels])
    if request.speaker is not None:
        allowed &= documents.spoken_by(request.speaker)
    if request.since is not None:
        allowed &= documents.at >= request.since
    if request.until is not None:
        allowed &= documents.at <= request.until
    return allowed


def _cosines(snapshots: Sequence[Snapshot], asked: Embedded) -> Array:
    """On MiniLM's scale, where unrelated is 0. NaN where there is no vector from this embedder."""
    signature = asked.signature
    vectors = embedding.unit(asked.vectors[0], len(signature.vector))
    each = [
        snapshot.cosines(vectors) if signature.matches(snapshot.head.model) else np.full(len(snapshot), np.nan)
        for snapshot in snapshots
    ]
    return np.asarray((np.concatenate(each) - signature.floor) / (1 - signature.floor))
