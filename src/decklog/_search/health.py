"""Describes the problems that degrade a search, and how to fix each."""

import shlex
from typing import NamedTuple

from decklog._search import analyser
from decklog._search.embedding import ModelFailed, Signature
from decklog._search.index import Corpus, IndexHeader
from decklog._storage import Address


class Problem(NamedTuple):
    """The `problem` may be shown to a model, whereas `advice` and `command` are for an operator."""

    about: str
    problem: str
    advice: str = ""
    command: str | None = None

    @property
    def message(self) -> str:
        return f"{self.problem} {self.advice}".strip()


def model_problem(failure: ModelFailed) -> Problem:
    return Problem(
        "embedder",
        f"The embedding model is not working ({failure}), so text is compared by its words alone.",
        "Mend the model, or turn it off with embedder=None or DECKLOG_MODEL=off.",
    )


def analyser_problem(corpus: Corpus, scope: Address, header: IndexHeader) -> Problem | None:
    if header.analyser == analyser.version():
        return None
    return _needs_reindex(corpus, scope, "is unfinished or from another release, so some words may be missed")


def damage_problem(corpus: Corpus, scope: Address, damaged: int) -> Problem | None:
    return _needs_reindex(corpus, scope, "has damaged entries, so some items may be missed") if damaged else None


def vector_problem(
    corpus: Corpus, scope: Address, header: IndexHeader, signature: Signature, unembedded: int
) -> Problem | None:
    if not signature.matches(header.model):
        problem = _needs_reindex(corpus, scope, "was built with another embedder, so only words are compared")
        choose = "Choose the one that built it, with embedder= or DECKLOG_MODEL, or embed everything with this one."
        return problem._replace(advice=f"{choose} {problem.advice}")
    if unembedded:
        return _needs_reindex(corpus, scope, "has items that are not embedded yet, and are found by words alone")
    return None


def _needs_reindex(corpus: Corpus, scope: Address, fault: str) -> Problem:
    command = shlex.join(["decklog", "reindex", "--agent", scope.agent])
    return Problem(
        f"{corpus.name} index",
        f"The {corpus.name} index of {scope} {fault}.",
        f"Call store.reindex(), or run: {command}",
        command,
    )
