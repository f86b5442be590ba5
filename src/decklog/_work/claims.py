"""Claims: a lease on any name, held by a worker or by an effect."""

from dataclasses import dataclass
from datetime import datetime

from decklog._storage import events, scopes, values
from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction
from decklog._work import leases
from decklog._work.leases import Bid, Lease
from decklog.errors import Busy, LeaseLost, NotFound


@dataclass(frozen=True)
class Claim:
    """A claim as its holder has it."""

    name: str
    fence: int
    """Higher than any earlier holder's. Pass it to a system that can turn away lower ones."""
    ticket: str


@dataclass(frozen=True)
class ClaimRecord:
    """Who holds a claim."""

    name: str
    fence: int
    holder: str
    expires_at: datetime | None
    effect: str | None
    """The effect that keeps the claim until it is settled, if one does."""


def get(tx: Transaction, scope: Address, name: str) -> ClaimRecord | None:
    lease = leases.read(tx, scope, "claim", name)
    return _record(lease) if lease.is_live(tx.now) else None


def listed(tx: Transaction, scope: Address) -> list[ClaimRecord]:
    return [_record(lease) for lease in leases.held(tx, scope, "claim") if lease.is_live(tx.now)]


def take(tx: Transaction, scope: Address, name: str, bid: Bid, *, effect: str | None = None) -> Claim:
    lease = leases.lock(tx, scope, "claim", name)
    ours = lease.effect == effect if effect else lease.is_held_with(bid.ticket(name))
    if not ours:
        if lease.is_live(tx.now):
            raise _busy(lease)
        kind = "claim.taken" if lease.holder is None else "claim.taken_over"
        leases.grant(tx, lease, bid, effect=effect)
        scopes.register(tx, scope)
        events.record(tx, scope, kind, name, fence=lease.fence)
    return Claim(name, lease.fence, bid.ticket(name))


def check_held(tx: Transaction, scope: Address, ticket: str) -> Claim:
    lease = leases.lock(tx, scope, "claim", leases.name_on(ticket))
    if not lease.is_held_with(ticket):
        raise LeaseLost(f"Claim {lease.name!r} is no longer held by this worker. Stop, and take it again if need be.")
    leases.touch(tx, lease)
    return Claim(lease.name, lease.fence, ticket)


def finish(tx: Transaction, scope: Address, ticket: str) -> None:
    """Let go of the claim. Doing so again changes nothing."""
    lease = leases.lock(tx, scope, "claim", leases.name_on(ticket))
    if lease.ticket != ticket:
        raise LeaseLost(
            f"Claim {lease.name!r} was lost before its holder finished, so another worker may have acted under it. "
            "Check what was done."
        )
    if lease.holder is not None:
        _let_go(tx, lease)


def free_from_effect(tx: Transaction, scope: Address, name: str, effect: str) -> None:
    lease = leases.lock(tx, scope, "claim", name)
    if lease.effect == effect:
        _let_go(tx, lease)


def release(tx: Transaction, scope: Address, name: str, reason: str | None) -> None:
    """Oust the holder, whoever it is."""
    lease = leases.lock(tx, scope, "claim", name)
    if lease.fence == 0:
        raise NotFound(f"Nobody has ever claimed {name!r} in {scope}. Check the name, the agent and the subject.")
    if lease.holder is not None:
        leases.oust(tx, lease)
        events.record(tx, scope, "claim.released", name, reason=reason, fence=lease.fence)


def _let_go(tx: Transaction, lease: Lease) -> None:
    leases.let_go(tx, lease)
    events.record(tx, lease.scope, "claim.finished", lease.name, fence=lease.fence)


def _record(lease: Lease) -> ClaimRecord:
    return ClaimRecord(lease.name, lease.fence, str(lease.holder), values.moment(lease.expires_at), lease.effect)


def _busy(lease: Lease) -> Busy:
    if lease.effect is not None:
        holder = f"effect {lease.effect!r}"
        return Busy(f"Claim {lease.name!r} is held by {holder}. Try again once that effect is settled.", holder=holder)
    return Busy(
        f"Claim {lease.name!r} is held by {lease.holder}.",
        holder=str(lease.holder),
        advice="Wait, or if it has hung, run",
        command=scopes.command(lease.scope, "release", lease.name, "--claim"),
    )
