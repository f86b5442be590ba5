import contextlib
from datetime import UTC, datetime, timedelta

import pytest

import decklog
from decklog import testing
from decklog._audit.auditor import audit
from support.desks import DAY, HOUR, alerts, approve, drain, raises, standing


def test_a_sleep_is_fixed_by_its_first_call_and_the_run_is_entered_only_at_its_end(desk, worker, clock):
    began = clock.now

    @worker.task("job", max_attempts=1)
    def job(run):
        run.sleep("follow-up", timedelta(days=10 * run.attempt))
        return clock.now - began

    desk.runs.create("job:1")
    testing.work_for(worker, 9 * DAY)
    run, end = desk.runs.get("job:1"), datetime.fromtimestamp(began + 10 * DAY, UTC)
    assert (run.status, run.holder, run.error, run.due_at) == ("waiting", None, None, end)
    assert run.waits == (decklog.Wait("sleep", "follow-up", end),)
    assert audit(desk._core, [desk._address]) == []

    testing.work_for(worker, 2 * DAY)
    assert (standing(desk, "job:1"), desk.runs.get("job:1").result) == (("success", 2), 10 * DAY)


def test_a_sleep_that_is_over_and_that_no_worker_takes_is_reported(desk, worker, clock):
    worker.task("job")(lambda run: run.sleep("s", 10 * DAY))
    desk.runs.create("job:1")
    drain(worker)

    clock.advance(12 * DAY)
    assert audit(desk._core, [desk._address]) == []
    clock.advance(DAY)
    assert [found.kind for found in audit(desk._core, [desk._address])] == ["overdue_run"]


def test_a_sleep_that_has_ended_stays_ended_when_the_clock_steps_back(desk, clock):
    with desk.run("job") as run:
        run.sleep("until now", until=datetime.fromtimestamp(clock.now, UTC).isoformat())
        clock.now -= HOUR
        run.sleep("until now", DAY)
    assert desk.runs.get("job").status == "success"


def test_a_signal_wakes_the_run_and_the_first_of_a_name_wins(desk, worker):
    worker.task("job")(lambda run: [run.wait_for("early"), run.wait_for("paid", timeout=DAY)])
    desk.runs.create("job:1")
    assert desk.runs.signal("job:1", "early") is True
    drain(worker)
    desk.runs.signal("job:1", "something else", 0)
    drain(worker)
    assert standing(desk, "job:1") == ("waiting", 1)

    assert [desk.runs.signal("job:1", "paid", {"cents": cents}) for cents in (1, 2)] == [True, False]
    drain(worker)

    assert desk.runs.get("job:1").result == [None, {"cents": 1}]
    before = desk.events()
    assert desk.runs.signal("job:1", "too late") is False
    assert desk.events() == before


@pytest.mark.parametrize(("sent_after", "expected"), [(HOUR, "in time"), (HOUR + 1, "timed out")])
def test_a_signal_counts_if_it_was_stored_by_the_deadline_however_late_the_worker_is(
    desk, worker, clock, sent_after, expected
):
    @worker.task("job")
    def job(run):
        try:
            return run.wait_for("paid", timeout=HOUR)
        except decklog.TimedOut:
            return "timed out"

    desk.runs.create("job:1")
    drain(worker)
    clock.advance(sent_after)
    desk.runs.signal("job:1", "paid", "in time")
    clock.advance(DAY)
    drain(worker)

    assert desk.runs.get("job:1").result == expected


def test_a_time_out_repeats_on_every_resume_even_if_the_signal_comes_in_the_same_instant(desk, worker):
    branches = []

    @worker.task("job")
    def job(run):
        try:
            branches.append(run.wait_for("paid", timeout=HOUR))
        except decklog.TimedOut:
            branches.append("timed out")
        run.wait_for("end")

    desk.runs.create("job:1")
    testing.work_for(worker, HOUR)
    desk.runs.signal("job:1", "paid", "late")
    desk.runs.signal("job:1", "end")
    drain(worker)

    assert branches == ["timed out", "timed out"]


@pytest.mark.parametrize("signal_comes", ["before reopening", "after reopening"])
def test_reopening_restarts_a_wait_that_timed_out(desk, worker, signal_comes):
    worker.task("job")(lambda run: run.wait_for("paid", timeout=HOUR))
    desk.runs.create("job:1")
    testing.work_for(worker, DAY)
    if signal_comes == "before reopening":
        desk.runs.signal("job:1", "paid", "at last")
        drain(worker)
    assert alerts(desk) == [("gave_up", "job:1")]

    desk.runs.reopen("job:1")
    testing.work_for(worker, HOUR - 1)
    desk.runs.signal("job:1", "paid", "at last")
    drain(worker)

    assert desk.runs.get("job:1").result == "at last"


