"""`scope.claims`: taking, looking at and freeing claims."""

from __future__ import annotations

from decklog._handles import flows
from decklog._handles.blocks import Block, Hold
from decklog._handles.core import Core
from decklog._handles.flows import Flow
from decklog._storage import values
from decklog._storage.listing import DEFAULT_LIMIT, Listing, newest_of
from decklog._storage.scopes import Address
from decklog._storage.values import Duration
from decklog._work import claims, leases
from decklog._work.claims import Claim, ClaimRecord
from decklog._work.leases import Bid


class Claims:
    """The claims of one scope."""

    def __init__(self, core: Core, scope: Address) -> None:
        self._core = core
        self._scope = scope

    def get(self, name: str) -> ClaimRecord | None:
        """Who holds the claim, or `None` if it is free."""
        values.name(name, "claim's name")
        return self._core.database.read(lambda tx: claims.get(tx, self._scope, name))

    def all(self, *, limit: int | None = DEFAULT_LIMIT) -> Listing[ClaimRecord]:
        """The claims that are held, by name."""
        return newest_of(self._core.database.read(lambda tx: claims.listed(tx, self._scope)), limit)

    def release(self, name: str, reason: str | None = None) -> None:
        """Free the claim, whoever holds it. No effect in that holder's block starts afterwards."""
        values.name(name, "claim's name")
        values.reason(reason)
        self._core.database.write(lambda tx: claims.release(tx, self._scope, name, reason))

    @flows.blocking
    def begin(self, name: str, *, lease: Duration = leases.TICKET_SECONDS, wait: Duration = 0) -> Flow[Claim]:
        """Take a claim with no block and no heartbeat. Each call with its `ticket` renews it, until `finish`."""
        patience = _patience(name, wait)
        return (yield from self._take(name, self._core.ticket_bid(values.duration(lease, "lease")), patience))

    def renew(self, ticket: str) -> Claim:
        """Renew the claim, or raise `LeaseLost`."""
        return self._core.database.write(
            lambda tx: claims.check_held(tx, self._scope, ticket), synced=False, repeatable=True
        )

    def finish(self, ticket: str) -> None:
        """Let go of the claim, or raise `LeaseLost` if someone else has had it since."""
        self._core.database.write(lambda tx: claims.finish(tx, self._scope, ticket), repeatable=True)

    def _take(self, name: str, bid: Bid, patience: float) -> Flow[Claim]:
        write = self._core.database.write
        return flows.when_free(
            lambda: write(lambda tx: claims.take(tx, self._scope, name, bid), repeatable=True), patience
        )

    def _block(self, name: str, lease: Duration, wait: Duration) -> Block[Claim]:
        patience, length = _patience(name, wait), values.duration(lease, "lease")

        def take(bid: Bid) -> Flow[Hold[Claim]]:
            claim = yield from self._take(name, bid, patience)
            ticket = claim.ticket
            return Hold(self._core, self._scope, "claim", ticket, length, claim, lambda error: self.finish(ticket))

        return Block(self._core, self._scope, "claim", length, take, self.finish)


def _patience(name: str, wait: Duration) -> float:
    values.name(name, "claim's name")
    return values.duration(wait, "wait", zero=True) / values.SECOND
