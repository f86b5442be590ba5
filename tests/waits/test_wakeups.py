"""No wake-up is lost, at whatever moment of an attempt's end it comes."""

import contextlib
import threading
from itertools import pairwise

import pytest

import decklog
from decklog import testing
from decklog._runs import due, endings
from support import wait_until
from support.desks import DAY, HOUR, approve, drain, elsewhere, in_the_middle_of, raises, resolve, standing
from support.store_contents import leave_unknown

WAITS = {
    "signal": (lambda run: run.wait_for("go"), lambda desk: desk.runs.signal("job:1", "go")),
    "approval": (lambda run: run.effect("pay", dict, approval=True), lambda desk: approve(desk, "pay")),
    "denial": (lambda run: run.effect("pay", dict, approval=True), lambda desk: desk.effects.deny("pay")),
    "it happened": (lambda run: run.effect("lost", dict), lambda desk: resolve(desk, "lost", happened=True)),
    "it did not": (lambda run: run.effect("lost", dict), lambda desk: resolve(desk, "lost", happened=False)),
    "room": (lambda run: run.effect("pay", dict, spends={"cap": 1}), lambda desk: desk.limits.set("cap", 2, per=DAY)),
}


@pytest.mark.parametrize("moment", ["in the task", "before the decision", "before the commit", "afterwards"])
@pytest.mark.parametrize("kind", WAITS)
def test_a_wait_that_is_met_while_the_attempt_is_ending_wakes_the_run(desk, worker, monkeypatch, kind, moment):
    wait, meet = WAITS[kind]
    leave_unknown(desk, "lost")
    desk.limits.set("cap", 1, per=DAY)
    desk.effect("use it up", dict, spends={"cap": 1})
    racing = None
    if moment.startswith("before"):
        module, name = (endings, "_waits_of_attempt") if moment == "before the decision" else (due, "park")
        racing = in_the_middle_of(monkeypatch, module, name, lambda: meet(desk))

    @worker.task("job", max_attempts=1)
    def job(run):
        with contextlib.suppress(decklog.DecklogError):  # So only what is stored can tell that it has to wait.
            wait(run)
        if moment == "in the task" and run.attempt == 1:
            elsewhere(lambda: meet(desk))

    desk.runs.create("job:1")
    drain(worker)
    if racing is not None:
        racing.join()
    if moment == "afterwards":
        assert standing(desk, "job:1")[1] == 1
        meet(desk)
    drain(worker)

    assert (standing(desk, "job:1"), desk.runs.get("job:1").errors) == (("success", 2), ())


def test_one_decision_wakes_every_run_that_waits_on_it(desk, worker):
    calls = []
    worker.task("job")(lambda run: run.effect("pay", lambda: calls.append("paid") or "receipt", approval=True))
    for number in range(6):
        desk.runs.create(f"job:{number}")
    testing.work_for(worker, DAY)
    assert {standing(desk, run.key) for run in desk.runs.all()} == {("waiting", 1)}

    approve(desk, "pay")
    drain(worker)

    assert ([run.result for run in desk.runs.all()], calls) == (["receipt"] * 6, ["paid"])


def test_a_run_that_finds_an_effect_busy_is_woken_when_that_is_done(desk, worker):
    release = threading.Event()
    other = threading.Thread(target=lambda: desk.effect("pay", lambda: release.wait(60) and "receipt"))
    other.start()
    wait_until(lambda: desk.effects.get("pay"))

    @worker.task("job", max_attempts=1)
    def job(run):
        with contextlib.suppress(decklog.Busy):
            return run.effect("pay", raises(AssertionError))

    desk.runs.create("job:1")
    drain(worker)
    assert standing(desk, "job:1") == ("waiting", 1)
    release.set()
    other.join()
    drain(worker)

    assert desk.runs.get("job:1").result == "receipt"


def test_a_pending_operation_is_polled_less_often_as_it_goes_on(desk, worker, clock):
    ends_at, polls = clock.now + DAY, []

    def poll(handle):
        polls.append(clock.now)
        return decklog.Happened("deployed") if clock.now >= ends_at else decklog.Pending(handle)

    probe = decklog.Probe(raises(AssertionError), poll=poll)
    worker.task("job", max_attempts=1)(lambda run: run.effect("deploy", lambda: decklog.Pending("op-1"), recover=probe))
    desk.runs.create("job:1")
    testing.work_for(worker, DAY + HOUR)

    gaps = [round(later - earlier) for earlier, later in pairwise(polls)]
    assert (gaps == sorted(gaps), gaps[0], gaps[-1]) == (True, 1, HOUR)
    assert desk.runs.get("job:1").result == "deployed"


def test_an_operation_that_ends_before_the_attempt_does_is_not_missed(desk, worker):
    @worker.task("job")
    def job(run):
        outcome = run.effect("deploy", lambda: decklog.Pending("op-1"))
        if run.attempt == 1:
            elsewhere(lambda: resolve(desk, "deploy", happened=True, result="deployed"))
        return "too soon" if isinstance(outcome, decklog.Pending) else outcome

    desk.runs.create("job:1")
    drain(worker)

    assert desk.runs.get("job:1").result == "deployed"


def test_an_operation_with_no_probe_waits_for_a_person_and_is_not_polled(desk, worker):
    worker.task("job", max_attempts=1)(lambda run: run.effect("deploy", lambda: decklog.Pending("op-1")))
    desk.runs.create("job:1")
    testing.work_for(worker, DAY)
    assert (standing(desk, "job:1"), desk.alerts()[0].kind) == (("waiting", 2), "unwatched_effect")

    resolve(desk, "deploy", happened=True, result="deployed")
    drain(worker)

    assert desk.runs.get("job:1").result == "deployed"
