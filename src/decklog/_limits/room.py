"""Who gets room under a limit: an effect that asks now, and the runs that wait in the limit's queue, oldest first.

A waiter stands in the queue of the one limit that holds it up longest, so a subject that has used up its own limit
keeps nobody from the agent's. When its turn comes, its amounts are set aside in the ledger and its run is woken.
The first of a queue also has room kept under its other limits, or each could be used up whenever the other is free.
"""

import shlex
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from decklog._limits import ledger
from decklog._limits.ledger import LimitRow, Spends
from decklog._storage import Address, CommitThenRaise, Row, Transaction, values
from decklog._storage.rows import DICT, ScopedRow, Table
from decklog._trail import events
from decklog._waits import wakeups
from decklog._waits.records import StoredWait, WaitingRun
from decklog.errors import NotFound, OverLimit, Refused

NEXT_REVIEW = "SELECT MIN(review_at) FROM decklog_limits WHERE agent = ? AND review_at IS NOT NULL"
"""A query for the earliest time at which one of an agent's queues may move."""

_SET_REVIEW = "UPDATE decklog_limits SET review_at = ? WHERE scope = ? AND name = ?"
_WITH_SCOPES = "FROM decklog_limit_waiters w JOIN decklog_scopes USING (scope)"
_WAITERS_READ = 100  # Nobody may pass a queue that is longer than this, and one review serves no more.


class SpendingRun(WaitingRun, Protocol):
    task: str | None
    started_at: int | None

    def remove_wait(self, tx: Transaction, kind: str, name: str) -> None: ...


@dataclass
class _Waiter(ScopedRow):
    run: str
    effect: str
    spends: dict[str, int]
    since: int
    tiebreak: int
    """Of waiters that began at one instant, the run that was created first goes first."""
    queue: str | None = None
    spending: str | None = None
    """The id of the room that is set aside for it."""
    turn_at: int | None = None
    """When its turn comes, if it is the first of its queue and needs limits of other names too."""


class _Shortage(NamedTuple):
    limit: LimitRow
    until: int


_WAITERS = Table(
    "decklog_limit_waiters",
    _Waiter,
    "run effect spends since tiebreak queue spending turn_at",
    key_length=2,
    codecs={"spends": DICT},
)


def require_possible(tx: Transaction, scope: Address, key: str, spends: Spends) -> list[LimitRow]:
    """Return the limits that apply, and raise if no wait could give the effect room."""
    found = []
    for name, amount in spends.items():
        if not (limits := ledger.applying_to(tx, scope, name)):
            raise NotFound(
                f"Effect {key!r} spends from limit {name!r}, which {scope} does not have. Check the name.",
                advice="To set it, an operator can run",
                command=_set_command(scope.lineage[-1], name, "AMOUNT", "1d"),
            )
        for limit in limits:
            if amount > limit.amount:
                raise Refused(
                    f"Effect {key!r} spends {amount:,} of {name!r}, which is more than the whole limit of "
                    f"{limit.amount:,} for {limit.scope}, so waiting would not help.",
                    advice="To raise it, an operator can run",
                    command=_set_command(limit.scope, name, str(amount), f"{limit.per / values.SECOND:.0f}s"),
                )
        found += limits
    return found


def take(tx: Transaction, scope: Address, key: str, spends: Spends, run: SpendingRun | None) -> str:
    """Spend the amounts and return the spending's id, or make the run wait and raise `OverLimit`."""
    ledger.lock(tx, scope)
    waiter = None if run is None else _WAITERS.get(tx, scope, run.key, key)
    has_turn = waiter is not None and waiter.spending is not None
    if waiter is not None:
        _step_out(tx, waiter)
    limits = require_possible(tx, scope, key, spends)
    ledger.roll(tx, limits)
    shortage = _find_shortage(tx, limits, spends, waiter, past_queue=has_turn)
    if shortage is None:
        if run is not None and waiter is not None:
            _WAITERS.delete(tx, scope, run.key, key)
            run.remove_wait(tx, "limit", key)
        return ledger.spend(tx, scope, spends)

    limit, retry_at = shortage
    if run is not None:
        _enqueue(tx, waiter or _new_waiter(tx, run, key), spends, limit if run.task is not None else None)
        run.add_wait(tx, StoredWait("limit", key, retry_at))
    events.record(tx, scope, "limit.reached", key, run=run.key if run else None, limit=limit.name)
    message = (
        f"Effect {key!r} needs {spends[limit.name]:,} of limit {limit.name!r}, and {limit.scope} has no room for it "
        f"before {values.format_time(retry_at)}. It was not started."
    )
    raise CommitThenRaise(OverLimit(message, retry_at=values.to_datetime(retry_at)))


def is_waiting(tx: Transaction, scope: Address, run: str, key: str) -> bool:
    return _WAITERS.get(tx, scope, run, key) is not None


