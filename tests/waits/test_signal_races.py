"""Races of a signal with its deadline and with another signal, and of a sleep with the attempt that began it."""

import contextlib

import pytest

import decklog
from decklog._trail import events
from decklog._waits import timers
from support.desks import HOUR, drain, in_the_middle_of, standing


@pytest.fixture
def branches(desk, worker):
    """What each attempt at the run `job:1` has got. It waits for `paid` for an hour, and then for `end`."""
    got = []

    @worker.task("job")
    def job(run):
        try:
            got.append(run.wait_for("paid", timeout=HOUR))
        except decklog.TimedOut:
            got.append("timed out")
        run.wait_for("end")

    desk.runs.create("job:1")
    drain(worker)
    return got


def resume(desk, worker):
    drain(worker)
    desk.runs.signal("job:1", "end")
    drain(worker)


def test_a_signal_that_is_being_stored_at_its_deadline_counts(desk, worker, clock, branches, monkeypatch):
    clock.advance(HOUR)

    racing = in_the_middle_of(monkeypatch, timers, "store_signal", lambda: drain(worker))
    desk.runs.signal("job:1", "paid", "just in time")
    racing.join()
    resume(desk, worker)

    assert branches == ["just in time"] * 2


def test_a_signal_that_comes_while_the_time_out_is_being_stored_never_counts(
    desk, worker, clock, branches, monkeypatch
):
    clock.advance(HOUR)

    racing = in_the_middle_of(monkeypatch, timers, "_end", lambda: desk.runs.signal("job:1", "paid", "too late"))
    drain(worker)
    racing.join()
    resume(desk, worker)

    assert branches == ["timed out"] * 2


def test_of_two_signals_of_one_name_that_race_only_the_first_is_kept(desk, worker, branches, monkeypatch):
    kept = {}

    def send(value):
        kept[value] = desk.runs.signal("job:1", "paid", value)

    racing = in_the_middle_of(monkeypatch, events, "record", lambda: send("second"))
    send("first")
    racing.join()
    resume(desk, worker)

    assert (kept, branches) == ({"first": True, "second": False}, ["first"] * 2)


def test_a_sleep_that_is_over_before_its_attempt_has_ended_wakes_the_run(desk, worker, clock):
    @worker.task("job", max_attempts=1)
    def job(run):
        with contextlib.suppress(decklog.Waiting):
            run.sleep("nap", 1)
        clock.advance(2)

    desk.runs.create("job:1")
    drain(worker)

    assert standing(desk, "job:1") == ("success", 2)
