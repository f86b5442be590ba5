"""How far a list of effects, runs or events reaches: over which scopes, and over what time."""

from dataclasses import dataclass

from decklog._storage.listing import Select
from decklog._storage.scopes import Address


@dataclass(frozen=True)
class Extent:
    scope: Address
    all_subjects: bool = False
    since: int | None = None
    until: int | None = None
    """Both ends are included."""

    def select(self, columns: str, table: str, time: str) -> Select:
        """Select the rows whose `time` is in the period. Each starts with one more column, for `address`."""
        if self.all_subjects:
            # CROSS JOIN makes SQLite read the table in its own order, which is far quicker than subject by subject.
            own = ", ".join(f"t.{name}" for name in columns.split(", "))
            found = Select(f"s.subject, {own}", f"{table} t CROSS JOIN decklog_scopes s")
            found.where("t.scope = s.scope").equal("s.agent", self.scope.agent)
        else:
            found = Select(f"NULL, {columns}", table).equal("scope", self.scope.id)
        if self.since is not None:
            found.where(f"{time} >= ?", self.since)
        if self.until is not None:
            found.where(f"{time} <= ?", self.until)
        return found

    def address(self, first_column: str | None) -> Address:
        return self.scope if first_column is None else Address(self.scope.agent, first_column)
