"""A safe error speaks only for its own attempt."""

import pytest

import decklog
from support.payments import ARGS, KEY, Declined, leave_unknown


def decline(scope, bank, recover):
    with pytest.raises(Declined):
        scope.effect(KEY, bank.decline, args=ARGS, recover=recover, safe_errors=[Declined])
    return scope.effects.get(KEY).status


@pytest.mark.parametrize("recover", [decklog.Token(), decklog.Repeat()])
def test_rule_4_a_safe_error_leaves_an_earlier_doubt_standing(scope, bank, recover):
    leave_unknown(scope, bank.pay_then_time_out, recover=recover)
    assert decline(scope, bank, recover) == "unknown"
    with pytest.raises(decklog.NeedsReview):
        scope.effect(KEY, bank.pay, args=ARGS)
    assert bank.paid == 1


def test_rule_4_a_doubt_outlasts_any_number_of_safe_errors(scope, bank):
    leave_unknown(scope, bank.pay_then_time_out)
    assert {decline(scope, bank, decklog.Repeat()) for _ in range(15)} == {"unknown"}


def test_rule_4_an_attempt_that_never_reported_is_in_doubt(scope, bank, start_worker):
    start_worker(recover="token").child.kill()
    assert decline(scope, bank, decklog.Token()) == "unknown"


def test_rule_4_a_safe_error_counts_once_the_doubt_is_cleared(scope, bank):
    leave_unknown(scope, bank.time_out)
    assert decline(scope, bank, bank.probe()) == "failed"
