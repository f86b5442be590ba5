"""Plans: effects that a run intends, recorded so that it cannot succeed without them."""

from collections.abc import Mapping

from decklog._effects import arguments, decisions, records, transitions
from decklog._effects.records import Effect, EffectRow
from decklog._storage import Address, Transaction
from decklog.errors import Refused

DROPPABLE = ("planned", "failed", *records.APPROVAL_STATUSES)


def plan(tx: Transaction, scope: Address, run: str, intended: Mapping[str, str], reason: str | None) -> None:
    """Record each key with its arguments. One that has got further than a plan keeps its status and arguments."""
    for key in sorted(intended):  # Every plan locks in this order, so that two cannot deadlock.
        tx.lock(scope.id, "effect", key)
    for key, args in intended.items():
        effect = records.lock(tx, scope, key)
        same = arguments.same(effect.args, args)
        if effect.status_at(tx.now) not in ("done", "started"):
            effect.run, effect.planned = run, True
        is_unchanged = effect.status == "rejected" or (effect.status == "planned" and same)
        if effect.status in records.UNSENT and not is_unchanged:
            if not same:
                decisions.void_approval(effect)
            effect.args, effect.reason = args, reason
            transitions.change_status(tx, effect, "planned")
        records.TABLE.save(tx, effect)


def drop(
    tx: Transaction, scope: Address, key: str, reason: str | None, *, run: str | None = None, version: int | None = None
) -> Effect:
    """Give up an effect that has not happened, for a `run`, or for a person who saw its `version`."""
    effect = records.lock_for_decision(tx, scope, key, version)
    if effect.status in ("dropped", "rejected"):
        return records.to_effect(effect, tx.now)
    if effect.status not in DROPPABLE:
        raise Refused(
            f"Effect {key!r} is {effect.status_at(tx.now)}, so it cannot be dropped. Only a plan, a failure or a "
            "request for approval can be taken back."
        )
    effect.run = run or effect.run
    _drop(tx, effect, reason)
    return records.to_effect(effect, tx.now)


def drop_unstarted(tx: Transaction, scope: Address, key: str, reason: str | None, run: str) -> None:
    """Give up an effect that waited for room. Its intent was refused, so it may have no record yet."""
    effect = records.lock(tx, scope, key)
    if effect.status == records.NEW or effect.status in DROPPABLE:
        effect.run = run
        _drop(tx, effect, reason)


def drop_all(tx: Transaction, scope: Address, run: str, reason: str | None) -> None:
    """Take back the plans, failures and approvals of a run that is cancelled."""
    for found in records.open_in_run(tx, scope, run):
        effect = records.lock(tx, scope, found.key)
        if effect.run != run:
            continue
        if effect.status in DROPPABLE:
            _drop(tx, effect, reason)
        else:
            decisions.void_approval(effect)
            records.TABLE.save(tx, effect)


def _drop(tx: Transaction, effect: EffectRow, reason: str | None) -> None:
    decisions.void_approval(effect)
    effect.planned = False
    transitions.change_status_with_reason(tx, effect, "dropped", reason)
