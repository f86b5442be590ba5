"""The web console for operators, under /console.

An operator may be bound to an agent or a subject, so pages must reach scopes only through a `Viewer`.
"""

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from decklog._server.console import memory_pages, pages, rendering, work_pages
from decklog._server.console.actions import routes
from decklog._server.problems import Problem
from decklog._server.security import CONSOLE, COOKIE, SIGN_IN
from decklog._server.service import Service
from decklog._service.access_tokens import SESSION_SECONDS
from decklog._storage.database import acting_as


def attach(app: FastAPI, service: Service) -> None:
    app.state.service = service
    app.include_router(pages.router)
    app.include_router(memory_pages.router)
    app.include_router(routes.router)
    app.include_router(work_pages.router)

    @app.get(SIGN_IN)
    def sign_in(request: Request, code: str = "") -> Response:
        if (secret := service.tokens.sign_in(code)) is None:
            message = "This link has been used, or has expired. For a new one, run: decklog token link"
            raise Problem(401, "unauthorized", message)
        response = RedirectResponse(CONSOLE, 303)
        # Lax keeps a reader signed in who follows a link from elsewhere. No GET changes anything.
        response.set_cookie(
            COOKIE,
            secret,
            max_age=SESSION_SECONDS,
            path=CONSOLE,
            httponly=True,
            samesite="lax",
            secure=request.url.scheme == "https",
        )
        return response

    @app.post(f"{CONSOLE}/sign-out")
    def sign_out(request: Request) -> Response:
        if session := service.authenticate(request.cookies.get(COOKIE, ""), "session"):
            with acting_as(session.name):
                service.tokens.revoke(session.name)
        request.state.caller = None
        response = rendering.page(request, "signed_out")
        response.delete_cookie(COOKIE, path=CONSOLE)
        return response


def error_page(request: Request, problem: Problem) -> Response:
    """This must work without a caller, and while the database is down."""
    about = request.url.path.removeprefix(f"{CONSOLE}/").partition("/")[0] if request.method == "POST" else None
    response = rendering.page(request, "error", problem.status, problem=problem, about=about)
    response.headers.update(problem.headers or {})
    return response
