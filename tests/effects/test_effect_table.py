"""What a call does with each thing that it can find under its key."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import decklog
from support.payments import ARGS, KEY, Declined, leave_unknown


def test_the_intent_is_visible_to_others_before_the_call(scope, url, clock):
    def look(order):
        with decklog.open(url, clock=clock) as other:
            effect = other.agent("billing").effects.get(KEY)
        return [effect.status, effect.args]

    assert scope.effects.get(KEY) is None
    assert scope.effect(KEY, look, args=ARGS) == ["started", ARGS]
    assert scope.effects.get(KEY).status == "done"


def test_a_done_effect_gives_its_result_to_any_run_without_a_call(scope, bank):
    for key in ("monday", "tuesday"):
        with scope.run(key) as run:
            assert run.effect(KEY, bank.pay, args=ARGS) == {"receipt": 1}
        assert scope.effects.get(KEY).run == key
    assert scope.effect(KEY, bank.pay, args=ARGS) == {"receipt": 1}
    assert bank.requests == [ARGS]


def test_the_first_call_returns_what_a_replay_would(scope):
    results = [scope.effect(KEY, lambda: {1: (2, "\0")}) for _ in range(2)]
    assert results == [{"1": [2, "\0"]}] * 2


def test_a_key_belongs_to_one_scope(scope, bank):
    for each in (scope, scope.subject("acme"), scope.subject("ACME")):
        each.effect(KEY, bank.pay, args=ARGS)
    assert bank.paid == 3


def test_a_planned_effect_takes_new_arguments(scope, bank):
    with scope.run("monday") as run:
        run.plan({KEY: {"order": 1}})
        assert scope.effects.get(KEY).status == "planned"
        run.effect(KEY, bank.pay, args=ARGS)
    assert bank.requests == [scope.effects.get(KEY).args] == [ARGS]


@pytest.mark.parametrize("safe_errors", [Declined, [KeyError, Declined]])
def test_a_safe_error_propagates_and_allows_another_try_with_new_arguments(scope, bank, alerts, safe_errors):
    with pytest.raises(Declined):
        scope.effect(KEY, bank.decline, args={"order": 1}, safe_errors=safe_errors)
    failed = scope.effects.get(KEY)
    assert (failed.status, failed.error) == ("failed", "Declined: no funds")
    scope.effect(KEY, bank.pay, args=ARGS)
    assert (bank.requests, scope.effects.get(KEY).attempts, alerts) == ([ARGS], 2, [])


@pytest.mark.parametrize("error", [TypeError("inside"), KeyboardInterrupt(), OSError("\0\ud800" * 999)])
def test_any_other_error_propagates_and_leaves_the_effect_unknown(scope, error):
    def fail():
        raise error

    with pytest.raises(type(error)) as raised:
        scope.effect(KEY, fail, safe_errors=[Declined])
    assert raised.value is error
    assert scope.effects.get(KEY).status == "unknown"


def test_waiting_does_not_make_a_time_out_retryable(scope, bank, clock):
    leave_unknown(scope, bank.pay_then_time_out)
    for wait in (0, 10 * 365 * 86_400):
        clock.advance(wait)
        with pytest.raises(decklog.NeedsReview, match=f"TimeoutError.*decklog resolve.*{KEY}"):
            scope.effect(KEY, bank.pay, args=ARGS)
    assert (scope.effects.get(KEY).status, bank.paid) == ("unknown", 1)


def test_an_effect_is_busy_while_its_worker_lives_and_unknown_everywhere_once_it_dies(scope, bank, start_worker):
    worker = start_worker(run="monday")
    for recover in (None, decklog.Repeat(), decklog.Token(), bank.probe()):
        with pytest.raises(decklog.Busy, match=f"process {worker.child.pid}"):
            scope.effect(KEY, bank.pay, args=ARGS, recover=recover)
    assert [effect.key for effect in scope.effects.all(status="started")] == [KEY]
    worker.child.kill()
    assert scope.effects.get(KEY).status == "unknown"
    assert [effect.key for effect in scope.effects.all(status="unknown")] == [KEY]
    assert not scope.effects.all(status="started")
    assert scope.runs.get("monday").status == "failed_with_side_effects"
    with pytest.raises(decklog.NeedsReview):
        scope.effect(KEY, bank.pay, args=ARGS)
    assert bank.paid == 0


def test_of_many_racing_calls_one_pays(scope, bank):
    ready = threading.Barrier(8)

    def race(_):
        ready.wait()
        try:
            return scope.effect(KEY, bank.pay, args=ARGS)["receipt"]
        except decklog.Busy:
            return "busy"

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(race, range(8))) - {"busy"} == {1}
    assert bank.paid == 1


def test_an_accepted_effect_is_pending_until_its_poll_says_that_it_is_over(scope, bank):
    answers = [decklog.Pending(), decklog.Pending("job-2"), decklog.Happened("live")]
    polled = []

    def deploy(order):
        bank.pay(order=order)
        return decklog.Pending("job-1")

    def call():
        probe = bank.probe(poll=lambda handle: polled.append(handle) or answers.pop(0))
        return scope.effect(KEY, deploy, args=ARGS, recover=probe), scope.effects.get(KEY).status

    pending = [(decklog.Pending(handle), "accepted") for handle in ("job-1", "job-1", "job-2")]
    assert [call() for _ in range(5)] == [*pending, ("live", "done"), ("live", "done")]
    assert (polled, bank.paid) == (["job-1", "job-1", "job-2"], 1)


@pytest.mark.parametrize("recover", [None, decklog.Repeat()])
def test_an_accepted_effect_is_not_sent_again_for_want_of_a_probe(scope, bank, recover):
    scope.effect(KEY, lambda order: decklog.Pending("job"), args=ARGS)
    with pytest.raises(decklog.NeedsReview, match="no Probe"):
        scope.effect(KEY, bank.pay, args=ARGS, recover=recover)
    assert (scope.effects.get(KEY).status, bank.paid) == ("accepted", 0)


def test_other_arguments_are_refused_with_both_shown_even_when_done(scope, bank):
    scope.effect(KEY, bank.pay, args={"order": 1, "cents": 500})
    with pytest.raises(decklog.ArgumentsChanged, match=r"500.*900") as raised:
        scope.effect(KEY, bank.pay, args={"order": 1, "cents": 900})
    assert (raised.value.stored["cents"], raised.value.given["cents"], bank.paid) == (500, 900, 1)


@pytest.mark.parametrize("recover", [decklog.Repeat(), decklog.Token()])
def test_an_unknown_effect_is_not_sent_again_with_other_arguments(scope, bank, recover):
    leave_unknown(scope, bank.time_out, recover=recover)
    with pytest.raises(decklog.ArgumentsChanged):
        scope.effect(KEY, bank.pay, args={"order": 1}, recover=recover)
    assert (scope.effects.get(KEY).args, bank.paid) == (ARGS, 0)


def test_arguments_are_compared_as_json_values(scope, bank):
    scope.effect(KEY, bank.pay, args={"order": 1, "lines": [{"a": 1, "b": 2}]})
    assert scope.effect(KEY, bank.pay, args={"lines": ({"b": 2, "a": 1},), "order": 1.0}) == {"receipt": 1}
    with pytest.raises(decklog.ArgumentsChanged):
        scope.effect(KEY, bank.pay, args={"order": True, "lines": [{"a": 1, "b": 2}]})


def test_arguments_that_may_vary_are_stored_but_not_compared(scope, bank):
    for text in ("Sorry", "Our apologies"):
        scope.effect(KEY, bank.pay, args={**ARGS, "text": text}, may_vary=["text"])
    assert bank.requests == [scope.effects.get(KEY).args] == [{**ARGS, "text": "Sorry"}]
    with pytest.raises(decklog.ArgumentsChanged):
        scope.effect(KEY, bank.pay, args={"order": 1, "text": "Sorry"}, may_vary=["text"])


def test_a_killed_run_resumed_in_another_order_does_each_effect_once(scope, bank, url, children):
    child = children.python(
        """
        import sys, decklog
        from support.payments import Bank

        with decklog.open(sys.argv[1]).agent("billing").run("monday") as run:
            for order in (1, 2):
                run.step(f"look:{order}", lambda: "first")
                run.effect(f"refund:{order}", Bank(sys.argv[2]).pay, args={"order": order})
            input("halfway\\n")
        """,
        url,
        bank.path,
    )
    assert child.read_line() == "halfway"
    child.kill()
    with scope.run("monday") as run:
        receipts = [run.effect(f"refund:{order}", bank.pay, args={"order": order})["receipt"] for order in (3, 2, 1)]
        looks = [run.step(f"look:{order}", lambda: "second") for order in (3, 2, 1)]
    assert (receipts, looks) == ([3, 2, 1], ["second", "first", "first"])
    assert [request["order"] for request in bank.requests] == [1, 2, 3]


def test_a_listing_is_narrowed_by_status_and_literal_prefix_and_says_what_it_left_out(scope, bank):
    for key in ("a%1", "a%2", "ab"):
        scope.effect(key, lambda: None)
    leave_unknown(scope, bank.time_out)
    assert [effect.key for effect in scope.effects.all(prefix="a%")] == ["a%1", "a%2"]
    newest = scope.effects.all(status="done", limit=1)
    assert ([effect.key for effect in newest], newest.omitted) == (["ab"], 2)
