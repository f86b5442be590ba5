"""Erasing a source erases what was drawn from it. Pruning does not."""

import pytest

import decklog
from decklog._erasure import deleting, pruning
from support.scripted import Scripted, note_everything, say, texts
from support.store_contents import traces

SECRET = "My doctor is called Zanzibar"


def draw_twice(scope):
    """Draw a memory from a message, and replace it by one that is drawn from that memory."""
    scope.history.append("chat", [{"id": "1", "speaker": "user", "text": SECRET}])
    (first,) = scope.memory.consolidate(note_everything).made
    say(scope, "Any news of my doctor?", conversation="later")
    change = {"text": "Zanzibar treats her", "quote": "Noted: My doctor", "replaces": [first.memory.id]}
    assert scope.memory.consolidate(Scripted(change)).made[0].memory.origin.memory == first.memory.id


@pytest.mark.parametrize("is_pruned", [False, True])
def test_erasing_a_message_erases_all_that_was_drawn_from_it(scope, url, clock, is_pruned):
    draw_twice(scope)
    with scope.run("monday") as run:
        run.brief("Who treats her?")
        run.summarize("Learnt that Zanzibar treats her.")
    if is_pruned:
        pruning.prune(scope._core, scope._address, {"history": 0, "replaced": 0}, dry_run=False, reason=None)
        assert "Zanzibar treats her" in texts(scope)

    assert scope.history.erase("chat", "1") == (not is_pruned)

    assert traces(url, "zanzibar") == []
    with pytest.raises(decklog.NotFound):
        scope.history.erase("chat", "1")


def test_an_erasure_that_was_cut_short_is_finished_by_its_retry(agent, sqlite_url, monkeypatch):
    draw_twice(agent)
    with monkeypatch.context() as patch:
        patch.setattr(deleting, "delete_memories", lambda *args, **options: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            agent.history.erase("chat")

    assert agent.history.erase("chat") == 1
    assert traces(sqlite_url, "zanzibar") == []


def test_erasing_an_agents_memory_erases_what_its_subjects_drew_from_it(agent):
    agent.memory.remember(SECRET, key="doctor")
    say(mira := agent.subject("mira"), "I saw the doctor today")
    mira.memory.consolidate(Scripted({"text": "Z", "quote": SECRET}, {"text": "Was seen", "quote": "saw the doctor"}))

    assert agent.memory.erase(key="doctor") == 1
    assert texts(mira) == ["Was seen"]


def test_what_was_drawn_from_a_copy_goes_too(agent, sqlite_url):
    with agent.run("monday") as run:
        run.note(f"She wrote: {SECRET}", keep=True)
    assert agent.memory.consolidate(Scripted({"text": "Zanzibar treats her", "quote": "called Zanzibar"})).made
    say(agent, SECRET)

    agent.history.erase("chat")

    assert traces(sqlite_url, "zanzibar") == []
