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
    # Only a worker moves a run on from "resting" once its time has come. Each query has an index of its own.
    parts = [
        *tx.all(f"{_DUE} AND queue_state = 'resting' AND due_at <= ?", agent, tx.now),
        *tx.all(f"{_DUE} AND queue_state = 'ready'", agent),
        *tx.all(f"{_DUE} AND queue_state = 'blocked'", agent),
        *_without_holder(tx, agent),
        *_with_room(tx, agent),
    ]
    return Backlog(sum(count for count, _ in parts), min((since for count, since in parts if count), default=None))


def _without_holder(tx: Transaction, agent: str) -> Iterator[tuple[int, int]]:
    """The runs whose worker has vanished, which stay in progress until another one notices."""
    query = (
        "SELECT subject, name FROM decklog_leases l CROSS JOIN decklog_scopes s CROSS JOIN decklog_runs r "
        "WHERE holder IS NOT NULL AND kind = 'run' AND s.scope = l.scope AND s.agent = ? "
        "AND r.scope = l.scope AND r.key = l.name AND task IS NOT NULL"
    )
    for subject, key in tx.all(query, agent):
        lease = leases.read(tx, Address(agent, subject), "run", key)
        if not lease.is_live(tx.now):
            yield 1, min(unfinished.last_seen_alive(lease), tx.now)


def _with_room(tx: Transaction, agent: str) -> Iterator[tuple[int, int]]:
    """The runs at the front of a limit's queue for which room has come free, and which no worker has woken yet."""
    to_review = (
        "SELECT subject, name, review_at FROM decklog_limits l JOIN decklog_scopes USING (scope) "
        "WHERE l.agent = ? AND review_at IS NOT NULL AND review_at <= ?"
    )
    first = (
        f"SELECT spends FROM decklog_limit_waiters WHERE queue = ? ORDER BY since, tiebreak LIMIT {_WAITERS_COUNTED}"
    )
    for subject, name, since in tx.all(to_review, agent, tx.now):
        limits = ledger.applying_to(tx, Address(agent, subject), name)
        left = min(limit.amount - ledger.spent_at(tx, limit, tx.now) for limit in limits)
        totals = accumulate(json.loads(spends)[name] for (spends,) in tx.all(first, limits[0].queue))
        yield sum(total <= left for total in totals), since
