"""Two workers and one schedule, with each race staged at the moment that decides it."""

import threading
import time

import pytest

import decklog
from decklog._runs import due, transitions
from support.desks import HOUR, drain, elsewhere, in_the_middle_of
from support.workers import race


def pair(desk, task, **options):
    workers = [decklog.Worker(desk, concurrency=1) for _ in range(2)]
    for worker in workers:
        worker.task("sync", cron="0 * * * *", **options)(task)
        drain(worker)
    return workers


def ticks(desk):
    return [event.detail["tick"] for event in desk.events() if event.kind == "schedule.ticked"]


def test_of_two_workers_that_have_both_seen_a_tick_due_only_one_makes_it(desk, clock):
    def subjects():
        both_have_seen_it.wait(60)
        return ["acme"]

    both_have_seen_it, entered = threading.Barrier(2), []
    workers = pair(desk, lambda run: entered.append(run.input), subjects=subjects)
    clock.advance(HOUR)

    race(2, lambda number: drain(workers[number]))

    assert (len(entered), ticks(desk)) == (1, entered)


def test_a_worker_that_was_slow_to_list_subjects_does_not_set_the_schedule_back(desk, clock):
    def subjects():
        if not overtaken.is_set():
            overtaken.set()
            clock.advance(HOUR)
            elsewhere(lambda: drain(quick))
        return ["acme"]

    overtaken, entered = threading.Event(), []
    slow, quick = pair(desk, lambda run: entered.append(run.input), subjects=subjects)
    clock.advance(HOUR)
    drain(slow)

    assert (len(entered), ticks(desk)) == (1, entered)


@pytest.fixture
def two_due_ticks(desk, clock):
    """Gives two workers, for which two ticks are due at once. Each run then calls `work` with its place, 0 or 1."""

    def prepare(work):
        workers = pair(desk, lambda run: work(run.wait_for("go")))
        for _ in range(2):
            clock.advance(HOUR)
            drain(workers[0])
        for place, run in enumerate(desk.runs.all()):
            desk.runs.signal(run.key, "go", place)
        return workers

    return prepare


def test_a_tick_cannot_be_taken_while_another_is_being_taken(two_due_ticks, monkeypatch):
    def work(place):
        log.append(f"begin {place}")
        if place == 0:
            racing.join()
        log.append(f"end {place}")

    log = []
    first, second = two_due_ticks(work)

    racing = in_the_middle_of(monkeypatch, transitions, "start_attempt", lambda: drain(second))
    drain(first)

    assert log == ["begin 0", "end 0", "begin 1", "end 1"]


def test_a_tick_that_is_being_held_back_goes_on_if_the_other_ends_at_that_moment(desk, two_due_ticks, monkeypatch):
    def work(place):
        if place == 0:
            racing.start()
            assert is_held_back.wait(60)

    def look_and_linger(tx, run):
        if (other := look(tx, run)) is not None:
            is_held_back.set()
            time.sleep(0.25)  # The other tick's attempt now ends, or waits to.
        return other

    first, second = two_due_ticks(work)
    look, is_held_back, racing = due.other_tick_held, threading.Event(), threading.Thread(target=drain, args=[second])
    monkeypatch.setattr(due, "other_tick_held", look_and_linger)

    drain(first)
    racing.join()
    drain(first)

    assert [run.status for run in desk.runs.all()] == ["success", "success"]
