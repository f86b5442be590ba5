"""Audits the scopes in view, one batch at a time."""

from dataclasses import dataclass

from decklog._audit import auditor
from decklog._audit.findings import SEVERITIES, Finding
from decklog._learning import adapters
from decklog._runs import records as run_records, unfinished
from decklog._server.console.model.viewer import Page, Viewer, paginate
from decklog._storage import Address, Listing, Transaction

SCOPES_AUDITED = 100  # Each costs a dozen queries.

_FINDINGS_SHOWN = 200
_OPEN = {
    "decklog_alerts": "TRUE",
    "decklog_effects": unfinished.OPEN_EFFECTS,
    "decklog_runs": run_records.IS_OPEN,
    "decklog_leases": "holder IS NOT NULL",
}


@dataclass(frozen=True)
class Report:
    """`counts` is by severity, and includes the findings that are not listed."""

    findings: Listing[Finding]
    counts: dict[str, int]
    audited: Page[Address]
    scopes_in_view: int


def report(viewer: Viewer, start: int) -> Report:
    in_view = viewer.read(_open_work_first)
    batch = paginate(in_view, start, SCOPES_AUDITED)
    orphans = (
        [] if start else viewer.core.database.read(lambda tx: adapters.list_orphans(tx, viewer.agent, viewer.subject))
    )
    found = auditor.audit(viewer.core, batch.items, orphans=orphans)
    if viewer.caller.subject is not None:  # These findings name other subjects.
        found = [finding for finding in found if finding.kind != "miskeyed_subject"]
    counts = {severity: sum(finding.severity == severity for finding in found) for severity in SEVERITIES}
    shown = found[:_FINDINGS_SHOWN]
    return Report(Listing(shown, len(found) - len(shown)), counts, batch, len(in_view))


def _open_work_first(tx: Transaction, viewer: Viewer) -> list[Address]:
    """The first batch then has what is most likely to need a person."""
    open_in = [
        {scope for (scope,) in tx.all(f"SELECT DISTINCT scope FROM {table} WHERE {condition}")}
        for table, condition in _OPEN.items()
    ]
    return sorted(viewer.scopes(tx), key=lambda scope: [scope.id not in each for each in open_in])
