"""Work that the first release left half done is all found, and is finished exactly once."""

import json
from decimal import Decimal

import pytest

import decklog
from decklog._export import restoring
from decklog._service.access_tokens import AccessTokens
from decklog._storage import migrate
from release.kept import HERE, database_of, put
from release.make_work_in_flight import Order, approve, customer, opened, tools
from support.store_contents import exported, never, restore, traces
from support.stores import raw_connection
from support.workers import Calls

EXPORT = HERE / "in-flight-1.jsonl"
KNOWN = json.loads((HERE / "in-flight-1.json").read_text())
LATER = 3600  # The leases of processes have run out by then, but not those of tickets, nor the idempotency tokens.


def empty_the_new_columns(url):
    """Leave the rows as an old worker does that writes them after the upgrade."""
    opened(url).close()
    with raw_connection(url) as connection:
        for table, column in migrate.columns_added_since(1):
            connection.execute(f"UPDATE {table} SET {column} = NULL")


@pytest.fixture(params=["upgraded", "imported", "written after the upgrade"])
def arrival(request):
    return request.param


@pytest.fixture
def known(arrival, url):
    return KNOWN["sqlite" if arrival == "imported" else database_of(url)]


@pytest.fixture
def store(arrival, url):
    if arrival != "imported":
        put("in-flight-1", url)
    if arrival == "written after the upgrade":
        empty_the_new_columns(url)
    with opened(url, LATER) as store:
        if arrival == "imported":
            restoring.restore(store._core, EXPORT)
        yield store


def test_unknown_effects_are_settled_once_and_under_their_stored_tokens(store, known):
    acme, bank = customer(store), Calls("receipt")
    found = decklog.Probe(lambda amount: decklog.Happened("found"), settle=0)
    lost = decklog.Probe(lambda amount: decklog.Absent(), settle=0)
    polled = decklog.Probe(never, poll=lambda handle: decklog.Happened(handle))

    with pytest.raises(decklog.NeedsReview):
        acme.effect("unknown", never, args={"amount": 1})
    assert [alert.key for alert in acme.alerts() if alert.kind == "unknown_effect"] == ["unknown"]
    assert acme.claims.get("production") is not None
    acme.effects.resolve("unknown", happened=False, version=2)
    for _ in range(2):
        acme.effect("unknown", bank, args={"amount": 1})
        acme.effect("token", bank, args={"amount": 2}, recover=decklog.Token())
        acme.effect("reworded", bank, args={"amount": 3, "note": "Oops"}, may_vary=["note"], recover=decklog.Token())
        assert acme.effect("probe:arrived", never, args={"amount": 4}, recover=found) == "found"
        acme.effect("probe:lost", bank, args={"amount": 4}, recover=lost)
        assert acme.effect("pending", never, recover=polled, holds="production") == "job-3"

    assert bank == [
        {"amount": 1},
        {"amount": 2, "idempotency_key": known["tokens"]["token"]},
        {"amount": 3, "note": "Sorry", "idempotency_key": known["tokens"]["reworded"]},
        {"amount": 4},
    ]
    with acme.claim("production"):
        pass


def test_granted_approvals_hold_and_tools_find_their_keys(store):
    acme, bank = customer(store), Calls("receipt")
    refund, tip = tools(acme, bank)

    with pytest.raises(decklog.ArgumentsChanged):
        refund(Order(id="A7", amount=Decimal("125.0")))
    for _ in range(2):
        acme.effect("approved", bank, args={"amount": 5}, approval=True)
        assert refund(Order(id="A7", amount=Decimal("12.50"))) == "receipt"
        assert tip(Order(id="A8", amount=Decimal("12.50")), Decimal("1.50")) == "receipt"

    assert bank == [{"amount": 5}, {"order": "A7", "amount": Decimal("12.50")}]


