"""`Token`, `Probe` and `Repeat`."""

import time

import pytest

import decklog
from support.payments import ARGS, KEY, Declined, leave_unknown


def test_a_token_lets_a_killed_run_resume_and_the_bank_drop_the_duplicate(scope, bank, start_worker, alerts):
    worker = start_worker(run="monday", recover="token")
    worker.pay()
    worker.child.kill()
    assert scope.runs.get("monday").status == "failed"
    with scope.run("monday") as run:
        assert run.effect(KEY, bank.pay, args=ARGS, recover=decklog.Token()) == {"receipt": 1}
    first, second = bank.requests
    assert (second, scope.effects.get(KEY).args, alerts) == (first, ARGS, [])


def test_tokens_differ_between_keys_and_scopes(scope, bank):
    for each, key in [(scope, "a"), (scope, "b"), (scope.subject("acme"), "a")]:
        each.effect(key, bank.pay, args=ARGS, recover=decklog.Token("request_id"))
    assert len({request["request_id"] for request in bank.requests}) == 3


@pytest.mark.parametrize("first", [None, decklog.Repeat(), decklog.Token("request_id")])
def test_a_token_cannot_cover_an_attempt_that_lacked_it(scope, bank, first):
    leave_unknown(scope, bank.pay_then_time_out, recover=first)
    with pytest.raises(decklog.NeedsReview, match="without this token"):
        scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Token())
    assert len(bank.requests) == 1


def test_a_tokens_time_runs_from_the_first_attempt(scope, bank, clock):
    token = decklog.Token(ttl=100)
    for _ in range(2):
        leave_unknown(scope, bank.pay_then_time_out, recover=token)
        clock.advance(50)
    with pytest.raises(decklog.NeedsReview, match="expired"):
        scope.effect(KEY, bank.pay, args=ARGS, recover=token)
    assert len(bank.requests) == 2


def test_what_was_sent_under_a_token_is_what_is_sent_again(scope, bank):
    options = {"may_vary": ["text"], "recover": decklog.Token()}
    leave_unknown(scope, bank.pay_then_time_out, args={**ARGS, "text": "Sorry"}, **options)
    scope.effect(KEY, bank.pay, args={**ARGS, "text": "Our apologies"}, **options)
    assert ([request["text"] for request in bank.requests], bank.paid) == (["Sorry", "Sorry"], 1)


def test_new_arguments_after_a_failure_get_a_new_token(scope, bank):
    def refuse(**args):
        bank.pay(**args)
        raise Declined

    for order in (1, 1, 2):
        with pytest.raises(Declined):
            scope.effect(KEY, refuse, args={"order": order}, recover=decklog.Token(), safe_errors=[Declined])
    first, again, changed = (request["idempotency_key"] for request in bank.requests)
    assert first == again != changed


def test_repeat_sends_an_unknown_effect_again_on_the_record_but_never_a_done_one(scope, bank, alerts):
    leave_unknown(scope, bank.pay_then_time_out, recover=decklog.Repeat())
    for _ in range(2):
        assert scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Repeat()) == {"receipt": 2}
    starts = [event.detail for event in scope.events(key=KEY) if event.kind == "effect.started"]
    assert (starts, alerts) == ([{"attempt": 1}, {"attempt": 2, "resent": "repeat"}], [])


def test_a_probe_finds_what_a_killed_worker_paid(scope, bank, start_worker):
    worker = start_worker(run="monday", recover="probe")
    worker.pay()
    worker.child.kill()
    with scope.run("monday") as run:
        assert run.effect(KEY, bank.pay, args=ARGS, recover=bank.probe()) == {"found": 4711}
    assert (scope.runs.get("monday").status, bank.paid) == ("success", 1)


def test_a_probe_is_not_asked_when_nothing_is_in_doubt(scope, bank):
    asked = []
    for _ in range(2):
        scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Probe(lambda order: asked.append(order)))
    assert (asked, bank.paid) == ([], 1)


def test_a_probe_that_finds_a_failure_raises_it_and_allows_another_try(scope, bank):
    leave_unknown(scope, bank.time_out)
    probe = decklog.Probe(lambda order: decklog.Failed("bounced"), settle=0)
    with pytest.raises(decklog.EffectFailed, match="bounced"):
        scope.effect(KEY, bank.pay, args=ARGS, recover=probe)
    assert (scope.effects.get(KEY).status, bank.paid) == ("failed", 0)
    assert scope.effect(KEY, bank.pay, args=ARGS, recover=probe) == {"receipt": 1}


def test_an_unclear_probe_changes_nothing_and_asks_for_a_person(scope, bank, alerts):
    leave_unknown(scope, bank.time_out, recover=bank.probe())
    before = scope.effects.get(KEY)
    for unclear in (bank.time_out, lambda order: None, lambda order: False, lambda order: decklog.Absent):
        with pytest.raises(decklog.NeedsReview, match="gave no answer"):
            scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Probe(unclear, settle=0))
    assert (scope.effects.get(KEY), bank.paid, len(alerts)) == (before, 0, 1)


def test_other_arguments_are_refused_if_the_probe_finds_the_stored_ones(scope, bank):
    leave_unknown(scope, bank.pay_then_time_out)
    with pytest.raises(decklog.ArgumentsChanged):
        scope.effect(KEY, bank.pay, args={"order": 1}, recover=bank.probe())
    assert (scope.effects.get(KEY).status, bank.requests) == ("done", [ARGS])


def test_other_arguments_are_taken_once_the_stored_ones_are_absent(scope, bank):
    leave_unknown(scope, bank.time_out)
    scope.effect(KEY, bank.pay, args={"order": 1}, recover=bank.probe())
    assert bank.requests == [scope.effects.get(KEY).args] == [{"order": 1}]


def test_a_backward_step_of_the_clock_does_not_revive_a_token(scope, bank, clock):
    leave_unknown(scope, bank.pay_then_time_out, recover=decklog.Token(ttl=0.05))
    time.sleep(0.05)
    clock.now -= 3600
    with pytest.raises(decklog.NeedsReview, match="expired"):
        scope.effect(KEY, bank.pay, args=ARGS, recover=decklog.Token(ttl=0.05))


def test_a_retry_does_not_reset_how_long_an_effect_has_been_in_doubt(scope, bank, clock, frozen_worker):
    frozen_worker(recover="repeat")
    first = scope.effects.get(KEY)
    with pytest.raises(decklog.NeedsReview):
        scope.effect(KEY, bank.pay, args=ARGS)
    assert (scope.effects.get(KEY).updated_at, first.since) == (first.updated_at, first.created_at)
    leave_unknown(scope, bank.time_out, recover=decklog.Repeat())
    assert scope.effects.get(KEY).since == first.since < scope.effects.get(KEY).updated_at


def test_an_accepted_effect_with_no_probe_is_not_called_unknown(scope, bank, alerts):
    scope.effect(KEY, lambda order: decklog.Pending("job-7"), args=ARGS)
    with pytest.raises(decklog.NeedsReview, match="was accepted, and its end has not been seen"):
        scope.effect(KEY, bank.pay, args=ARGS)
    assert [alert.kind for alert in alerts] == ["unwatched_effect"]
    scope.effects.resolve(KEY, happened=True, version=scope.effects.get(KEY).version)
    assert scope.alerts() == []
