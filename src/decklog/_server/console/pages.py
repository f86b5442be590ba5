"""The console's GET routes, none of which changes anything."""

from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from decklog._server.console import rendering
from decklog._server.console.model import effects, inbox
from decklog._server.console.model.viewer import Viewer
from decklog._server.console.parameters import QueryText, Start, View
from decklog._server.security import CONSOLE

router = APIRouter(prefix=CONSOLE)


@router.get("")
def show_inbox(request: Request, view: View, only: QueryText = None, start: Start = 0) -> Response:
    return _page(request, view, "inbox", categories=inbox.categories(view, only, start), only=only)


@router.get("/effect")
def show_effect(request: Request, view: View, key: str) -> Response:
    return _page(request, view, "effect", detail=view.read(effects.load_detail, key))


def _page(request: Request, view: Viewer, template: str, /, **shown: Any) -> Response:
    return rendering.page(request, template, view=view, now=view.now(), **shown)
