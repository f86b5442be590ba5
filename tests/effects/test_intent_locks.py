"""Races with an intent that has passed its checks and has yet to commit.

They are staged on PostgreSQL. SQLite has one writer, so nothing can come between there.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

import decklog
from decklog._storage import postgres_optimistic
from decklog._storage.postgres_session import Session
from support import wait_until
from support.stores import raw_connection
from support.workers import Calls


@pytest.fixture(params=[0, 60_000_000], ids=["ordinary", "optimistic"])
def url(request, postgres_url, monkeypatch):
    """An optimistic intent that is stalled for longer than its assumed time is valid would begin again."""
    monkeypatch.setattr(postgres_optimistic, "VALID_FOR", request.param)
    monkeypatch.setattr(Session, "seems_alive", lambda session: bool(request.param))
    return postgres_url


@pytest.fixture
def stage(url):
    def staged(intent, rival):
        """Stall `intent` at its first write of an effect, and let `rival` go as far as it can. Return both futures."""
        with ThreadPoolExecutor(2) as pool, raw_connection(url) as connection, connection.transaction():

            def waiters():
                return connection.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]

            connection.execute("LOCK TABLE decklog_effects IN SHARE MODE")
            first = pool.submit(intent)
            wait_until(lambda: waiters() == 1)
            second = pool.submit(rival)
            wait_until(lambda: second.done() or waiters() == 2)
            overtook = second.done()
        return first, second, overtook

    return staged


@pytest.mark.parametrize("decision", ["cancel", "release"])
def test_rule_7_run_is_not_stopped_between_an_intents_check_and_its_commit(scope, stage, decision):
    run = scope.runs.begin("r")
    intent, rival, overtook = stage(lambda: run.effect("pay", Calls()), lambda: getattr(scope.runs, decision)("r"))
    assert (intent.result(), rival.exception(), overtook) == ("ok", None, False)


def test_rule_7_run_does_not_succeed_past_an_intent(scope, stage):
    ticket = scope.runs.begin("r").ticket
    intent, rival, _ = stage(lambda: scope.effects.begin("pay", run=ticket), lambda: scope.runs.finish(ticket))
    assert intent.result().go
    assert isinstance(rival.exception(), decklog.Unfinished)


def test_rule_7_required_reading_does_not_change_before_the_intent_commits(scope, stage):
    price = scope.state.set("price", 1)
    intent, rival, overtook = stage(
        lambda: scope.effect("buy", Calls(), requires=[price]), lambda: scope.state.set("price", 2)
    )
    assert (intent.result(), rival.result().version, overtook) == ("ok", 2, False)


def test_rule_7_one_reading_is_not_spent_by_two_effects(scope, stage):
    pay = Calls()
    options = {"requires": [scope.state.set("balance", 100)], "invalidates": ["balance"]}
    _, rival, _ = stage(lambda: scope.effect("a", pay, **options), lambda: scope.effect("b", pay, **options))
    assert isinstance(rival.exception(), decklog.StaleState)
    assert len(pay) == 1


def test_rule_7_claim_is_not_lost_between_an_intents_check_and_its_commit(scope, stage):
    ticket = scope.claims.begin("deploy").ticket
    intent, rival, overtook = stage(
        lambda: scope.effects.begin("ship", claims=[ticket]), lambda: scope.claims.release("deploy")
    )
    assert (intent.result().go, rival.exception(), overtook) == (True, None, False)
