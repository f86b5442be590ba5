"""Decay that something later seems to cover: a success beside a run that then dies, and a summary in other words."""

import pytest

import decklog
from decklog._audit import auditor


@pytest.fixture
def timed(url, clock, _opened_at_once):
    with decklog.open(url, clock=clock) as store:
        yield store


def gaps(scope):
    return [(gap.kind, gap.about) for gap in scope.brief("go").gaps]


def succeed(scope, key):
    with scope.run(key):
        pass


def test_a_success_does_not_cover_for_a_run_that_still_seemed_alive_when_it_began(timed, clock):
    agent = timed.agent("triage")
    agent.runs.begin("long", lease=600)
    clock.advance(60)
    succeed(agent, "short")
    clock.advance(600)

    assert gaps(agent) == [("interrupted", "long")]
    findings = auditor.audit(timed._core, [agent._address])
    assert [(found.severity, found.kind) for found in findings] == [("warning", "abandoned_run")]

    succeed(agent, "next")
    assert gaps(agent) == []


def test_a_success_covers_for_a_killed_worker_without_waiting_for_its_lease(store, url, children):
    code = """
        import sys, decklog
        with decklog.open(sys.argv[1]).agent("triage").run("long", lease=3600):
            print("in")
            input()
    """
    worker = children.python(code, url)
    worker.read_line()
    worker.kill()
    agent = store.agent("triage")
    assert gaps(agent) == [("interrupted", "long")]

    succeed(agent, "next")
    assert gaps(agent) == []


def test_an_old_value_in_a_summarys_own_words_is_followed_by_the_new_one(timed, clock):
    agent = timed.agent("triage")
    agent.memory.remember("Invoices must quote purchase order 4711", key="order")
    agent.memory.remember("The warehouse is in Oslo", key="warehouse")
    with agent.run("monday") as run:
        run.summarize("Their PO number is 4711.")
    clock.advance(60)
    agent.memory.remember("Invoices must quote purchase order 9000", key="order")
    agent.memory.remember("The warehouse is in Lima", key="warehouse")

    text = agent.brief("go").text

    assert text.index("4711") < text.index("9000")
    assert "Lima" not in text
