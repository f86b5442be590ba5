"""Writes an export: a header, the scopes, the rows of each table, and a last line that counts them."""

import base64
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

from decklog._core import Core
from decklog._export.layouts import read_layouts, summarize_counts
from decklog._storage import Address, Database, Transaction, scopes, values
from decklog._storage.migrate import FORMAT
from decklog.errors import NotFound, Refused, StoreUnavailable

_ENCODER = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=lambda blob: base64.b64encode(blob).decode()
)
# JSON allows these in a string, but many readers of lines would break the line there.
_LINE_BREAKS = (("\x85", "\\u0085"), ("\u2028", "\\u2028"), ("\u2029", "\\u2029"))


def export(core: Core, out: BinaryIO, *, agent: str | None = None, subject: str | None = None) -> dict[str, int]:
    """Write one snapshot of the store, or of one agent or subject, and count what it holds."""
    counts: Counter[str] = Counter()
    started = False

    def write(tx: Transaction) -> None:
        nonlocal started
        if started:  # The transaction is being run again, on another snapshot.
            raise StoreUnavailable("The connection to the store was lost during the export. Export it again.")
        try:
            for line in _export_lines(core.database, tx, agent, subject, counts):
                started = True
                out.write(line.encode())
            out.flush()
        except OSError as error:
            raise Refused(f"The export could not be written: {error.strerror}. Mend that, and export again.") from error

    core.database.read(write)
    return summarize_counts(counts)


def choose_scopes(tx: Transaction, agent: str | None, subject: str | None) -> dict[str, Address | None]:
    """Return the scopes to export, by id. A subject without an agent matches every agent."""
    for name, what in ((agent, "agent's name"), (subject, "subject's name")):
        if name is not None:
            values.check_name(name, what)
    if (agent, subject) == (None, None):
        return scopes.covered_scopes(tx, None)
    agents = {scope.agent for scope in scopes.list_scopes(tx)} if agent is None else {agent}
    if not (chosen := scopes.covered_scopes(tx, [Address(name, subject) for name in agents])):
        raise NotFound("No scope matches, so nothing was exported. Check --agent and --subject.")
    return chosen


def _export_lines(
    database: Database, tx: Transaction, agent: str | None, subject: str | None, counts: Counter[str]
) -> Iterator[str]:
    """Yield the export, and count its records in `counts`."""
    chosen = choose_scopes(tx, agent, subject)
    tables = read_layouts(database, tx)
    yield _encode_line({"decklog": FORMAT, "store": tx.value("SELECT value FROM decklog_meta WHERE name = 'store_id'")})
    for scope_id, scope in chosen.items():
        counts["scope"] += 1
        yield _encode_line(
            {"record": "scope", "id": scope_id, "agent": scope and scope.agent, "subject": scope and scope.subject}
        )
    for record, layout in tables.items():
        names = ["record", "scope", *layout.names]
        for row in database.stream(tx, layout.select_rows(chosen)):
            counts[record] += 1
            yield _encode_line(dict(zip(names, (record, *row), strict=True)))
    yield _encode_line({"record": "end", "records": counts.total()})


def _encode_line(fields: dict[str, Any]) -> str:
    line = _ENCODER.encode(fields)
    if not line.isascii():
        for character, escaped in _LINE_BREAKS:
            line = line.replace(character, escaped)
    return line + "\n"
