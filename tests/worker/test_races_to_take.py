"""What may happen to a run while a worker is taking it."""

import decklog
from decklog._runs import transitions
from support.desks import drain, in_the_middle_of, standing


def test_a_run_that_one_worker_is_taking_is_not_taken_by_another(desk, worker, monkeypatch):
    other, entered = decklog.Worker(desk), []
    worker.task("job")(lambda run: entered.append("first"))
    other.task("job")(lambda run: entered.append("second"))
    desk.runs.create("job:1")

    racing = in_the_middle_of(monkeypatch, transitions, "start_attempt", lambda: drain(other))
    drain(worker)
    racing.join()

    assert (entered, standing(desk, "job:1")) == (["first"], ("success", 1))


def test_a_run_that_is_cancelled_while_it_is_being_taken_starts_no_effect(desk, worker, monkeypatch):
    calls = []

    @worker.task("job")
    def job(run):
        racing.join()
        run.effect("pay", lambda: calls.append("paid"))

    desk.runs.create("job:1")

    racing = in_the_middle_of(monkeypatch, transitions, "start_attempt", lambda: desk.runs.cancel("job:1"))
    drain(worker)

    assert (calls, standing(desk, "job:1")) == ([], ("cancelled", 1))