def leave_queue(tx: Transaction, scope: Address, run: str, key: str) -> bool:
    """Stop waiting for room for this effect, and return whether the run did wait."""
    if not is_waiting(tx, scope, run, key):
        return False
    ledger.lock(tx, scope)
    if (waiter := _WAITERS.get(tx, scope, run, key)) is not None:
        _step_out(tx, waiter)
        _WAITERS.delete(tx, scope, run, key)
    return True


def keep_places(tx: Transaction, scope: Address, run: str, keys: Collection[str]) -> bool:
    """Take the run out of every queue but those for these effects, and return whether one of those has room."""
    if not _waiters_of(tx, scope, run):
        return False
    ledger.lock(tx, scope)
    waiters = _waiters_of(tx, scope, run)
    for waiter in waiters:
        if waiter.effect not in keys:
            _step_out(tx, waiter)
            _WAITERS.delete(tx, scope, run, waiter.effect)
    return any(waiter.effect in keys and waiter.queue is None and _may_go(tx, waiter) for waiter in waiters)


def has_room(tx: Transaction, scope: Address, run: str) -> bool:
    """Whether an effect of a run that stands in no queue could start now."""
    return any(waiter.queue is None and _may_go(tx, waiter) for waiter in _waiters_of(tx, scope, run))


def review_due(tx: Transaction, agent: Address) -> bool:
    """Give out the room that has come free under one of the agent's limits, and return whether any was due."""
    ledger.lock(tx, agent)
    query = (
        "SELECT subject, name FROM decklog_limits l JOIN decklog_scopes USING (scope) "
        "WHERE l.agent = ? AND review_at IS NOT NULL AND review_at <= ? ORDER BY review_at LIMIT 1"
    )
    if (row := tx.one(query, agent.agent, tx.now)) is None:
        return False
    limit = ledger.applying_to(tx, Address(agent.agent, row[0]), row[1])[0]
    waiters = _queue_of(tx, limit)
    limit.review_at = tx.now if len(waiters) == _WAITERS_READ else None
    for waiter in waiters:
        if (until := _serve(tx, waiter, limit)) is not None:
            limit.review_at = until
            break
    tx.execute(_SET_REVIEW, limit.review_at, limit.scope.id, limit.name)
    return True


def dissolve_queue(tx: Transaction, limit: LimitRow) -> None:
    """Find another way for each run that waited under a limit which has been removed."""
    while waiters := _queue_of(tx, limit):
        for waiter in waiters:
            _serve(tx, waiter, limit)


def note_imported_waiter(tx: Transaction, scope: Address, queue: str, spends: Spends) -> None:
    for limit in (limit for name in spends for limit in ledger.applying_to(tx, scope, name)):
        if limit.queue == queue and limit.review_at is None:
            tx.execute(_SET_REVIEW, tx.now, limit.scope.id, limit.name)


def count_waiting(tx: Transaction, limit: LimitRow) -> int:
    return int(tx.value("SELECT COUNT(*) FROM decklog_limit_waiters WHERE queue = ?", limit.queue))


def _serve(tx: Transaction, waiter: _Waiter, limit: LimitRow) -> int | None:
    """Let the first waiter of a queue go ahead or move to another queue, or else return the time of its turn."""
    waiter.turn_at = None
    try:
        limits = require_possible(tx, waiter.scope, waiter.effect, waiter.spends)
    except (NotFound, Refused):
        waiter.queue = None  # A limit was lowered or removed. The run is woken so that it fails where people can see.
    else:
        ledger.roll(tx, limits)
        if (shortage := _find_shortage(tx, limits, waiter.spends, waiter)) is not None:
            if shortage.limit.queue == limit.queue:
                waiter.turn_at = shortage.until if len(waiter.spends) > 1 else None
                _WAITERS.save(tx, waiter)
                return shortage.until
            _enqueue(tx, waiter, waiter.spends, shortage.limit)
            return None
        waiter.queue, waiter.spending = None, ledger.spend(tx, waiter.scope, waiter.spends)
    _WAITERS.save(tx, waiter)
    wakeups.wake(tx, waiter.scope, waiter.run)
    return None


def _find_shortage(
    tx: Transaction, limits: list[LimitRow], spends: Spends, waiter: _Waiter | None, *, past_queue: bool = False
) -> _Shortage | None:
    """The limit that holds these amounts up longest, if any does."""
    shortages = []
    for limit in (limit for limit in limits if spends[limit.name]):
        ahead = [] if past_queue else [each.spends[limit.name] for each in _ahead_of(tx, limit, waiter)]
        if (until := _short_until(tx, limit, spends[limit.name], ahead)) is not None:
            shortages.append(_Shortage(limit, until))
    return max(shortages, key=lambda shortage: shortage.until, default=None)


