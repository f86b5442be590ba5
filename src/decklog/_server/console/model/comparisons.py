"""Keeps what comparing the memories of each scope has found, so that a page compares only what has changed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from decklog._core import Core
from decklog._memory import piles, recall, review
from decklog._memory.memories import STANDING_KINDS, TABLE, Memory
from decklog._memory.related import MIN_NEAR_COPIES
from decklog._search import index
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Address, Row, Transaction, placeholders, values
from decklog._storage.batches import in_batches

# Work is counted in memories compared. The queries of a scope take about as long as ten of them.
_WORK_PER_SCOPE = 10
_ORDINARY_WORK = 3000  # A view of this size is compared whole. It covers 100 customers who each read 20 rules.
# A larger one is caught up with for so many seconds at each load, and longer if the page is about nothing else.
_SECONDS_IN_PASSING, _SECONDS_IF_WANTED = 0.02, 0.3


class Group(NamedTuple):
    """Memories that a person should look at together. It holds no text, so that an erasure need not reach it."""

    kind: str
    scope: Address
    members: tuple[tuple[Address, str], ...]


class Found(NamedTuple):
    groups: list[Group]
    scopes_left_out: int
    by_words_alone: bool = False
    """Whether some rules would also have been compared by meaning, had the model been loaded."""


@dataclass(frozen=True)
class _Job:
    scope: Address
    state: object
    """What was found holds only for as long as this stays the same."""
    size: int
    changed_at: int
    setting: object = None
    """Other memories and new vectors seldom change what is found, so a change of this can wait."""
    has_vectors: bool = False


class _Result(NamedTuple):
    state: object
    setting: object
    groups: list[Group]
    by_meaning: bool = False


_results: "WeakKeyDictionary[Core, dict[tuple[str, str], _Result]]" = WeakKeyDictionary()


def among_rules(viewer: Viewer, *, is_wanted: bool, is_urgent: bool = False) -> Found:
    """Find the rules that may contradict each other. While something `is_urgent`, no model is loaded for it."""
    core, jobs = viewer.core, viewer.read(_rule_jobs)
    known = _results.setdefault(core, {})
    embedder = core.search.embedder if any(job.has_vectors for job in jobs) else None
    may_use_model = embedder is not None and (embedder.is_ready or not is_urgent)

    def compare(job: _Job) -> _Result:
        by_meaning = may_use_model and job.has_vectors
        found = piles.among_rules(core, job.scope, by_meaning=by_meaning)
        groups = [_group("contradiction", job.scope, pair) for pair in found.contradictions]
        groups += [_group("pile", job.scope, pile) for pile in found.piles]  # Opposites look like near copies.
        return _Result(job.state, job.setting, groups, by_meaning)

    def lacks_meaning(job: _Job, result: _Result) -> bool:
        return embedder is not None and job.has_vectors and not result.by_meaning

    def could_improve(job: _Job, result: _Result) -> bool:
        return (may_use_model and lacks_meaning(job, result)) or (result.setting != job.setting and not is_urgent)

    done = _catch_up(known, "rules", jobs, compare, is_wanted, could_improve)
    groups = [group for _, result in done for group in result.groups]
    return Found(groups, len(jobs) - len(done), not may_use_model and any(lacks_meaning(*each) for each in done))


def among_facts(viewer: Viewer, *, is_wanted: bool) -> Found:
    """Find the piles of facts that the audit reports."""

    def compare(job: _Job) -> _Result:
        found = viewer.core.database.read(lambda tx: piles.among_latest_facts(tx, job.scope))
        return _Result(job.state, None, [_group("pile", job.scope, pile) for pile in found])

    jobs = viewer.read(_fact_jobs)
    done = _catch_up(_results.setdefault(viewer.core, {}), "facts", jobs, compare, is_wanted, lambda *_: False)
    return Found([group for _, result in done for group in result.groups], len(jobs) - len(done))


def load(tx: Transaction, group: Group) -> review.Item | None:
    """Return `None` if one of its memories has gone out of use since they were compared."""
    rows = (TABLE.get(tx, *member) for member in group.members)
    found = [row.record() for row in rows if row is not None and row.is_in_force(tx.now)]
    return review.Item(group.kind, group.scope, found) if len(found) == len(group.members) else None


def _catch_up(
    known: dict[tuple[str, str], _Result],
    topic: str,
    jobs: list[_Job],
    compare: Callable[[_Job], _Result],
    is_wanted: bool,
    could_improve: Callable[[_Job, _Result], bool],
) -> list[tuple[_Job, _Result]]:
    """Compare what has changed, the latest first, while the page can wait. Return the results that hold."""

    def result_of(job: _Job) -> _Result | None:
        result = known.get((topic, job.scope.id))
        return result if result is not None and result.state == job.state else None

    jobs = sorted(jobs, key=lambda job: -job.changed_at)
    is_large = sum(_WORK_PER_SCOPE + job.size for job in jobs) > _ORDINARY_WORK
    deadline = time.monotonic() + (_SECONDS_IF_WANTED if is_wanted else _SECONDS_IN_PASSING)
    missing = [job for job in jobs if result_of(job) is None]
    for job in missing + [job for job in jobs if (result := result_of(job)) and could_improve(job, result)]:
        known[topic, job.scope.id] = compare(job)
        if is_large and time.monotonic() >= deadline:
            break
    return [(job, result) for job in jobs if (result := result_of(job))]


def _rule_jobs(tx: Transaction, viewer: Viewer) -> list[_Job]:
    in_view = viewer.scopes(tx)
    agents = {name: Address(name) for name in {scope.agent for scope in in_view}}
    rules = _in_force(tx, [*in_view, *agents.values()], STANDING_KINDS)
    own = [scope for scope in in_view if scope.id in rules]
    decided = _decided(tx, own)
    headers = {}
    for batch in in_batches([*own, *agents.values()]):
        headers.update(index.read_headers(tx, recall.CORPUS, batch))
    jobs = []
    for scope in own:
        ids = [scope.id] if scope.subject is None else [scope.id, agents[scope.agent].id]
        read, indexes = (
            [rules[each] for each in ids if each in rules],
            [headers[each] for each in ids if each in headers],
        )
        if (size := sum(each[0] for each in read)) > 1:
            setting = [(each.generation, each.changes) for each in indexes]
            has_vectors = any(each.model is not None for each in indexes)
            jobs.append(_Job(scope, (read, decided(scope)), size, rules[scope.id][1], setting, has_vectors))
    return jobs


def _fact_jobs(tx: Transaction, viewer: Viewer) -> list[_Job]:
    in_view = viewer.scopes(tx)
    facts = _in_force(tx, in_view, ["fact"])
    own = [scope for scope in in_view if scope.id in facts and facts[scope.id][0] >= MIN_NEAR_COPIES]
    decided, today = _decided(tx, own), tx.now // values.DAY  # A person's word on a pile lapses in time.
    return [
        _Job(scope, (state, decided(scope), today), min(state[0], piles.FACTS_AUDITED), state[1])
        for scope in own
        for state in [facts[scope.id]]
    ]


def _in_force(tx: Transaction, scopes: Sequence[Address], kinds: Sequence[str]) -> dict[str, Row]:
    """Sum up each scope's memories of these kinds: their number, the latest, and totals that any change moves."""
    totals = "COUNT(*), MAX(since), SUM(seq), SUM(COALESCE(times, 1)), SUM(locked)"
    condition = f"kind IN ({placeholders(kinds)}) AND ended_at IS NULL AND expires_at > ? AND trusted = 1"
    return _by_scope(tx, scopes, totals, TABLE.name, condition, *kinds, tx.now)


def _decided(tx: Transaction, scopes: Sequence[Address]) -> Callable[[Address], object]:
    """What a person has kept, or is being asked to replace, is not listed."""
    kept = _by_scope(tx, scopes, "COUNT(*), MAX(at)", "decklog_reviews", "TRUE")
    asked = _by_scope(tx, scopes, "COUNT(*), MAX(at)", "decklog_requests", "successor IS NOT NULL")
    return lambda scope: (kept.get(scope.id), asked.get(scope.id))


def _by_scope(
    tx: Transaction, scopes: Sequence[Address], totals: str, table: str, condition: str, *params: object
) -> dict[str, Row]:
    found = {}
    for ids in in_batches({scope.id for scope in scopes}):
        query = (
            f"SELECT scope, {totals} FROM {table} WHERE scope IN ({placeholders(ids)}) AND {condition} GROUP BY scope"
        )
        found.update({row[0]: row[1:] for row in tx.all(query, *ids, *params)})
    return found


def _group(kind: str, scope: Address, found: Sequence[Memory]) -> Group:
    return Group(kind, scope, tuple((Address(memory.agent, memory.subject), memory.id) for memory in found))
