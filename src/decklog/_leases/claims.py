"""A claim is a lease on any name, held by a worker or by an effect."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from decklog._core import Core
from decklog._leases import leases
from decklog._leases.blocks import Block, HeldLease
from decklog._leases.leases import Lease, LeaseRequest
from decklog._runtime import flows
from decklog._runtime.flows import Flow
from decklog._storage import DEFAULT_LIMIT, Address, Duration, Listing, Transaction, keep_last, scopes, values
from decklog._trail import events
from decklog.errors import Busy, LeaseLost, NotFound


@dataclass(frozen=True)
class Claim:
    """A claim that the caller holds."""

    name: str
    fence: int
    """It is higher than any earlier holder's. Pass it to a system that can reject lower ones."""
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


class Claims:
    """The claims of one scope, which `scope.claims` gives."""

    def __init__(self, core: Core, scope: Address) -> None:
        self._core = core
        self._scope = scope

    def get(self, name: str) -> ClaimRecord | None:
        """Return who holds the claim, or `None` if nobody does."""
        values.check_name(name, "claim's name")
        return self._core.database.read(lambda tx: get(tx, self._scope, name))

    def all(self, *, limit: int | None = DEFAULT_LIMIT) -> Listing[ClaimRecord]:
        """The claims that are held, by name."""
        return keep_last(self._core.database.read(lambda tx: list_claims(tx, self._scope)), limit)

    def release(self, name: str, reason: str | None = None) -> None:
        """Free the claim, whoever holds it. No effect in that holder's block starts afterwards."""
        values.check_name(name, "claim's name")
        values.check_reason(reason)
        self._core.database.write(lambda tx: force_release(tx, self._scope, name, reason))

    @flows.blocking
    def begin(self, name: str, *, lease: Duration = leases.TICKET_LEASE_SECONDS, wait: Duration = 0) -> Flow[Claim]:
        """Take a claim with no block and no heartbeat. Each call with its `ticket` renews it, until `finish`."""
        wait_seconds = _check_name_and_wait(name, wait)
        request = leases.request_for_ticket(self._core, values.parse_duration(lease, "lease"))
        return (yield from self._take(name, request, wait_seconds))

    def renew(self, ticket: str) -> Claim:
        """Renew the claim, or raise `LeaseLost`."""
        return self._core.database.write(lambda tx: check_held(tx, self._scope, ticket), synced=False, repeatable=True)

    def finish(self, ticket: str) -> None:
        """Let go of the claim, or raise `LeaseLost` if someone else has had it since."""
        self._core.database.write(lambda tx: finish(tx, self._scope, ticket), repeatable=True)

    def _take(self, name: str, request: LeaseRequest, wait_seconds: float) -> Flow[Claim]:
        write = self._core.database.write
        return flows.retry_while_busy(
            lambda: write(lambda tx: take(tx, self._scope, name, request), repeatable=True), wait_seconds
        )

    def _block(self, name: str, lease: Duration, wait: Duration) -> Block[Claim]:
        wait_seconds, duration = _check_name_and_wait(name, wait), values.parse_duration(lease, "lease")

        def take(request: LeaseRequest) -> Flow[HeldLease[Claim]]:
            claim = yield from self._take(name, request, wait_seconds)
            ticket = claim.ticket
            return HeldLease(
                self._core, self._scope, "claim", ticket, duration, claim, lambda error: self.finish(ticket)
            )

        return Block(self._core, self._scope, "claim", duration, take, self.finish)


def get(tx: Transaction, scope: Address, name: str) -> ClaimRecord | None:
    lease = leases.read(tx, scope, "claim", name)
    return _to_record(lease) if lease.is_live(tx.now) else None


def list_claims(tx: Transaction, scope: Address) -> list[ClaimRecord]:
    return [_to_record(lease) for lease in leases.list_held(tx, scope, "claim") if lease.is_live(tx.now)]


def take(tx: Transaction, scope: Address, name: str, request: LeaseRequest, *, effect: str | None = None) -> Claim:
    lease = leases.lock(tx, scope, "claim", name)
    already_held = lease.effect == effect if effect else lease.is_held_with(request.ticket(name))
    if not already_held:
        if lease.is_live(tx.now):
            raise _busy_error(lease)
        kind = "claim.taken" if lease.holder is None else "claim.taken_over"
        leases.grant(tx, lease, request, effect=effect)
        scopes.register(tx, scope)
        events.record(tx, scope, kind, name, fence=lease.fence)
    return Claim(name, lease.fence, request.ticket(name))


def check_held(tx: Transaction, scope: Address, ticket: str) -> Claim:
    lease = leases.lock(tx, scope, "claim", leases.name_in_ticket(ticket))
    if not lease.is_held_with(ticket):
        raise LeaseLost(f"Claim {lease.name!r} is no longer held by this worker. Stop, and take it again if need be.")
    leases.touch(tx, lease)
    return Claim(lease.name, lease.fence, ticket)


def finish(tx: Transaction, scope: Address, ticket: str) -> None:
    """Finishing twice with one ticket changes nothing."""
    lease = leases.lock(tx, scope, "claim", leases.name_in_ticket(ticket))
    if lease.ticket != ticket:
        raise LeaseLost(
            f"Claim {lease.name!r} was lost before its holder finished, so another worker may have acted under it. "
            "Check what was done."
        )
    if lease.holder is not None:
        _release(tx, lease)


def release_for_effect(tx: Transaction, scope: Address, name: str, effect: str) -> None:
    lease = leases.lock(tx, scope, "claim", name)
    if lease.effect == effect:
        _release(tx, lease)


def force_release(tx: Transaction, scope: Address, name: str, reason: str | None) -> None:
    lease = leases.lock(tx, scope, "claim", name)
    if lease.fence == 0:
        raise NotFound(f"Nobody has ever claimed {name!r} in {scope}. Check the name, the agent and the subject.")
    if lease.holder is not None:
        leases.revoke(tx, lease)
        events.record(tx, scope, "claim.released", name, reason=reason, fence=lease.fence)


def _release(tx: Transaction, lease: Lease) -> None:
    leases.release(tx, lease)
    events.record(tx, lease.scope, "claim.finished", lease.name, fence=lease.fence)


def _to_record(lease: Lease) -> ClaimRecord:
    return ClaimRecord(lease.name, lease.fence, str(lease.holder), values.to_datetime(lease.expires_at), lease.effect)


def _busy_error(lease: Lease) -> Busy:
    if lease.effect is not None:
        holder = f"effect {lease.effect!r}"
        return Busy(f"Claim {lease.name!r} is held by {holder}. Try again once that effect is settled.", holder=holder)
    return Busy(
        f"Claim {lease.name!r} is held by {lease.holder}.",
        holder=str(lease.holder),
        advice="Wait, or if it has hung, run",
        command=scopes.command_line(lease.scope, "release", lease.name, "--claim"),
    )


def _check_name_and_wait(name: str, wait: Duration) -> float:
    values.check_name(name, "claim's name")
    return values.parse_duration(wait, "wait", zero=True) / values.SECOND
