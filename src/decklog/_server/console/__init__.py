"""The web console for operators, under /console.

An operator may be bound to an agent or a subject, so pages must reach scopes only through a `Viewer`.
"""

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from decklog._server.console import forms, memory_pages, pages, rendering, sign_in, work_pages
from decklog._server.problems import Problem
from decklog._server.security import CONSOLE
from decklog._server.service import Service


def attach(app: FastAPI, service: Service) -> None:
    app.state.service = service
    app.include_router(pages.router)
    app.include_router(memory_pages.router)
    app.include_router(forms.router)
    app.include_router(work_pages.router)
    app.include_router(sign_in.router)

    @app.get(f"{CONSOLE}/")
    def drop_slash(request: Request) -> Response:
        return RedirectResponse(f"{CONSOLE}?{request.query_params}".rstrip("?"), 303)


def error_page(request: Request, problem: Problem) -> Response:
    """This must work without a caller, and while the database is down."""
    response = rendering.page(request, "error", problem.status, problem=problem, **forms.unsent(request, problem))
    response.headers.update(problem.headers or {})
    return response
