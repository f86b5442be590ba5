"""How a worker rests, retries and gives up."""

import asyncio
import contextlib
import sys
import threading
from itertools import pairwise

import pytest

import decklog
from decklog import testing
from support import wait_until
from support.desks import DAY, HOUR, AccountClosed, alerts, approve, drain, raises, resolve, standing


def test_rests_double_up_to_the_longest_and_then_the_run_is_given_up(desk, worker, clock):
    times = []

    @worker.task("job", max_attempts=6, backoff=(10, 60))
    def job(run):
        times.append(clock.now)
        raise ConnectionError("the bank is down")

    desk.runs.create("job:1")
    testing.work_for(worker, DAY)

    rests = [later - earlier for earlier, later in pairwise(times)]
    assert len(rests) == 5
    assert all(least <= rest <= 1.11 * least for rest, least in zip(rests, [10, 20, 40, 60, 60], strict=True))
    assert alerts(desk) == [("gave_up", "job:1")]
    assert "the bank is down" in desk.alerts()[0].message

    desk.runs.reopen("job:1")
    drain(worker)
    assert (standing(desk, "job:1"), alerts(desk)) == (("failed", 7), [])


@pytest.mark.parametrize("progress", ["step", "effect", "wait"])
def test_failures_count_from_the_last_progress(desk, worker, progress):
    @worker.task("job", max_attempts=3)
    def job(run):
        name = str(run.attempt // 2)
        if progress == "wait":
            run.sleep(name, 0)
        else:
            getattr(run, progress)(name, dict)
        if run.attempt < 12:
            raise ConnectionError

    desk.runs.create("job:1")
    testing.work_for(worker, DAY)

    assert standing(desk, "job:1") == ("success", 12)


def test_a_step_that_is_saved_again_with_other_arguments_is_no_progress(desk, worker):
    @worker.task("job", max_attempts=3)
    def job(run):
        run.step("fetch", dict, args={"attempt": run.attempt})
        raise ConnectionError

    desk.runs.create("job:1")
    testing.work_for(worker, DAY)

    assert standing(desk, "job:1") == ("failed", 3)


@pytest.mark.parametrize("error", [decklog.Busy, decklog.StoreUnavailable])
def test_busy_and_an_outage_count_as_no_failure_and_are_tried_less_and_less_often(desk, worker, error):
    worker.task("job", max_attempts=1)(raises(error))
    desk.runs.create("job:1")

    testing.work_for(worker, HOUR)

    status, attempts = standing(desk, "job:1")
    assert (status, alerts(desk), desk.runs.get("job:1").errors) == ("waiting", [], ())
    assert 10 < attempts < 50


def test_an_uncaught_rejection_denial_or_time_out_gives_up_at_once(desk, worker):
    worker.task("rejected")(lambda run: run.effect("a", raises(AccountClosed), final_errors=[AccountClosed]))
    worker.task("denied")(lambda run: run.effect("b", dict, approval=True))
    worker.task("late")(lambda run: run.wait_for("never", timeout=HOUR))
    for key in ("rejected", "denied", "late"):
        desk.runs.create(key)
    drain(worker)
    desk.effects.deny("b")

    testing.work_for(worker, DAY)

    assert [standing(desk, key) for key in ("rejected", "denied", "late")] == [
        ("failed", 1),
        ("failed", 2),
        ("failed", 2),
    ]
    assert sorted(alerts(desk)) == [("gave_up", "denied"), ("gave_up", "late"), ("gave_up", "rejected")]
    with pytest.raises(decklog.NotFound), desk.runs.next():
        pass


@pytest.mark.parametrize("then", ["returns", "sleeps", "asks for approval"])
def test_a_swallowed_failure_of_an_effect_fails_the_run_whatever_it_waits_for(desk, worker, then):
    @worker.task("job", max_attempts=2)
    def job(run):
        with contextlib.suppress(ConnectionError):
            run.effect("pay", raises(ConnectionError), safe_errors=[ConnectionError])
        if then == "sleeps":
            run.sleep("later", 30 * DAY)
        if then == "asks for approval":
            run.effect("mail", dict, approval=True)

    desk.runs.create("job:1")
    testing.work_for(worker, HOUR)

    assert standing(desk, "job:1") == ("failed", 2)
    assert "'pay' (failed)" in desk.runs.get("job:1").error
    assert ("gave_up", "job:1") in alerts(desk)


def test_a_dropped_or_rejected_effect_is_no_obstacle(desk, worker):
    @worker.task("job")
    def job(run):
        run.plan({"pay": None})
        with contextlib.suppress(decklog.Rejected):
            run.effect("pay", raises(AccountClosed), final_errors=[AccountClosed])
        run.sleep("a while", 1)
        try:
            run.effect("mail", raises(ConnectionError), safe_errors=[ConnectionError])
        except ConnectionError:
            run.drop("mail", "It is only a courtesy")

    desk.runs.create("job:1")
    testing.work_for(worker, HOUR)

    assert standing(desk, "job:1") == ("success", 2)


@pytest.mark.parametrize(("sleeps", "expected"), [(False, ("failed", 3)), (True, ("waiting", 2))])
def test_an_approval_left_unused_is_a_failure_unless_the_run_waits_for_something_else(desk, worker, sleeps, expected):
    @worker.task("job", max_attempts=2)
    def job(run):
        if run.attempt == 1:
            run.effect("pay", dict, approval=True)
        if sleeps:
            run.sleep("later", 30 * DAY)

    desk.runs.create("job:1")
    drain(worker)
    approve(desk, "pay")
    testing.work_for(worker, HOUR)

    assert standing(desk, "job:1") == expected


@pytest.mark.parametrize("happened", [True, False])
def test_a_run_with_an_unknown_effect_is_left_alone_until_a_person_has_resolved_it(desk, worker, happened):
    calls = []

    def pay():
        calls.append("sent")
        if len(calls) == 1:
            raise TimeoutError

    worker.task("job")(lambda run: run.effect("pay", pay))
    desk.runs.create("job:1")
    testing.work_for(worker, DAY)
    desk.runs.reopen("job:1")
    testing.work_for(worker, DAY)
    assert standing(desk, "job:1") == ("failed_with_side_effects", 1)
    assert [wait.kind for wait in desk.runs.get("job:1").waits] == ["review"]

    resolve(desk, "pay", happened=happened)
    drain(worker)

    assert (standing(desk, "job:1"), len(calls)) == (("success", 2), 1 if happened else 2)


def test_a_token_that_has_expired_makes_the_run_wait_for_a_person_without_using_up_its_attempts(desk, worker):
    worker.task("job", max_attempts=2, backoff=(120, 120))(
        lambda run: run.effect("pay", raises(TimeoutError), recover=decklog.Token(ttl=60))
    )
    desk.runs.create("job:1")
    testing.work_for(worker, DAY)
    assert (standing(desk, "job:1"), alerts(desk)) == (("failed", 2), [("unknown_effect", "pay")])

    resolve(desk, "pay", happened=True, result="receipt")
    drain(worker)

    assert desk.runs.get("job:1").result == "receipt"


def test_a_probe_that_is_down_is_asked_again(desk, worker, clock):
    back_at = clock.now + 5 * HOUR
    probe = decklog.Probe(lambda: decklog.Happened("found") if clock.now > back_at else 1 / 0, settle=0)
    worker.task("job", max_attempts=2)(lambda run: run.effect("pay", raises(TimeoutError), recover=probe))
    desk.runs.create("job:1")

    testing.work_for(worker, DAY)

    assert (desk.runs.get("job:1").result, alerts(desk)) == ("found", [])


def test_no_error_in_a_task_ends_the_worker(desk, worker):
    class Unspeakable(Exception):
        def __str__(self):
            raise RuntimeError

    async def exits_in_a_task_of_its_own(run):
        async def leave():
            sys.exit(3)

        await asyncio.create_task(leave())

    kinds = [SystemExit, KeyboardInterrupt, StopIteration, GeneratorExit, asyncio.CancelledError, Unspeakable]
    functions = [*map(raises, kinds), lambda run: object(), lambda run: asyncio.sleep(0), exits_in_a_task_of_its_own]
    for number, function in enumerate(functions):
        worker.task(f"bad-{number}")(function)
        desk.runs.create(f"bad-{number}")

    drain(worker)

    assert [run.status for run in desk.runs.all()] == ["failed"] * len(functions)


def test_a_time_out_frees_the_slot_and_fences_the_thread(store):
    desk, release, refusals = store.agent("desk"), threading.Event(), []
    worker = decklog.Worker(desk, concurrency=2)

    @worker.task("slow", timeout=0.5, backoff=(0, 0))
    def slow(run):
        run.effect("pay", lambda: release.wait(60) and "receipt")
        try:
            run.effect("mail", lambda: run.attempt)
        except decklog.LeaseLost as lost:
            refusals.append(lost)

    desk.runs.create("slow:1")
    drain(worker)
    assert desk.effects.get("pay").status == "unknown"
    assert "time-out of 0.5 seconds" in desk.runs.get("slow:1").error

    release.set()
    wait_until(lambda: refusals)
    drain(worker)

    assert (desk.effects.get("pay").result, desk.effects.get("mail").result) == ("receipt", 2)
    assert (standing(desk, "slow:1"), alerts(desk)) == (("success", 2), [])


def test_an_async_task_is_cancelled_at_its_time_out(store):
    desk, cancelled = store.agent("desk"), []
    worker = decklog.Worker(desk, concurrency=1)

    @worker.task("slow", timeout=0.1, max_attempts=3, backoff=(0, 0))
    async def slow(run):
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.append(run.attempt)

    desk.runs.create("slow:1")
    drain(worker)

    assert alerts(desk) == [("gave_up", "slow:1")]
    assert cancelled == [1, 2, 3]


def test_with_as_many_stuck_threads_as_slots_the_worker_exits_with_an_error(store):
    desk, release = store.agent("desk"), threading.Event()
    worker = decklog.Worker(desk, concurrency=2)
    worker.task("hang", timeout=0.1, backoff=(0, 0))(lambda run: release.wait(60))
    desk.runs.create("hang:1")

    with pytest.raises(decklog.Refused, match="2 attempts are still running after their time-out"):
        worker.run()

    release.set()
    assert standing(desk, "hang:1") == ("failed", 2)
