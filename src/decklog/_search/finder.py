"""One search, from text to ranked documents. The model runs between transactions, never in one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from decklog._search import embedding, health, index, query, ranking, relevance, upkeep
from decklog._search.cache import Cache
from decklog._search.embedding import Embedder, ModelFailed, Signature
from decklog._search.health import Trouble
from decklog._search.index import Corpus
from decklog._search.ranking import Field, Scored
from decklog._search.snapshot import Array, Snapshot
from decklog._storage.database import Database
from decklog._storage.scopes import Address
from decklog.errors import StoreUnavailable


@dataclass(frozen=True)
class Request:
    text: str
    conversational: bool = False
    """Whether documents with one label are the turns of a conversation."""
    abstain: bool = True
    labels: Sequence[str] | None = None
    speaker: str | None = None
    since: int | None = None
    until: int | None = None


class Match(NamedTuple):
    doc: int
    score: float
    why: tuple[str, ...]


@dataclass(frozen=True)
class Found:
    """The documents that match, and whatever kept the search from being whole."""

    troubles: list[Trouble] = field(default_factory=list)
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

    def find(self, corpus: Corpus, scopes: Sequence[Address], request: Request) -> Found:
        now, snapshots = self._database.read(lambda tx: (tx.now, self.cache.current(tx, corpus, scopes)))
        troubles = [
            trouble for scope, each in snapshots.items() if (trouble := health.of_terms(corpus, scope, each.head))
        ]
        if not request.text or not any(
            _allowed(Field([each], False), request).any() for each in snapshots.values() if len(each)
        ):
            return Found(troubles)
        asked = query.parse(request.text, {name for each in snapshots.values() for name in each.speakers if name}, now)
        vector = signature = None
        if self._embedder is not None:
            try:
                gist = asked.gist if request.conversational else request.text
                embedded = self._embedder.embed([embedding.pieces(gist[: 4 * 1024])[:4]])
                snapshots = self.with_vectors(corpus, snapshots, troubles)
                signature = embedded.signature
                vector = embedding.unit(embedded.vectors[0], len(signature.vector))
            except ModelFailed as failure:
                troubles.append(health.of_model(failure))
        live = [each for each in snapshots.values() if len(each)]
        if not live:
            return Found(troubles)
        documents = Field(live, request.conversational)
        cosine = None if vector is None or signature is None else _cosines(live, vector, signature)
        scored = ranking.score(documents, asked, cosine)
        allowed = _allowed(documents, request)
        if not request.conversational:
            allowed &= relevance.of_memories(scored)
        elif request.abstain:
            allowed = relevance.of_messages(scored, allowed)
        return Found(troubles, scored, np.flatnonzero(allowed))

    def with_vectors(
        self, corpus: Corpus, snapshots: dict[Address, Snapshot], troubles: list[Trouble]
    ) -> dict[Address, Snapshot]:
        """Embed a batch of what has no vectors yet, and add to `troubles` what remains. Raises `ModelFailed`."""
        assert self._embedder is not None
        signature = self._embedder.signature()
        behind = [
            scope for scope, each in snapshots.items() if len(each.unembedded) and signature.matches(each.head.model)
        ]
        if behind:
            with suppress(StoreUnavailable):  # A store that can only be read can still be searched.
                for scope in behind:
                    upkeep.embed(
                        self._database,
                        self._embedder,
                        corpus,
                        scope,
                        snapshots[scope].unembedded[-upkeep.BATCH :].tolist(),
                    )
            snapshots = self._database.read(lambda tx: self.cache.current(tx, corpus, list(snapshots)))
        for scope, each in snapshots.items():
            if trouble := health.of_vectors(corpus, scope, each.head, signature, len(each.unembedded)):
                troubles.append(trouble)
        return snapshots


def _allowed(documents: Field, request: Request) -> Array:
    allowed = np.ones(len(documents), dtype=bool)
    if request.labels is not None:
        allowed &= np.isin(documents.label, [index.label_code(label) for label in request.labels])
    if request.speaker is not None:
        allowed &= documents.spoken_by([request.speaker])
    if request.since is not None:
        allowed &= documents.at >= request.since
    if request.until is not None:
        allowed &= documents.at <= request.until
    return allowed


def _cosines(snapshots: Sequence[Snapshot], vector: Array, signature: Signature) -> Array | None:
    usable = [each.head.model is not None and signature.matches(each.head.model) for each in snapshots]
    if not any(usable):
        return None
    each = [
        snapshot.cosines(vector) if ok else np.zeros(len(snapshot))
        for snapshot, ok in zip(snapshots, usable, strict=True)
    ]
    return np.asarray((np.concatenate(each) - signature.floor) / (1 - signature.floor))
