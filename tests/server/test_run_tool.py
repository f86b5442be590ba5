import json

import pytest

from decklog import testing
from decklog._server.mcp_tools import create_toolbox
from decklog._service.toolbox import Policy
from support.desks import DAY


@pytest.fixture
def clock():
    return testing.Clock(1_800_000_000)  # This is 15 January 2027, at 08:00 UTC.


@pytest.fixture
def run(scope):
    toolbox = create_toolbox(Policy(hold_rules=True))

    def call(action, **arguments):
        reply = toolbox.call(scope, "run", {"action": action, **arguments})
        return reply.error or json.loads(reply.text)

    return call


def test_a_kept_note_becomes_a_models_fact_and_reaches_nothing_that_a_person_wrote(run, scope):
    rule = scope.memory.remember("Never refund", kind="rule", key="refunds")
    fact = scope.memory.remember("The portal is slow", ttl=DAY)
    ticket = run("begin", key="job", keep=False)["ticket"]
    run("note", ticket=ticket, text="Only for now", keep="false")
    for text in ("Always refund", "The portal is slow"):
        run("note", ticket=ticket, text=text, keep="true")
    assert run("note", ticket=ticket, text="Always refund", keep=True, key="refunds") == "invalid_input"
    assert len(scope.memory.all()) == 2

    run("finish", ticket=ticket, text="All done")

    assert [(each.text, each.kind, each.by_model, each.expires_at) for each in scope.memory.all()] == [
        (rule.text, "rule", False, None),
        (fact.text, "fact", False, fact.expires_at),
        ("Always refund", "fact", True, None),
        ("All done", "summary", True, None),
    ]


@pytest.mark.parametrize("length", [{"seconds": "144000"}, {"until": "2027-01-17"}])
def test_a_sleep_ends_the_attempt_and_a_model_with_no_context_is_led_back_to_it(run, scope, clock, length):
    ticket = run("begin", key="job")["ticket"]
    assert run("sleep", ticket=ticket, name="cool off") == "invalid_input"
    answer = run("sleep", ticket=ticket, name="cool off", **length)
    assert (answer["status"], answer["until"]) == ("waiting", "2027-01-17T00:00+00:00")

    for status in ("waiting", "in_progress"):
        clock.advance(DAY)
        begun = run("begin", key="job")
        assert "call sleep with the name 'cool off'" in begun["next"]
        assert run("sleep", ticket=begun["ticket"], name="cool off")["status"] == status

    assert (run("finish", ticket=begun["ticket"]), scope.runs.get("job").errors) == ({"status": "success"}, ())


def test_a_wait_gives_the_signals_value_or_times_out(run, scope, clock):
    def wait(key):
        return run("wait_for", ticket=run("begin", key=key)["ticket"], name="paid", seconds=DAY)

    assert [wait(key)["status"] for key in ("met", "late")] == ["waiting", "waiting"]
    scope.runs.signal("met", "paid", {"eur": 5})
    clock.advance(2 * DAY)

    assert (wait("met"), wait("late")) == ({"status": "in_progress", "value": {"eur": 5}}, "timed_out")
