"""What a person sees of an effect and can say about it: alerts, `resolve` and the trail."""

import pytest

import decklog
from support.payments import ARGS, KEY, leave_unknown


def test_an_unknown_effect_alerts_once_and_until_it_is_settled(scope, bank, alerts):
    acme = scope.subject("acme")
    leave_unknown(acme, bank.time_out)
    with pytest.raises(decklog.NeedsReview):
        acme.effect(KEY, bank.pay, args=ARGS)
    assert [(alert.scope, alert.kind, alert.key) for alert in alerts] == [("billing/acme", "unknown_effect", KEY)]
    assert list(acme.alerts()) == alerts
    acme.effects.resolve(KEY, happened=True, version=acme.effects.get(KEY).version)
    assert not acme.alerts()


def test_a_killed_run_alerts_and_resumes_once_a_person_has_settled_its_effect(scope, bank, start_worker, alerts):
    worker = start_worker(run="monday")
    worker.pay()
    worker.child.kill()
    seen = scope.effects.get(KEY)
    with pytest.raises(decklog.NeedsReview, match=KEY), scope.run("monday"):
        pass
    assert [alert.key for alert in alerts] == [KEY]
    scope.effects.resolve(KEY, happened=True, version=seen.version, result="by hand")
    assert scope.runs.get("monday").status == "failed"
    with scope.run("monday") as run:
        assert run.effect(KEY, bank.pay, args=ARGS) == "by hand"
    assert bank.paid == 1


def test_a_callback_that_fails_loses_no_alert(url, bank, caplog):
    with decklog.open(url, on_alert=lambda alert: 1 / 0) as store:
        leave_unknown(store.agent("billing"), bank.time_out)
    assert "may or may not have happened" in caplog.text
    delivered = []
    for _ in range(2):
        decklog.open(url, on_alert=delivered.append).close()
    assert [alert.key for alert in delivered] == [KEY]


def test_a_person_can_record_what_they_did_by_hand_and_take_it_back(scope, bank):
    said = scope.effects.resolve(KEY, happened=True, version=0, result="cash")
    assert scope.effect(KEY, bank.pay, args=ARGS) == "cash"
    assert scope.effects.resolve(KEY, happened=False, version=said.version).status == "failed"
    assert scope.effect(KEY, bank.pay, args=ARGS) == {"receipt": 1}


@pytest.mark.parametrize("by", ["call", "probe"])
def test_a_person_cannot_take_back_or_rewrite_what_was_confirmed(scope, bank, by):
    if by == "probe":
        leave_unknown(scope, bank.pay_then_time_out)
    result = scope.effect(KEY, bank.pay, args=ARGS, recover=bank.probe())
    done = scope.effects.resolve(KEY, happened=True, version=scope.effects.get(KEY).version, result="other")
    with pytest.raises(decklog.Refused, match="confirmed"):
        scope.effects.resolve(KEY, happened=False, version=done.version, worker_stopped=True)
    assert (scope.effects.get(KEY).status, scope.effects.get(KEY).result) == ("done", result)


def test_a_mistyped_key_cannot_be_resolved(scope):
    with pytest.raises(decklog.NotFound):
        scope.effects.resolve("refund:471", happened=True, version=2)
    assert not scope.effects.all()


def test_the_trail_says_who_did_what_and_why_but_holds_no_content(scope, bank):
    def fail(order):
        raise TimeoutError("private error")

    with scope.run("monday", reason="daily refunds") as run:
        leave_unknown(run, fail, args={"order": "private order"})
        scope.effects.resolve(KEY, happened=False, version=scope.effects.get(KEY).version, reason="rang the bank")
        run.effect(KEY, lambda order: "private result", args={"order": "private order"}, reason="second try")
    trail = scope.events(key=KEY)
    assert [(event.kind, event.reason) for event in trail] == [
        ("effect.started", "daily refunds"),
        ("effect.unknown", "daily refunds"),
        ("effect.failed", "rang the bank"),
        ("effect.started", "second try"),
        ("effect.done", "second try"),
    ]
    assert {(event.actor, event.run) for event in trail} == {("ada", "monday")}
    assert "private" not in repr(list(scope.events()))
