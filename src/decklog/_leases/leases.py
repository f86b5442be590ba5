"""A lease gives a name one holder at a time, and a fence that grows with each new holder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from decklog._core import Core
from decklog._runtime import holders
from decklog._runtime.heartbeat import Renewal
from decklog._runtime.holders import Holder
from decklog._storage import Address, Transaction, tombstones, values
from decklog._storage.database import current_actor
from decklog._storage.rows import ScopedRow, Table
from decklog.errors import InvalidInput

Kind: TypeAlias = Literal["run", "claim", "observation"]

DEFAULT_LEASE_SECONDS = 30
TICKET_LEASE_SECONDS = 600
"""A caller with a ticket has no heartbeat, so its lease must outlast a model's longest silence."""


@dataclass
class Lease(ScopedRow):
    kind: str
    name: str
    fence: int = 0
    ticket: str | None = None
    """The last holder's ticket survives a release, but not a revocation."""
    holder: Holder | None = None
    duration: int = 0
    expires_at: int | None = None
    effect: str | None = None
    """An effect can hold a lease in place of a process, and then it never expires."""

    def is_live(self, now: int) -> bool:
        if self.holder is None:
            return False
        return self.expires_at is None or (self.expires_at > now and not self.holder.is_dead_with_commands())

    @property
    def renewed_at(self) -> int | None:
        """When its holder took it or last renewed it."""
        return None if self.expires_at is None else self.expires_at - self.duration

    def is_held_with(self, ticket: str) -> bool:
        """A ticket holds even past the expiry until someone takes over, since nothing can have changed."""
        return self.holder is not None and self.ticket == ticket


class LeaseRequest(NamedTuple):
    """The nonce is drawn before the transaction, so that repeating it gives the same ticket."""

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
    may_be_assumed=True,
)


def request_for_process(core: Core, duration: int) -> LeaseRequest:
    """The lease ends if this process dies."""
    return LeaseRequest(core.process_lock.holder(), duration, values.new_id())


def request_for_ticket(core: Core, duration: int) -> LeaseRequest:
    """The caller acts elsewhere, so this process's death does not end the lease."""
    return LeaseRequest(Holder(current_actor(core.database.actor)), duration, values.new_id())


def keep_renewed(
    core: Core, scope: Address, kind: Kind, ticket: str, duration: int, is_wanted: Callable[[], bool] = lambda: True
) -> Renewal:
    def renew() -> bool:
        return core.database.write(lambda tx: renew_if_held(tx, scope, kind, ticket), synced=False, repeatable=True)

    return core.heartbeat.start(duration, lambda: is_wanted() and renew())


def name_in_ticket(ticket: object) -> str:
    nonce, _, name = values.check_text(ticket, "ticket", limit=2 * values.MAX_NAME_BYTES).partition(":")
    if not (nonce and name):
        raise InvalidInput("That is not a ticket. Pass the `ticket` that `begin` returned, unchanged.")
    return name


def read(tx: Transaction, scope: Address, kind: Kind, name: str) -> Lease:
    return TABLE.get(tx, scope, kind, name) or Lease(scope, kind, name)


def lock(tx: Transaction, scope: Address, kind: Kind, name: str) -> Lease:
    tx.lock(scope.id, kind, name)
    if kind != "claim":
        return read(tx, scope, kind, name)
    tombstones.prefetch(tx, scope, kind, name)
    lease = read(tx, scope, kind, name)
    lease.fence = max(lease.fence, tombstones.get(tx, scope, kind, name).fence)  # It keeps growing after an erasure.
    return lease


def list_held(tx: Transaction, scope: Address, kind: Kind) -> list[Lease]:
    # Given "IS NOT NULL", SQLite would go by the primary key, through every lease that there has ever been.
    query = f"SELECT {TABLE.columns} FROM decklog_leases WHERE scope = ? AND kind = ? AND holder > ''"
    return sorted((TABLE.build(scope, row) for row in tx.all(query, scope.id, kind)), key=lambda lease: lease.name)


def all_holders(tx: Transaction) -> list[Holder | None]:
    rows = tx.all("SELECT holder FROM decklog_leases WHERE holder IS NOT NULL")
    return [holders.decode(holder) for (holder,) in rows]


def grant(tx: Transaction, lease: Lease, request: LeaseRequest, *, effect: str | None = None) -> None:
    lease.fence += 1
    lease.ticket = request.ticket(lease.name)
    lease.holder = request.holder
    lease.duration = request.duration
    lease.effect = effect
    lease.expires_at = None if effect else tx.now + request.duration
    TABLE.save(tx, lease)


def renew(tx: Transaction, lease: Lease) -> None:
    lease.expires_at = tx.now + lease.duration
    TABLE.save(tx, lease)


def touch(tx: Transaction, lease: Lease) -> None:
    """Renew on use. A holder with a heartbeat skips the write until half its lease has passed."""
    has_heartbeat = lease.holder is not None and lease.holder.pid is not None
    if not has_heartbeat or (lease.expires_at or 0) - tx.now < lease.duration // 2:
        renew(tx, lease)


def renew_if_held(tx: Transaction, scope: Address, kind: Kind, ticket: str) -> bool:
    """Renew the lease, and return whether the ticket still holds it."""
    lease = lock(tx, scope, kind, name_in_ticket(ticket))
    if lease.is_held_with(ticket):
        renew(tx, lease)
    return lease.is_held_with(ticket)


def release(tx: Transaction, lease: Lease) -> None:
    lease.holder = lease.expires_at = lease.effect = None
    TABLE.save(tx, lease)


def revoke(tx: Transaction, lease: Lease) -> None:
    lease.ticket = None
    release(tx, lease)
