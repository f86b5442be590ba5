"""The connection to PostgreSQL is lost at each point of an effect, and nothing repeats."""

import pytest

import decklog
from decklog._storage.postgres_session import Session
from support import wait_until
from support.payments import ARGS, KEY, leave_unknown
from support.proxy import COMMIT, Proxy
from support.stores import raw_connection

INTENT = (b"effect.started", COMMIT)
OUTCOME = (b"effect.done", COMMIT)


@pytest.fixture
def proxy(postgres_server):
    with Proxy(postgres_server) as proxy:
        yield proxy


@pytest.fixture
def url(proxy, postgres_url, monkeypatch):
    """Every transaction is an ordinary one here. `test_optimistic_effects.py` cuts off the others."""
    monkeypatch.setattr(Session, "seems_alive", lambda session: False)
    return proxy.url(postgres_url)


@pytest.mark.parametrize(("moment", "status"), [("before", None), ("during", "failed")])
def test_rule_6_an_intent_whose_reply_is_lost_is_not_sent(scope, bank, proxy, alerts, moment, status):
    proxy.drop(moment, *INTENT)
    with pytest.raises(decklog.CommitInDoubt, match="safe to call again"):
        scope.effect(KEY, bank.pay, args=ARGS)
    assert (getattr(scope.effects.get(KEY), "status", None), bank.paid, alerts) == (status, 0, [])
    assert scope.effect(KEY, bank.pay, args=ARGS) == {"receipt": 1}


def test_rule_6_an_intent_that_commits_with_a_warning_is_not_sent(scope, bank, postgres_url):
    with raw_connection(postgres_url) as connection:
        connection.execute(
            """
            CREATE FUNCTION warn() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE WARNING ''not replicated''; RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON decklog_events INITIALLY DEFERRED
                FOR EACH ROW WHEN (NEW.kind = 'effect.started') EXECUTE FUNCTION warn()
            """
        )
    with pytest.raises(decklog.CommitInDoubt, match="not replicated"):
        scope.effect(KEY, bank.pay, args=ARGS)
    assert (scope.effects.get(KEY).status, bank.paid) == ("failed", 0)


def test_rule_6_an_attempt_that_was_not_sent_clears_no_earlier_doubt(scope, bank, proxy):
    leave_unknown(scope, bank.pay_then_time_out, recover=decklog.Token())
    proxy.drop("during", *INTENT)
    with pytest.raises(decklog.CommitInDoubt):
        scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Token())
    assert (scope.effects.get(KEY).status, len(bank.requests)) == ("unknown", 1)


@pytest.mark.parametrize(
    ("moment", "request_with"),
    [
        ("before", (b"FROM decklog_effects",)),
        ("during", (b"FROM decklog_effects",)),
        ("after", INTENT),
        *((moment, OUTCOME) for moment in ("before", "during", "after")),
        *((moment, (b"run.started", COMMIT)) for moment in ("before", "during")),
    ],
)
def test_a_run_rides_out_a_dropped_connection_and_records_each_change_once(scope, bank, proxy, moment, request_with):
    proxy.drop(moment, *request_with)
    with scope.run("monday") as run:
        assert run.effect(KEY, bank.pay, args=ARGS) == {"receipt": 1}
    changes = [event.kind for event in scope.events() if event.kind.startswith(("run.", "effect."))]
    assert changes == ["run.started", "effect.started", "effect.done", "run.succeeded"]
    assert (proxy.dropped, bank.paid) == (1, 1)


@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_run_succeeds_once_though_its_last_commit_is_cut_off(scope, proxy, moment):
    with scope.run("monday"):
        proxy.drop(moment, COMMIT)
    assert (proxy.dropped, [event.kind for event in scope.events()].count("run.succeeded")) == (1, 1)


def test_connections_that_died_while_idle_are_replaced(scope, bank, proxy):
    def pay_and_drop(order):
        assert proxy.drop_all()
        return bank.pay(order=order)

    assert proxy.drop_all()
    assert scope.effect(KEY, pay_and_drop, args=ARGS) == {"receipt": 1}
    assert scope.effects.get(KEY).status == "done"


def test_an_outcome_that_cannot_be_stored_at_once_is_stored_later(scope, bank, proxy):
    for _ in range(2):
        proxy.drop("before", *OUTCOME)
    with pytest.raises(decklog.StoreUnavailable, match="was carried out"):
        scope.effect(KEY, bank.pay, args=ARGS)
    wait_until(lambda: scope.effects.get(KEY).status == "done")
    assert (scope.effect(KEY, bank.pay, args=ARGS), bank.paid) == ({"receipt": 1}, 1)


def test_a_failure_that_a_probe_found_does_not_turn_into_a_retry_when_the_reply_is_lost(scope, bank, proxy):
    def probe(order):
        proxy.drop("during", COMMIT)
        return decklog.Failed("no")

    leave_unknown(scope, bank.time_out)
    with pytest.raises(decklog.CommitInDoubt):
        scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Probe(probe, settle=0))
    assert (scope.effects.get(KEY).status, bank.paid) == ("failed", 0)
