"""What work has left open in a scope: runs that broke off, and effects that nobody is carrying forward."""

from dataclasses import dataclass

from decklog._storage.listing import Selection
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction
from decklog._work import effects, leases, runs
from decklog._work.effects import StoredEffect
from decklog._work.runs import StoredRun

_CAN_BE_LEFT = ("planned", "approved", "accepted")


@dataclass(frozen=True)
class Success:
    key: str
    seq: int
    started_at: int
    finished_at: int


@dataclass(frozen=True)
class BrokenRun:
    key: str
    started_at: int
    vanished: bool
    """Its holder went away without a word. Otherwise it raised, or left effects unfinished."""
    overtaken: bool
    """A run that began later has succeeded."""
    error: str | None


def last_success(tx: Transaction, scope: Address) -> Success | None:
    query = (
        "SELECT key, seq, started_at, finished_at FROM decklog_runs WHERE scope = ? AND status = 'success' "
        "ORDER BY finished_at DESC, seq DESC LIMIT 1"
    )
    row = tx.one(query, scope.id)
    return None if row is None else Success(*row)


def has_runs(tx: Transaction, scope: Address) -> bool:
    return tx.one("SELECT 1 FROM decklog_runs WHERE scope = ? LIMIT 1", scope.id) is not None


def broken_runs(tx: Transaction, scope: Address, success: Success | None, *, overtaken: bool) -> list[BrokenRun]:
    """The runs that have failed or lost their holder, oldest first. `success` is the scope's last.

    It overtakes a run that began before it, unless that run's holder was still alive when it began.
    """
    outlived = {
        lease.name
        for lease in leases.held(tx, scope, "run")
        if success is not None and not lease.is_live(tx.now) and _last_seen_alive(lease) > success.started_at
    }
    found = Selection("key, started_at, seq, status, interrupted, error", runs.TABLE.name).equal("scope", scope.id)
    found.where(runs.IS_OPEN).among("status", ["in_progress", "failed"])
    if success is not None and not overtaken and not outlived:
        found.where("started_at >= ?", success.started_at)
    live = _held_runs(tx, scope)
    broken = []
    for key, started_at, seq, status, interrupted, error in found.newest(tx, tuple, None):
        is_earlier = success is not None and (started_at, seq) < (success.started_at, success.seq)
        is_overtaken = is_earlier and key not in outlived
        if key not in live and (overtaken or not is_overtaken):
            broken.append(BrokenRun(key, started_at, status == "in_progress" or bool(interrupted), is_overtaken, error))
    return broken


def was_interrupted(tx: Transaction, run: StoredRun) -> bool:
    """Whether the run's last holder vanished, or the one before the holder that it has now."""
    if run.status == "in_progress":
        return run.interrupted or not leases.read(tx, run.scope, "run", run.key).is_live(tx.now)
    return run.interrupted and run.status == "failed"


def open_effects(tx: Transaction, scope: Address) -> list[StoredEffect]:
    """The effects that are intended, under way or in doubt, oldest first."""
    query = (
        f"SELECT {effects.TABLE.columns} FROM decklog_effects WHERE scope = ? AND status <> 'done' "
        "AND status NOT IN ('dropped', 'denied', 'failed')"
    )
    # Sorted here, since an order in the query could make it walk past every effect that is done.
    found = (effects.TABLE.build(scope, row) for row in tx.all(query, scope.id))
    return sorted(found, key=lambda effect: (effect.created_at, effect.key))


def unattended(tx: Transaction, scope: Address, found: list[StoredEffect]) -> list[StoredEffect]:
    """Those of the effects that are planned, approved or accepted, and whose run nobody holds."""
    live = _held_runs(tx, scope)
    return [each for each in found if each.status_at(tx.now) in _CAN_BE_LEFT and each.run not in live]


def _last_seen_alive(lease: leases.Lease) -> int:
    """A death on this host shows at once, some time after the last renewal. Any other loss shows at the expiry."""
    died_here = lease.holder is not None and lease.holder.is_gone()
    return (lease.expires_at or 0) - lease.duration * died_here


def _held_runs(tx: Transaction, scope: Address) -> set[str]:
    return {lease.name for lease in leases.held(tx, scope, "run") if lease.is_live(tx.now)}
