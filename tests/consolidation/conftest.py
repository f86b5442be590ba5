import pytest

import decklog


@pytest.fixture
def agent(sqlite_url, clock, _opened_at_once):
    """An agent on SQLite alone, for what does not depend on the database."""
    with decklog.open(sqlite_url, clock=clock) as store:
        yield store.agent("helper")
