"""The limits of many scopes at once, for an operator. The number of queries does not grow with that of subjects."""

from functools import cache, partial

from decklog._limits import ledger
from decklog._limits.handle import Limit, describe
from decklog._limits.ledger import LimitRow
from decklog._storage import Address, Select, Transaction


def list_limits(tx: Transaction, agent: str | None = None, subject: str | None = None) -> list[tuple[str, Limit]]:
    """Each limit with its agent's name, in the order of the names. Those for a subject include its agent's."""
    columns = ", ".join(f"l.{name}" for name in ledger.TABLE.columns.split(", "))
    found = Select(f"l.agent, subject, {columns}", "decklog_limits l JOIN decklog_scopes USING (scope)")
    found.equal("l.agent", agent)
    if subject is not None:
        found.where("(subject IS NULL OR subject = ?)", subject)
    rows = found.newest(tx, lambda row: ledger.TABLE.build(Address(*row[:2]), row[2:]), None)
    rows.sort(key=lambda row: (row.agent, row.scope.subject or "", row.name))
    of_agents = {(row.agent, row.name): row for row in rows if row.scope.subject is None}
    spent_by_agent = {names: ledger.spent_at(tx, row, tx.now) for names, row in of_agents.items()}
    spent_by_subjects = cache(partial(ledger.spent_by_subjects, tx))
    waiting: dict[str, int] = dict(
        tx.all("SELECT queue, COUNT(*) FROM decklog_limit_waiters WHERE queue IS NOT NULL GROUP BY queue")
    )

    def to_limit(row: LimitRow) -> Limit:
        applying, spent, names = [], [], (row.agent, row.name)
        if row.scope.subject is not None:
            applying, spent = [row], [spent_by_subjects(*names)[row.scope.id]]
        if names in of_agents:
            applying, spent = [*applying, of_agents[names]], [*spent, spent_by_agent[names]]
        return describe(applying, spent, waiting.get(row.queue, 0))

    return [(row.agent, to_limit(row)) for row in rows]
