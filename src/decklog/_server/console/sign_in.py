"""Signing in and out. Opening a link uses nothing up, since a chat app opens every link to show a preview."""

import secrets

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from decklog._server import problems, sessions
from decklog._server.console import rendering
from decklog._server.console.parameters import typed_in
from decklog._server.problems import Problem
from decklog._server.security import CONSOLE
from decklog._server.service import Service
from decklog._service.access_tokens import REMEMBERED_SECONDS, SESSION_SECONDS
from decklog._storage.database import acting_as

router = APIRouter(prefix=CONSOLE)


@router.get("/sign-in")
def offer_sign_in(request: Request, code: str = "") -> Response:
    service: Service = request.app.state.service
    if service.tokens.find(code, "link") is not None:
        return rendering.page(request, "sign_in", code=code, nonce=secrets.token_hex(16))
    session = service.tokens.find(sessions.secret_in(request, service), "session")
    if session is not None and session == service.tokens.find_past(code):  # This is the link that they came in by.
        return RedirectResponse(CONSOLE, 303)
    raise _used_up(request, service, code)


@router.post("/sign-in")
def sign_in(request: Request, code: str = "") -> Response:
    service: Service = request.app.state.service
    if (secret := service.tokens.sign_in(code, typed_in(request).get("nonce"))) is None:
        raise _used_up(request, service, code)
    response = RedirectResponse(CONSOLE, 303)
    response.set_cookie(
        sessions.cookie_name(service),
        secret,
        max_age=SESSION_SECONDS + REMEMBERED_SECONDS,  # Once the session has ended, it only tells whose it was.
        path=CONSOLE,
        httponly=True,
        samesite="lax",  # This keeps a reader signed in who follows a link from elsewhere. No GET changes anything.
        secure=sessions.own_origin(request).startswith("https:"),
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    service: Service = request.app.state.service
    secret = sessions.secret_in(request, service)
    if session := service.authenticate(secret, "session"):
        with acting_as(session.name):
            service.tokens.revoke(session.name)
    request.state.caller = None
    response = rendering.page(request, "signed_out", advice=sessions.advice(request, service, secret))
    response.delete_cookie(sessions.cookie_name(service), path=CONSOLE)
    return response


def _used_up(request: Request, service: Service, code: str) -> Problem:
    return problems.unauthorized(f"This link has been used, or has expired. {sessions.advice(request, service, code)}")
