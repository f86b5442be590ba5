"""What must hold for an effect to start, and effects that go on after their call."""

import pytest

import decklog
from support.workers import Calls, race


def test_effect_waits_for_those_that_it_comes_after(scope):
    calls = Calls()
    with pytest.raises(decklog.NotFound, match="'build'"):
        scope.effect("ship", calls, after=["build"])
    begun = scope.effects.begin("build")
    with pytest.raises(decklog.Refused, match="started"):
        scope.effect("ship", calls, after=["build"])
    assert (calls, scope.effects.get("ship")) == ([], None)
    scope.effects.finish(begun.ticket)
    assert scope.effect("ship", calls, after=["build"]) == "ok"


def test_effect_does_not_start_on_a_changed_or_stale_reading(scope, clock):
    calls = Calls()
    changed, expired = scope.state.set("price", 1), scope.state.set("stock", 1, fresh_for=10)
    scope.state.set("price", 2)
    clock.advance(10)
    for reading in (changed, expired):
        with pytest.raises(decklog.StaleState, match=reading.key):
            scope.effect("buy", calls, requires=[reading], invalidates=["price"], holds="till")
    assert (calls, scope.effects.all(), scope.claims.all(), scope.state.get("price").stale) == ([], [], [], False)
    scope.state.set("stock", 1)
    assert scope.effect("buy", calls, requires=[expired]) == "ok"
    assert scope.effect("buy", calls, requires=[changed]) == "ok"
    assert len(calls) == 1


def test_reading_of_another_subject_is_refused(scope):
    scope.subject("b").state.set("price", 2)
    with pytest.raises(decklog.InvalidInput, match="another scope"):
        scope.subject("b").effect("buy", Calls(), requires=[scope.subject("a").state.set("price", 1)])


def test_reading_is_stale_from_the_start_of_an_effect_that_invalidates_it(scope):
    scope.state.set("balance", 100)
    assert scope.effect("pay", lambda: scope.state.get("balance").stale, invalidates=["balance", "unset"])
    assert scope.state.get("unset") is None
    assert scope.state.observe("balance", Calls(90), max_age=3600).value == 90
    scope.effect("pay", Calls(), invalidates=["balance"])
    assert not scope.state.get("balance").stale


def test_effect_is_not_locked_out_by_what_it_invalidated_itself(scope):
    options = {"requires": [scope.state.set("balance", 100)], "invalidates": ["balance"], "recover": decklog.Repeat()}
    with pytest.raises(TimeoutError):
        scope.effect("pay", Calls(TimeoutError()), **options)
    with pytest.raises(decklog.StaleState):
        scope.effect("other", Calls(), **options)
    assert scope.effect("pay", Calls(), **options) == "ok"


def test_run_waits_on_a_pending_operation_and_polls_it_to_its_end(scope):
    deploy = Calls(decklog.Pending("job-1"))
    answers = {"job-1": [decklog.Happened("live"), decklog.Pending("job-1")]}
    probe = decklog.Probe(Calls(decklog.Absent()), poll=lambda handle: answers[handle].pop())
    seen = []
    for _ in range(3):
        with scope.run("r") as run:
            answer = run.effect("deploy", deploy, recover=probe, holds="prod")
        seen.append((answer, scope.runs.get("r").status, len(scope.claims.all())))
    assert seen == [(decklog.Pending("job-1"), "waiting", 1)] * 2 + [("live", "success", 0)]
    assert len(deploy) == 1


def test_pending_operation_that_fails_can_be_tried_again(scope):
    probe = decklog.Probe(Calls(decklog.Failed("out of quota")))
    scope.effect("deploy", Calls(decklog.Pending("job-1")), recover=probe)
    with pytest.raises(decklog.EffectFailed, match="out of quota"):
        scope.effect("deploy", Calls(), recover=probe)
    assert scope.effect("deploy", Calls(), recover=probe) == "ok"


def test_begin_says_go_to_one_caller(scope):
    answers = race(6, lambda _: scope.effects.begin("pay", args={"amount": 10}))
    (begun,) = [answer for answer in answers if not isinstance(answer, decklog.Busy)]
    assert (begun.go, begun.args) == (True, {"amount": 10})
    assert scope.effects.finish(begun.ticket, result=1) == scope.effects.finish(begun.ticket, result=2)
    again = scope.effects.begin("pay", args={"amount": 10})
    assert (again.go, again.result) == (False, 1)


def test_silent_callers_effect_is_unknown_and_its_late_word_is_accepted(scope, clock):
    begun = scope.effects.begin("pay")
    clock.advance(599)
    scope.effects.renew(begun.ticket)
    clock.advance(599)
    assert scope.effects.get("pay").status == "started"
    clock.advance(2)
    with pytest.raises(decklog.NeedsReview):
        scope.effects.begin("pay")
    assert (scope.effects.finish(begun.ticket).status, scope.alerts()) == ("done", [])
