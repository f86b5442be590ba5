"""An absence counts only once every attempt is over and has had time to land, and nothing has changed since."""

import time

import pytest

import decklog
from support.payments import ARGS, KEY, leave_unknown


def test_rule_1_a_request_that_lands_within_settle_is_found(scope, bank):
    leave_unknown(scope, bank.time_out)
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe_with_a_request_in_flight(0.2)) == {"found": 4711}
    assert bank.paid == 1


def test_rule_1_settle_runs_from_when_a_death_became_known(scope, bank, frozen_worker):
    frozen_worker().child.kill()
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe_with_a_request_in_flight(0.2)) == {"found": 4711}
    assert bank.paid == 1


def test_rule_1_settle_runs_from_the_last_attempt_to_end(scope, bank, clock):
    leave_unknown(scope, bank.time_out)
    clock.advance(600)
    leave_unknown(scope, bank.time_out, recover=decklog.Repeat())
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe_with_a_request_in_flight(0.2)) == {"found": 4711}


def test_rule_1_an_accepted_effect_also_gets_time_to_show(scope, bank):
    scope.effect(KEY, lambda order: decklog.Pending(), args=ARGS)
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe_with_a_request_in_flight(0.2)) == {"found": 4711}


def test_rule_1_an_absence_after_settle_allows_the_retry(scope, bank):
    leave_unknown(scope, bank.time_out)
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe(settle=0.01)) == {"receipt": 1}


def test_rule_1_an_absence_is_void_if_the_effect_changed_while_the_probe_ran(scope, bank):
    leave_unknown(scope, bank.time_out)

    def overtaken(order):
        answer = bank.find(order)
        if not bank.paid:
            leave_unknown(scope, bank.pay_then_time_out, recover=bank.probe())
        return answer

    assert scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Probe(overtaken, settle=0)) == {"found": 4711}
    assert bank.paid == 1


def test_rule_1_only_happened_counts_while_an_attempt_is_not_over(scope, bank, frozen_worker):
    frozen_worker()

    def call(answer):
        return scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Probe(lambda order: answer, settle=0))

    for answer in (decklog.Absent(), decklog.Failed("bounced")):
        with pytest.raises(decklog.NeedsReview, match="not known to have stopped"):
            call(answer)
        assert scope.effects.get(KEY).status == "unknown"
    assert (call(decklog.Happened("seen")), bank.paid) == ("seen", 0)


def test_rule_1_every_earlier_attempt_must_be_over_and_not_only_the_last(scope, bank, frozen_worker):
    frozen_worker()
    leave_unknown(scope, bank.time_out, recover=decklog.Repeat())
    with pytest.raises(decklog.NeedsReview):
        scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe())
    assert bank.paid == 0


def test_rule_1_an_absence_seen_before_the_attempt_ended_does_not_count_after(scope, bank, frozen_worker):
    worker = frozen_worker()

    def slow(order):
        answer = bank.find(order)
        worker.child.thaw()
        worker.pay()
        worker.child.kill()
        return answer

    with pytest.raises(decklog.NeedsReview):
        scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Probe(slow, settle=0))
    assert bank.paid == 1


def test_rule_1_a_forward_step_of_the_clock_does_not_skip_settle(scope, bank, clock):
    probe = bank.probe_with_a_request_in_flight(0.5)
    leave_unknown(scope, bank.time_out)
    clock.advance(3600)
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=probe) == {"found": 4711}
    assert bank.paid == 1


def test_rule_1_time_that_another_process_has_seen_pass_is_not_waited_again(
    scope, bank, clock, start_worker, monkeypatch
):
    assert start_worker().finish("time_out") == "TimeoutError"
    time.sleep(0.3)
    clock.advance(3600)
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds < 0.1 or pytest.fail("It waited for settle."))
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe(settle=0.3)) == {"receipt": 1}
