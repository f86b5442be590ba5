"""Limits as they are stored, and the ledger of what has been spent under them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from decklog._storage import Address, Transaction, placeholders, values
from decklog._storage.rows import ScopedRow, Table
from decklog.errors import InvalidInput

Spends: TypeAlias = Mapping[str, int]
"""The amount that an effect takes from each limit, by the limit's name."""

MAX_AMOUNT = 10**15  # JSON readers hold this exactly, and sums of thousands of them still fit in 64 bits.
MAX_NAMES = 20
_PAGE = 200


@dataclass
class LimitRow(ScopedRow):
    name: str
    agent: str
    amount: int
    per: int
    spent: int | None = None
    """The sum of all spending later than `counted_from`, or `None` if it must be counted afresh."""
    counted_from: int | None = None
    review_at: int | None = None
    """When the first run in its queue may have room. It is `None` if nobody waits."""

    @property
    def queue(self) -> str:
        return queue_id(self.scope, self.name)


TABLE = Table("decklog_limits", LimitRow, "name agent amount per spent counted_from review_at")


def queue_id(scope: Address, name: str) -> str:
    return values.digest(scope.id, "limit", name)


def check_amount(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= MAX_AMOUNT:
        raise InvalidInput(
            f"{what} must be a whole number from 0 to {MAX_AMOUNT:,}, not {values.excerpt(repr(value))}. Count money "
            "in its smallest unit, such as cents."
        )
    return value


def check_spends(given: object) -> dict[str, int]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or len(given) > MAX_NAMES:
        raise InvalidInput(
            f"`spends` must map the names of at most {MAX_NAMES} limits to amounts, such as spends={{'refunds': 1250}}."
        )
    names = [values.check_name(name, "limit's name") for name in given]
    return {name: check_amount(given[name], f"The amount for {name!r} in `spends`") for name in names}


def lock(tx: Transaction, scope: Address) -> None:
    """One lock covers all of an agent's limits, since an effect may spend from several, at two levels."""
    tx.lock(scope.lineage[-1].id, "limits")


def applying_to(tx: Transaction, scope: Address, name: str) -> list[LimitRow]:
    """The scope's own limit of this name, and then its agent's, of those that exist."""
    for above in scope.lineage[1:]:
        TABLE.prefetch(tx, above, name)
    return [limit for above in scope.lineage if (limit := TABLE.get(tx, above, name)) is not None]


def spent_at(tx: Transaction, limit: LimitRow, when: int) -> int:
    """How much of what has been spent so far is still in the limit's window at that time."""
    cutoff = when - limit.per
    if limit.spent is None or limit.counted_from is None:
        return _sum(tx, limit, "at > ?", cutoff)
    if cutoff == limit.counted_from:
        return limit.spent
    between = _sum(tx, limit, "at > ? AND at <= ?", *sorted((cutoff, limit.counted_from)))
    return limit.spent - between if cutoff > limit.counted_from else limit.spent + between


def spent_by_subjects(tx: Transaction, agent: str, name: str) -> dict[str, int]:
    """What is in the window now of each subject's own limit of this name, by the scope's id, in one query."""
    query = (
        "SELECT scope, (SELECT SUM(p.amount) FROM decklog_spending p WHERE p.scope = l.scope AND account = ? "
        "AND at > ? - l.per) FROM decklog_limits l WHERE agent = ? AND name = ? AND scope <> ?"
    )
    rows = tx.all(query, _account(Address(agent), name), tx.now, agent, name, Address(agent).id)
    return {scope_id: int(spent or 0) for scope_id, spent in rows}


def count_sum(tx: Transaction, limit: LimitRow) -> int | None:
    """What the limit's stored sum must be."""
    return None if limit.spent is None or limit.counted_from is None else _sum(tx, limit, "at > ?", limit.counted_from)


def roll(tx: Transaction, limits: Iterable[LimitRow]) -> None:
    """Move the stored sum of each window to now. The limits must have been read since the last spending."""
    for limit in limits:
        limit.spent, limit.counted_from = spent_at(tx, limit, tx.now), tx.now - limit.per
        TABLE.save(tx, limit)


def time_of_room(tx: Transaction, limit: LimitRow, amount: int) -> int:
    """When the amount fits, if nothing more is spent. It may be no more than the whole limit."""
    excess, after = spent_at(tx, limit, tx.now) + amount - limit.amount, tx.now - limit.per
    source, params = _spending_under(limit)
    while excess > 0:
        page = tx.all(
            f"SELECT at, SUM(amount) {source} AND at > ? GROUP BY at ORDER BY at LIMIT {_PAGE}", *params, after
        )
        if not page:
            break
        for after, leaving in page:  # noqa: B007 - The time of the last row that is needed is the answer.
            if (excess := excess - int(leaving)) <= 0:
                break
    return after + limit.per


def spend(tx: Transaction, scope: Address, spends: Spends) -> str:
    """Enter the amounts in the ledger, and return the id by which they can be given back."""
    spending = values.new_id()
    rows = [(scope.id, spending, _account(scope, name), tx.now, amount) for name, amount in spends.items() if amount]
    tx.insert("decklog_spending (scope, id, account, at, amount)", rows)
    for name, amount in spends.items():
        _add_to_sums(tx, scope, name, tx.now, amount)
    return spending


def give_back(tx: Transaction, scope: Address, spending: str, names: Iterable[str]) -> None:
    by_account = {_account(scope, name): name for name in names}
    query = "DELETE FROM decklog_spending WHERE scope = ? AND id = ? RETURNING account, at, amount"
    for account, at, amount in tx.all(query, scope.id, spending):
        _add_to_sums(tx, scope, by_account[account], at, -amount)
    request_review(tx, scope, by_account.values())


def request_review(tx: Transaction, scope: Address, names: Iterable[str]) -> None:
    """Have the queues of these limits looked at, since there is more room or one waiter fewer."""
    for name in names:
        _update_lineage(tx, scope, name, "review_at = ?", "review_at > ?", tx.now, tx.now)


def request_all_reviews(tx: Transaction, agent: Address) -> None:
    lock(tx, agent)
    query = "UPDATE decklog_limits SET review_at = ? WHERE agent = ? AND review_at IS NOT NULL"
    tx.execute(query, tx.now, agent.agent)


def _add_to_sums(tx: Transaction, scope: Address, name: str, at: int, amount: int) -> None:
    _update_lineage(tx, scope, name, "spent = spent + ?", "counted_from < ?", amount, at)


def _update_lineage(tx: Transaction, scope: Address, name: str, change: str, condition: str, *params: int) -> None:
    ids = [above.id for above in scope.lineage]
    where = f"{condition} AND name = ? AND scope IN ({placeholders(ids)})"
    tx.execute(f"UPDATE decklog_limits SET {change} WHERE {where}", *params, name, *ids)


def _sum(tx: Transaction, limit: LimitRow, condition: str, *times: int) -> int:
    source, params = _spending_under(limit)
    return int(tx.value(f"SELECT SUM(amount) {source} AND {condition}", *params, *times) or 0)


def _spending_under(limit: LimitRow) -> tuple[str, tuple[str, ...]]:
    """An agent's limit counts what all its subjects spend."""
    account = _account(limit.scope, limit.name)
    if limit.scope.subject is None:
        return "FROM decklog_spending WHERE account = ?", (account,)
    return "FROM decklog_spending WHERE scope = ? AND account = ?", (limit.scope.id, account)


def _account(scope: Address, name: str) -> str:
    return values.digest(scope.agent, "limit", name)
