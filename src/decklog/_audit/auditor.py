"""Runs the audit: it reads one snapshot of each scope, and may load a model to compare rules and check indexes."""

from collections.abc import Iterable, Iterator
from functools import partial

from decklog._audit import checks, memory, stalled
from decklog._audit.findings import SEVERITIES, Finding, Kind, make_finding
from decklog._core import Core
from decklog._learning import adapters
from decklog._learning.adapters import Adapter
from decklog._search import health, index, reindexing
from decklog._search.embedding import ModelFailed
from decklog._search.health import Problem
from decklog._search.index import Corpus, IndexHeader
from decklog._storage import Address, Duration, Transaction, values
from decklog._storage.scopes import list_scopes


def audit(
    core: Core,
    scopes: Iterable[Address],
    *,
    success_within: Duration | None = None,
    overdue_after: Duration | None = None,
    orphans: Iterable[Adapter] = (),
) -> list[Finding]:
    """List what is wrong in these scopes, the most severe first, without changing anything.

    With `success_within`, each agent must have had a run succeed in that time, and so must each scope that had work.
    Work that stays unfinished for `overdue_after` needs a person. `orphans` are adapters whose scope was erased.
    """
    audited = list(scopes)
    within = None if success_within is None else values.parse_duration(success_within, "success_within")
    age = None if overdue_after is None else values.parse_duration(overdue_after, "overdue_after")
    found: list[Finding] = []
    for scope in audited:
        found += core.database.read(partial(checks.check_scope, scope=scope, overdue_after=age))
        found += memory.check_memory(core, scope)
    if within is not None:
        found += core.database.read(lambda tx: stalled.check_recent_success(tx, audited, within))
    agents = dict.fromkeys(scope.agent for scope in audited)
    neighbours = core.database.read(lambda tx: [scope for agent in agents for scope in list_scopes(tx, agent)])
    found += checks.check_subject_names(audited, neighbours)
    held = core.database.read(lambda tx: adapters.list_of(tx, {scope.id for scope in audited}))
    found += checks.check_adapters([*held, *orphans])
    found += _check_indexes(core, audited)
    return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))


def _check_indexes(core: Core, scopes: list[Address]) -> Iterator[Finding]:
    embedder = core.search.embedder
    for scope in scopes:
        for corpus, header, backlog in core.database.read(partial(_read_indexes, corpora=core.corpora(), scope=scope)):
            damaged = core.database.read(partial(index.count_damaged, corpus=corpus, scope=scope))
            problem = health.damage_problem(corpus, scope, damaged) or health.analyser_problem(corpus, scope, header)
            if problem is None and embedder is not None and header.model is not None:
                try:
                    problem = health.vector_problem(corpus, scope, header, embedder.signature(), backlog)
                except ModelFailed as failure:
                    yield _index_finding("model_failing", None, health.model_problem(failure))
                    embedder = None
            if problem is not None:
                yield _index_finding("index_outdated", scope, problem)


def _read_indexes(tx: Transaction, corpora: list[Corpus], scope: Address) -> list[tuple[Corpus, IndexHeader, int]]:
    """List the scope's indexes, each with the number of items that the next search will leave unembedded."""
    query = (
        "SELECT COUNT(*) FROM decklog_entries WHERE scope = ? AND corpus = ? AND terms IS NOT NULL AND vectors IS NULL"
    )
    return [
        (corpus, header, max(0, tx.value(query, scope.id, corpus.name) - reindexing.BATCH))
        for corpus in corpora
        if (header := index.read_header(tx, corpus, scope)) is not None
    ]


def _index_finding(kind: Kind, scope: Address | None, problem: Problem) -> Finding:
    return make_finding(scope, "warning", kind, problem.about, problem.problem, problem.advice)
