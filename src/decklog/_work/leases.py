"""Leases: one holder at a time for a name, with a fence that grows at each change of hands."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from decklog._storage import remnants, values
from decklog._storage.rows import Stored, Table
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction
from decklog._work import holders
from decklog._work.holders import Holder
from decklog.errors import InvalidInput

Kind: TypeAlias = Literal["run", "claim", "observation"]

DEFAULT_SECONDS = 30
TICKET_SECONDS = 600
"""Nobody heartbeats for a caller that acts itself, so its lease must outlast a model's longest silence."""


@dataclass
class Lease(Stored):
    kind: str
    name: str
    fence: int = 0
    ticket: str | None = None
    """The last holder's. It stays when that holder lets go, and goes when it is ousted."""
    holder: Holder | None = None
    duration: int = 0
    expires_at: int | None = None
    effect: str | None = None
    """The effect that holds it instead of a process, with no expiry."""

    def is_live(self, now: int) -> bool:
        if self.holder is None:
            return False
        return self.expires_at is None or (self.expires_at > now and not self.holder.is_gone())

    def is_held_with(self, ticket: str) -> bool:
        """True even past the expiry, until someone takes over: nothing can have changed in between."""
        return self.holder is not None and self.ticket == ticket


@dataclass(frozen=True)
class Bid:
    """A request for a lease. Its nonce is drawn before the transaction, which can thus be repeated."""

    holder: Holder
    duration: int
    nonce: str

    def ticket(self, name: str) -> str:
        return f"{self.nonce}:{name}"


TABLE = Table(
    "decklog_leases",
    Lease,
    "kind name fence ticket holder duration expires_at effect",
    key_length=2,
    codecs={"holder": (holders.encode, holders.decode)},
)


def name_on(ticket: object) -> str:
    """The key or name that a ticket is for."""
    nonce, _, name = values.text(ticket, "ticket", limit=2 * values.MAX_NAME_BYTES).partition(":")
    if not (nonce and name):
        raise InvalidInput("That is not a ticket. Pass the `ticket` that `begin` returned, unchanged.")
    return name


def read(tx: Transaction, scope: Address, kind: Kind, name: str) -> Lease:
    return TABLE.get(tx, scope, kind, name) or Lease(scope, kind, name)


def lock(tx: Transaction, scope: Address, kind: Kind, name: str) -> Lease:
    tx.lock(scope.id, kind, name)
    if kind != "claim":
        return read(tx, scope, kind, name)
    remnants.expect(tx, scope, kind, name)
    lease = read(tx, scope, kind, name)
    lease.fence = max(lease.fence, remnants.get(tx, scope, kind, name).fence)  # It grows on after an erasure.
    return lease


def held(tx: Transaction, scope: Address, kind: Kind) -> list[Lease]:
    # Given "IS NOT NULL", SQLite would go by the primary key, through every lease that there has ever been.
    query = f"SELECT {TABLE.columns} FROM decklog_leases WHERE scope = ? AND kind = ? AND holder > ''"
    return sorted((TABLE.build(scope, row) for row in tx.all(query, scope.id, kind)), key=lambda lease: lease.name)


def all_holders(tx: Transaction) -> list[Holder | None]:
    rows = tx.all("SELECT holder FROM decklog_leases WHERE holder IS NOT NULL")
    return [holders.decode(holder) for (holder,) in rows]


def grant(tx: Transaction, lease: Lease, bid: Bid, *, effect: str | None = None) -> None:
    lease.fence += 1
    lease.ticket, lease.holder, lease.duration, lease.effect = bid.ticket(lease.name), bid.holder, bid.duration, effect
    lease.expires_at = None if effect else tx.now + bid.duration
    TABLE.save(tx, lease)


def renew(tx: Transaction, lease: Lease) -> None:
    lease.expires_at = tx.now + lease.duration
    TABLE.save(tx, lease)


def touch(tx: Transaction, lease: Lease) -> None:
    """Renew on use. A process has a heartbeat for that, so it is spared the write until half its time has gone."""
    beats = lease.holder is not None and lease.holder.pid is not None
    if not beats or (lease.expires_at or 0) - tx.now < lease.duration // 2:
        renew(tx, lease)


def beat(tx: Transaction, scope: Address, kind: Kind, ticket: str) -> bool:
    """Renew the lease, and return whether the ticket still holds it."""
    lease = lock(tx, scope, kind, name_on(ticket))
    if lease.is_held_with(ticket):
        renew(tx, lease)
    return lease.is_held_with(ticket)


def let_go(tx: Transaction, lease: Lease) -> None:
    lease.holder = lease.expires_at = lease.effect = None
    TABLE.save(tx, lease)


def oust(tx: Transaction, lease: Lease) -> None:
    lease.ticket = None
    let_go(tx, lease)
