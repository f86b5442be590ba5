"""A short run of the chaos harness on each database, and proof that its checker can fail."""

from dataclasses import replace

import pytest

import decklog
from chaos import checker, faults, harness, jobs, service
from chaos.service import Act
from chaos.worker import Life, Worker
from support import wait_until

FAULTS = 120


def assert_sound(report):
    assert report.violations == []
    assert report.hits.total() >= FAULTS
    assert {"SIGKILL", "SIGSTOP past the lease"} <= set(report.hits)
    assert set(service.MISHAPS) & set(report.hits)


def test_nothing_is_done_twice_or_lost_under_faults_on_sqlite(sqlite_url):
    assert_sound(harness.run(sqlite_url, FAULTS, seed=1))


def test_nothing_is_done_twice_or_lost_under_faults_on_postgres(own_postgres_server):
    # This server does not sync, which a crash of its processes cannot show: the system still has what they wrote.
    outside = faults.of_server(own_postgres_server, FAULTS)

    report = harness.run(own_postgres_server.url, FAULTS, seed=1, outside=outside)

    assert_sound(report)
    assert {fault.name for fault in outside} <= set(report.hits)


@pytest.fixture
def history(sqlite_url):
    """The ledger and the store's account of six jobs done in peace, which the checker accepts."""
    with decklog.open(sqlite_url, embedder=None) as store, service.Service(print) as outside:
        scope = store.agent("calm")
        worker = Worker(store, Life(sqlite_url, "calm", outside.address, list(range(6))), lambda **told: None)

        def is_through():
            worker.work()
            for effect in scope.effects.all(status="awaiting_approval"):
                scope.effects.approve(effect.key, version=effect.version)
            return len(scope.runs.all(status="success")) == 6

        wait_until(is_through)
        account = checker.read_account(scope, 6)
    assert checker.violations(outside.ledger, account) == []
    return outside.ledger, account


def with_status(account, key, status):
    return replace(account, effects={**account.effects, key: replace(account.effects[key], status=status)})


def test_the_checker_rejects_a_doctored_ledger(history):
    ledger, account = history
    without = [act for act in ledger if act.key != "probe:1"]

    assert checker.violations([*ledger, Act("probe:1", 99)], account) == ["probe:1 was acted on 2 times"]
    assert checker.violations(without, account) == ["probe:1 is done, but is not in the ledger"]
    assert checker.violations([*without, Act("probe:1", 99)], account) == [
        "probe:1 has a result that is not its receipt"
    ]
    assert checker.violations([*ledger, Act("plain:9", 99)], account) == [
        "plain:9 is in the ledger, but is not recorded"
    ]


def test_the_checker_rejects_work_that_is_left_or_hidden(history):
    ledger, account = history

    assert checker.violations(ledger, with_status(account, "token:1", "unknown")) == ["token:1 was left unknown"]
    assert "plain:0 is in the ledger, but is failed" in checker.violations(
        ledger, with_status(account, "plain:0", "failed")
    )
    assert checker.violations(ledger, with_status(account, "plain:0", "unknown")) == [
        "job:0 ended as success, not failed_with_side_effects"
    ]


def test_the_checker_rejects_a_start_that_was_not_allowed(history):
    ledger, account = history

    def judged(trail):
        return checker.violations(ledger, replace(account, trail=trail))

    def without(kind, key):
        return [event for event in account.trail if (event.kind, event.key) != (kind, key)]

    cancel = replace(account.trail[0], kind="run.cancelled", key="job:1")
    assert "token:1 started after its run was cancelled" in judged([cancel, *account.trail])
    assert judged(without("effect.approved", "approved:1")) == ["approved:1 started with no approval"]
    assert judged(without("effect.done", "held:2")) == [f"held:5 started while held:2 held {jobs.hold_of('held:2')}"]