def _ahead_of(tx: Transaction, limit: LimitRow, waiter: _Waiter | None) -> list[_Waiter]:
    """The older waiters in the limit's queue, and those of other names' queues who will need it within its window."""
    queued = [] if limit.review_at is None else _queue_of(tx, limit, before=waiter)
    query = f"SELECT subject, {_WAITERS.columns} {_WITH_SCOPES} WHERE turn_at < ? AND agent = ?"
    soon = (_build(limit, row) for row in tx.all(query, tx.now + limit.per, limit.agent))
    elsewhere = [
        each
        for each in soon
        if limit.name in each.spends
        and limit.scope in each.scope.lineage
        and each.queue not in {ledger.queue_id(above, limit.name) for above in each.scope.lineage}
        and (waiter is None or (each.since, each.tiebreak) < (waiter.since, waiter.tiebreak))
    ]
    return [*elsewhere, *queued]


def _short_until(tx: Transaction, limit: LimitRow, amount: int, ahead: list[int]) -> int | None:
    """The earliest time for an amount that may not be taken now, behind waiters that need the amounts `ahead`."""
    fits = ledger.spent_at(tx, limit, tx.now) + amount <= limit.amount
    if fits and ahead:
        # It may pass the queue only with room that no waiter needs when the first one's turn comes. So small amounts
        # are not held up for nothing, and cannot keep a large one waiting for ever.
        turn = ledger.time_of_room(tx, limit, min(ahead[0], limit.amount))
        fits = len(ahead) < _WAITERS_READ and ledger.spent_at(tx, limit, turn) + sum(ahead) + amount <= limit.amount
    if fits:
        return None
    until = ledger.time_of_room(tx, limit, min(sum(ahead) + amount, limit.amount))
    return until if until > tx.now else tx.now + limit.per  # The waiters are about to fill the whole window.


def _may_go(tx: Transaction, waiter: _Waiter) -> bool:
    if waiter.spending is not None:
        return True
    try:
        limits = require_possible(tx, waiter.scope, waiter.effect, waiter.spends)
    except (NotFound, Refused):
        return True  # It may go, to be told why it cannot.
    return _find_shortage(tx, limits, waiter.spends, None) is None


def _new_waiter(tx: Transaction, run: SpendingRun, key: str) -> _Waiter:
    created = tx.value("SELECT seq FROM decklog_runs WHERE scope = ? AND key = ?", run.scope.id, run.key)
    return _Waiter(run.scope, run.key, key, {}, run.started_at or tx.now, created)


def _enqueue(tx: Transaction, waiter: _Waiter, spends: Spends, limit: LimitRow | None) -> None:
    """A run that no queue of runs holds gets no place, or one that nobody resumes would keep room from the others."""
    waiter.spends, waiter.queue, waiter.turn_at = dict(spends), limit.queue if limit else None, None
    _WAITERS.save(tx, waiter)
    if limit is not None:
        tx.execute(_SET_REVIEW, tx.now, limit.scope.id, limit.name)


def _step_out(tx: Transaction, waiter: _Waiter) -> None:
    """Free what the waiter holds: the room that was set aside for it, or its place at the front of a queue."""
    if waiter.spending is not None:
        ledger.give_back(tx, waiter.scope, waiter.spending, waiter.spends)
        waiter.spending = None
    elif waiter.queue is not None:
        ledger.request_review(tx, waiter.scope, waiter.spends)


def _queue_of(tx: Transaction, limit: LimitRow, *, before: _Waiter | None = None) -> list[_Waiter]:
    place = () if before is None else (before.since, before.tiebreak)
    query = (
        f"SELECT subject, {_WAITERS.columns} {_WITH_SCOPES} "
        f"WHERE queue = ? {'AND (since, tiebreak) < (?, ?)' if place else ''} "
        f"ORDER BY since, tiebreak, w.seq LIMIT {_WAITERS_READ}"
    )
    return [_build(limit, row) for row in tx.all(query, limit.queue, *place)]


def _build(limit: LimitRow, subject_and_columns: Row) -> _Waiter:
    return _WAITERS.build(Address(limit.agent, subject_and_columns[0]), subject_and_columns[1:])


def _waiters_of(tx: Transaction, scope: Address, run: str) -> list[_Waiter]:
    query = f"SELECT {_WAITERS.columns} FROM decklog_limit_waiters WHERE scope = ? AND run = ?"
    return [_WAITERS.build(scope, row) for row in tx.all(query, scope.id, run)]


def _set_command(scope: Address, name: str, amount: str, per: str) -> str:
    flags = ["--per", per, *scope.flags]
    return shlex.join(
        ["decklog", "limits", "set", *([*flags, "--", name, amount] if name[0] == "-" else [name, amount, *flags])]
    )
