"""On PostgreSQL a plain effect is decided on assumptions, which the server checks in the message that commits it."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given, settings, strategies as st

import decklog
from decklog._storage import postgres_optimistic, postgres_recent, postgres_session
from decklog._storage.postgres_session import Session
from decklog._trail import events
from support import wait_until
from support.proxy import COMMIT, Proxy
from support.stores import raw_connection
from support.workers import Calls

CHECK = "decklog.assumptions"


class Wire:
    """Sees each message to the server, and can step in before one that was built on assumptions."""

    def __init__(self, monkeypatch):
        self.trips = 0
        self._planned = []
        send = Session.send

        def watched(session, statements, **options):
            self.trips += 1
            text = str(statements)
            if self._planned and CHECK in text and self._planned[0][0] in text:
                return self._planned.pop(0)[1](lambda: send(session, statements, **options))
            return send(session, statements, **options)

        monkeypatch.setattr(Session, "send", watched)

    def instead_of(self, event, deliver):
        self._planned.append((event, deliver))

    def before(self, event, happen):
        self.instead_of(event, lambda send: [in_a_thread(happen), send()][1])

    def trips_of(self, call):
        before = self.trips
        call()
        return self.trips - before


def in_a_thread(call):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


@pytest.fixture
def wire(monkeypatch):
    """The limits of time are lifted, so that a busy machine does not decide which way a test goes."""
    monkeypatch.setattr(postgres_optimistic, "VALID_FOR", 60_000_000)
    monkeypatch.setattr(postgres_recent, "_CLOCK_KEPT", 60_000_000)
    monkeypatch.setattr(postgres_session, "_TRUSTED_IDLE_SECONDS", 60)
    wire = Wire(monkeypatch)
    yield wire
    assert not wire._planned, "The race was never staged."


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture
def scope(url, wire, _opened_at_once):
    with decklog.open(url) as store:
        store.agent("billing").effect("first", dict)
        yield store.agent("billing")


@pytest.fixture
def other(url, scope):
    """The same scope through a store of its own, as another process has it."""
    with decklog.open(url) as store:
        yield store.agent("billing")


def changes(scope, key):
    return [event.kind for event in scope.events(key=key)]


def server_now(url):
    with raw_connection(url) as connection:
        return connection.execute("SELECT clock_timestamp()").fetchone()[0]


@pytest.mark.parametrize("pooled", [False, True])
def test_an_effect_takes_two_round_trips_and_queueing_a_run_one(postgres_server, url, wire, pooled):
    with Proxy(postgres_server, own_greeting=pooled) as proxy, decklog.open(proxy.url(url)) as store:
        scope = store.agent("billing")
        with scope.run("monday") as run:
            assert wire.trips_of(lambda: run.effect("in a run", dict, recover=decklog.Token())) == 2
        assert wire.trips_of(lambda: scope.effect("outside", dict)) == 2
        assert wire.trips_of(lambda: scope.runs.create("tuesday", input=1)) == 1
        assert changes(scope, "in a run") == changes(scope, "outside") == ["effect.started", "effect.done"]
        assert scope.runs.get("tuesday").input == 1


def test_the_intent_is_synced_and_the_outcome_is_not(scope, url, wire):
    with raw_connection(url) as connection:
        connection.execute("ALTER TABLE decklog_events ADD synced TEXT DEFAULT current_setting('synchronous_commit')")
        assert wire.trips_of(lambda: scope.effect("pay", dict)) == 2
        synced = connection.execute("SELECT synced FROM decklog_events WHERE key = 'pay' ORDER BY seq").fetchall()
        connection.execute("ALTER TABLE decklog_events DROP synced")
    assert synced == [("on",), ("off",)]


@pytest.mark.parametrize("in_a_run", [False, True])
def test_rule_7_of_two_processes_that_assume_a_key_is_new_one_calls(scope, other, wire, in_a_run):
    ours, theirs = Calls(), Calls()
    wire.before("effect.started", lambda: other.effect("pay", theirs))
    assert (scope.runs.begin("r") if in_a_run else scope).effect("pay", ours) == "ok"
    assert (len(ours), len(theirs), changes(scope, "pay")) == (0, 1, ["effect.started", "effect.done"])


def test_rule_7_assumptions_are_checked_after_the_wait_for_a_lock(scope, other, url):
    pay = Calls()
    with ThreadPoolExecutor(2) as pool, raw_connection(url) as connection, connection.transaction():

        def waiters():
            return connection.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]

        connection.execute("LOCK TABLE decklog_events IN SHARE MODE")
        first = pool.submit(other.effects.begin, "pay")
        wait_until(lambda: waiters() == 1)
        second = pool.submit(scope.effect, "pay", pay)
        wait_until(lambda: waiters() == 2)
        connection.execute("COMMIT; BEGIN")
    assert (first.result().go, type(second.exception()), len(pay)) == (True, decklog.Busy, 0)


@pytest.mark.parametrize(("decision", "error"), [("cancel", decklog.Cancelled), ("release", decklog.LeaseLost)])
def test_rule_7_a_run_that_is_stopped_after_the_assumption_starts_nothing(scope, other, wire, decision, error):
    pay, run = Calls(), scope.runs.begin("r")
    wire.before("effect.started", lambda: getattr(other.runs, decision)("r"))
    with pytest.raises(error):
        run.effect("pay", pay)
    assert (len(pay), scope.effects.get("pay"), changes(scope, "pay")) == (0, None, [])


def test_rule_7_a_run_that_is_taken_over_after_the_assumption_starts_nothing(scope, other, wire):
    def take_over(by):
        by.runs.release("r")
        return by.runs.begin("r")

    scope.runs.begin("r")
    pay, run = Calls(), take_over(scope)  # A second takeover changes only values, and fills no empty column.
    wire.before("effect.started", lambda: take_over(other))
    with pytest.raises(decklog.LeaseLost):
        run.effect("pay", pay)
    assert len(pay) == 0


def test_rule_7_a_column_that_was_assumed_empty_is_checked_too(scope, other, wire):
    def sleep():
        with suppress(decklog.Waiting):
            other.runs.resume(run.ticket).sleep("rest", 3600)

    pay = Calls()
    with scope.run("r") as run:
        # A lease with a heartbeat is not renewed by use, so only the run's `waits` differ.
        wire.before("effect.started", sleep)
        with pytest.raises(decklog.Waiting):
            run.effect("pay", pay)
    assert len(pay) == 0


def test_rule_7_an_effect_that_was_done_and_erased_in_between_is_not_repeated(scope, other, wire):
    def pay_and_erase():
        other.effect("pay", pay)
        other.erase()

    pay = Calls()
    wire.before("effect.started", pay_and_erase)
    assert (scope.effect("pay", pay), len(pay)) == (None, 1)


def test_rule_5_an_outcome_does_not_overwrite_what_a_person_said_in_between(scope, other, wire):
    def oust_and_resolve():
        other.runs.release("r")
        other.effects.resolve("pay", happened=True, version=other.effects.get("pay").version, result="by hand")

    def decline():
        raise ValueError

    wire.before("effect.failed", oust_and_resolve)
    with pytest.raises(ValueError):  # noqa: PT011
        scope.runs.begin("r").effect("pay", decline, safe_errors=[ValueError])
    assert (scope.effects.get("pay").status, scope.effects.get("pay").result) == ("done", "by hand")
    assert changes(scope, "pay") == ["effect.started", "effect.unknown", "effect.done", "effect.late_outcome"]


def test_a_refusal_that_rests_on_an_outdated_row_is_not_raised(scope, other):
    scope.runs.create("r")
    scope.runs.cancel("r")
    other.runs.reopen("r")
    assert scope.effects.begin("pay", run=other.runs.begin("r").ticket).go


@pytest.mark.parametrize("step", [3600, -3600])
def test_rule_7_no_assumed_time_is_stored_after_a_step_of_the_servers_clock(scope, url, step):
    scope._core.database._recent._clock_lead -= step * 1_000_000  # The server's clock cannot be set, so ours is.
    before = server_now(url)
    scope.effect("pay", dict)
    started, done = (event.at for event in scope.events(key="pay"))
    assert before <= started <= done <= server_now(url)


def test_rule_6_an_intent_that_is_interrupted_on_its_way_cannot_land_after_it_was_given_up(
    scope, url, wire, monkeypatch
):
    def interrupt(session, message):
        monkeypatch.setattr(Session, "_exchange", exchange)
        late.append(threading.Timer(0.2, deliver, [message]))
        late[0].start()
        raise KeyboardInterrupt

    def deliver(message):
        with raw_connection(url) as connection:
            connection.execute(message)

    late, pay, exchange = [], Calls(), Session._exchange
    monkeypatch.setattr(postgres_optimistic, "VALID_FOR", 1_000_000)
    scope._core.database._may_prepare = False  # Another connection can then deliver the message.
    wire.instead_of("effect.started", lambda send: [monkeypatch.setattr(Session, "_exchange", interrupt), send()])
    with pytest.raises(KeyboardInterrupt):
        scope.effect("pay", pay)
    late[0].join()
    assert changes(scope, "pay") in (["effect.started", "effect.failed"], [])
    assert (scope.effect("pay", pay), len(pay)) == ("ok", 1)


@pytest.mark.parametrize(("moment", "status"), [("before", None), ("during", "failed")])
def test_rule_6_an_assumed_intent_whose_reply_is_lost_is_not_sent(
    postgres_server, url, wire, monkeypatch, moment, status
):
    pay = Calls()
    monkeypatch.setattr(postgres_optimistic, "VALID_FOR", 1_000_000)
    with Proxy(postgres_server, own_greeting=True) as proxy, decklog.open(proxy.url(url)) as store:
        scope = store.agent("billing")
        proxy.drop(moment, CHECK.encode(), b"effect.started", COMMIT)
        with pytest.raises(decklog.CommitInDoubt, match="safe to call again"):
            scope.effect("pay", pay)
        assert (getattr(scope.effects.get("pay"), "status", None), len(pay)) == (status, 0)
        proxy.drop(moment, CHECK.encode(), b"effect.done", COMMIT)
        assert (scope.effect("next", pay), len(pay), proxy.dropped) == ("ok", 1, 2)
        assert changes(scope, "next") == ["effect.started", "effect.done"]


def test_rule_6_a_connection_that_has_died_while_idle_puts_no_commit_in_doubt(postgres_server, url, wire):
    with Proxy(postgres_server) as proxy, decklog.open(proxy.url(url)) as store:
        store.agent("billing").effect("first", dict)
        assert proxy.drop_all()
        assert store.agent("billing").effect("pay", Calls()) == "ok"


def test_a_connection_that_has_idled_is_tried_before_a_commit_is_sent(scope, wire, monkeypatch):
    monkeypatch.setattr(postgres_session, "_TRUSTED_IDLE_SECONDS", 0.05)
    time.sleep(0.06)
    assert wire.trips_of(lambda: scope.effects.begin("pay")) == 2


def test_what_a_signal_handler_raises_is_not_taken_for_a_wrong_assumption(scope, monkeypatch):
    def signal_once(*args, **details):
        monkeypatch.setattr(events, "record", record)
        signal.raise_signal(signal.SIGUSR1)

    record = events.record
    previous = signal.signal(signal.SIGUSR1, lambda number, frame: scope.state.set("stopping", True))
    try:
        monkeypatch.setattr(events, "record", signal_once)
        with pytest.raises(decklog.Refused, match="signal handler"):
            scope.effect("pay", dict)
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_replays_log_no_error_and_soon_waste_no_round_trip(postgres_server, scope, other, wire):
    keys, log = [f"pay:{number}" for number in range(60)], postgres_server.folder / "server.log"
    for key in keys:
        other.effect(key, lambda: "paid")
    logged = log.read_text().count("ERROR:")
    trips = wire.trips_of(lambda: [scope.effect(key, pytest.fail) for key in keys])
    assert (trips <= 2 * len(keys) + 6, log.read_text().count("ERROR:")) == (True, logged)
    for number in range(40):
        scope.effect(f"new:{number}", dict)
    assert wire.trips_of(lambda: scope.effect("last", dict)) == 2


def test_large_rows_are_not_kept_and_an_erasure_leaves_none(scope, wire):
    kept = scope._core.database._recent.rows
    assert wire.trips_of(lambda: scope.effect("large", lambda text: None, args={"text": "x" * 100_000})) == 3
    scope.effect("small", dict, args={"name": "Ada"})
    assert ("xxx" in str(kept), "Ada" in str(kept)) == (False, True)
    scope.erase()
    assert "Ada" not in str(kept)


STEPS = st.tuples(
    st.sampled_from([0, 1]),
    st.sampled_from(["pay", "decline", "time out", "create", "cancel", "reopen", "release", "enter", "erase"]),
    st.sampled_from("ab"),
)


def test_two_processes_with_outdated_rows_store_what_they_would_on_sqlite(url, sqlite_url, wire, clock):
    def play(stores, agent, steps):
        def act(kind):
            if kind != "pay":
                raise ValueError if kind == "decline" else TimeoutError

        scopes, endings = [store.agent(agent) for store in stores], []
        callers = list(scopes)
        for who, kind, key in steps:
            try:
                if kind == "enter":
                    callers[who] = scopes[who].runs.begin(key, allow_unknown=True)
                elif kind == "erase":
                    scopes[who].erase()
                elif kind in ("pay", "decline", "time out"):
                    callers[who].effect(key, lambda: act(kind), safe_errors=[ValueError])  # noqa: B023
                else:
                    getattr(scopes[who].runs, kind)(key)
                endings.append(None)
            except (decklog.DecklogError, ValueError, TimeoutError) as error:
                endings.append(type(error))
        stored = [(each.key, each.status, each.version, each.run) for each in scopes[0].effects.all()]
        return endings, stored, [(event.kind, event.key, event.run) for event in scopes[0].events()]

    postgres, sqlite = ([decklog.open(each, clock=clock) for _ in range(2)] for each in (url, sqlite_url))
    agents = iter(range(10**6))

    @settings(max_examples=30)
    @given(st.lists(STEPS, min_size=6, max_size=14))
    def same(steps):
        agent = f"agent {next(agents)}"
        assert play(postgres, agent, steps) == play(sqlite, agent, steps)

    try:
        same()
    finally:
        for store in (*postgres, *sqlite):
            store.close()
