"""Wakes the runs that wait on an effect or a limit.

A run is locked before its effects and limits, so whoever changes one of those may not lock the run. A wake-up is
therefore one conditional statement. None is lost: an attempt that is ending holds the lock of each thing that it
waits on, so it either sees the change, or has stored its wait before the change looks for waiters.
"""

from decklog._storage import Address, Transaction, placeholders

_WAKE = (
    "UPDATE decklog_runs SET due_at = ?, queue_state = CASE WHEN task IS NOT NULL THEN 'ready' END "
    "WHERE scope = ? AND status IN ('waiting', 'failed') AND (due_at IS NULL OR due_at > ?) "
    "AND (max_attempts IS NULL OR failures < max_attempts) AND key "
)
_WAITERS = "FROM decklog_effect_waiters WHERE scope = ? AND effect"


def wake(tx: Transaction, scope: Address, run: str) -> None:
    tx.execute(_WAKE + "= ?", tx.now, scope.id, tx.now, run)


def wake_waiters(tx: Transaction, scope: Address, effect: str) -> None:
    tx.execute(f"{_WAKE}IN (SELECT run {_WAITERS} = ?)", tx.now, scope.id, tx.now, scope.id, effect)
    tx.execute(f"DELETE {_WAITERS} = ?", scope.id, effect)


def add_waiter(tx: Transaction, scope: Address, effect: str, run: str) -> None:
    tx.insert("decklog_effect_waiters (scope, effect, run)", [(scope.id, effect, run)], "ON CONFLICT DO NOTHING")


def remove_waiter(tx: Transaction, scope: Address, effects: list[str], run: str) -> None:
    if effects:
        tx.execute(f"DELETE {_WAITERS} IN ({placeholders(effects)}) AND run = ?", scope.id, *effects, run)
