"""`examples/refund_desk.py`, judged by the records that the bank, the courier and the mail keep themselves."""

import importlib
import json
import signal
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import decklog
from decklog import testing
from support.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
MONDAY = datetime(2027, 1, 4, tzinfo=UTC).timestamp()  # Nine in Berlin is eight hours later.
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def example(monkeypatch, tmp_path, sqlite_url):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    with testing.store() as unused, monkeypatch.context() as patch:
        patch.setattr(decklog, "open", lambda: unused)  # For the worker that the module makes as it is imported.
        module = importlib.import_module("refund_desk")
    yield module
    del sys.modules["refund_desk"], sys.modules["pretend_services"]


@pytest.fixture
def desk(url, _opened_at_once):
    with decklog.open(url, embedder=None, clock=testing.Clock(MONDAY)) as store:
        yield store.agent("refund-desk")


def paid(example):
    return sorted((each["customer"], each["order"], each["cents"]) for each in example.services.records("bank"))


def couriered(example, action):
    return sorted(each["order"] for each in example.services.records("courier") if each["action"] == action)


def mailed(example):
    return sorted(each["text"] for each in example.services.records("mail"))


def test_a_week_at_the_desk_pays_each_refund_once_and_leaves_nothing_open(example, desk):
    acme, globex, initech = map(desk.subject, example.CUSTOMERS)
    small = [("acme", 4711, 12_000), ("globex", 8150, 45_000)]
    worker = example.make_worker(desk)

    testing.work_for(worker, 7 * HOUR)
    assert paid(example) == []

    testing.work_for(worker, 3 * HOUR)  # The small refunds need nobody, and the closed account's pickup is undone.
    assert paid(example) == small
    assert couriered(example, "cancel") == [9001]

    acme.effects.approve("refund:4712", version=acme.effects.get("refund:4712").version)
    globex.effects.deny("refund:8151", version=globex.effects.get("refund:8151").version, reason="Not our fault")
    acme.runs.signal("complaint:4711", "settled")
    globex.runs.signal("complaint:8150", "settled")
    testing.work_for(worker, 21 * HOUR)  # The approved refund does not fit under the limit until a day has passed.
    assert paid(example) == small
    assert [wait.kind for wait in acme.runs.get("complaint:4712").waits] == ["limit"]

    worker = example.make_worker(desk)  # A deploy.
    testing.work_for(worker, 2 * HOUR)
    assert paid(example) == sorted([*small, ("acme", 4712, 80_000)])
    acme.runs.signal("complaint:4712", "settled")

    testing.work_for(worker, 2 * DAY)
    assert not any("reach you" in text for text in mailed(example))

    testing.work_for(worker, 4 * DAY - 9 * HOUR)
    assert paid(example) == sorted([*small, ("acme", 4712, 80_000)])
    assert couriered(example, "book") == [4711, 4712, 8150, 8151, 9001]
    assert couriered(example, "cancel") == [8151, 9001]
    assert mailed(example) == [
        *(f"Did the refund for order {order} reach you?" for order in (4711, 4712, 8150)),
        *(f"We could not refund order {order}. Please call us." for order in (8151, 9001)),
    ]
    assert globex.effects.get("pickup:8151").undone_by == "cancel-pickup:8151"
    for customer in (acme, globex, initech):
        runs = customer.runs.all(limit=None)
        assert {run.status for run in runs} == {"success"}
        assert sum(run.key.startswith("triage:") for run in runs) == 5
        assert list(customer.alerts()) == []


def test_the_desk_outlasts_an_outage_of_the_bank_and_reports_a_refund_that_never_settles(example, desk):
    example.services.COMPLAINTS = {"acme": {4711: 12_000}}
    example.services.FOLDER.mkdir()
    (offline := example.services.FOLDER / "offline").touch()
    worker, acme = example.make_worker(desk), desk.subject("acme")

    testing.work_for(worker, 9 * HOUR)
    assert paid(example) == []
    offline.unlink()
    testing.work_for(worker, 3 * DAY)

    assert paid(example) == [("acme", 4711, 12_000)]
    assert [(alert.kind, alert.key) for alert in acme.alerts()] == [("gave_up", "complaint:4711")]
    assert mailed(example) == []


def test_a_restart_keeps_the_limit_that_an_operator_set(example, desk):
    desk.limits.set("refunds", 7, per=DAY)

    example.make_worker(desk)

    assert desk.limits.get("refunds").amount == 7


def test_an_operator_runs_the_desk_from_the_command_line(example, url, store, children, tmp_path):
    def start(*words):
        env = {"DECKLOG_URL": url, "PYTHONPATH": str(EXAMPLES)}
        return children.start("decklog", *words, env=env, cwd=tmp_path)

    def for_acme(*words):
        return start(*words, "--agent", "refund-desk", "--subject", "acme").output()

    def waits_of(order):
        run = acme.runs.get(f"complaint:{order}")
        return run and [wait.kind for wait in run.waits]

    acme = store.agent("refund-desk").subject("acme")
    for_acme("create", "triage:now")
    start("work", "refund_desk:worker", "--until-idle").output()
    assert paid(example) == [("acme", 4711, 12_000)]
    assert "decklog approve refund:4712 --version 1" in for_acme("status")

    start("schedules", "pause", "triage", "--agent", "refund-desk").output()  # It may be nine in Berlin.
    worker = start("work", "refund_desk:worker")
    for_acme("approve", "refund:4712", "--version", "1")
    for_acme("signal", "complaint:4711", "settled")
    wait_until(lambda: (waits_of(4711), waits_of(4712)) == (["sleep"], ["signal"]))
    worker.process.send_signal(signal.SIGTERM)

    assert worker.wait().returncode == 0
    assert paid(example) == [("acme", 4711, 12_000), ("acme", 4712, 80_000)]
    asked = "effects --agent refund-desk --all-subjects --prefix refund: --status done --since 1h --json"
    listed = json.loads(start(*asked.split()).output())["effects"]
    assert sorted((each["subject"], each["args"]["order"], each["args"]["cents"]) for each in listed) == paid(example)
