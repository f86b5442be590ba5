"""The inbox and an effect's page, neither of which changes anything."""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from decklog._server.console.model import effects, inbox
from decklog._server.console.parameters import QueryText, Start, View
from decklog._server.console.rendering import view_page
from decklog._server.security import CONSOLE

router = APIRouter(prefix=CONSOLE)


@router.get("")
def show_inbox(request: Request, view: View, only: QueryText = None, start: Start = 0) -> Response:
    return view_page(request, view, "inbox", categories=inbox.categories(view, only, start), only=only)


@router.get("/effect")
def show_effect(request: Request, view: View, key: str) -> Response:
    return view_page(request, view, "effect", detail=view.read(effects.load_detail, key))
