"""What an effect invalidates stays stale until that effect is settled."""

import threading

import pytest

import decklog
from decklog._state import handle


def spend(scope, key, reading, fn=dict, **options):
    return scope.effect(key, fn, requires=[reading], invalidates=[reading.key], **options)


def time_out(**args):
    raise TimeoutError


@pytest.mark.parametrize("look", ["observe", "set"])
def test_rule_7_a_value_seen_during_the_call_is_not_fresh(scope, look):
    def read(value):
        if look == "set":
            return scope.state.set("balance", value)
        return scope.state.observe("balance", lambda: value, max_age=60)

    def pay():
        with pytest.raises(decklog.StaleState, match="until effect 'first', which changes it, is settled"):
            spend(scope, "second", read(500))

    spend(scope, "first", read(500), pay)

    assert scope.state.get("balance").stale
    assert not read(0).stale


def test_rule_7_an_observation_that_spans_the_end_of_the_call_is_not_fresh(scope):
    begun = scope.effects.begin("first", invalidates=["balance"])

    def look():
        scope.effects.finish(begun.ticket)
        return 500

    assert scope.state.observe("balance", look, max_age=60).stale


@pytest.mark.parametrize("happened", [True, False])
def test_rule_7_an_unknown_effect_keeps_it_stale_until_it_is_resolved(scope, happened):
    with pytest.raises(TimeoutError):
        spend(scope, "first", scope.state.set("balance", 500), time_out)
    meanwhile = scope.state.set("balance", 500)
    scope.effects.resolve("first", happened=happened, version=scope.effects.get("first").version)

    with pytest.raises(decklog.StaleState):
        spend(scope, "second", meanwhile)
    spend(scope, "second", scope.state.set("balance", 500))


def test_an_accepted_effect_keeps_it_stale(scope):
    spend(scope, "first", scope.state.set("balance", 500), decklog.Pending)
    assert scope.state.set("balance", 500).stale


@pytest.mark.parametrize("subject", [None, "acme"])
def test_an_effect_recovers_with_a_value_that_it_alone_keeps_stale(scope, subject):
    acting = scope if subject is None else scope.subject(subject)
    with pytest.raises(TimeoutError):
        spend(acting, "first", scope.state.set("balance", 500), time_out, recover=decklog.Token())
    spend(acting, "first", scope.state.set("balance", 0), recover=decklog.Token())
    assert not scope.state.set("balance", 0).stale


def test_rule_7_two_subjects_cannot_spend_one_agent_wide_budget(scope):
    budget = scope.state.set("budget", 500)

    def pay():
        with pytest.raises(decklog.StaleState, match="an effect of another scope"):
            spend(scope.subject("globex"), "refund", scope.state.set("budget", 500))

    spend(scope.subject("acme"), "refund", budget, pay)
    with pytest.raises(decklog.StaleState):
        spend(scope.subject("globex"), "refund", budget)


def test_a_subject_leaves_alone_an_agent_wide_value_that_it_does_not_require(scope):
    scope.state.set("budget", 500)
    scope.subject("acme").effect("refund", dict, invalidates=["budget"])
    assert not scope.state.get("budget").stale


def test_erasing_a_subject_does_not_leave_the_budget_stale_for_good(scope):
    acme = scope.subject("acme")
    with pytest.raises(TimeoutError):
        spend(acme, "refund", scope.state.set("budget", 500), time_out)
    acme.erase(force=True)
    assert not scope.state.set("budget", 500).stale


def test_nobody_waits_for_ever_behind_an_observer_that_hangs(scope, monkeypatch):
    monkeypatch.setattr(handle, "_OBSERVER_TIMEOUT", 0.05)
    looking, over, late = threading.Event(), threading.Event(), []

    def hang():
        looking.set()
        over.wait()
        return "old"

    hung = threading.Thread(target=lambda: late.append(scope.state.observe("balance", hang, max_age=60).value))
    hung.start()
    try:
        looking.wait()
        assert scope.state.observe("balance", lambda: "new", max_age=60).value == "new"
    finally:
        over.set()
        hung.join()
    assert late == ["new"]
