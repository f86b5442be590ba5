"""The console's GET routes, none of which changes anything."""

from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from decklog._memory.memories import KINDS
from decklog._server.console import rendering
from decklog._server.console.model import effects, inbox, knowledge
from decklog._server.console.model.viewer import Viewer
from decklog._server.console.parameters import QueryText, Start, View
from decklog._server.security import CONSOLE

_HITS = 30
_CONTEXT = 10  # This many messages are shown on each side.

router = APIRouter(prefix=CONSOLE)


@router.get("")
def show_inbox(request: Request, view: View, only: QueryText = None, start: Start = 0) -> Response:
    return _page(request, view, "inbox", categories=inbox.categories(view, only, start), only=only)


@router.get("/effect")
def show_effect(request: Request, view: View, key: str) -> Response:
    loaded, trail = view.read(effects.with_trail, key)
    return _page(request, view, "effect", loaded=loaded, trail=trail)


@router.get("/memories")
@router.get("/history")
def choose_scope(request: Request, view: View, name: QueryText = None, start: Start = 0) -> Response:
    section = request.url.path.rpartition("/")[2]
    return _page(request, view, "directory", section=section, scopes=view.read(knowledge.directory, name, start))


@router.get("/subject")
def show_memories(
    request: Request, view: View, kind: QueryText = None, q: QueryText = None, past: bool = False, start: Start = 0
) -> Response:
    found: object
    if q is not None:
        with view.open_scope("read") as scope:
            found = scope.memory.recall(q, limit=_HITS)
    else:
        found = view.read(knowledge.out_of_use, start) if past else view.read(knowledge.in_use, kind, start)
    return _page(request, view, "subject", found=found, kinds=KINDS, kind=kind, q=q, past=past)


@router.get("/memory")
def show_memory(request: Request, view: View, id: str, start: Start = 0) -> Response:
    shown, versions = view.read(knowledge.versions, id, start)
    return _page(request, view, "memory", shown=shown, versions=versions, due=view.read(knowledge.if_accepted, id))


@router.get("/search")
def search_history(
    request: Request, view: View, q: QueryText = None, nearest: bool = False, start: Start = 0
) -> Response:
    if q is None:
        return _page(request, view, "search", q=q, conversations=view.read(knowledge.conversations, start))
    with view.open_scope("read") as scope:
        hits = scope.history.search(q, limit=_HITS, abstain=not nearest)
    return _page(request, view, "search", q=q, hits=hits, nearest=nearest)


@router.get("/conversation")
def read_history(request: Request, view: View, name: str, around: str | None = None, q: QueryText = None) -> Response:
    with view.open_scope("read") as scope:
        messages = scope.history.read(name, around=around, context=_CONTEXT, limit=2 * _CONTEXT + 1)
    return _page(request, view, "conversation", name=name, messages=messages, around=around, context=_CONTEXT, q=q)


def _page(request: Request, view: Viewer, template: str, /, **shown: Any) -> Response:
    return rendering.page(request, template, view=view, now=view.now(), **shown)