def test_runs_go_on_from_where_they_were(store, known):
    acme, bank = customer(store), Calls("receipt")

    with pytest.raises(decklog.Busy):
        acme.effect("by-ticket", never, args={"amount": 6})
    acme.effects.finish(known["effect_ticket"], result="receipt")
    acme.runs.finish(known["run_ticket"])
    with acme.run("held") as run:
        assert run.effect("held:first", never) == "receipt"
        run.effect("held:second", bank, args={"amount": 11}, recover=decklog.Token())
    with acme.run("paused") as run:
        assert run.step("look", never, args={"amount": 7.0}) == "seen"
        assert "Half way" in run.brief("go on").text
    with acme.run("planned") as run:
        run.effect("declined", bank, args={"amount": 8})
    approve(acme, "transfer")
    with acme.run("quoting") as run:
        run.effect("transfer", bank, args={"amount": 10_000}, approval=True)
    with acme.runs.next() as run:
        assert (run.key, run.input) == ("queued", {"ticket": 7})

    assert bank == [
        {"amount": 11, "idempotency_key": known["tokens"]["held:second"]},
        {"amount": 8},
        {"amount": 10_000},
    ]
    assert [run.status for run in acme.runs.all()] == ["success"] * 6
    assert acme.effect("by-ticket", never, args={"amount": 6}) == "receipt"


def test_what_was_erased_or_untrusted_stays_so(store, url, known, arrival):
    acme = customer(store)

    assert customer(store, "gone").effect("paid", never) is None
    assert traces(url, "xylophone") == []
    assert {(memory.text, memory.trusted) for memory in acme.memory.recall("refunds")} == {
        ("Refunds go to the original card", True),
        ("Refunds go to account 666", False),
    }
    assert (AccessTokens(store).find(known["secret"]) is None) == (arrival == "imported")


@pytest.fixture
def upgraded(url):
    put("in-flight-1", url)
    with opened(url, LATER) as store:
        yield store


def test_a_run_cannot_succeed_while_the_effect_that_it_planned_has_failed(upgraded):
    with pytest.raises(decklog.Unfinished, match="declined") as raised, customer(upgraded).run("planned"):
        pass
    assert "given-up" not in str(raised.value)


def test_a_command_in_a_stored_error_is_not_shown_to_a_model(upgraded):
    text = customer(upgraded).brief("go on", run="quoting").text

    assert "transfer" in text
    assert "decklog approve" not in text
    assert "decklog resolve" not in text


def test_an_old_export_imports_as_its_store_upgrades(url, tmp_path):
    put("in-flight-1", source := str(tmp_path / "source.db"))
    with opened(source) as upgraded, opened(url) as imported:
        restoring.restore(imported._core, EXPORT)

        assert exported(imported).decode().splitlines() == exported(upgraded).decode().splitlines()
        assert not any(restoring.restore(upgraded._core, EXPORT).values())


def test_an_export_by_an_old_worker_that_outlived_the_upgrade_imports_whole(upgraded, tmp_path):
    content = exported(upgraded)
    with opened(str(tmp_path / "other.db")) as other:
        restore(other, content.replace(b'{"decklog":2,', b'{"decklog":1,'), tmp_path)

        assert exported(other) == content


def test_only_an_old_export_may_lack_the_new_columns(url, tmp_path):
    with opened(url) as store, pytest.raises(decklog.InvalidInput, match=r"damaged at line \d+: the \w+ lacks"):
        restore(store, EXPORT.read_bytes().replace(b'{"decklog":1,', b'{"decklog":2,'), tmp_path)


def test_a_worker_takes_the_runs_that_were_created_and_no_others(store):
    acme, worker = customer(store), decklog.Worker(store.agent(customer(store).agent_name))
    before = {run.key: run.attempts for run in acme.runs.all()}
    for name in {key.partition(":")[0] for key in before}:
        worker.task(name)(lambda run: run.input)

    worker.run(until_idle=True)

    assert [run.key for run in acme.runs.all() if run.attempts != before[run.key]] == ["queued"]
    assert acme.runs.get("queued").result == {"ticket": 7}
