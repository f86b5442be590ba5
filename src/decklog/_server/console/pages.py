"""The pages. None of them changes anything."""

from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from decklog._memory.memories import KINDS
from decklog._server.console import rendering, timeline
from decklog._server.console.model import cases, health, inbox, knowledge, work
from decklog._server.console.model.viewer import Viewer
from decklog._server.console.parameters import Asked, Start, View
from decklog._server.gate import CONSOLE

_HITS = 30
_CONTEXT = 10  # Messages on each side of the one that is read.

router = APIRouter(prefix=CONSOLE)


@router.get("")
def show_inbox(request: Request, view: View, only: Asked = None, start: Start = 0) -> Response:
    return _page(request, view, "inbox", trays=inbox.trays(view, only, start), only=only)


@router.get("/effect")
def show_effect(request: Request, view: View, key: str) -> Response:
    case, trail = cases.with_trail(view, key)
    return _page(request, view, "effect", case=case, trail=trail)


@router.get("/runs")
def show_runs(request: Request, view: View, status: Asked = None, prefix: Asked = None, start: Start = 0) -> Response:
    return _page(request, view, "runs", runs=work.listed(view, status, prefix, start), status=status)


@router.get("/run")
def show_run(request: Request, view: View, key: str, start: Start = 0) -> Response:
    story = work.story(view, key, start)
    return _page(request, view, "run", story=story, chart=timeline.draw(story))


@router.get("/memories")
def choose_memories(request: Request, view: View, name: Asked = None, start: Start = 0) -> Response:
    return _page(request, view, "directory", section="memories", scopes=knowledge.directory(view, name, start))


@router.get("/subject")
def show_memories(
    request: Request, view: View, kind: Asked = None, q: Asked = None, past: bool = False, start: Start = 0
) -> Response:
    found: object
    if q is not None:
        with view.within("read") as scope:
            found = scope.memory.recall(q, limit=_HITS)
    else:
        found = knowledge.out_of_use(view, start) if past else knowledge.in_use(view, kind, start)
    return _page(request, view, "subject", found=found, kinds=KINDS, kind=kind, q=q, past=past)


@router.get("/memory")
def show_memory(request: Request, view: View, id: str, start: Start = 0) -> Response:
    shown, versions = knowledge.versions(view, id, start)
    return _page(request, view, "memory", shown=shown, versions=versions)


@router.get("/history")
def choose_history(request: Request, view: View, name: Asked = None, start: Start = 0) -> Response:
    return _page(request, view, "directory", section="history", scopes=knowledge.directory(view, name, start))


@router.get("/search")
def search_history(request: Request, view: View, q: Asked = None, nearest: bool = False, start: Start = 0) -> Response:
    if q is None:
        return _page(request, view, "search", q=q, conversations=knowledge.conversations(view, start))
    with view.within("read") as scope:
        hits = scope.history.search(q, limit=_HITS, abstain=not nearest)
    return _page(request, view, "search", q=q, hits=hits, nearest=nearest)


@router.get("/conversation")
def read_history(request: Request, view: View, name: str, around: str | None = None, q: Asked = None) -> Response:
    with view.within("read") as scope:
        messages = scope.history.read(name, around=around, context=_CONTEXT, limit=2 * _CONTEXT + 1)
    return _page(request, view, "conversation", name=name, messages=messages, around=around, context=_CONTEXT, q=q)


@router.get("/audit")
def show_audit(request: Request, view: View, start: Start = 0) -> Response:
    return _page(request, view, "audit", report=health.report(view, start))


def _page(request: Request, view: Viewer, template: str, /, **shown: Any) -> Response:
    return rendering.page(request, template, view=view, now=view.now(), **shown)
