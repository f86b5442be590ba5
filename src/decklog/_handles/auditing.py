"""Auditing scopes: one snapshot for each, and then the indexes, which may call a model."""

from collections.abc import Iterable, Iterator
from functools import partial

from decklog._briefing import audit as checks
from decklog._briefing import stalled
from decklog._briefing.findings import SEVERITIES, Finding
from decklog._handles.core import Core
from decklog._handles.searching import corpora
from decklog._search import health, index, upkeep
from decklog._search.embedding import ModelFailed
from decklog._search.health import Trouble
from decklog._search.index import Corpus, Head
from decklog._storage import values
from decklog._storage.scopes import Address, listed
from decklog._storage.transaction import Transaction
from decklog._storage.values import Duration


def audit(
    core: Core,
    scopes: Iterable[Address],
    *,
    success_within: Duration | None = None,
    overdue_after: Duration | None = None,
) -> list[Finding]:
    """What is wrong in these scopes, the gravest first. It changes nothing.

    With `success_within`, each agent must have had a run succeed in that time, and so must each scope that had work.
    Work that has lain unfinished for `overdue_after` needs a person.
    """
    audited = list(scopes)
    within = None if success_within is None else values.duration(success_within, "success_within")
    age = None if overdue_after is None else values.duration(overdue_after, "overdue_after")
    found: list[Finding] = []
    for scope in audited:
        found += core.database.read(partial(checks.of_scope, scope=scope, overdue_after=age))
    if within is not None:
        found += core.database.read(lambda tx: stalled.of_silence(tx, audited, within))
    agents = dict.fromkeys(scope.agent for scope in audited)
    neighbours = core.database.read(lambda tx: [scope for agent in agents for scope in listed(tx, agent)])
    found += checks.of_names(audited, neighbours)
    found += _of_indexes(core, audited)
    return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))


def _of_indexes(core: Core, scopes: list[Address]) -> Iterator[Finding]:
    embedder = core.searching.embedder
    for scope in scopes:
        for corpus, head, backlog in core.database.read(partial(_indexes, scope=scope)):
            damaged = core.database.read(partial(index.count_damaged, corpus=corpus, scope=scope))
            trouble = health.of_damage(corpus, scope, damaged) or health.of_terms(corpus, scope, head)
            if trouble is None and embedder is not None and head.model is not None:
                try:
                    trouble = health.of_vectors(corpus, scope, head, embedder.signature(), backlog)
                except ModelFailed as failure:
                    yield _finding("model_failing", None, health.of_model(failure))
                    embedder = None
            if trouble is not None:
                yield _finding("index_outdated", scope, trouble)


def _indexes(tx: Transaction, scope: Address) -> list[tuple[Corpus, Head, int]]:
    """Each index of the scope, with how many more items lack a vector than the next search will embed."""
    query = (
        "SELECT COUNT(*) FROM decklog_entries WHERE scope = ? AND corpus = ? AND terms IS NOT NULL AND vectors IS NULL"
    )
    return [
        (corpus, head, max(0, tx.value(query, scope.id, corpus.name) - upkeep.BATCH))
        for corpus in corpora()
        if (head := index.head(tx, corpus, scope)) is not None
    ]


def _finding(kind: str, scope: Address | None, trouble: Trouble) -> Finding:
    agent, subject = (None, None) if scope is None else (scope.agent, scope.subject)
    return Finding("warning", kind, agent, subject, trouble.about, trouble.problem, trouble.advice)
