"""The pages about work: the overview, runs, effects, schedules, limits, claims and the audit. None changes anything."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from starlette.requests import Request
from starlette.responses import Response

from decklog._server.console import timeline
from decklog._server.console.model import (
    audit,
    claims,
    effect_list,
    limits,
    overview,
    remedies,
    run_list,
    runs,
    schedules,
)
from decklog._server.console.model.lists import Criteria
from decklog._server.console.model.viewer import Page, Viewer, paginate
from decklog._server.console.parameters import QueryText, Start, View
from decklog._server.console.rendering import view_page
from decklog._server.security import CONSOLE
from decklog.errors import InvalidInput

router = APIRouter(prefix=CONSOLE)


def _criteria(
    status: QueryText = None, prefix: QueryText = None, since: QueryText = None, until: QueryText = None
) -> Criteria:
    return Criteria(status and status.lower(), prefix, since, until)


Wanted = Annotated[Criteria, Depends(_criteria)]


@router.get("/overview")
def show_overview(request: Request, view: View) -> Response:
    return view_page(request, view, "overview", fleet=view.read(overview.gather))


@router.get("/runs")
def show_runs(request: Request, view: View, wanted: Wanted, queue: QueryText = None, start: Start = 0) -> Response:
    return _list(request, view, "runs", wanted, lambda: view.read(run_list.list_runs, wanted, queue, start))


@router.get("/run")
def show_run(request: Request, view: View, key: str, start: Start = 0) -> Response:
    detail = view.read(runs.load_detail, key, start)
    return view_page(request, view, "run", detail=detail, chart=timeline.draw(detail))


@router.get("/effects")
def show_effects(request: Request, view: View, wanted: Wanted, start: Start = 0) -> Response:
    return _list(request, view, "effects", wanted, lambda: view.read(effect_list.list_effects, wanted, start))


@router.get("/schedules")
def show_schedules(request: Request, view: View, state: QueryText = None) -> Response:
    found = [listed for listed in view.read(schedules.list_schedules) if state in (None, listed.state)]
    return view_page(request, view, "schedules", schedules=found, state=state)


@router.get("/limits")
def show_limits(request: Request, view: View, near_end: bool = False, start: Start = 0) -> Response:
    found = view.read(limits.with_waiters, near_end, start)
    agents = view.read(lambda tx, viewer: viewer.agents(tx))
    return view_page(request, view, "limits", limits=found, near_end=near_end, agents=agents)


@router.get("/claims")
def show_claims(request: Request, view: View, name: str = "", start: Start = 0) -> Response:
    found = [claim for claim in view.read(claims.list_claims) if name in ("", claim.lease.name)]
    return view_page(request, view, "claims", claims=paginate(found, start))


@router.get("/audit")
def show_audit(request: Request, view: View, start: Start = 0, first: Start = 0) -> Response:
    report = audit.report(view, start, first)
    found = view.read(remedies.for_findings, report.findings.items)
    return view_page(request, view, "audit", report=report, remedies=found, start=start)


def _list(request: Request, view: Viewer, template: str, wanted: Criteria, load: Callable[[], Page[Any]]) -> Response:
    """A filter that cannot be used stays on the page, so that it can be mended."""
    try:
        found, problem = load(), None
    except InvalidInput as error:
        found, problem = Page([]), str(error).replace("`since`", "“From date”").replace("`until`", "“To date”")
    return view_page(
        request, view, template, 400 if problem else 200, found=found, status=wanted.status, refusal=problem
    )
