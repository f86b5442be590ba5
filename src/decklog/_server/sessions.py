"""The cookie of a console session, and what to tell a person who has none."""

import shlex

from starlette.requests import Request

from decklog._server.service import Service
from decklog._storage import Address, values

_COOKIE = "decklog_session"  # The first release's whole name, which is still read.
_ANY_LINK = (
    "Someone with access to the store can make a new link. For one agent or customer, they must add --agent and "
    "--subject to this: decklog token link"
)


def cookie_name(service: Service) -> str:
    """A browser shares cookies among all ports of a host, so each store has a name of its own."""
    database = service._store._core.database
    return f"{_COOKIE}_{values.digest(database.store_id, *database.lasting_identity)[:12]}"


def secret_in(request: Request, service: Service) -> str:
    return request.cookies.get(cookie_name(service)) or request.cookies.get(_COOKIE, "")


def own_origin(request: Request) -> str:
    """A form's `Origin` has been checked, and tells of TLS even if the proxy in front does not."""
    return request.headers.get("origin") or f"{request.url.scheme}://{request.headers['host']}"


def advice(request: Request, service: Service, old_secret: str) -> str:
    """Say how to get a link like an old one. A stranger learns nothing about the store."""
    if (old := service.tokens.find_past(old_secret) if old_secret else None) is None:
        return _ANY_LINK
    scope = [] if old.agent is None else Address(old.agent, old.subject).flags
    options = [*scope, "--store", service._store._core.database.url, "--url", own_origin(request)]
    return f"For a new link, run: decklog token link {shlex.join(options)}"
