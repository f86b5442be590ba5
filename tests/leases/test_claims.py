import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import decklog
from support.workers import Calls, holding_worker, race


def test_claim_has_one_holder_and_says_who(scope):
    with scope.claim("deploy") as claim:
        with pytest.raises(decklog.Busy, match="tester"), scope.claim("deploy"):
            pass
        held = scope.claims.get("deploy")
        assert ("tester" in held.holder, held.fence, scope.claims.all()) == (True, claim.fence, [held])
    with pytest.raises(KeyError), scope.claim("deploy"):
        raise KeyError
    assert scope.claims.get("deploy") is None


def test_waiters_take_turns_under_growing_fences(scope):
    turns = []

    def take_turn(_):
        with scope.claim("deploy", wait=60) as claim:
            turns.append(claim.fence)
            time.sleep(0.005)
            turns.append(claim.fence)

    race(4, take_turn)
    assert turns == [1, 1, 2, 2, 3, 3, 4, 4]


def test_dead_holders_claim_is_free_at_once(scope, url, children):
    code = """
        with scope.claim("deploy", lease=3600):
            hold()
    """
    holding_worker(children, url, code).kill()
    assert scope.claims.get("deploy") is None
    with scope.claim("deploy") as claim:
        assert claim.fence == 2


def test_frozen_holder_starts_no_effect_once_its_claim_is_taken(scope, url, clock, children):
    code = """
        with scope.claim("deploy", lease=3600):
            hold()
            scope.effect("ship", lambda: print("called"))
    """
    frozen = holding_worker(children, url, code)
    frozen.freeze()
    clock.advance(7200)
    with scope.claim("deploy"):
        frozen.thaw()
        frozen.send_line()
        ended = frozen.wait()
        assert (ended.stdout, "LeaseLost" in ended.stderr) == ("", True)
        assert scope.claims.get("deploy").fence == 2


def test_released_claim_stops_the_effects_of_its_block_only(scope, tmp_path):
    calls = Calls()
    with decklog.open(tmp_path / "other.db") as other, scope.run("r") as run:
        with pytest.raises(decklog.LeaseLost), scope.claim("deploy"):  # noqa: PT012
            scope.claims.release("deploy")
            for actor in (scope, run, scope.subject("acme"), other.agent("agent")):
                with pytest.raises(decklog.LeaseLost):
                    actor.effect("ship", calls)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(scope.effect, "elsewhere", calls, args={"from": "thread"}).result()
        run.effect("ship", calls, args={"from": "outside"})
    assert calls == [{"from": "thread"}, {"from": "outside"}]


def test_ticket_holds_a_claim_for_ten_minutes_from_its_last_use(scope, clock):
    first = scope.claims.begin("deploy")
    clock.advance(599)
    assert scope.effects.begin("one", claims=[first.ticket]).go
    clock.advance(599)
    with pytest.raises(decklog.Busy):
        scope.claims.begin("deploy")
    clock.advance(2)
    second = scope.claims.begin("deploy")
    for use in (scope.claims.renew, scope.claims.finish, lambda ticket: scope.effects.begin("two", claims=[ticket])):
        with pytest.raises(decklog.LeaseLost):
            use(first.ticket)
    scope.claims.finish(second.ticket)
    scope.claims.finish(second.ticket)
    assert (second.fence, scope.claims.get("deploy")) == (first.fence + 1, None)


def test_effect_holds_its_claim_past_its_process_until_it_is_settled(scope, url, clock, children):
    holding_worker(children, url, ' scope.effect("ship:1", hold, holds="deploy")').kill()
    clock.advance(86_400)
    calls = Calls()
    with pytest.raises(decklog.Busy, match="ship:1"), scope.claim("deploy"):
        pass
    with pytest.raises(decklog.Busy):
        scope.effect("ship:2", calls, holds="deploy")
    assert (calls, scope.effects.get("ship:2")) == ([], None)
    scope.effect("ship:1", calls, holds="deploy", recover=decklog.Repeat())
    assert (len(calls), scope.claims.get("deploy")) == (1, None)


def test_failed_effect_frees_its_claim(scope):
    with pytest.raises(KeyError):
        scope.effect("ship", Calls(KeyError()), holds="deploy", safe_errors=[KeyError])
    assert scope.claims.get("deploy") is None


def test_holds_is_refused_inside_the_same_claim(scope):
    with scope.claim("deploy"), pytest.raises(decklog.Refused, match="own recovery"):
        scope.effect("ship", Calls(), holds="deploy")
    assert scope.effects.get("ship") is None
