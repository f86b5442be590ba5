"""How many of an agent's runs a worker could enter now. It holds with no worker alive, and reads no run that waits."""

import json
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from decklog._leases import leases
from decklog._limits import ledger
from decklog._runs import unfinished
from decklog._storage import Address, Transaction

_DUE = "SELECT COUNT(*), MIN(due_at) FROM decklog_runs WHERE agent = ?"
_WAITERS_COUNTED = 1000


class Backlog(NamedTuple):
    runs: int
    oldest_due_at: int | None


def measure(tx: Transaction, agent: str) -> Backlog:
    parts = [tx.all(f"{_DUE} AND {condition}", agent, *params)[0] for condition, params in in_queue(tx.now)]
    parts += [(1, since) for since in outside_queue(tx, agent).values()]
    return Backlog(sum(count for count, _ in parts), min((since for count, since in parts if count), default=None))


def in_queue(now: int) -> list[tuple[str, tuple[int, ...]]]:
    """The conditions, with their parameters, under which a run's row shows that it is due. Each has its own index."""
    # Only a worker moves a run on from "resting" once its time has come.
    return [
        ("queue_state = 'resting' AND due_at <= ?", (now,)),
        ("queue_state = 'ready'", ()),
        ("queue_state = 'blocked'", ()),
    ]


def outside_queue(tx: Transaction, agent: str) -> dict[int, int]:
    """The `seq` of each run that is due although its row does not show it, with the time since when."""
    return dict([*_without_holder(tx, agent), *_with_room(tx, agent)])


def _without_holder(tx: Transaction, agent: str) -> Iterator[tuple[int, int]]:
    """The runs whose worker has vanished, which stay in progress until another one notices."""
    query = (
        "SELECT r.seq, subject, name FROM decklog_leases l CROSS JOIN decklog_scopes s CROSS JOIN decklog_runs r "
        "WHERE holder IS NOT NULL AND kind = 'run' AND s.scope = l.scope AND s.agent = ? "
        "AND r.scope = l.scope AND r.key = l.name AND task IS NOT NULL"
    )
    for seq, subject, key in tx.all(query, agent):
        lease = leases.read(tx, Address(agent, subject), "run", key)
        if not lease.is_live(tx.now):
            yield seq, min(unfinished.last_seen_alive(lease), tx.now)


def _with_room(tx: Transaction, agent: str) -> Iterator[tuple[int, int]]:
    """The runs at the front of a limit's queue for which room has come free, and which no worker has woken yet."""
    to_review = (
        "SELECT subject, name, review_at FROM decklog_limits l JOIN decklog_scopes USING (scope) "
        "WHERE l.agent = ? AND review_at IS NOT NULL AND review_at <= ?"
    )
    first = (
        "SELECT (SELECT seq FROM decklog_runs r WHERE r.scope = w.scope AND r.key = w.run), spends "
        f"FROM decklog_limit_waiters w WHERE queue = ? ORDER BY since, tiebreak LIMIT {_WAITERS_COUNTED}"
    )
    for subject, name, since in tx.all(to_review, agent, tx.now):
        limits = ledger.applying_to(tx, Address(agent, subject), name)
        left = min(limit.amount - ledger.spent_at(tx, limit, tx.now) for limit in limits)
        waiters = tx.all(first, limits[0].queue)
        totals = accumulate(json.loads(spends)[name] for _, spends in waiters)
        yield from ((seq, since) for (seq, _), total in zip(waiters, totals, strict=True) if total <= left)
