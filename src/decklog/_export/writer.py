"""Writing an export: a heading, the scopes, the rows of each table in turn, and an end that counts them.

Its fields are the columns of the store, so an export has the format of the store that it came from.
"""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from decklog._storage import scopes
from decklog._storage.database import Column, Database, Transaction
from decklog._storage.migrate import FORMAT
from decklog._storage.scopes import Address
from decklog._storage.tables import TABLES, ScopedTable
from decklog.errors import NotFound

_ENCODER = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=lambda blob: base64.b64encode(blob).decode()
)
# JSON allows these in a string, but many readers of lines would break the line there.
_LINE_BREAKS = (("\x85", "\\u0085"), ("\u2028", "\\u2028"), ("\u2029", "\\u2029"))


@dataclass(frozen=True, eq=False)
class Layout:
    """A table as it is exported. `seq` is private to a database: only the order of the lines says what it did."""

    table: ScopedTable
    columns: list[Column]
    names: list[str]
    order: str

    def query(self, scope_ids: Iterable[str]) -> str:
        """The scope and the columns of each row."""
        among = ", ".join(f"'{scope_id}'" for scope_id in scope_ids) or "NULL"  # Hashes, and too many for parameters.
        selected = f"SELECT scope, {', '.join(self.names)} FROM {self.table.name}"
        return f"{selected} WHERE scope IN ({among}) ORDER BY {self.order}"


def layouts(database: Database, tx: Transaction) -> dict[str, Layout]:
    """By the name of their record."""
    found = {}
    for table in TABLES:
        if table.record is not None:
            stored = database.columns(tx, table.name)
            columns = [column for column in stored if column.name not in ("seq", "scope")]
            order = "seq" if any(column.name == "seq" for column in stored) else ", ".join(table.key_columns)
            names = [column.name for column in columns]
            found[table.record] = Layout(table, columns, names, order if table.interleaved else f"scope, {order}")
    return found


def lines(
    database: Database, tx: Transaction, agent: str | None, subject: str | None, counts: Counter[str]
) -> Iterator[str]:
    """The export, with the number of records of each kind added to `counts`. A subject alone is that of any agent."""
    if (agent, subject) == (None, None):
        chosen = scopes.covered_scopes(tx, None)
    else:
        agents = {scope.agent for scope in scopes.list_scopes(tx)} if agent is None else {agent}
        if not (chosen := scopes.covered_scopes(tx, [Address(name, subject) for name in agents])):
            raise NotFound("No scope matches, so nothing was exported. Check --agent and --subject.")
    tables = layouts(database, tx)
    yield _line({"decklog": FORMAT, "store": tx.value("SELECT value FROM decklog_meta WHERE name = 'store_id'")})
    for scope_id, scope in chosen.items():
        counts["scope"] += 1
        yield _line(
            {"record": "scope", "id": scope_id, "agent": scope and scope.agent, "subject": scope and scope.subject}
        )
    for record, layout in tables.items():
        names = ["record", "scope", *layout.names]
        for row in database.stream(tx, layout.query(chosen)):
            counts[record] += 1
            yield _line(dict(zip(names, (record, *row), strict=True)))
    yield _line({"record": "end", "records": counts.total()})


def _line(fields: dict[str, Any]) -> str:
    line = _ENCODER.encode(fields)
    if not line.isascii():
        for character, spelling in _LINE_BREAKS:
            line = line.replace(character, spelling)
    return line + "\n"
