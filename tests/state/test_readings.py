import time

import pytest

import decklog
from support.workers import Calls, holding_worker, race


def test_version_changes_only_with_the_value(scope):
    assert scope.state.get("k") is None
    given = [None, None, {"a": 1, "b": 2}, {"b": 2, "a": 1}, 1, True, None]
    assert [scope.state.set("k", value).version for value in given] == [1, 1, 2, 2, 3, 4, 5]
    assert scope.state.set("k", (1, 2)) == scope.state.get("k")


def test_wrong_if_version_changes_nothing(scope):
    with pytest.raises(decklog.VersionConflict, match="does not exist"):
        scope.state.set("k", "a", if_version=1)
    scope.state.set("k", "a", if_version=0)
    for version in (0, 2):
        with pytest.raises(decklog.VersionConflict):
            scope.state.set("k", "b", if_version=version)
    assert scope.state.get("k").value == "a"


def test_one_of_many_conditional_writers_wins(scope):
    scope.state.set("k", "first")
    answers = race(6, lambda number: scope.state.set("k", number, if_version=1))
    assert [answer for answer in answers if not isinstance(answer, decklog.VersionConflict)] == [scope.state.get("k")]


def test_value_goes_stale_and_setting_it_again_freshens_it(scope, clock):
    scope.state.set("k", 1, fresh_for=10)
    clock.advance(9)
    assert not scope.state.get("k").stale
    clock.advance(1)
    assert scope.state.get("k").stale
    again = scope.state.set("k", 1, fresh_for=10)
    assert (again.stale, again.version, again.observed_at.timestamp()) == (False, 1, clock.now)


def test_observe_looks_only_when_the_value_is_too_old(scope, clock):
    look = Calls()
    looks = []
    for passed, max_age in [(0, 10), (9, 10), (0, 5), (5, 60)]:
        clock.advance(passed)
        assert not scope.state.observe("k", look, max_age=max_age).stale
        looks.append(len(look))
    assert looks == [1, 1, 2, 3]


def test_observe_looks_once_however_many_ask(scope):
    looks = []

    def look():
        looks.append(1)
        time.sleep(0.05)
        return "up"

    readings = race(6, lambda _: scope.state.observe("k", look, max_age=60))
    assert ([reading.value for reading in readings], looks) == (["up"] * 6, [1])


def test_observe_never_overwrites_a_newer_value(scope):
    def look():
        scope.state.set("k", "newer")
        return "older"

    assert scope.state.observe("k", look, max_age=60).value == scope.state.get("k").value == "newer"


def test_what_was_seen_before_an_invalidation_is_stale(scope):
    def look():
        scope.effect("pay", Calls(), invalidates=["balance"])
        return 100

    assert scope.state.observe("balance", look, max_age=60).stale


def test_observer_that_fails_or_dies_holds_up_nobody(scope, url, children):
    holding_worker(children, url, ' scope.state.observe("k", hold, max_age=60)').kill()
    with pytest.raises(KeyError):
        scope.state.observe("k", Calls(KeyError()), max_age=60)
    assert scope.state.get("k") is None
    assert scope.state.observe("k", Calls(), max_age=60).value == "ok"
