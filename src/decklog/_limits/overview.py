"""The limits of many scopes at once, for an operator."""

from decklog._limits import ledger
from decklog._limits.handle import Limit, to_limit
from decklog._storage import Address, Select, Transaction


def list_limits(tx: Transaction, agent: str | None = None, subject: str | None = None) -> list[tuple[str, Limit]]:
    """Each limit with its agent's name, in the order of the names. Those for a subject include its agent's."""
    found = Select("l.agent, subject, name", "decklog_limits l JOIN decklog_scopes USING (scope)").equal(
        "l.agent", agent
    )
    if subject is not None:
        found.where("(subject IS NULL OR subject = ?)", subject)
    names = sorted(found.newest(tx, tuple, None), key=lambda row: (row[0], row[1] or "", row[2]))
    return [(row[0], to_limit(tx, ledger.applying_to(tx, Address(*row[:2]), row[2]))) for row in names]
