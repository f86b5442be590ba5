import contextlib

import pytest

import decklog
from support.workers import Calls, approve, ask_approval, holding_worker, start_worker


def drain(scope, work=lambda run: None, **options):
    """The keys that a worker takes before it finds nothing. It stops at twenty, so that a spin is no hang."""
    taken = []
    with contextlib.suppress(decklog.NotFound):
        while len(taken) < 20:
            with contextlib.suppress(RuntimeError), scope.runs.next(**options) as run:
                taken.append(run.key)
                work(run)
    return taken


def poison(run):
    raise RuntimeError("poison")


def test_next_takes_the_oldest_run_that_can_be_entered(scope):
    for key in ("job:z", "job:held", "mail:1", "job:cancelled", "job:a"):
        scope.runs.create(key)
    scope.runs.cancel("job:cancelled")
    with pytest.raises(TimeoutError), scope.run("job:review") as run:
        run.effect("pay", Calls(TimeoutError()))
    with scope.run("job:held"):
        assert drain(scope, prefix="job:") == ["job:z", "job:a"]


def test_next_looks_past_many_runs_that_it_cannot_take(scope):
    for number in range(40):
        scope.runs.begin(f"held:{number}")
    scope.runs.create("last")
    assert drain(scope) == ["last"]


def test_fleet_does_each_task_once(store, url, children):
    scope = store.agent("agent")
    for number in range(24):
        scope.runs.create(f"task:{number}", input=number)
    code = """
        hold("ready")
        try:
            while True:
                with scope.runs.next() as run:
                    print(run.input)
        except decklog.NotFound:
            pass
    """
    fleet = [start_worker(children, url, code) for _ in range(3)]
    assert [worker.read_line() for worker in fleet] == ["ready"] * 3
    for worker in fleet:
        worker.send_line()
    assert sorted(int(number) for worker in fleet for number in worker.output().split()) == list(range(24))
    assert {(run.status, run.attempts) for run in scope.runs.all()} == {("success", 1)}


def test_poisoned_task_is_given_up_with_an_alert_until_it_is_reopened(scope):
    scope.runs.create("bad")
    assert drain(scope, poison) == ["bad"] * 3
    assert [(alert.kind, alert.key) for alert in scope.alerts()] == [("gave_up", "bad")]
    assert scope.runs.get("bad").error == "RuntimeError: poison"
    scope.runs.reopen("bad")
    assert (scope.alerts(), drain(scope)) == ([], ["bad"])


def test_run_taken_with_more_attempts_is_no_longer_given_up(scope):
    scope.runs.create("bad")
    drain(scope, poison, max_attempts=1)
    with scope.runs.next(max_attempts=5):
        assert scope.alerts() == []


def test_task_that_kills_its_worker_is_given_up_too(scope, url, children):
    scope.runs.create("fatal")
    code = """
        with scope.runs.next(max_attempts=2):
            hold()
    """
    for _ in range(2):
        holding_worker(children, url, code).kill()
    assert drain(scope, max_attempts=2) == []
    assert [alert.kind for alert in scope.alerts()] == ["gave_up"]


def test_task_that_keeps_failing_before_its_approved_effect_is_given_up(scope, clock):
    with scope.run("bad") as run:
        ask_approval(run, "pay")
    approve(scope, "pay")
    clock.advance(1)
    assert drain(scope, poison, retry_after=0) == ["bad"] * 3
    assert [alert.kind for alert in scope.alerts()] == ["gave_up"]


def test_failed_run_rests_for_retry_after(scope, clock):
    scope.runs.create("flaky")
    assert drain(scope, poison, retry_after=10) == ["flaky"]
    clock.advance(9)
    assert drain(scope, retry_after=10) == []
    clock.advance(1)
    assert drain(scope, retry_after=10) == ["flaky"]


@pytest.mark.parametrize("retry_after", [None, 0])
def test_failed_run_that_needs_no_rest_is_taken_after_the_clock_has_stepped_back(scope, clock, retry_after):
    with pytest.raises(RuntimeError), scope.run("flaky") as run:
        poison(run)
    clock.now -= 3600
    assert drain(scope, retry_after=retry_after) == ["flaky"]


def test_paused_run_rests_and_uses_up_no_attempts(scope, clock):
    scope.runs.create("slow")
    for _ in range(5):
        assert drain(scope, lambda run: run.pause()) == ["slow"]
        clock.advance(60)


def test_run_that_awaits_approval_is_taken_only_once_that_is_decided(scope, clock):
    for key in ("yes", "no"):
        scope.runs.create(key)
    assert drain(scope, lambda run: ask_approval(run, run.key)) == ["yes", "no"]
    clock.advance(86_400)
    assert drain(scope) == []
    approve(scope, "yes")
    scope.effects.deny("no")
    assert drain(scope, lambda run: run.key == "yes" and run.effect("yes", Calls())) == ["yes", "no"]


def test_operation_under_way_is_looked_at_again_though_an_approval_is_open(scope, clock):
    with scope.run("r") as run:
        run.effect("deploy", Calls(decklog.Pending("job")))
        ask_approval(run, "announce")
    assert drain(scope) == []
    clock.advance(60)
    assert drain(scope) == ["r"]
