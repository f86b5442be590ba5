"""The application that `decklog serve` runs."""

from collections.abc import Collection
from typing import NoReturn

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from decklog import Store
from decklog._server import console, openapi, rest, security
from decklog._server.mcp_http import McpEndpoint
from decklog._server.metrics import Metrics, MetricsMiddleware
from decklog._server.problems import Problem, json_response
from decklog._server.service import Service
from decklog._service.callers import Forbidden
from decklog._service.toolbox import Policy
from decklog.errors import InvalidInput


def create(store: Store, *, policy: Policy | None = None, hosts: Collection[str] = (), rate: int = 1000) -> FastAPI:
    """`hosts` are the allowed host names besides loopback. `rate` is in requests a second per token."""
    service, metrics = Service(store), Metrics()
    mcp = McpEndpoint(service, policy or Policy())

    async def health(request: Request) -> Response:
        return json_response({"status": "ok"})  # The security middleware has just checked the database.

    def show_metrics(request: Request) -> Response:
        if request.state.caller.agent is not None:
            raise Forbidden("Metrics cover the whole store. Use a token made with --all-agents; it may be read-only.")
        return Response(metrics.render(store.scopes()), media_type=CONTENT_TYPE_LATEST)

    app = FastAPI(lifespan=lambda app: mcp.manager.run(), openapi_url=None, redirect_slashes=False)
    app.add_route(security.HEALTH, health)
    app.router.routes.append(Route("/mcp", mcp, methods=["POST"]))
    rest.attach(app, service)
    app.add_route("/v1/openapi.json", lambda request: json_response(openapi.document()))
    app.add_route("/metrics", show_metrics)
    paths = {route.path for route in app.routes if isinstance(route, Route)}
    console.attach(app, service)

    app.add_exception_handler(HTTPException, _as_problem)
    app.add_exception_handler(RequestValidationError, _as_problem)
    app.add_middleware(
        security.SecurityMiddleware, service=service, hosts=hosts, rate=rate, error_page=console.error_page
    )
    app.add_middleware(MetricsMiddleware, metrics=metrics, paths=paths)
    return app


async def _as_problem(request: Request, error: Exception) -> NoReturn:
    """Re-raise the framework's own errors, so that all errors look alike."""
    if not isinstance(error, HTTPException):
        raise InvalidInput("A field of this request is missing or malformed. Load the page again, and resend it.")
    if error.status_code == 404 and request.url.path.startswith(f"{security.CONSOLE}/"):
        raise Problem(404, "not_found", "The console has no page at this address.")
    if error.status_code == 404:
        raise Problem(404, "not_found", "There is nothing at this path. The API is described at /v1/openapi.json.")
    if error.status_code == 405:
        message = "This path does not take that method. Use one that the Allow header names."
        raise Problem(405, "method_not_allowed", message, headers=error.headers)
    raise Problem(error.status_code, InvalidInput.code, error.detail, headers=error.headers)
