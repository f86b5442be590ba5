"""Checks every request's Host, Origin, token and limits before routing, so that no new route can be left open."""

import ipaddress
import re
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from typing import TypeVar

from anyio import to_thread
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from decklog._server import limits, problems, sessions
from decklog._server.problems import Problem
from decklog._server.service import Service
from decklog._service.callers import Caller
from decklog.errors import StoreUnavailable

T = TypeVar("T")

HEALTH = "/health"
CONSOLE = "/console"
SIGN_IN = f"{CONSOLE}/sign-in"
"""This path takes a one-time code instead of a token."""
SIGNAL = "/v1/runs/signal"

LOOPBACK = ("localhost", "127.0.0.1", "::1")
ANY_ADDRESS = ("0.0.0.0", "::")

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^\[\]:]+))(?::\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # With no-referrer, a browser sends its own forms with `Origin: null`.
    "X-Content-Type-Options": "nosniff",
}


class SecurityMiddleware:
    """Puts the caller in `request.state.caller`, and turns whatever a route raises into an answer."""

    def __init__(
        self,
        app: ASGIApp,
        service: Service,
        hosts: Collection[str],
        rate: int,
        error_page: Callable[[Request, Problem], Response],
    ) -> None:
        self._app = app
        self._service = service
        self._hosts = {*LOOPBACK, *(host.lower() for host in hosts)}
        self._throttle = limits.Throttle(rate)
        self._error_page = error_page
        self._is_down = False
        self._is_probing = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, answered = Request(scope, receive), False

        async def send_with_headers(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self._admit(request, send_with_headers)
        except Exception as error:
            if answered:
                raise
            problem = problems.from_error(error)
            if problem.status in (401, 429, 503) and "origin" in request.headers and not hasattr(request.state, "body"):
                with suppress(Problem):
                    await _read_strangers_form(request)
            response = self._error_page(request, problem) if _in_console(request) else problem.response()
            await response(scope, receive, send_with_headers)

    async def _admit(self, request: Request, send: Send) -> None:
        self._check_host(request)
        _check_origin(request)
        with ExitStack() as stack:
            if request.scope["path"] in (HEALTH, SIGN_IN):
                await self._query_store(self._service.check_health)
                body = await _read_strangers_form(request)
            else:
                caller = request.state.caller = await self._authenticate(request)
                caller.require_role(_least_role(request))
                stack.enter_context(self._throttle.admit(caller.name))
                body = request.state.body = await limits.read_body(request)
            await self._app(request.scope, _replay(body, request.receive), send)

    def _check_host(self, request: Request) -> None:
        """A page on another site can point its own name at this address, but it cannot change the Host header."""
        found = _HOST.fullmatch(request.headers.get("host", "").lower())
        host = "" if found is None else found[1] or found[2]
        if host not in self._hosts and not (self._hosts.intersection(ANY_ADDRESS) and _is_address(host)):
            raise Problem(421, "unknown_host", "This server does not go by that name. Start it with --allow-host NAME.")

    async def _authenticate(self, request: Request) -> Caller:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        session = sessions.secret_in(request, self._service) if _in_console(request) else ""
        caller = None
        if scheme.lower() == "bearer":
            caller = await self._query_store(lambda: self._service.authenticate(secret.strip()))
        elif session:
            # A browser sends its cookie by itself, so a change must also show that one of these pages asked for it.
            if request.method not in ("GET", "HEAD") and "origin" not in request.headers:
                raise _cross_site()
            caller = await self._query_store(lambda: self._service.authenticate(session, "session"))
        if caller is not None:
            return caller
        if not _in_console(request):
            raise _unauthorized()
        advice = await self._query_store(lambda: sessions.advice(request, self._service, session))
        raise problems.unauthorized(f"You are not signed in, or your session has ended. {advice}")

    async def _query_store(self, query: Callable[[], T]) -> T:
        """In an outage, only one request at a time waits for the database to return."""
        if self._is_probing:
            raise problems.unavailable()
        probing = self._is_probing = self._is_down
        try:
            answer = await to_thread.run_sync(query)
        except StoreUnavailable:
            self._is_down = True
            raise
        finally:
            if probing:
                self._is_probing = False
        self._is_down = False
        return answer


def _check_origin(request: Request) -> None:
    # The scheme is not compared, since a proxy in front may have ended TLS.
    origin = request.headers.get("origin")
    if origin is not None and origin.lower().partition("://")[2] != request.headers["host"].lower():
        raise _cross_site()


async def _read_strangers_form(request: Request) -> bytes:
    """Read a form that comes without a caller, so that the console's error page can hand back what was typed."""
    if request.method != "POST" or not _in_console(request):
        return b""
    body = request.state.body = await limits.read_body(request, limits.MAX_STRANGERS_BODY_BYTES)
    return body


def _least_role(request: Request) -> str:
    """A route may ask for more. A webhook's token is kept from all other routes here, so that none can forget to."""
    return "operator" if _in_console(request) else "signal" if request.scope["path"] == SIGNAL else "read"


def _in_console(request: Request) -> bool:
    return f"{request.scope['path']}/".startswith(f"{CONSOLE}/")


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _replay(body: bytes, receive_next: Receive) -> Receive:
    waiting = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive() -> Message:
        return waiting.pop() if waiting else await receive_next()

    return receive


def _cross_site() -> Problem:
    message = (
        "This request did not come from this server's own pages. Send it from there. A proxy in front must pass on the "
        "Host header as it is."
    )
    return Problem(403, "cross_site", message)


def _unauthorized() -> Problem:
    return problems.unauthorized(
        "The token is missing, unknown, expired or revoked. Send `Authorization: Bearer SECRET`, with a secret "
        "from: decklog token create"
    )
