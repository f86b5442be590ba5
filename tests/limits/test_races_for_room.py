"""Races for room under a limit, each staged in the middle of the transaction that decides it."""

import contextlib

import pytest

import decklog
from decklog._limits import ledger
from decklog._runs import transitions
from support.desks import DAY, drain, elsewhere, in_the_middle_of, resolve, standing
from support.store_contents import leave_unknown


@pytest.fixture
def paid(desk):
    desk.limits.set("refunds", 100, per=DAY)
    return []


def pay(scope, key, paid):
    with contextlib.suppress(decklog.OverLimit):
        scope.effect(key, lambda: paid.append(key), spends={"refunds": 60})


@pytest.mark.parametrize("second", ["acme", "globex"])
def test_of_two_spenders_only_one_gets_the_last_room(desk, paid, monkeypatch, second):
    racing = in_the_middle_of(monkeypatch, ledger, "spend", lambda: pay(desk.subject(second), "second", paid))
    pay(desk.subject("acme"), "first", paid)
    racing.join()

    assert (paid, desk.limits.get("refunds").left) == (["first"], 40)


def test_a_newcomer_cannot_take_the_room_that_a_waiter_is_being_given(desk, worker, clock, paid, monkeypatch):
    worker.task("job")(lambda run: pay(run, "waiter", paid))
    pay(desk, "yesterday", paid)
    desk.runs.create("job:1")
    drain(worker)
    clock.advance(DAY)

    racing = in_the_middle_of(monkeypatch, ledger, "spend", lambda: pay(desk, "newcomer", paid))
    drain(worker)
    racing.join()

    assert (paid, standing(desk, "job:1")) == (["yesterday", "waiter"], ("success", 2))


@pytest.mark.parametrize("moment", ["in the task", "before the commit"])
@pytest.mark.parametrize("how", ["given back", "left the window"])
def test_room_that_another_worker_sets_aside_while_the_attempt_is_ending_wakes_the_run(
    desk, clock, paid, monkeypatch, how, moment
):
    leave_unknown(desk, "lost", spends={"refunds": 100})
    worker, other, racing = decklog.Worker(desk, lease=30 * DAY), decklog.Worker(desk), []
    other.task("something else")(repr)

    def free_room():
        if how == "given back":
            resolve(desk, "lost", happened=False)
        else:
            clock.advance(DAY)
        drain(other)

    @worker.task("job", max_attempts=1)
    def job(run):
        pay(run, "waiter", paid)
        if run.attempt == 1 and moment == "in the task":
            elsewhere(free_room)
        elif run.attempt == 1:
            racing.append(in_the_middle_of(monkeypatch, transitions, "_change_status", free_room))

    desk.runs.create("job:1")
    drain(worker)
    for thread in racing:
        thread.join()
    drain(worker)

    assert (paid, standing(desk, "job:1")) == (["waiter"], ("success", 2))
