"""Audits the scopes in view, one batch at a time. Those that show signs of a finding come first."""

from collections.abc import Iterator
from dataclasses import dataclass

from decklog._audit import auditor, checks
from decklog._audit.findings import SEVERITIES, Finding, scope_command
from decklog._learning import adapters
from decklog._memory import memories, review
from decklog._runs import records as run_records, unfinished
from decklog._search import analyser
from decklog._server.console.model import claims, effect_list, lists, run_list, schedules
from decklog._server.console.model.viewer import Page, Viewer, paginate
from decklog._state import readings
from decklog._storage import Address, Transaction

# A scope with rules and memories takes about 10 ms. A view that cannot be audited whole gets quicker pages instead.
AUDITED_WHOLE = 100
SCOPES_AUDITED = 40

_FINDINGS_SHOWN = 200


@dataclass(frozen=True)
class Report:
    """`counts` is by severity, and includes the findings of this batch that are on another page."""

    findings: Page[Finding]
    counts: dict[str, int]
    audited: Page[Address]
    scopes_in_view: int
    suspects_left: int
    """So many of the scopes in later batches show signs of a finding."""
    command: str
    """This audits all that the caller may see at once."""


def report(viewer: Viewer, start: int, first_finding: int) -> Report:
    in_view, suspects = viewer.read(_suspects_first)
    batch = paginate(in_view, start, AUDITED_WHOLE if len(in_view) <= AUDITED_WHOLE else SCOPES_AUDITED)
    orphans = (
        [] if start else viewer.core.database.read(lambda tx: adapters.list_orphans(tx, viewer.agent, viewer.subject))
    )
    found = auditor.audit(viewer.core, batch.items, orphans=orphans)
    if viewer.caller.subject is not None:  # These findings name other subjects.
        found = [finding for finding in found if finding.kind != "miskeyed_subject"]
    counts = {severity: sum(finding.severity == severity for finding in found) for severity in SEVERITIES}
    suspects_left = max(0, suspects - start - SCOPES_AUDITED)
    command = "decklog audit" if viewer.caller.agent is None else scope_command(Address(viewer.caller.agent), "audit")
    return Report(paginate(found, first_finding, _FINDINGS_SHOWN), counts, batch, len(in_view), suspects_left, command)


def _suspects_first(tx: Transaction, viewer: Viewer) -> tuple[list[Address], int]:
    """Return the scopes in view in the order in which to audit them, and how many show signs of a finding."""
    in_view = viewer.scopes(tx)
    if len(in_view) <= AUDITED_WHOLE:
        return in_view, 0
    rank: dict[str, int] = {}
    for number, scope_ids in enumerate(_signs(tx, viewer, in_view)):
        rank = dict.fromkeys(scope_ids, number) | rank
    suspects = sorted((scope for scope in in_view if scope.id in rank), key=lambda scope: rank[scope.id])
    return suspects + [scope for scope in in_view if scope.id not in rank], len(suspects)


def _signs(tx: Transaction, viewer: Viewer, in_view: list[Address]) -> Iterator[set[str]]:
    """Yield the ids of the scopes that show each sign, the gravest first, by a query or two for all of them.

    This only orders the audit, so a finding that has no sign, such as two rules that contradict, just comes later.
    """

    def where(table: str, condition: str, *params: object) -> set[str]:
        return {
            scope for (scope,) in tx.all(f"SELECT DISTINCT scope FROM decklog_{table} t WHERE {condition}", *params)
        }

    effect_is = f"{unfinished.OPEN_EFFECTS} AND {effect_list.status_now(tx, viewer)}"
    is_lost = f"{run_records.IS_OPEN} AND status = 'in_progress' AND {run_list.status_now(tx, viewer)} = 'failed'"
    misspelt = list(checks.check_subject_names(in_view, in_view))

    yield where("effects", f"{effect_is} = 'unknown'") | where("alerts", "kind <> 'approval'")
    yield {listed.scope.id for listed in schedules.list_schedules(tx, viewer) if listed.state == "overdue"}
    yield {claim.lease.scope.id for claim in claims.list_claims(tx, viewer) if claim.is_abandoned}
    yield where("memories", "trusted = 0 AND ended_at IS NULL AND key IS NOT NULL")
    yield {Address(str(each.agent), each.subject).id for each in misspelt if each.needs_person}
    yield {each.scope_id for each in adapters.list_under(tx, viewer.caller.agent, None) if each.erased_lessons}
    yield where("runs", is_lost) | where("runs", f"seq IN ({unfinished.overdue_runs_query(tx.now)})")
    yield where("effects", f"{effect_is} = 'awaiting_approval'")
    yield where("effects", lists.among(effect_list.overdue(tx, viewer)))
    yield where("indexes", "analyser <> ?", analyser.version())
    yield where("requests", "TRUE") | where("readings", readings.IS_STALE, tx.now)
    due = review.filter_due(viewer.select_in_view("t.scope", memories.TABLE.name), tx.now)
    yield {scope for (scope,) in due.newest(tx, tuple, None)}
    yield {Address(str(each.agent), each.subject).id for each in misspelt}
    yield where("effects", f"{effect_is} <> 'started'")
    yield where("briefs", "gap_count > 0 AND at >= ?", tx.now - checks.MAX_BRIEF_AGE)
