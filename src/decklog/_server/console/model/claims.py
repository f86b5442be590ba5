"""Lists the claims in view that have a holder, living or not."""

from dataclasses import dataclass
from datetime import datetime

from decklog._leases.leases import Lease
from decklog._server.console.model import lists
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Transaction, values


@dataclass(frozen=True)
class HeldClaim:
    lease: Lease
    is_abandoned: bool

    @property
    def renewed_at(self) -> datetime | None:
        return values.to_datetime(self.lease.renewed_at)

    @property
    def fingerprint(self) -> str:
        """A holder that was thought gone and has been heard from again is a change."""
        return values.digest(str(self.lease.fence), str(self.lease.holder), str(self.is_abandoned))


def to_claim(lease: Lease, now: int) -> HeldClaim:
    return HeldClaim(lease, not lease.is_live(now))


def list_claims(tx: Transaction, viewer: Viewer) -> list[HeldClaim]:
    """Abandoned ones come first."""
    found = [to_claim(lease, tx.now) for _, lease in lists.held_leases(tx, viewer, "claim")]
    return sorted(found, key=lambda claim: (not claim.is_abandoned, str(claim.lease.scope), claim.lease.name))
