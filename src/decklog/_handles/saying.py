"""Effects that say something: the reservation begins with the intent, and follows what becomes of the effect."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from decklog._handles.core import Core
from decklog._handles.flows import Flow
from decklog._storage.database import Work
from decklog._storage.scopes import Address
from decklog._storage.transaction import CommitThenRaise, Transaction
from decklog._work import effects, intents
from decklog._work.intents import Decision, Go, Intent
from decklog.errors import InvalidInput

if TYPE_CHECKING:  # An effect that says nothing loads none of the guard.
    from decklog._memory.said import Say

T = TypeVar("T")
Decide: TypeAlias = Callable[[Transaction], Decision]


def checked(says: "str | Say | None") -> "Say | None":
    if says is None:
        return None
    from decklog._memory.said import Say

    if not isinstance(says, str | Say):
        raise InvalidInput(f"`says` must be a text or decklog.Say(text, ...), not {type(says).__name__}.")
    return Say(says) if isinstance(says, str) else says


def decide(core: Core, intent: Intent, say: "Say | None", commit: Callable[[Decide], Decision]) -> Flow[Decision]:
    """Decide the intent, and if it is to go, reserve its text in the same transaction.

    No model is asked for an effect that is done, or that has its reservation from an attempt still in doubt.
    """
    if say is None:
        return commit(lambda tx: _decide(tx, intent))
    from decklog._handles.guard import Guard, NotPrepared
    from decklog._memory import said
    from decklog._memory.repetition import verdicts

    scope, guard = intent.scope, Guard(core, intent.scope, say)

    def decide_and_reserve(tx: Transaction) -> Decision:
        decision = _decide(tx, intent)
        if isinstance(decision, Go) and not (decision.resent and said.owned_by(tx, scope, intent.key)):
            guard.reserve(tx, intent.key)
        return decision

    if intent.approval:
        found = core.database.read(lambda tx: effects.get(tx, scope, intent.key))
        if found is None or found.status in effects.UNSENT:  # Nobody should be asked to approve a repeat.
            verdict = yield from guard.look()
            if core.database.read(lambda tx: effects.get(tx, scope, intent.key)) == found:
                verdicts.enforce(verdict, say)
    while True:
        with suppress(NotPrepared):
            return commit(decide_and_reserve)
        yield from guard.prepare()


def followed(scope: Address, key: str, settle: Work[T]) -> Work[T]:
    """A transaction that may settle an effect, with what that means for its reservation."""

    def work(tx: Transaction) -> T:
        try:
            result = settle(tx)
        except CommitThenRaise:
            _follow(tx, scope, key)
            raise
        _follow(tx, scope, key)
        return result

    return work


def _follow(tx: Transaction, scope: Address, key: str) -> None:
    if any((f"effect.{status}", key) in tx.recorded for status in ("done", "failed", "unknown", "accepted")):
        from decklog._memory import said

        said.follow(tx, scope, key, failed=("effect.failed", key) in tx.recorded)


def _decide(tx: Transaction, intent: Intent) -> Decision:
    decision = intents.decide(tx, intent)
    if isinstance(decision, Go) and decision.attempt > 1:
        from decklog._memory import said

        said.forget_freed(tx, intent.scope, intent.key)
    return decision
