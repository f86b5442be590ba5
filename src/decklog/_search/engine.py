"""Gives one store its search, embedding and reindexing, and logs each problem once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import TYPE_CHECKING

from decklog import _log
from decklog._search import health, reindexing
from decklog._search.embedding import Embedded, Embedder, ModelFailed
from decklog._search.health import Problem
from decklog._search.index import Corpus
from decklog._storage import Address, Database
from decklog.errors import Refused

if TYPE_CHECKING:  # NumPy is loaded by the first search, not by a write.
    from decklog._search.finder import Finder, Results, SearchRequest

_MAX_WARNINGS = 1000


class SearchEngine:
    def __init__(
        self, database: Database, embedder: Embedder | None, corpora: Callable[[], list[Corpus]], zone: tzinfo
    ) -> None:
        self._zone = zone
        self._corpora = corpora
        self.embedder = embedder
        self._database = database
        self._warned: set[Problem] = set()

    @cached_property
    def finder(self) -> "Finder":
        from decklog._search.finder import Finder

        return Finder(self._database, self.embedder, self._zone)

    def find(self, corpus: Corpus, scope: Address, request: "SearchRequest") -> "Results":
        """Search what the scope can read. Never call it inside a transaction."""
        results = self.finder.find(corpus, list(scope.visible.values()), request)
        self.warn(results.problems)
        return results

    def embed(self, corpus: Corpus, texts: Sequence[str]) -> Embedded | None:
        """Embed new texts. After `None`, the caller stores them anyway, and they are embedded later."""
        if self.embedder is None or not texts:
            return None
        try:
            return self.embedder.embed([corpus.chunks(text) for text in texts])
        except ModelFailed as failure:
            self.warn([health.model_problem(failure)])
            return None

    def reindex(self, scopes: Iterable[Address], *, terms: bool = True) -> Iterator[int]:
        """Rebuild the indexes, or without `terms` only add the vectors that they lack. Yields each batch's size."""
        try:
            signature = None if self.embedder is None else self.embedder.signature()
            for scope in scopes:
                for corpus in self._corpora():
                    if terms:
                        yield from reindexing.rebuild(self._database, corpus, scope, signature)
                    if self.embedder is not None:
                        yield from reindexing.embed_missing(self._database, self.embedder, corpus, scope)
        except ModelFailed as failure:
            raise Refused(health.model_problem(failure).message) from failure

    def drop_cached_indexes(self) -> None:
        if "finder" in vars(self):  # Asking for it would load NumPy.
            self.finder.cache.clear()

    def warn(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            if problem not in self._warned and len(self._warned) < _MAX_WARNINGS:
                self._warned.add(problem)
                _log.warn("%s", problem.message)
