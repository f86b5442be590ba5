import pytest

import decklog


@pytest.fixture
def scope(url, clock, _opened_at_once):
    """With no model, on each database."""
    with decklog.open(url, clock=clock) as store:
        yield store.agent("agent")


@pytest.fixture
def by_meaning(sqlite_url, real_model, _opened_at_once):
    """The `said` of a scope that has the default model."""
    with decklog.open(sqlite_url) as store:
        yield store.agent("agent").said
