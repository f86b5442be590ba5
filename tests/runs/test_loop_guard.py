import pytest

import decklog
from support.workers import Calls, holding_worker


def ask(run, times, name="status", **options):
    return [run.query(name, lambda **args: "down", **options) for _ in range(times)]


def test_fourth_equal_answer_raises_with_the_answer_and_alerts(scope):
    with scope.run("r") as run:
        assert ask(run, 3) == ["down"] * 3
        for _ in range(2):
            with pytest.raises(decklog.Looping) as looping:
                ask(run, 1)
            assert looping.value.answer == "down"
        assert [(alert.kind, alert.key) for alert in scope.alerts()] == [("loop", "r")]
    assert scope.alerts() == []


def test_cycle_of_calls_is_caught(scope):
    look = Calls()
    with pytest.raises(decklog.Looping), scope.run("r") as run:  # noqa: PT012
        for name in "AB" * 10:
            run.query(name, look)
    assert len(look) == 8


def test_progress_starts_the_count_again_and_a_replay_does_not(scope):
    with scope.run("r") as run:
        for progress in (run.effect, run.step, run.query):
            ask(run, 3)
            progress("new", Calls())
        ask(run, 3)
        for replay in (run.effect, run.step, run.query):
            replay("new", Calls())
        with pytest.raises(decklog.Looping):
            ask(run, 1)


def test_polls_new_answers_and_other_arguments_are_no_loop(scope):
    with scope.run("r") as run:
        ask(run, 6, poll=True)
        for number in range(6):
            ask(run, 1, args={"page": number})
            assert run.query("count", Calls(number)) == number
        assert scope.alerts() == []


def test_count_survives_a_kill(scope, url, children):
    code = """
        with scope.run("r") as run:
            for _ in range(3):
                run.query("status", lambda: "down")
            hold()
    """
    holding_worker(children, url, code).kill()
    with scope.run("other") as run:
        ask(run, 3)
    with pytest.raises(decklog.Looping), scope.run("r") as run:
        ask(run, 1)
