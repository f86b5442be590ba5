"""The `effect` call, which scopes and runs share, and the checking of its options."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from decklog._handles import blocks, flows, protocol, saying
from decklog._handles.core import Core
from decklog._handles.flows import Call, Flow
from decklog._handles.protocol import MakeCall, SafeErrors
from decklog._storage import values
from decklog._storage.scopes import Address
from decklog._work import arguments, claims, leases
from decklog._work.intents import Intent
from decklog._work.leases import Bid
from decklog._work.readings import Reading
from decklog._work.recovery import Probe, Recovery, Token
from decklog.errors import InvalidInput, Refused

if TYPE_CHECKING:
    from decklog._memory.said import Say


class Acting:
    """Something that can carry out effects."""

    _core: Core
    _address: Address
    _lease: int = leases.DEFAULT_SECONDS * values.SECOND

    @flows.blocking
    def effect(
        self,
        key: str,
        fn: Callable[..., Any],
        *,
        args: Mapping[str, Any] | None = None,
        may_vary: Iterable[str] = (),
        recover: Recovery | None = None,
        safe_errors: type[BaseException] | Iterable[type[BaseException]] = (),
        approval: bool = False,
        after: Iterable[str] = (),
        requires: Iterable[Reading] = (),
        invalidates: Iterable[str] = (),
        holds: str | None = None,
        says: "str | Say | None" = None,
        reason: str | None = None,
    ) -> Flow[Any]:
        """Call `fn(**args)` once for this key in this scope, and return its result, now and on every later call.

        Derive `key` from the business, as in `refund:4711`. The intent is on disk before the call. An exception in
        `safe_errors` means that nothing happened, and allows another try. After any other, or a crash, the effect is
        unknown: later calls raise `NeedsReview` unless `recover` can settle it. `says` reserves a text with
        the intent, or raises `Repeated`.
        """
        flows.admit(fn, "An effect's `fn`")
        acting = self._act(
            key,
            lambda kwargs: Call(fn, kwargs),
            args=args,
            may_vary=may_vary,
            recover=recover,
            safe_errors=safe_errors,
            approval=approval,
            after=after,
            requires=requires,
            invalidates=invalidates,
            holds=holds,
            says=says,
            reason=reason,
        )
        return (yield from acting)

    def _act(
        self,
        key: str,
        make_call: MakeCall,
        *,
        safe_errors: object = (),
        says: "str | Say | None" = None,
        **options: Any,
    ) -> Flow[Any]:
        ticket, safe, say = self._run_ticket(), _safe_errors(safe_errors), saying.checked(says)
        bid = self._core.bid(self._lease)
        intent = intend(self._core, self._address, key, bid, says=say is not None, run_ticket=ticket, **options)
        return protocol.carry_out(self._core, intent, say, make_call, safe)

    def _run_ticket(self) -> str | None:
        return None


def intend(
    core: Core,
    scope: Address,
    key: str,
    bid: Bid,
    *,
    args: Mapping[str, Any] | None,
    may_vary: Iterable[str],
    tolerance: arguments.Tolerance = arguments.EXACT,
    recover: Recovery | None = None,
    approval: bool = False,
    after: Iterable[str] = (),
    requires: Iterable[Reading] = (),
    invalidates: Iterable[str] = (),
    holds: str | None = None,
    says: bool,
    reason: str | None = None,
    run_ticket: str | None,
    claim_tickets: Iterable[str] = (),
) -> Intent:
    encoded = arguments.encode(args)
    _check_recovery(recover, args or {})
    if varying := [(name,) for name in values.names(may_vary, "may_vary")]:
        tolerance = replace(tolerance, varying=(*tolerance.varying, *varying))
    held = (*_claims_around(core), *((scope, ticket) for ticket in claim_tickets))
    if holds is not None and (scope, values.name(holds, "claim's name")) in [(at, leases.name_on(t)) for at, t in held]:
        raise Refused(
            f"Effect {key!r} cannot hold claim {holds!r} inside that same claim: it would lock out its own recovery. "
            "Use either the claim's block or `holds`."
        )
    return Intent(
        store_id=core.database.store_id,
        scope=scope,
        key=values.name(key, "effect's key"),
        args=encoded,
        tolerance=tolerance,
        recover=recover,
        approval=values.flag(approval, "approval"),
        after=values.names(after, "after"),
        requires=_readings(requires),
        invalidates=values.names(invalidates, "invalidates"),
        holds=holds,
        says=says,
        reason=values.reason(reason),
        run_ticket=run_ticket,
        claim_tickets=held,
        bid=bid,
    )


def _claims_around(core: Core) -> list[tuple[Address, str]]:
    """The claims that the intent's transaction must check. One in another store can only be checked beforehand."""
    ours = []
    for hold in blocks.around("claim"):
        if hold.pid != os.getpid():
            raise Refused("A claim's block does not carry across a fork. Fork outside it, or act in the parent.")
        if hold.core.database.identity == core.database.identity:
            ours.append((hold.scope, hold.ticket))
        else:
            _check_elsewhere(hold)
    return ours


def _check_elsewhere(hold: blocks.Hold[Any]) -> None:
    hold.core.database.write(lambda tx: claims.check_held(tx, hold.scope, hold.ticket), synced=False, repeatable=True)


def _check_recovery(recover: object, args: Mapping[str, Any]) -> None:
    if not (recover is None or isinstance(recover, Recovery)):
        raise InvalidInput("`recover` must be decklog.Token(...), decklog.Probe(...) or decklog.Repeat(), or None.")
    if isinstance(recover, Token) and recover.name in args:
        raise InvalidInput(f"`args` has {recover.name!r}, which is where the token goes. Leave it out of `args`.")
    if isinstance(recover, Probe):
        flows.admit(recover.fn, "The probe")
        if recover.poll is not None:
            flows.admit(recover.poll, "The probe's `poll`")


def _safe_errors(given: object) -> SafeErrors:
    kinds = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise InvalidInput("`safe_errors` must list exception classes, such as safe_errors=[CardDeclined].")
    return kinds


def _readings(given: object) -> tuple[Reading, ...]:
    required = tuple(given) if isinstance(given, Iterable) else None
    if required is None or not all(isinstance(reading, Reading) for reading in required):
        raise InvalidInput("`requires` must list readings, as state.get, state.set and state.observe return them.")
    return required
