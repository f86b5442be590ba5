"""`scope.limits`: setting limits, and seeing how much room they have left."""

from dataclasses import dataclass

from decklog._core import Core
from decklog._limits import ledger, room
from decklog._limits.ledger import LimitRow
from decklog._storage import Address, Duration, Listing, Transaction, placeholders, scopes, values
from decklog._trail import events
from decklog.errors import NotFound


@dataclass(frozen=True)
class Limit:
    """A limit as it stands."""

    name: str
    amount: int
    per: float
    """The length of its rolling window, in seconds."""
    spent: int
    """What is in the window now, with the room that is set aside for runs which are about to be entered."""
    left: int
    """What the scope that asked can still spend. For a subject, that is at most what the agent's limit has left."""
    waiting: int
    """How many effects of runs stand in its queue."""
    subject: str | None
    """Whose limit it is, or `None` for the agent's, which counts what all its subjects spend."""


class Limits:
    """The limits that apply in one scope. Effects take from them with `spends`.

    Spending is dated by the effect's intent, and leaves the window `per` later. It is given back if the effect
    certainly did not happen, and spent even without room if it turns out to have happened after all. An unknown effect
    that is sent again does not spend twice. After an erasure the amounts and times stay, under hashes and with no
    names.

    Runs that wait get room oldest first, and raising a limit wakes them at once. A newcomer passes the queue only with
    room that no waiter will need, and a subject that has used up its own limit holds up no other. Only runs made by
    `runs.create` or a tick keep a place in the queue; one that `scope.run` began asks anew when it is entered.
    """

    def __init__(self, core: Core, scope: Address) -> None:
        self._core = core
        self._scope = scope

    def set(self, name: str, amount: int, *, per: Duration, reason: str | None = None) -> Limit:
        """Allow `amount` whole units in any span of `per`. What was spent under this name before still counts.

        `amount` may be up to 10**15. With 0, every effect that spends under this name is refused.
        """
        values.check_name(name, "limit's name")
        ledger.check_amount(amount, "A limit's `amount`")
        window, why, scope = values.parse_duration(per, "per"), values.check_reason(reason), self._scope

        def store(tx: Transaction) -> Limit:
            tx.lock(scope.id, "limit", name)  # This keeps an erasure of the scope out.
            ledger.lock(tx, scope)
            limit = ledger.TABLE.get(tx, scope, name) or LimitRow(scope, name, scope.agent, amount, window)
            if limit.stored_row is None or (limit.amount, limit.per) != (amount, window):
                limit.amount, limit.per = amount, window
                scopes.register(tx, scope)
                ledger.roll(tx, [limit])
                ledger.request_review(tx, scope, [name])
                events.record(tx, scope, "limit.set", name, reason=why, amount=amount, per=window / values.SECOND)
            return to_limit(tx, ledger.applying_to(tx, scope, name))

        return self._core.database.write(store, repeatable=True)

    def get(self, name: str) -> Limit | None:
        """The scope's own limit of this name, or else its agent's, or `None`."""
        values.check_name(name, "limit's name")

        def read(tx: Transaction) -> Limit | None:
            found = ledger.applying_to(tx, self._scope, name)
            return to_limit(tx, found) if found else None

        return self._core.database.read(read)

    def all(self) -> Listing[Limit]:
        """What `get` gives for each name that has a limit here, in the order of the names."""
        ids = [above.id for above in self._scope.lineage]

        def read(tx: Transaction) -> Listing[Limit]:
            query = f"SELECT DISTINCT name FROM decklog_limits WHERE scope IN ({placeholders(ids)}) ORDER BY name"
            return Listing(to_limit(tx, ledger.applying_to(tx, self._scope, name)) for (name,) in tx.all(query, *ids))

        return self._core.database.read(read)

    def remove(self, name: str, reason: str | None = None) -> None:
        """Remove this scope's own limit. An effect that spends under the name is refused if no other one applies."""
        values.check_name(name, "limit's name")
        why, scope = values.check_reason(reason), self._scope

        def delete(tx: Transaction) -> None:
            ledger.lock(tx, scope)
            if (limit := ledger.TABLE.get(tx, scope, name)) is None:
                raise NotFound(f"{scope} has no limit {name!r} of its own. Check the name, the agent and the subject.")
            ledger.TABLE.delete(tx, scope, name)
            room.dissolve_queue(tx, limit)
            events.record(tx, scope, "limit.removed", name, reason=why)

        self._core.database.write(delete)


def to_limit(tx: Transaction, applying: list[LimitRow]) -> Limit:
    """Describe the first of the limits that apply under one name."""
    spent = [ledger.spent_at(tx, limit, tx.now) for limit in applying]
    return describe(applying, spent, room.count_waiting(tx, applying[0]))


def describe(applying: list[LimitRow], spent: list[int], waiting: int) -> Limit:
    """`spent` has what is in the window of each of the limits that apply."""
    left = max(0, min(limit.amount - used for limit, used in zip(applying, spent, strict=True)))
    first = applying[0]
    return Limit(first.name, first.amount, first.per / values.SECOND, spent[0], left, waiting, first.scope.subject)
