"""`scope.effects`: looking at effects, a person's decisions on them, and their ticketed form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from decklog._core import Core
from decklog._effects import attempt, decisions, ownership, plans, records, reservations, signatures, transitions
from decklog._effects.conditions import Proceed
from decklog._effects.options import LockRun, TicketOptions
from decklog._effects.records import Effect
from decklog._effects.transitions import Outcome
from decklog._leases import leases
from decklog._runtime import flows
from decklog._runtime.flows import Flow
from decklog._search.periods import When, parse_extent
from decklog._storage import DEFAULT_LIMIT, Address, Duration, Listing, Transaction, values
from decklog.errors import InvalidInput, LeaseLost, NotFound


@dataclass(frozen=True)
class Begun:
    """The answer of `effects.begin`."""

    go: bool
    """Whether to act now. If not, the effect is done or under way, and `result` is its result or a `Pending`."""
    ticket: str | None
    args: dict[str, Any] | None
    """What to send, with the token if there is one. It may differ from what was passed in `may_vary` arguments."""
    result: Any


class Effects:
    """The effects of one scope, and a person's decisions about them."""

    def __init__(self, core: Core, scope: Address, lock_run: LockRun) -> None:
        self._core = core
        self._lock_run = lock_run
        self._scope = scope

    def get(self, key: str) -> Effect | None:
        """The effect under this key, or `None`."""
        values.check_name(key, "effect's key")
        return self._core.database.read(lambda tx: records.get(tx, self._scope, key))

    def all(
        self,
        *,
        status: str | None = None,
        prefix: str | None = None,
        run: str | None = None,
        since: When | None = None,
        until: When | None = None,
        all_subjects: bool = False,
        limit: int | None = DEFAULT_LIMIT,
    ) -> Listing[Effect]:
        """The newest `limit` effects that match, oldest first. With `all_subjects`, an agent's subjects count too.

        `since` and `until` go by `updated_at`. Each is a time, or a whole day such as "2026-03-01" or "yesterday".
        """
        if status is not None:
            values.check_choice(status, "status", transitions.STATUSES)
        if run is not None:
            values.check_name(run, "run's key")

        def read(tx: Transaction) -> Listing[Effect]:
            extent = parse_extent(self._scope, all_subjects, since, until, tx.now, self._core.zone)
            return records.list_effects(tx, extent, run=run, status=status, prefix=prefix, limit=limit)

        return self._core.database.read(read)

    def approve(self, key: str, *, version: int, ttl: Duration | None = None, reason: str | None = None) -> Effect:
        """Allow the effect with the arguments that it has at `version`, until it is done or `ttl` has passed."""
        _check_decision(key, values.check_count(version, "version"), reason)
        lasts = None if ttl is None else values.parse_duration(ttl, "ttl")
        return self._core.database.write(lambda tx: decisions.approve(tx, self._scope, key, version, lasts, reason))

    def deny(self, key: str, reason: str | None = None, *, version: int | None = None) -> Effect:
        """Refuse the effect with these arguments, or take back an approval that has not been used."""
        _check_decision(key, version, reason)
        return self._core.database.write(lambda tx: decisions.deny(tx, self._scope, key, version, reason))

    def drop(self, key: str, reason: str | None = None, *, version: int | None = None) -> Effect:
        """Give up an effect that is planned or failed, or waits for approval. It is then no longer unfinished work."""
        _check_decision(key, version, reason)
        return self._core.database.write(lambda tx: plans.drop(tx, self._scope, key, reason, version=version))

    def resolve(
        self,
        key: str,
        *,
        happened: bool,
        version: int,
        result: Any = None,
        worker_stopped: bool = False,
        reason: str | None = None,
    ) -> Effect:
        """Say whether the effect happened, after looking at the outside system.

        Version 0 records one that was done by hand under a new key. `happened=False` allows another attempt, so it is
        refused while a worker might still act, unless `worker_stopped` vouches that it cannot. It also lifts a
        rejection.

        If a worker that was vouched for succeeds after another attempt was sent, a `duplicate_effect` alert says so.
        You can take back your own word, but not an outcome that a call or a probe confirmed.
        """
        _check_decision(key, values.check_count(version, "version"), reason)
        stopped = values.check_flag(worker_stopped, "worker_stopped")

        def write(decide: Callable[[Transaction], Effect]) -> Effect:
            return self._core.database.write(reservations.updating_reservation(self._scope, key, decide))

        if values.check_flag(happened, "happened"):
            encoded = values.to_json(result, "result")
            return write(lambda tx: decisions.resolve_happened(tx, self._scope, key, version, encoded, reason))
        if result is not None:
            raise InvalidInput("An effect that did not happen has no result. Leave `result` out.")
        return write(lambda tx: decisions.resolve_not_happened(tx, self._scope, key, version, stopped, reason))

    @signatures.keyed_call_with(TicketOptions)
    @flows.blocking
    def begin(self, key: str, **options: Any) -> Flow[Begun]:
        """Record the intent for a caller that acts itself. If `go` is true, act once, then call `finish`.

        `run` and `claims` are the tickets under which it acts. After `lease` with no word, the effect is unknown.

        A ticket's holder is never known to be dead. So its attempt is over only when it reports, or when `over_after`
        or `worker_stopped` vouches for that.
        """
        given = TicketOptions(**options)
        request = leases.request_for_ticket(self._core, values.parse_duration(given.lease, "lease"))
        owner = ownership.worker_run_for(self._core, self._scope, f"Effect {key!r}")
        run = given.run if owner is None else given.run or owner._run_ticket()
        intent = attempt.make_intent(
            self._core, self._scope, key, given, request, run, self._lock_run, claim_tickets=given.claims
        )
        decision = yield from attempt.begin(self._core, intent)
        if isinstance(decision, Proceed):
            return Begun(True, request.ticket(key), attempt.call_arguments(intent, decision), None)
        return Begun(False, None, None, attempt.replayed_result(decision))

    def renew(self, ticket: str) -> None:
        """Say that the attempt is still under way. Raises `LeaseLost` if not; `finish` is accepted even then."""
        key, attempt_id = _key_and_attempt(ticket)
        if not self._core.database.write(
            lambda tx: transitions.renew_attempt(tx, self._scope, key, attempt_id), synced=False, repeatable=True
        ):
            raise LeaseLost(f"This attempt at effect {key!r} is no longer the one under way. Report it with `finish`.")

    def finish(
        self,
        ticket: str,
        *,
        outcome: Literal["done", "failed", "unknown", "accepted", "rejected"] = "done",
        result: Any = None,
        error: str | None = None,
    ) -> Effect:
        """Report an attempt that has ended. It is accepted however late, and a repeat changes nothing.

        `failed` means that it certainly did not happen; when in doubt, as after a time-out, say `unknown`. With
        `accepted`, `result` is the handle of an operation under way, and the same ticket reports its end.
        `rejected` is `failed` for good: these arguments are not tried again.
        """
        key, attempt_id = _key_and_attempt(ticket)
        values.check_choice(outcome, "outcome", ("done", "failed", "unknown", "accepted", "rejected"))
        if outcome == "done" or outcome == "accepted":
            if error is not None:
                raise InvalidInput("An `error` needs outcome='failed' if nothing happened, or else 'unknown'.")
            reported = Outcome(outcome, values.result_to_json(result, "result"))
        else:
            why = values.check_reason(error) or f"its caller reported it as {outcome}"
            reported = (
                Outcome("failed", error=why, final=True) if outcome == "rejected" else Outcome(outcome, error=why)
            )

        def record(tx: Transaction) -> Effect:
            effect = transitions.record_outcome(tx, self._scope, key, attempt_id, reported)
            if effect is None:
                raise NotFound(f"No attempt in {self._scope} has this ticket. Use the scope that gave it.")
            return records.to_effect(effect, tx.now)

        return self._core.database.write(
            reservations.updating_reservation(self._scope, key, record), synced=False, repeatable=True
        )


def _check_decision(key: str, version: int | None, reason: str | None) -> None:
    values.check_name(key, "effect's key")
    values.check_reason(reason)
    if version is not None:
        values.check_count(version, "version")


def _key_and_attempt(ticket: str) -> tuple[str, str]:
    return leases.name_in_ticket(ticket), ticket.partition(":")[0]
