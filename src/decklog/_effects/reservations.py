"""Effects that say something: the reservation begins with the intent, and follows what becomes of the effect."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from decklog._core import Core
from decklog._effects import records
from decklog._effects.conditions import Decision, Proceed
from decklog._effects.options import Intent
from decklog._runtime.flows import Flow
from decklog._storage import Address, CommitThenRaise, Transaction, Work

if TYPE_CHECKING:  # An effect that says nothing loads none of the repetition guard.
    from decklog._repetition.said import Say

T = TypeVar("T")


def decide_and_reserve(
    core: Core, intent: Intent, say: "Say", decide: Work[Decision], commit: Callable[[Work[Decision]], Decision]
) -> Flow[Decision]:
    """Decide the intent, and if it is to go ahead, reserve its text in the same transaction.

    No model is asked for an effect that is done, or that has its reservation from an attempt still in doubt.
    """
    from decklog._repetition import said, verdicts
    from decklog._repetition.guard import Guard, NotPrepared

    scope, guard = intent.scope, Guard(core, intent.scope, say)

    def both(tx: Transaction) -> Decision:
        decision = decide(tx)
        if isinstance(decision, Proceed) and not (decision.resent and said.reservation_of(tx, scope, intent.key)):
            guard.reserve(tx, intent.key)
        return decision

    if intent.options.approval:
        found = core.database.read(lambda tx: records.get(tx, scope, intent.key))
        if found is None or found.status in records.UNSENT:  # Nobody should be asked to approve a repeat.
            verdict = yield from guard.check()
            if core.database.read(lambda tx: records.get(tx, scope, intent.key)) == found:
                verdicts.enforce(verdict, say)
    while True:
        with suppress(NotPrepared):
            return commit(both)
        yield from guard.prepare()


def delete_released_reservation(tx: Transaction, intent: Intent) -> None:
    """Remove the text of an earlier attempt that failed, now that another starts."""
    from decklog._repetition import said

    said.delete_freed(tx, intent.scope, intent.key)


def status_if_unsettled(tx: Transaction, scope: Address, key: str) -> str | None:
    effect = records.get(tx, scope, key)
    return effect.status if effect is not None and effect.status in records.UNDER_WAY else None


def updating_reservation(scope: Address, key: str, settle: Work[T]) -> Work[T]:
    """Wrap a transaction that may settle an effect, so that it also frees or keeps the effect's reserved text."""

    def work(tx: Transaction) -> T:
        try:
            result = settle(tx)
        except CommitThenRaise:
            _update_reservation(tx, scope, key)
            raise
        _update_reservation(tx, scope, key)
        return result

    return work


def _update_reservation(tx: Transaction, scope: Address, key: str) -> None:
    reached = {kind.removeprefix("effect.") for kind, about in tx.recorded if about == key}
    if reached & {"done", "failed", "rejected", "unknown", "accepted"}:
        from decklog._repetition import said

        said.update_for_effect(tx, scope, key, failed=bool(reached & {"failed", "rejected"}))
