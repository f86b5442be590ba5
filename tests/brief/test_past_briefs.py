"""The record of what each run was told."""

import json

from decklog._brief import brief as making


def test_a_past_run_shows_what_it_was_told_and_its_gaps(store):
    scope = store.agent("triage").subject("acme")
    scope.memory.remember("Sign as Sam", kind="rule", key="sign")
    with scope.run("monday") as run:
        given = run.brief("go", needs=["balance"])
        run.brief("go", needs=["balance"])
        scope.brief("only looking", run="monday", budget=10)
    scope.memory.remember("Sign as Kim", kind="rule", key="sign")

    (past,) = scope.runs.briefs("monday")
    assert (past.attempt, past.text, tuple(past.gaps)) == (1, given.text, given.gaps)
    assert store.agent("triage").subject("globex").runs.briefs("monday") == []


def test_the_first_brief_and_the_latest_are_kept(store):
    scope = store.agent("triage")
    with scope.run("monday") as run:
        for number in range(30):
            run.brief("go", needs=[str(number)])

    assert [int(past.gaps[0].about) for past in scope.runs.briefs("monday")] == [0, *range(11, 30)]


def test_erasing_an_agent_wide_memory_blanks_a_subjects_past_brief(store):
    agent = store.agent("triage")
    agent.memory.remember("The password is walrus", kind="rule", key="secret")
    with agent.subject("acme").run("monday") as run:
        run.brief("go", needs=["balance"])

    agent.memory.erase(key="secret")

    (past,) = agent.subject("acme").runs.briefs("monday")
    assert (past.text, past.gaps[0].about) == (None, "balance")


def test_a_memory_erased_while_a_brief_is_made_is_not_kept_in_its_record(store, monkeypatch):
    def make_then_erase(*args, make=making.make, **options):
        made = make(*args, **options)
        scope.memory.erase(key="secret")
        return made

    scope = store.agent("triage")
    scope.memory.remember("The password is walrus", kind="rule", key="secret")
    monkeypatch.setattr(making, "make", make_then_erase)
    with scope.run("monday") as run:
        run.brief("go")

    assert [past.text for past in scope.runs.briefs("monday")] == [None]


def test_the_command_line_takes_needs_and_prints_past_briefs(store, url, children):
    def brief(*words):
        return children.start("decklog", "brief", "--store", url, *words)

    with store.agent("default").run("monday") as run:
        given = run.brief("go", needs=["balance"])

    fresh = json.loads(brief("go", "--needs", "a", "--needs", "b", "--json").output())
    assert [gap["about"] for gap in fresh["gaps"]] == ["a", "b"]
    assert given.text.strip() in brief("--told", "--run", "monday").output()
    (past,) = json.loads(brief("--told", "--run", "monday", "--json").output())["briefs"]
    assert (past["text"], past["gaps"][0]["kind"]) == (given.text, "missing")
    assert brief("--told").wait().returncode == 2
