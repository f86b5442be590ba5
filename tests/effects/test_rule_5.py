"""Every attempt reports. Success is final, and anything else counts only from the current attempt."""

import pytest

import decklog
from support.payments import ARGS, KEY, leave_unknown


@pytest.mark.parametrize(("stop", "error"), [("release", decklog.LeaseLost), ("cancel", decklog.Cancelled)])
def test_rule_5_an_ousted_or_cancelled_attempt_records_its_outcome(scope, bank, stop, error):
    def stopped_meanwhile(order):
        getattr(scope.runs, stop)("monday")
        return bank.pay(order=order)

    with pytest.raises(error), scope.run("monday") as run:
        run.effect(KEY, stopped_meanwhile, args=ARGS)
    assert (scope.effects.get(KEY).status, scope.effects.get(KEY).result) == ("done", {"receipt": 1})
    assert not scope.alerts()


def test_rule_5_a_result_that_is_not_json_is_done_with_none(scope):
    for number, result in enumerate([object(), float("inf"), "\ud800", "x" * 5_000_000]):
        with pytest.raises(decklog.InvalidInput, match="will not be repeated"):
            scope.effect(f"odd:{number}", lambda result=result: result, safe_errors=[ValueError])
        assert scope.effect(f"odd:{number}", lambda: "again") is None


def test_rule_5_a_late_success_counts_and_a_later_failure_cannot_undo_it(scope, bank, frozen_worker):
    worker = frozen_worker(recover="token")

    def overtaken(**args):
        worker.finish("pay")
        raise TimeoutError

    leave_unknown(scope, overtaken, recover=decklog.Token())
    assert (scope.effects.get(KEY).status, scope.effects.get(KEY).result) == ("done", {"receipt": 1})


def test_rule_5_the_first_success_keeps_its_result(scope, frozen_worker):
    worker = frozen_worker(recover="repeat")
    scope.effect(KEY, lambda order: "first", args=ARGS, recover=decklog.Repeat())
    assert worker.finish("pay") == '"first"'
    assert [event.kind for event in scope.events(key=KEY)][-2:] == ["effect.done", "effect.late_outcome"]


@pytest.mark.parametrize("method", ["decline", "time_out"])
def test_rule_5_an_earlier_attempts_failure_leaves_the_current_one_alone(scope, frozen_worker, method):
    worker = frozen_worker(recover="repeat")

    def look(order):
        worker.finish(method)
        return scope.effects.get(KEY).status

    assert scope.effect(KEY, look, args=ARGS, recover=decklog.Repeat()) == "started"


def test_rule_5_a_success_after_it_was_written_off_and_sent_again_alerts(scope, bank, frozen_worker):
    worker = frozen_worker()
    scope.effects.resolve(KEY, happened=False, version=scope.effects.get(KEY).version, worker_stopped=True)
    scope.effect(KEY, bank.pay, args=ARGS)
    worker.finish("pay")
    assert [(alert.kind, alert.key) for alert in scope.alerts()] == [("duplicate_effect", KEY)]
