import os

import pytest
from hooked import Claude

import decklog
from support.repositories import Repository

FILES = ("CLAUDE.md", "MEMORY.md", "Makefile", "docs/old.md", "src/pay.py", "src/cart.py")


@pytest.fixture(scope="session")
def bytecode(tmp_path_factory):
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture(autouse=True)
def _children_compile_once(bytecode, monkeypatch):
    if os.environ.get("PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(bytecode))


@pytest.fixture
def claude(tmp_path, sqlite_url):
    return Claude(tmp_path, sqlite_url)


@pytest.fixture
def agent(sqlite_url, _opened_at_once):
    with decklog.open(sqlite_url) as store:
        yield store.agent("default")


@pytest.fixture
def shop(claude):
    """Makes Claude's folder a real repository, with one commit."""
    repository = Repository(claude.repository)
    repository.commit("Begin", {name: f"This is {name}.\n" for name in FILES})
    return repository
