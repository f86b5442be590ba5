"""Which broken runs still matter. A later success covers for a vanished holder only if it began after the loss."""

from dataclasses import replace

from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction
from decklog._work import leases, leftovers
from decklog._work.leases import Lease
from decklog._work.leftovers import BrokenRun, Success


def broken_runs(tx: Transaction, scope: Address, success: Success | None, *, overtaken: bool) -> list[BrokenRun]:
    """As `leftovers.broken_runs`, but a run that was still alive when `success` began is not overtaken by it."""
    outlived = {
        lease.name
        for lease in leases.held(tx, scope, "run")
        if success is not None and not lease.is_live(tx.now) and _last_seen_alive(lease) > success.started_at
    }
    found = leftovers.broken_runs(tx, scope, success, overtaken=overtaken or bool(outlived))
    found = [replace(run, overtaken=False) if run.key in outlived else run for run in found]
    return [run for run in found if overtaken or not run.overtaken]


def _last_seen_alive(lease: Lease) -> int:
    """A death on this host shows at once, some time after the last renewal. Any other loss shows at the expiry."""
    died_here = lease.holder is not None and lease.holder.is_gone()
    return (lease.expires_at or 0) - lease.duration * died_here
