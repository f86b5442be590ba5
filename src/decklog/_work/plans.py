"""Plans: effects that a run intends, recorded so that it cannot succeed without them."""

from collections.abc import Mapping

from decklog._storage.scopes import Address
from decklog._storage.transaction import Transaction
from decklog._work import approvals, arguments, effects
from decklog._work.effects import Effect, StoredEffect
from decklog.errors import Refused

_DROPPABLE = ("planned", "failed", *approvals.OPEN)


def plan(tx: Transaction, scope: Address, run: str, intended: Mapping[str, str], reason: str | None) -> None:
    """Record each key with its arguments. One that has got further than a plan keeps its status and arguments."""
    for key in sorted(intended):  # One order for all, so that two plans cannot deadlock.
        tx.lock(scope.id, "effect", key)
    for key, args in intended.items():
        effect = effects.lock(tx, scope, key)
        same = arguments.same(effect.args, args)
        if effect.status_at(tx.now) not in ("done", "started"):
            effect.run, effect.planned = run, True
        if effect.status in effects.UNSENT and not (effect.status == "planned" and same):
            if not same:
                approvals.void(effect)
            effect.args, effect.reason = args, reason
            effects.move(tx, effect, "planned")
        effects.TABLE.save(tx, effect)


def drop(
    tx: Transaction, scope: Address, key: str, reason: str | None, *, run: str | None = None, version: int | None = None
) -> Effect:
    """Give up an effect that has not happened: in the `run` that decides so, or for a person who saw its `version`."""
    effect = effects.lock_for_decision(tx, scope, key, version)
    if effect.status == "dropped":
        return effects.record(effect, tx.now)
    if effect.status not in _DROPPABLE:
        raise Refused(
            f"Effect {key!r} is {effect.status_at(tx.now)}, so it cannot be dropped. Only a plan, a failure or a "
            "request for approval can be taken back."
        )
    effect.run = run or effect.run
    _drop(tx, effect, reason)
    return effects.record(effect, tx.now)


def void_all(tx: Transaction, scope: Address, run: str, reason: str | None) -> None:
    """Take back the plans, failures and approvals of a run that is cancelled."""
    for found in effects.open_in(tx, scope, run):
        effect = effects.lock(tx, scope, found.key)
        if effect.run != run:
            continue
        if effect.status in _DROPPABLE:
            _drop(tx, effect, reason)
        else:
            approvals.void(effect)
            effects.TABLE.save(tx, effect)


def _drop(tx: Transaction, effect: StoredEffect, reason: str | None) -> None:
    approvals.void(effect)
    effect.planned = False
    effects.decide(tx, effect, "dropped", reason)
