import pytest

import decklog
from support.workers import Calls, approve, ask_approval


def test_trail_says_who_did_what_and_why(scope, clock):
    with scope.run("r", reason="nightly refunds") as run:
        run.step("fetch", Calls())
        run.effect("pay", Calls())
    events = [event for event in scope.events(run="r") if event.kind.startswith(("run.", "step.", "effect."))]
    assert [(event.kind, event.key, event.reason) for event in events] == [
        ("run.started", "r", "nightly refunds"),
        ("step.done", "fetch", None),
        ("effect.started", "pay", "nightly refunds"),
        ("effect.done", "pay", "nightly refunds"),
        ("run.succeeded", "r", "nightly refunds"),
    ]
    assert {(event.actor, event.at.timestamp()) for event in events} == {("tester", clock.now)}


def test_every_decision_is_in_the_trail_with_its_reason(scope):
    with scope.run("r") as run:
        ask_approval(run, "a")
        ask_approval(run, "b")
    scope.claims.begin("c")
    approve(scope, "a", reason="approved")
    scope.effects.deny("b", reason="denied")
    scope.runs.cancel("r", reason="cancelled")
    scope.runs.reopen("r", reason="reopened")
    scope.claims.release("c", reason="released")
    expected = {"effect.approved", "effect.denied", "run.cancelled", "run.reopened", "claim.released"}
    assert {event.kind for event in scope.events() if event.reason == event.kind.partition(".")[2]} == expected


def test_trail_holds_no_content(scope):
    scope.runs.create("r", input="secret")
    with pytest.raises(RuntimeError), scope.run("r") as run:  # noqa: PT012
        run.step("fetch", Calls("secret"), args={"q": "secret"})
        run.note("secret")
        scope.state.set("plan", "secret")
        run.effect("pay", Calls(RuntimeError("secret")), args={"card": "secret"})
    assert len(scope.events()) > 5
    assert "secret" not in repr(scope.events())


def test_work_belongs_to_exactly_one_scope(store):
    agent = store.agent("agent")
    names = ["a-b", "a_b", "a%", "A-B", "a-b ", "acme", "acme2", "é", "e\u0301"]
    scopes = [agent, store.agent("agent/acme"), *map(agent.subject, names)]
    for number, scope in enumerate(scopes):
        assert (scope.runs.all(), scope.claims.all(), scope.state.all(), scope.events()) == ([], [], [], [])
        run = scope.runs.begin("r")
        assert run.step("s", Calls(number)) == run.effect("e", Calls(number)) == number
        assert scope.claims.begin("c").fence == scope.state.set("k", number).version == 1
    assert agent.subjects() == sorted(names)


def test_ticket_of_another_scope_opens_nothing(scope):
    ours, theirs = scope.subject("a"), scope.subject("b")
    theirs.runs.begin("r")
    theirs.claims.begin("c")
    run, claim = ours.runs.begin("r"), ours.claims.begin("c")
    for use, held in [(theirs.runs.resume, run), (theirs.runs.finish, run), (theirs.claims.finish, claim)]:
        with pytest.raises(decklog.LeaseLost):
            use(held.ticket)
    assert theirs.runs.get("r").status == "in_progress"


def test_keys_are_exact_up_to_512_bytes(scope):
    keys = ["r", "R", "r ", "a:b", "it's ?", "%s", "é" * 256]
    for key in keys:
        with scope.run(key) as run, scope.claim(key):
            run.result = run.effect(key, Calls(key))
    assert [(run.key, run.result) for run in scope.runs.all()] == [(key, key) for key in keys]
