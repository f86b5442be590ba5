"""Real workers that are killed, frozen and asked to stop, and a database that restarts under them."""

import logging
import signal
import subprocess
import threading

import pytest

import decklog
from support import wait_until
from support.desks import alerts, drain, standing
from support.proxy import Proxy

WORKER = """
    import sys, decklog
    desk = decklog.open(sys.argv[1]).agent("desk")
    worker = decklog.Worker(desk, lease=float(sys.argv[3]))

    @worker.task("job", max_attempts=int(sys.argv[4]))
    def job(run):
        run.effect("pay", lambda: "paid")
        print("in", flush=True)
        sys.stdin.buffer.raw.read(1)
        return run.effect("mail", lambda: "first worker")

    worker.run(grace=float(sys.argv[2]))
    print("stopped", "cronsim" in sys.modules, "numpy" in sys.modules)
"""


@pytest.fixture
def desk(store):
    return store.agent("desk")


@pytest.fixture
def start(children, url, desk):
    def start_worker(*, grace=60, lease=30, max_attempts=1):
        desk.runs.create("job:1")
        child = children.python(WORKER, url, grace, lease, max_attempts)
        assert child.read_line() == "in"
        return child

    return start_worker


@pytest.fixture
def successor(worker):
    worker.task("job")(lambda run: [run.effect("pay", lambda: "twice"), run.effect("mail", lambda: "successor")])
    return worker


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_running_attempt_end_and_takes_no_other(start, desk, number):
    child = start()
    child.process.send_signal(number)
    with pytest.raises(subprocess.TimeoutExpired):
        child.process.wait(0.3)
    desk.runs.create("job:2")
    child.send_line()

    assert child.output().split() == ["stopped", "False", "False"]
    assert [standing(desk, key) for key in ("job:1", "job:2")] == [("success", 1), ("pending", 0)]


@pytest.mark.parametrize(("grace", "signals"), [(0.1, [signal.SIGTERM]), (600, [signal.SIGTERM, signal.SIGINT])])
def test_an_attempt_that_outlasts_the_shutdown_is_handed_back_and_counts_as_no_failure(
    start, desk, successor, grace, signals
):
    child = start(grace=grace)
    for number in signals:
        child.process.send_signal(number)
    assert child.process.wait(30) == 0

    drain(successor)

    run = desk.runs.get("job:1")
    assert (run.result, run.errors, alerts(desk)) == (["paid", "successor"], (), [])


def test_the_run_of_a_killed_worker_goes_on_at_once(start, desk, successor):
    start(max_attempts=2).kill()

    drain(successor)

    assert desk.runs.get("job:1").result == ["paid", "successor"]


def test_a_run_that_kills_its_worker_is_given_up_like_any_other(start, desk, successor):
    start(max_attempts=1).kill()

    drain(successor)

    assert (standing(desk, "job:1"), alerts(desk)) == (("failed", 1), [("gave_up", "job:1")])


def test_a_frozen_worker_is_replaced_and_does_nothing_more(postgres_url, children):
    with decklog.open(postgres_url) as store:
        desk = store.agent("desk")
        desk.runs.create("job:1")
        child = children.python(WORKER, postgres_url, 60, 0.5, 5)
        child.read_line()
        child.freeze()
        worker = decklog.Worker(desk)
        worker.task("job")(lambda run: "successor")
        wait_until(lambda: drain(worker) or desk.runs.get("job:1").status == "success")

        child.thaw()
        child.process.terminate()
        child.send_line()
        child.output()

        assert (desk.runs.get("job:1").result, desk.effects.get("mail")) == ("successor", None)


def test_a_worker_raises_the_alerts_of_holders_that_were_not_workers(children, url, desk, successor):
    code = """
        import os, sys, decklog
        acme = decklog.open(sys.argv[1]).agent("desk").subject("acme")
        with acme.run("nightly") as run:
            run.effect("in a run", lambda: acme.effect("in none", lambda: os._exit(0)))
    """
    children.python(code, url).output()
    assert alerts(desk.subject("acme")) == []

    drain(successor)

    assert alerts(desk.subject("acme")) == [("unknown_effect", "in a run"), ("unknown_effect", "in none")]


def test_it_rides_out_a_restart_of_the_database_and_says_so_once(own_postgres_server, caplog):
    with own_postgres_server.schema() as url, decklog.open(url) as store:
        desk, began, go_on = store.agent("desk"), threading.Event(), threading.Event()
        worker = decklog.Worker(desk, lease=1)

        @worker.task("job", max_attempts=1, backoff=(0.1, 0.1))
        def job(run):
            began.set()
            go_on.wait(60)
            return run.effect(run.key, lambda: "paid")

        desk.runs.create("job:1")
        thread = threading.Thread(target=worker.run)
        thread.start()
        try:
            began.wait(60)
            own_postgres_server.stop()
            go_on.set()
            wait_until(lambda: caplog.records)
            threading.Event().wait(6)  # This outlasts the lease, and the time for which a call tries to reconnect.
            own_postgres_server.start()
            desk.runs.create("job:2")
            wait_until(lambda: [run.result for run in desk.runs.all()] == ["paid", "paid"])
        finally:
            worker.stop()
            thread.join(60)

        assert alerts(desk) == []
    warnings = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    assert len(warnings) == 1
    assert "cannot use its store" in warnings[0]


def test_runs_that_a_commit_in_doubt_took_are_worked_on(postgres_server, postgres_url):
    with Proxy(postgres_server) as proxy, decklog.open(proxy.url(postgres_url)) as store:
        desk = store.agent("desk")
        worker = decklog.Worker(desk)
        worker.task("job", max_attempts=1)(lambda run: "done")
        desk.runs.create("job:1")
        proxy.drop("during", b"run.started", b"COMMIT")

        drain(worker)

        assert (standing(desk, "job:1"), proxy.dropped) == (("success", 1), 1)
