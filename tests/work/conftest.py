from collections.abc import Iterator

import pytest

import decklog
from support import Clock


@pytest.fixture
def scope(url: str, clock: Clock) -> Iterator[decklog.Scope]:
    """A scope on the settable clock, so that no lease runs out unless the test says so."""
    with decklog.open(url, actor="tester", clock=clock) as store:
        yield store.agent("agent")
