from functools import partial

import pytest

import decklog
from support.payments import Bank, Worker


@pytest.fixture
def alerts():
    """What `on_alert` has been given."""
    return []


@pytest.fixture
def scope(url, clock, alerts, _opened_at_once):
    """The workers' scope, on a clock that a test can move past their leases."""
    with decklog.open(url, actor="ada", clock=clock, on_alert=alerts.append) as store:
        yield store.agent("billing")


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "ledger")


@pytest.fixture
def start_worker(children, url, bank):
    return partial(Worker, children, url, bank)


@pytest.fixture
def frozen_worker(start_worker, clock):
    """Starts a worker, stops it inside its call, and lets its lease run out."""

    def start(**options):
        worker = start_worker(**options)
        worker.child.freeze()
        clock.advance(600)
        return worker

    return start