@pytest.mark.parametrize("then", ["returns", "raises something else"])
def test_after_a_swallowed_wait_no_new_effect_starts_and_the_run_still_waits(desk, worker, then):
    seen = []

    @worker.task("job", max_attempts=1)
    def job(run):
        run.effect("order", lambda: "ordered")
        with contextlib.suppress(decklog.Waiting):
            run.wait_for("paid")
        seen.append(run.effect("order", raises(AssertionError)))
        for options in ({}, {"approval": True}):
            with pytest.raises(decklog.Waiting, match="waits for signal 'paid'"):
                run.scope.effect("ship", raises(AssertionError), **options)
        seen.append("refused")
        if then != "returns":
            raise RuntimeError("a framework's own error")

    desk.runs.create("job:1")
    testing.work_for(worker, DAY)

    assert (standing(desk, "job:1"), seen) == (("waiting", 1), ["ordered", "refused"])
    assert (desk.effects.get("ship"), alerts(desk)) == (None, [])


def test_the_first_wait_that_is_met_wakes_the_run_and_only_the_last_attempts_count(desk, worker):
    @worker.task("job")
    def job(run):
        if run.attempt == 1:
            with contextlib.suppress(decklog.ApprovalPending):
                run.effect("pay", dict, approval=True)
            for name in ("a", "b"):
                with contextlib.suppress(decklog.Waiting):
                    run.wait_for(name)
            run.sleep("short", HOUR)
        run.wait_for("c")

    desk.runs.create("job:1")
    drain(worker)
    assert [wait.name for wait in desk.runs.get("job:1").waits] == ["a", "b", "short", "pay"]
    desk.runs.signal("job:1", "b")
    drain(worker)
    assert standing(desk, "job:1") == ("waiting", 2)

    desk.runs.signal("job:1", "a")
    desk.effects.deny("pay")
    testing.work_for(worker, DAY)

    assert standing(desk, "job:1") == ("waiting", 2)


def test_an_approval_with_a_deadline_is_an_approval_and_a_sleep(desk, worker):
    @worker.task("job")
    def job(run):
        try:
            return run.effect(f"pay:{run.key}", lambda: "paid", approval=True)
        except decklog.ApprovalPending:
            run.sleep("patience", DAY)
            run.drop(f"pay:{run.key}", "Nobody answered")
            return "dropped"

    for key in ("job:answered", "job:ignored"):
        desk.runs.create(key)
    testing.work_for(worker, HOUR)
    approve(desk, "pay:job:answered")
    testing.work_for(worker, DAY)

    assert [(run.result, run.attempts) for run in desk.runs.all()] == [("paid", 2), ("dropped", 2)]
    assert alerts(desk) == []


def test_a_cancelled_run_is_never_woken(desk, worker):
    worker.task("job")(lambda run: run.wait_for("paid", timeout=HOUR))
    desk.runs.create("job:1")
    drain(worker)

    run = desk.runs.cancel("job:1")
    assert (run.waits, run.due_at, desk.runs.signal("job:1", "paid")) == ((), None, False)
    testing.work_for(worker, DAY)

    assert standing(desk, "job:1") == ("cancelled", 1)


@pytest.mark.parametrize("made_by", ["create", "a block"])
def test_the_queue_honours_waits(desk, clock, made_by):
    def work(block):
        with contextlib.suppress(decklog.Waiting), block as run:
            run.sleep("first", HOUR)
            run.result = run.wait_for("go")

    def is_passed_over():
        try:
            work(desk.runs.next(retry_after=0))
        except decklog.NotFound:
            return True
        return False

    if made_by == "create":
        desk.runs.create("job")
    work(desk.run("job"))
    clock.advance(HOUR - 1)
    assert is_passed_over()
    clock.advance(1)
    assert not is_passed_over()
    clock.advance(DAY)
    assert is_passed_over()
    desk.runs.signal("job", "go", 7)
    assert not is_passed_over()
    assert (desk.runs.get("job").result, desk.runs.get("job").errors) == (7, ())


def test_bad_waits_and_signals_store_nothing(desk):
    with pytest.raises(decklog.NotFound, match="no run 'nobody'"):
        desk.runs.signal("nobody", "paid")
    with pytest.raises(decklog.InvalidInput, match="no time zone"):
        desk.runs.create("job", not_before="2027-01-01 09:00")
    assert desk.events() == []

    with desk.run("job") as run:
        for call, words in [
            (lambda: run.sleep("s"), "either a duration or `until`"),
            (lambda: run.sleep("s", 1, until=datetime.now(UTC)), "either a duration or `until`"),
            (lambda: run.sleep("s", until=datetime(2027, 1, 1)), "no time zone"),
            (lambda: run.sleep("s", until="2027-01-01"), "no time zone"),
            (lambda: run.sleep("s", -1), "zero or more"),
            (lambda: run.sleep(60), "must be a string"),
            (lambda: run.wait_for("s", timeout="1h"), "seconds or a timedelta"),
            (lambda: desk.runs.signal("job", "s", object()), "JSON"),
        ]:
            with pytest.raises(decklog.InvalidInput, match=words):
                call()
    assert [event.kind for event in desk.events() if event.kind.startswith(("wait", "signal"))] == []
