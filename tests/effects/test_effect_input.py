"""Bad input is refused before anything is recorded or called."""

from functools import partial, reduce

import pytest

import decklog
from support.payments import ARGS, KEY


async def awaited():
    pass


def generated():
    yield


async def streamed():
    yield


class Awaited:
    async def __call__(self):
        pass


REFUSED = [
    ({"key": ""}, "blank"),
    ({"key": " \n"}, "blank"),
    ({"key": None}, "must be a string"),
    ({"key": "a\0"}, "NUL"),
    ({"key": "\ud800"}, "surrogate"),
    ({"key": "é" * 257}, "too large"),
    ({"args": [1]}, "must map"),
    ({"args": {1: 2}}, "must map"),
    ({"args": {"order": {1}}}, "JSON"),
    ({"args": {"order": float("nan")}}, "JSON"),
    ({"args": {"order": "\ud800"}}, "surrogate"),
    ({"args": {"order": "x" * 5_000_000}}, "too large"),
    ({"args": {"order": reduce(lambda inner, _: [inner], range(200), 0)}}, "nested"),
    ({"args": {"order": reduce(lambda inner, _: [inner], range(50_000), 0)}}, "JSON|nested"),
    ({"fn": None}, "must be a function"),
    ({"fn": awaited}, "async function"),
    ({"fn": partial(awaited)}, "async function"),
    ({"fn": Awaited()}, "async function"),
    ({"fn": generated}, "generator"),
    ({"fn": streamed}, "generator"),
    ({"may_vary": "text"}, "list of names"),
    ({"safe_errors": ["Declined"]}, "exception classes"),
    ({"recover": decklog.Repeat}, "`recover` must be"),
    ({"recover": decklog.Token("order")}, "where the token goes"),
    ({"recover": decklog.Probe(awaited)}, "async function"),
    ({"reason": "a\0"}, "NUL"),
]


def test_a_bad_call_names_its_fault_and_leaves_no_trace(scope, bank):
    for options, fault in REFUSED:
        with pytest.raises(decklog.InvalidInput, match=fault):
            scope.effect(**{"key": KEY, "fn": bank.pay, "args": ARGS, **options})
    assert (len(scope.effects.all()), len(scope.events()), bank.paid) == (0, 0, 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: decklog.Token(""),
        lambda: decklog.Token(ttl=0),
        lambda: decklog.Probe(decklog.Absent()),
        lambda: decklog.Probe(print, settle=-1),
        lambda: decklog.Probe(print, over_after="1h"),
    ],
)
def test_a_bad_way_to_recover_is_refused_where_it_is_made(make):
    with pytest.raises(decklog.InvalidInput):
        make()


def test_a_bad_decision_changes_nothing(scope):
    before = scope.effects.resolve(KEY, happened=True, version=0)
    for options in (
        {"happened": "false"},
        {"version": None},
        {"result": {1}},
        {"happened": False, "result": 1},
        {"happened": False, "worker_stopped": "no"},
    ):
        with pytest.raises(decklog.InvalidInput):
            scope.effects.resolve(KEY, **{"happened": True, "version": before.version, **options})
    assert scope.effects.get(KEY) == before


def test_a_nul_inside_an_argument_is_json_and_is_sent_as_it_is(scope, bank):
    scope.effect(KEY, bank.pay, args={"order": "a\0b"})
    assert bank.requests == [scope.effects.get(KEY).args] == [{"order": "a\0b"}]


def test_arguments_that_the_function_does_not_take_leave_no_doubt(scope):
    with pytest.raises(TypeError, match="idempotency_key"):
        scope.effect(KEY, lambda order: None, args=ARGS, recover=decklog.Token())
    assert scope.effects.get(KEY).status == "failed"


def test_a_function_that_returns_a_coroutine_is_not_taken_for_done(scope):
    with pytest.raises(decklog.InvalidInput, match="coroutine"):
        scope.effect(KEY, lambda: awaited())
    assert scope.effects.get(KEY).status == "unknown"


def test_the_refusal_of_a_result_is_not_mistaken_for_a_safe_error(scope, bank):
    def pay_and_stream(order):
        return (line for line in bank.pay(order=order))

    for error in (decklog.InvalidInput, decklog.NeedsReview):
        with pytest.raises(error):
            scope.effect(KEY, pay_and_stream, args=ARGS, safe_errors=[ValueError])
    assert bank.paid == 1
