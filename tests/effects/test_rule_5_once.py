"""An attempt's first report is its only one."""

import pytest


@pytest.mark.parametrize(("first", "second"), [("unknown", "failed"), ("failed", "done"), ("unknown", "unknown")])
def test_rule_5_a_second_report_of_one_attempt_changes_nothing(scope, first, second):
    ticket = scope.effects.begin("refund").ticket
    reported, trail = scope.effects.finish(ticket, outcome=first), list(scope.events())

    scope.effects.finish(ticket, outcome=second)

    assert reported.status == first
    assert (scope.effects.get("refund"), list(scope.events())) == (reported, trail)
