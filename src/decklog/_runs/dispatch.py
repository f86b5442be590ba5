"""How a worker finds and takes the runs that are due, among all of an agent's subjects.

A run rests in one index, in the order of its due time, and moves to another once that time has come. That one is in
the order of scopes, so that a worker can serve them in turn. No query reads a run that is still waiting.

`queue_state` is written without the run's lock, so it is only a hint: a run is checked under its lock before it starts.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from decklog._leases import leases
from decklog._leases.leases import Lease, LeaseRequest
from decklog._runs import due, endings, records, transitions
from decklog._runs.records import HeldRun, RunRow
from decklog._storage import Address, Transaction, values

# For MIN, PostgreSQL reads the whole index whenever its statistics say that few runs rest.
NEXT_DUE = "SELECT due_at FROM decklog_runs WHERE agent = ? AND queue_state = 'resting' ORDER BY due_at LIMIT 1"
"""A query for the time at which the first of an agent's resting runs is due."""

_READY = "FROM decklog_runs r WHERE agent = ? AND queue_state = 'ready'"
_SUBJECT = "(SELECT subject FROM decklog_scopes s WHERE s.scope = r.scope)"
_WOKEN_AT_ONCE = 1000


@dataclass(frozen=True)
class Policy:
    """How a worker treats the failures of one task."""

    max_attempts: int
    backoff: tuple[int, int]


class Taken(NamedTuple):
    runs: list[HeldRun]
    last_scope: str
    """The id of the scope that was served last. The next turn begins after it."""
    were_all_seen: bool
    """Whether fewer runs were ready than were asked for."""


class _Candidate(NamedTuple):
    scope_id: str
    due_at: int
    seq: int
    key: str
    subject: str | None


def ready_tasks_sql(count: int) -> str:
    """A query for those tasks that have a run ready. It takes their names, and then the agent's."""
    first = f"SELECT seq {_READY} AND task = tasks.name ORDER BY scope, due_at LIMIT 1"
    return (
        f"WITH tasks (name) AS (VALUES {', '.join(['(?)'] * count)}) SELECT name FROM tasks WHERE ({first}) IS NOT NULL"
    )


def wake_due(tx: Transaction, agent: Address) -> None:
    """Make the resting runs ready whose time has come, a batch at a time."""
    first = (
        "SELECT seq FROM decklog_runs WHERE agent = ? AND queue_state = 'resting' AND due_at <= ? "
        f"ORDER BY due_at LIMIT {_WOKEN_AT_ONCE}{tx.skip_locked}"
    )
    tx.execute(f"UPDATE decklog_runs SET queue_state = 'ready' WHERE seq IN ({first})", agent.agent, tx.now)


def take(
    tx: Transaction, agent: Address, policies: Mapping[str, Policy], after_scope: str, request: LeaseRequest, count: int
) -> Taken:
    """Start up to `count` ready runs: the longest due of the next scope in turn, then of the one after it.

    It passes over a run that someone else has locked, so workers do not queue behind each other.
    """
    candidates = _candidates(tx, agent, policies, after_scope, count)
    if not candidates:
        return Taken([], after_scope, True)
    named = [(replace(agent, subject=each.subject), each.key) for each in candidates]
    for scope, key in named:
        records.TABLE.prefetch(tx, scope, key)
        leases.TABLE.prefetch(tx, scope, "run", key)
    is_locked = tx.try_locks([(scope.id, "run", key) for scope, key in named])
    found = [
        (records.TABLE.get(tx, scope, key), leases.read(tx, scope, "run", key))
        for (scope, key), locked in zip(named, is_locked, strict=True)
        if locked
    ]
    started = []
    for run, lease in found:
        if run is not None and _may_start(tx, run, lease, policy := policies[str(run.task)]):
            own_request = request._replace(nonce=values.new_id())
            started.append(transitions.start_attempt(tx, run, lease, own_request, backoff=policy.backoff))
    return Taken(started, candidates[-1].scope_id, len(candidates) < count)


def unknown_to_workers(tx: Transaction) -> list[tuple[str, str]]:
    """The scope's id and the key of each run that a process of format 1 has created since the upgrade."""
    return tx.all("SELECT scope, key FROM decklog_runs WHERE task IS NULL AND attempts = 0 AND status = 'pending'")


def adopt(tx: Transaction, scope: Address, key: str) -> None:
    run, _ = records.lock(tx, scope, key)
    if run is not None and run.task is None and run.status == "pending":
        run.agent, run.task = scope.agent, records.task_of(key)
        due.set_time(tx, run, run.created_at)
        records.TABLE.save(tx, run)


def oldest_of_other_tasks(
    tx: Transaction, agent: Address, tasks: Collection[str], limit: int
) -> list[tuple[Address, str, int]]:
    """For some of the tasks that are not among these, the scope, key and due time of a run that is ready."""
    found: list[tuple[Address, str, int]] = []
    task: str | None = None
    for _ in range(len(tasks) + limit):  # Each query skips to the next task, so no backlog is read.
        later, params = ("", ()) if task is None else (" AND task > ?", (task,))
        if (task := tx.value(f"SELECT task {_READY}{later} ORDER BY task LIMIT 1", agent.agent, *params)) is None:
            break
        if task not in tasks:
            query = f"SELECT {_SUBJECT}, key, due_at {_READY} AND task = ? ORDER BY due_at LIMIT 1"
            found += [(Address(agent.agent, subject), key, at) for subject, key, at in tx.all(query, agent.agent, task)]
    return found


def _candidates(
    tx: Transaction, agent: Address, tasks: Collection[str], after_scope: str, count: int
) -> list[_Candidate]:
    def query(side: str) -> str:
        return (
            f"SELECT scope, due_at, seq, key, {_SUBJECT} {_READY} AND task = ? AND scope {side} ? "
            f"ORDER BY scope, due_at, seq LIMIT {count}{tx.skip_locked}"
        )

    queries = [(query(side), agent.agent, task, after_scope) for side in (">", "<=") for task in tasks]
    found = [_Candidate(*row) for rows in tx.together(queries) for row in rows]
    return sorted(found, key=lambda each: (each.scope_id <= after_scope, *each[:3]))[:count]


def _may_start(tx: Transaction, run: RunRow, lease: Lease, policy: Policy) -> bool:
    """Whether the run is really due. If it is not, it is taken out of the way of those that are."""
    if run.status not in ("pending", "waiting", "failed") or lease.holder is not None or run.is_given_up:
        due.set_time(tx, run, None)
    elif run.due_at is None or run.due_at > tx.now:
        due.set_time(tx, run, run.due_at)
    elif run.failures >= policy.max_attempts:  # Its attempts were used up outside a worker, or under a higher limit.
        run.max_attempts = policy.max_attempts
        transitions.give_up(tx, run)
        due.forget_waits(tx, run)
        due.park(tx, run, [], None)
    elif run.status == "failed" and records.effects_needing_review(tx, run):
        due.forget_waits(tx, run)
        waits = endings.review_waits(tx, run)
        due.park(tx, run, waits, None if waits else tx.now)
    elif run.tick is not None and not tx.try_locks([due.ticks_lock(run)])[0]:
        return False
    elif run.tick is not None and due.other_tick_held(tx, run):
        run.queue_state = "blocked"
    else:
        run.max_attempts = policy.max_attempts
        return True
    records.TABLE.save(tx, run)
    return False
