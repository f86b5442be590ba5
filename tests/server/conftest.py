import contextlib

import pytest

import decklog
from decklog._service.key_templates import KeyTemplate
from decklog._service.toolbox import Policy
from support import served


@pytest.fixture
def policy():
    return Policy({KeyTemplate("refund:{order}"): False, KeyTemplate("transfer:{id}"): True})


@pytest.fixture
def server(store, policy):
    """The URL of a server on `store`."""
    with served.in_thread(store, policy=policy) as url:
        yield url


@pytest.fixture
def lone_store(sqlite_url, _opened_at_once):
    """For what does not depend on the database."""
    with decklog.open(sqlite_url) as store:
        yield store


@pytest.fixture
def lone_server(lone_store, policy):
    with served.in_thread(lone_store, policy=policy) as url:
        yield url


@pytest.fixture
def connect():
    """Makes HTTP clients, from a URL and a secret."""
    with contextlib.ExitStack() as clients:
        yield lambda url, secret=None: clients.enter_context(served.client(url, secret))
