import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import decklog
from support import wait_until
from support.workers import Calls, holding_worker, start_worker


def test_of_eight_processes_one_works_and_seven_learn_who(store, url, children):
    code = """
        hold("ready")
        try:
            with scope.run("r"):
                hold("working")
        except decklog.Busy as busy:
            print(busy.holder)
    """
    workers = [start_worker(children, url, code) for _ in range(8)]
    assert [worker.read_line() for worker in workers] == ["ready"] * 8
    for worker in workers:
        worker.send_line()
    said = [worker.read_line() for worker in workers]
    winner = workers[said.index("working")]
    assert sum(f"process {winner.pid} " in line for line in said) == 7

    with decklog.open(url) as latecomer, pytest.raises(decklog.Busy), latecomer.agent("agent").run("r"):
        pass
    winner.send_line()
    winner.output()
    record = store.agent("agent").runs.get("r")
    assert (record.status, record.attempts) == ("success", 1)


def test_dead_holder_is_replaced_at_once_and_its_work_is_kept(scope, url, children):
    code = """
        with scope.run("r", lease=3600) as run:
            run.step("fetch", lambda: run.fence)
            hold()
    """
    holding_worker(children, url, code).kill()
    assert scope.runs.get("r").status == "failed"
    assert scope.runs.all(status="in_progress") == []
    with scope.run("r") as run:
        assert run.step("fetch", Calls()) < run.fence
    assert "run.interrupted" in [event.kind for event in scope.events(run="r")]


def test_holder_killed_in_an_effect_leaves_its_run_for_review(scope, url, children):
    code = """
        with scope.run("r") as run:
            run.effect("pay", hold)
    """
    holding_worker(children, url, code).kill()
    assert scope.runs.get("r").status == "failed_with_side_effects"
    with pytest.raises(decklog.NeedsReview), scope.run("r"):
        pass
    assert [(alert.kind, alert.key) for alert in scope.alerts()] == [("unknown_effect", "pay")]


def test_cancelling_a_dead_holders_run_alerts_about_its_unknown_effect(scope, url, children):
    code = """
        with scope.run("r") as run:
            run.effect("pay", hold)
    """
    holding_worker(children, url, code).kill()
    scope.runs.cancel("r")
    assert [(alert.kind, alert.key) for alert in scope.alerts()] == [("unknown_effect", "pay")]


def test_frozen_holder_is_ousted_after_its_lease_and_can_start_nothing(scope, url, clock, children):
    code = """
        try:
            with scope.run("r", lease=3600) as run:
                hold()
                for call in (run.step, run.query, run.effect):
                    try:
                        call("late", lambda: print("called"))
                    except decklog.LeaseLost:
                        print("refused")
        except decklog.LeaseLost:
            print("lost")
    """
    frozen = holding_worker(children, url, code)
    frozen.freeze()
    with pytest.raises(decklog.Busy), scope.run("r"):
        pass
    clock.advance(7200)
    with scope.run("r"):
        frozen.thaw()
        frozen.send_line()
        assert frozen.output().split() == ["refused", "refused", "refused", "lost"]
        assert scope.runs.get("r").status == "in_progress"
    assert scope.effects.get("late") is None


def test_live_step_of_ten_lease_periods_is_never_taken_over(scope, clock):
    def long_step():
        for _ in range(20):
            clock.advance(0.03)
            wait_until(lambda: scope.runs.get("r").status == "in_progress")
        clock.advance(1)
        wait_until(lambda: scope.runs.get("r").status == "in_progress")
        with pytest.raises(decklog.Busy), scope.run("r"):
            pass

    with scope.run("r", lease=0.06) as run:
        run.step("long", long_step)
    assert (scope.runs.get("r").status, scope.runs.get("r").attempts) == ("success", 1)


def test_operator_frees_a_hung_holder_on_the_record(scope, url, children):
    code = """
        try:
            with scope.run("r") as run:
                run.step("hung", hold)
        except decklog.LeaseLost:
            print("lost")
    """
    hung = holding_worker(children, url, code)
    assert scope.runs.release("r", reason="stuck on a socket").status == "failed"
    last = scope.events(run="r")[-1]
    assert (last.kind, last.actor, last.reason) == ("run.released", "tester", "stuck on a socket")
    with scope.run("r") as run:
        hung.send_line()
        assert hung.output() == "lost"
        assert run.step("hung", Calls("fresh")) == "fresh"


def test_release_makes_an_effect_under_way_unknown_until_it_reports(scope):
    def hang():
        return [scope.runs.release("r").status, scope.effects.get("pay").status]

    with pytest.raises(decklog.LeaseLost), scope.run("r") as run:
        run.effect("pay", hang)
    assert scope.effects.get("pay").result == ["failed_with_side_effects", "unknown"]
    assert (scope.runs.get("r").status, scope.alerts()) == ("failed", [])


def test_waiter_enters_once_the_holder_has_left(scope):
    def enter():
        with scope.run("r", wait=60) as run:
            return run.attempt

    with ThreadPoolExecutor(1) as pool:
        with scope.run("r") as run:
            waiter = pool.submit(enter)
            time.sleep(0.05)
            assert not waiter.done()
            run.pause()
        assert waiter.result() == 2


def test_ticket_holds_a_run_for_ten_minutes_from_its_last_use(scope, clock):
    ticket = scope.runs.begin("r").ticket
    for _ in range(2):
        clock.advance(599)
        assert scope.runs.get("r").status == "in_progress"
        scope.runs.resume(ticket)
    clock.advance(601)
    successor = scope.runs.begin("r")
    for use in (scope.runs.resume, scope.runs.finish, lambda ticket: scope.effects.begin("pay", run=ticket)):
        with pytest.raises(decklog.LeaseLost):
            use(ticket)
    assert scope.runs.finish(successor.ticket, result=1) == scope.runs.finish(successor.ticket, result=2)
    assert scope.runs.get("r").result == 1
    with pytest.raises(decklog.Refused):
        successor.effect("pay", Calls())


def test_ticket_outlives_the_process_that_issued_it(scope, url, children):
    ticket = start_worker(children, url, ' print(scope.runs.begin("r").ticket)').output()
    with pytest.raises(decklog.Busy):
        scope.runs.begin("r")
    assert scope.runs.finish(ticket, error="the model gave up").status == "failed"
