"""What the lists of runs and of effects share: a period, a status as it reads now, and a page of rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from decklog._leases import leases
from decklog._leases.leases import Lease
from decklog._search import periods
from decklog._server.console.model.viewer import Page, Viewer, omit_columns
from decklog._storage import Address, Select, Transaction
from decklog._storage.rows import ScopedRow, Table

S = TypeVar("S", bound=ScopedRow)

ROWS_PER_PAGE = 50


@dataclass(frozen=True)
class Criteria:
    """What a person has asked for, as typed."""

    status: str | None = None
    prefix: str | None = None
    since: str | None = None
    until: str | None = None


def select_seqs(viewer: Viewer, table: str) -> Select:
    """Select the `seq` of a table's rows in view. The table goes by the name `t`."""
    condition, params = viewer.covers()
    return Select("seq", f"{table} t").where(condition, *params)


def matching(tx: Transaction, viewer: Viewer, table: str, time: str, criteria: Criteria) -> Select:
    """Apply all criteria but the status. Dates are read as the commands read them, in the store's time zone."""
    period = periods.parse_extent(Address(""), False, criteria.since, criteria.until, tx.now, viewer.core.zone)
    found = select_seqs(viewer, table).starting_with("key", criteria.prefix)
    if period.since is not None:
        found.where(f"{time} >= ?", period.since)
    if period.until is not None:
        found.where(f"{time} <= ?", period.until)
    return found


def count(tx: Transaction, found: Select) -> int:
    return found.newest(tx, tuple, 0).omitted


def load_page(tx: Transaction, table: Table[S], found: Select, start: int, large: Iterable[str]) -> Page[S]:
    """Load the newest rows before `start`. They are chosen first, so that names are looked up for them alone."""
    seqs = (found.where("seq < ?", start) if start else found).newest(tx, lambda row: int(row[0]), ROWS_PER_PAGE)
    return Page(load_rows(tx, table, seqs, large), seqs.omitted, seqs[0] if seqs.omitted else None)


def load_rows(tx: Transaction, table: Table[S], seqs: Iterable[int], large: Iterable[str]) -> list[S]:
    """Load these rows, newest first, without their `large` columns."""
    query = (
        f"SELECT s.agent, subject, {omit_columns(table.columns, large)} FROM {table.name} t "
        f"CROSS JOIN decklog_scopes s WHERE s.scope = t.scope AND {among(seqs)} ORDER BY seq DESC"
    )
    return [table.build(Address(*row[:2]), row[2:]) for row in tx.all(query)]


def among(seqs: Iterable[int]) -> str:
    """Return a condition that a row has one of these numbers. No row has the 0."""
    return f"seq IN ({', '.join(map(str, [0, *seqs]))})"


def held_leases(tx: Transaction, viewer: Viewer, kind: leases.Kind) -> list[tuple[int | None, Lease]]:
    """List the leases in view that have a holder, living or not, each with the `seq` of the run of that name."""
    condition, params = viewer.names_condition()
    query = (
        "SELECT (SELECT seq FROM decklog_runs r WHERE r.scope = t.scope AND r.key = t.name), s.agent, subject, "
        f"{leases.TABLE.columns} FROM decklog_scopes s CROSS JOIN decklog_leases t "
        f"WHERE t.scope = s.scope AND kind = ? AND holder > '' AND {condition}"
    )
    return [(row[0], leases.TABLE.build(Address(*row[1:3]), row[3:])) for row in tx.all(query, kind, *params)]
