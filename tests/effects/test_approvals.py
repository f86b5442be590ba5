import contextlib

import pytest

import decklog
from support.workers import Calls, approve, ask_approval, race


def test_of_three_requests_only_the_approved_one_runs_and_only_once(scope):
    pay = Calls()

    def work(_):
        with scope.run("r", wait=60) as run:
            for number in (1, 2, 3):
                with contextlib.suppress(decklog.ApprovalPending):
                    run.effect(f"pay:{number}", pay, args={"number": number}, approval=True)

    work(0)
    assert (pay, len(scope.effects.all(status="awaiting_approval"))) == ([], 3)
    approve(scope, "pay:2")
    assert race(2, work) == [None, None]
    assert (pay, scope.runs.get("r").status) == ([{"number": 2}], "waiting")


def test_approved_effect_runs_once_among_racing_callers(scope):
    pay = Calls()
    ask_approval(scope, "pay")
    approve(scope, "pay")
    race(6, lambda _: scope.effect("pay", pay, approval=True))
    assert len(pay) == 1


def test_request_cannot_be_got_round_or_changed(scope):
    pay = Calls()
    ask_approval(scope, "pay", amount=10)
    version = scope.effects.get("pay").version
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("pay", pay, args={"amount": 10}, approval=False)
    with pytest.raises(decklog.ArgumentsChanged):
        scope.effect("pay", pay, args={"amount": 99}, approval=True)
    assert scope.effects.approve("pay", version=version).status == "approved"
    with pytest.raises(decklog.ArgumentsChanged):
        scope.effect("pay", pay, args={"amount": 99})
    assert pay == []


def test_approved_wording_is_what_is_sent(scope):
    send = Calls()
    ask_approval(scope, "reply", text="Sorry")
    approve(scope, "reply")
    scope.effect("reply", send, args={"text": "Not sorry"}, may_vary=["text"])
    assert send == [{"text": "Sorry"}]


def test_approval_outlasts_a_safe_failure_but_only_for_its_arguments(scope):
    ask_approval(scope, "pay", amount=10)
    approve(scope, "pay")
    for _ in range(2):
        with pytest.raises(KeyError):
            scope.effect("pay", Calls(KeyError()), args={"amount": 10}, safe_errors=[KeyError])
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("pay", Calls(), args={"amount": 99})


def test_approval_runs_out_after_its_ttl(scope, clock):
    ask_approval(scope, "pay")
    approve(scope, "pay", ttl=60)
    clock.advance(60)
    assert scope.effects.get("pay").status == "awaiting_approval"
    ask_approval(scope, "pay")
    approve(scope, "pay")
    assert scope.effect("pay", Calls()) == "ok"


def test_denial_stands_for_its_arguments_and_others_are_a_new_request(scope):
    pay = Calls()
    for amount in (99, 50):
        ask_approval(scope, "pay", amount=amount)
        scope.effects.deny("pay", reason=f"{amount} is too much")
    for amount in (99, 50):
        with pytest.raises(decklog.Denied, match=f"{amount} is too much"):
            scope.effect("pay", pay, args={"amount": amount})
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("pay", pay, args={"amount": 10})
    assert pay == []


def test_approval_applies_only_to_the_request_that_was_seen(scope):
    with pytest.raises(decklog.NotFound):
        scope.effects.approve("pay", version=1)
    ask_approval(scope, "pay", amount=10)
    seen = scope.effects.get("pay").version
    scope.effects.deny("pay")
    ask_approval(scope, "pay", amount=10_000)
    with pytest.raises(decklog.VersionConflict):
        scope.effects.approve("pay", version=seen)
    assert scope.effects.get("pay").status == "awaiting_approval"


def test_finished_effect_cannot_be_approved_or_denied(scope):
    scope.effect("pay", Calls())
    before = scope.effects.get("pay")
    for decide in (scope.effects.approve, scope.effects.deny):
        with pytest.raises(decklog.Refused, match="is done"):
            decide("pay", version=before.version)
    assert scope.effects.get("pay") == before
