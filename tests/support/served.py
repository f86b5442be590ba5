"""A real server on a loopback port, and the clients that talk to it."""

import contextlib
import json
import ssl
import threading
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx2
import mcp
import uvicorn
from mcp.client.streamable_http import streamable_http_client

import decklog
from decklog._server import app, http_server
from decklog._service.access_tokens import AccessTokens
from support.children import Child, Children
from support.waiting import PATIENCE, wait_until

_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Never used, but without it each client loads every root certificate.


@contextlib.contextmanager
def in_thread(store: decklog.Store, **settings: Any) -> Iterator[str]:
    """The URL of a server in this process, which spares a test the start of a new one."""
    server = uvicorn.Server(uvicorn.Config(app.create(store, **settings), log_level="warning"))
    with http_server.listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


def in_child(children: Children, store_url: str, *options: object) -> tuple[Child, dict[str, str]]:
    """`decklog serve`, and the `url` and `sign_in` link that it printed."""
    child = children.start("decklog", "serve", "--store", store_url, "--port", 0, "--json", *options)
    return child, json.loads(child.read_line())


def token(
    store: decklog.Store, name: str, role: str, agent: str | None = None, subject: str | None = None, **options: Any
) -> str:
    scope = None if agent is None else store.agent(agent) if subject is None else store.agent(agent).subject(subject)
    return AccessTokens(store).create(name, role=role, scope=scope, **options)[1]


def bearer(secret: str | None) -> dict[str, str]:
    return {} if secret is None else {"Authorization": f"Bearer {secret}"}


def client(url: str, secret: str | None = None) -> httpx2.Client:
    return httpx2.Client(base_url=url, headers=bearer(secret), timeout=PATIENCE, trust_env=False, verify=_TLS)


@contextlib.asynccontextmanager
async def mcp_client(url: str, secret: str, mode: str = "auto") -> AsyncIterator[mcp.Client]:
    async with (
        httpx2.AsyncClient(headers=bearer(secret), timeout=PATIENCE, trust_env=False, verify=_TLS) as http,
        mcp.Client(streamable_http_client(url, http_client=http), mode=mode) as connected,
    ):
        yield connected
