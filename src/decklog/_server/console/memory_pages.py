"""The GET routes about memory and history, none of which changes anything."""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from decklog._memory.memories import KINDS
from decklog._server.console.model import conversations, knowledge, memory_review
from decklog._server.console.parameters import QueryText, Start, View
from decklog._server.console.rendering import view_page
from decklog._server.security import CONSOLE

_HITS = 30
_CONTEXT = 10  # This many messages are shown on each side.

router = APIRouter(prefix=CONSOLE)


@router.get("/memories")
@router.get("/history")
def choose_scope(request: Request, view: View, name: QueryText = None, start: Start = 0) -> Response:
    section = request.url.path.rpartition("/")[2]
    return view_page(request, view, "directory", section=section, scopes=view.read(knowledge.directory, name, start))


@router.get("/subject")
def show_memories(
    request: Request, view: View, kind: QueryText = None, q: QueryText = None, past: bool = False, start: Start = 0
) -> Response:
    found: object
    if q is not None and past:
        found = view.read(knowledge.search_out_of_use, q, start)
    elif q is not None:
        with view.open_scope("read") as scope:
            found = scope.memory.recall(q, limit=_HITS)
    else:
        found = view.read(knowledge.out_of_use, start) if past else view.read(knowledge.in_use, kind, start)
    return view_page(request, view, "subject", found=found, kinds=KINDS, kind=kind, q=q, past=past)


@router.get("/memory")
def show_memory(request: Request, view: View, id: str, start: Start = 0) -> Response:
    return view_page(request, view, "memory", detail=view.read(knowledge.detail, id, start))


@router.get("/promises")
def show_promises(request: Request, view: View, past: bool = False, start: Start = 0) -> Response:
    return view_page(request, view, "promises", promises=view.read(knowledge.promises, past, start), past=past)


@router.get("/review")
def show_review(request: Request, view: View, only: QueryText = None, start: Start = 0) -> Response:
    return view_page(request, view, "review", categories=memory_review.for_review(view, only, start), only=only)


@router.get("/search")
def search_history(
    request: Request, view: View, q: QueryText = None, nearest: bool = False, start: Start = 0
) -> Response:
    if q is None:
        return view_page(request, view, "search", q=q, conversations=view.read(conversations.latest, start))
    with view.open_scope("read") as scope:
        hits = scope.history.search(q, limit=_HITS, abstain=not nearest)
    return view_page(request, view, "search", q=q, hits=hits, nearest=nearest)


@router.get("/conversation")
def read_history(
    request: Request, view: View, name: str, around: str | None = None, q: QueryText = None, at: Start = 0
) -> Response:
    """`at` is the place of a hit's passage in the message `around`."""
    with view.open_scope("read") as scope:
        messages = scope.history.read(name, around=around, context=_CONTEXT, limit=2 * _CONTEXT + 1)
    shown = {"messages": messages, "ratings": view.read(conversations.rateable, messages)}
    return view_page(request, view, "conversation", name=name, around=around, context=_CONTEXT, q=q, at=at, **shown)
