import contextlib

import pytest

import decklog
from support import served


@pytest.fixture
def store(url, clock, _opened_at_once):
    with decklog.open(url, clock=clock) as store:
        yield store


@pytest.fixture
def server(store):
    with served.in_thread(store) as url:
        yield url


@pytest.fixture
def connect(server):
    """Makes an HTTP client with a token, which follows redirects as a browser does."""
    with contextlib.ExitStack() as clients:

        def connect(secret):
            http = clients.enter_context(served.client(server, secret))
            http.follow_redirects = True
            return http

        yield connect


@pytest.fixture
def http(store, connect):
    """An operator of the whole store."""
    return connect(served.token(store, "ann", "operator"))
