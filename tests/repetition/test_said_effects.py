"""An effect's reservation lasts exactly as long as the effect may have happened."""

import pytest

import decklog
from support.proxy import COMMIT, Proxy
from support.workers import Calls, approve, holding_worker

POINT = "Retries without jitter cause a thundering herd."
OTHER = "The session cookie lacks the Secure flag."


def is_held(scope, text=POINT):
    held = scope.said.check(text).level == "repeat"
    assert held == (text in [entry.text for entry in scope.said.all()])
    return held


def fail(scope, **options):
    with pytest.raises(TimeoutError):
        scope.effect("post", Calls(TimeoutError()), says=POINT, **options)


def resolve(scope, **word):
    scope.effects.resolve("post", version=scope.effects.get("post").version, **word)


def test_a_repeat_is_not_sent_and_leaves_no_trace_of_its_intent(scope):
    post = Calls()
    scope.state.set("inbox", 1)
    scope.effect("post:1", post, says=POINT)
    with pytest.raises(decklog.Repeated):
        scope.effect("post:2", post, says=POINT.lower(), holds="thread", invalidates=["inbox"])

    assert (len(post), scope.effects.get("post:2"), scope.state.get("inbox").stale) == (1, None, False)
    assert [entry.effect for entry in scope.said.all()] == ["post:1"]


def test_say_passes_its_options_on(scope, clock):
    scope.effect("a", Calls(), says=decklog.Say(POINT, channel="forum"))
    scope.effect("b", Calls(), says=decklog.Say(POINT, channel="chat"))
    clock.advance(100)
    with pytest.raises(decklog.Repeated):
        scope.effect("c", Calls(), says=decklog.Say("Retries need jitter, or a herd.", block="similar"))
    assert scope.effect("d", Calls(), says=decklog.Say(POINT, within=60)) == "ok"


def test_an_effect_that_another_gate_stops_reserves_nothing(scope):
    with pytest.raises(decklog.NotFound):
        scope.effect("post", Calls(), says=POINT, after=["draft"])
    with pytest.raises(decklog.InvalidInput):
        scope.effect("post", Calls(), says=["a list"])
    assert not is_held(scope)


def test_a_safe_error_frees_the_text_and_the_retry_reserves_its_own(scope):
    fail(scope, safe_errors=[TimeoutError])
    assert not is_held(scope)
    scope.effect("post", Calls(), says=OTHER)
    assert (is_held(scope), is_held(scope, OTHER)) == (False, True)


def test_a_retry_after_a_failure_yields_to_whoever_said_it_meanwhile(scope):
    fail(scope, safe_errors=[TimeoutError])
    scope.said.reserve(POINT)
    with pytest.raises(decklog.Repeated):
        scope.effect("post", Calls(), says=POINT)


def test_a_dropped_effect_holds_nothing(scope):
    with scope.run("night") as run:
        fail(run, safe_errors=[TimeoutError])
        run.drop("post", "the thread is closed")
    assert not is_held(scope)


def test_an_unknown_effect_keeps_the_text_until_a_person_says_otherwise(scope):
    fail(scope)
    with pytest.raises(decklog.Refused, match="Settle the effect"):
        scope.said.release(scope.said.all()[0].id)
    assert is_held(scope)
    resolve(scope, happened=False)
    assert not is_held(scope)
    resolve(scope, happened=True)
    assert is_held(scope)


@pytest.mark.parametrize(
    "recover", [decklog.Repeat(), decklog.Token(), decklog.Probe(lambda: decklog.Absent(), settle=0)], ids=type
)
def test_a_retry_never_trips_on_its_own_reservation(scope, recover):
    fail(scope, recover=recover)
    assert scope.effect("post", Calls(), says=POINT, recover=recover) == "ok"
    assert len(scope.said.all()) == 1


def test_a_killed_worker_leaves_its_text_reserved(scope, url, children):
    holding_worker(children, url, f"\n    scope.effect('post', hold, says={POINT!r})").kill()
    assert (scope.effects.get("post").status, is_held(scope)) == ("unknown", True)


def test_a_probe_that_finds_a_failure_frees_the_text(scope):
    options = {"says": POINT, "recover": decklog.Probe(lambda: decklog.Failed("moderated"), settle=0)}
    scope.effect("post", lambda: decklog.Pending("queued"), **options)
    assert is_held(scope)
    with pytest.raises(decklog.EffectFailed):
        scope.effect("post", Calls(), **options)
    assert not is_held(scope)


def test_a_ticketed_effect_reserves_and_frees_alike(scope):
    ticket = scope.effects.begin("post", says=POINT).ticket
    with pytest.raises(decklog.Repeated):
        scope.effects.begin("other", says=POINT)
    scope.effects.finish(ticket, outcome="failed")
    assert not is_held(scope)
    scope.effects.finish(scope.effects.begin("post").ticket)
    assert not is_held(scope)


def test_a_late_success_takes_the_text_back(scope, clock):
    ticket = scope.effects.begin("post", says=POINT).ticket
    clock.advance(3600)
    with pytest.raises(decklog.NeedsReview):
        scope.effects.begin("post", says=POINT)
    resolve(scope, happened=False, worker_stopped=True)
    assert not is_held(scope)
    scope.effects.finish(ticket)
    assert is_held(scope)


def test_a_dismissal_outlasts_the_failure_of_its_effect(scope):
    ticket = scope.effects.begin("post", says=POINT).ticket
    scope.said.dismiss(scope.said.all()[0].id, "off topic")
    scope.effects.finish(ticket, outcome="failed")
    with pytest.raises(decklog.Repeated, match="off topic"):
        scope.effects.begin("post", says=POINT)


def test_nobody_is_asked_to_approve_a_repeat_and_an_approval_does_not_excuse_one(scope):
    with pytest.raises(decklog.ApprovalPending):
        scope.effect("first", Calls(), says=POINT, approval=True)
    scope.said.reserve(POINT)
    approve(scope, "first")
    for key in ("first", "second"):
        with pytest.raises(decklog.Repeated):
            scope.effect(key, Calls(), says=POINT, approval=True)
    assert scope.effects.get("second") is None


def test_a_replay_asks_no_model(scope, url):
    scope.effect("post", Calls("sent"), says=POINT)
    asked = []
    with decklog.open(url, embedder=asked.append, judge=lambda *pair: asked.append(pair)) as store:
        assert store.agent("agent").effect("post", Calls(), says="Retries need jitter.") == "sent"
    assert asked == []


def test_a_lost_reply_frees_an_intents_text_and_does_not_trip_a_reservation(postgres_server, postgres_url):
    with Proxy(postgres_server) as proxy, decklog.open(proxy.url(postgres_url)) as store:
        scope = store.agent("agent")
        proxy.drop("during", b"said.reserved", COMMIT)
        with pytest.raises(decklog.CommitInDoubt):
            scope.effect("post", Calls(), says=POINT)
        assert not is_held(scope)

        proxy.drop("during", b"said.reserved", COMMIT)
        assert [scope.said.reserve(POINT)] == scope.said.all()
