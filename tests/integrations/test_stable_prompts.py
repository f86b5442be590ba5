"""Each request to a model begins with the one before it, and what is new comes after that."""

import json
import re
from contextlib import nullcontext
from itertools import pairwise

import pytest
from chat_agents import (
    MAIN,
    OWN,
    WITH_HISTORY,
    Script,
    langgraph,
    openai_agents,
    openai_agents_by_instructions,
    pydantic_ai,
)
from hypothesis import given, settings, strategies as st

import decklog
from decklog._erasure import pruning
from decklog.integrations import once

DAY = 86_400


def each_of(builders):
    return pytest.mark.parametrize("build", builders, ids=lambda build: build.__name__)


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path)


@pytest.fixture
def acme(sqlite_url, clock, _opened_at_once):
    with decklog.open(sqlite_url, embedder=None, clock=clock) as store:
        yield store.agent("desk").subject("acme")


def prune(scope, **ages):
    pruning.prune(scope._core, scope._address, ages, dry_run=False, reason=None)


def added(requests):
    """Return the text that each request adds to the one before, all of which it must repeat."""
    for earlier, later in pairwise(requests):
        assert later[: len(earlier)] == earlier
    return [" ".join(str(text) for _, text, _ in later[len(earlier) :]) for earlier, later in pairwise([[], *requests])]


@each_of(WITH_HISTORY)
def test_a_request_repeats_the_last_across_tools_turns_changes_and_a_restart(build, sqlite_url, clock, script):
    def turn(number, prompt, change=lambda memory: None):
        with decklog.open(sqlite_url, embedder=None, clock=clock) as store:
            acme = store.agent("desk").subject("acme")

            @once(acme, "refund:{order}")
            def refund(order: int) -> str:
                """Pay an order back."""
                acme.memory.remember("Apologise after a refund", kind="rule")
                return "refunded"

            change(acme.memory)
            with acme.run(f"turn:{number}"):
                build(acme, [refund], script)(prompt, "chat")
        clock.advance(DAY)

    calls = json.dumps([("refund", {"order": 1}), ("recall", {"query": "refund"})])
    turn(1, calls, lambda memory: memory.remember("Write in English", kind="rule", key="language"))
    turn(2, "Thank you", lambda memory: memory.remember("Write in Scots", kind="rule", key="language"))
    turn(3, "Goodbye")

    first, after_refund, after_recall, second, third = added(script.requests)
    assert all(text in script.requests[0][0][1] for text in (OWN, "Write in English"))
    assert "Apologise" in after_refund
    assert "[brief " not in after_recall
    assert re.search(r'No longer in force\n- "Write in English"\n.*Standing rules\n[^\n]*Write in Scots', second, re.S)
    assert second.endswith("Thank you")
    assert "Standing rules" not in third
    assert re.search(r"\[brief \w+\]", first)[0] in second


@each_of(WITH_HISTORY)
def test_an_erased_memory_leaves_every_later_request(build, acme, script):
    ask, desk = build(acme, [], script), decklog.Store(acme._core).agent("desk")
    acme.memory.remember("Never promise a date", kind="rule")
    desk.memory.remember("Sign as Zanzibar", kind="rule", key="name")
    ask("Hello", "chat")
    acme.memory.remember("Ox", kind="preference", key="pet")  # Too short to be looked for as a quotation.
    ask("Again", "chat")
    assert all(word in str(script.requests[-1]) for word in ("Zanzibar", '"Ox"'))

    acme.memory.erase(key="pet")
    ask("And again", "chat")
    assert '"Ox"' not in str(script.requests[-1])
    desk.memory.erase(key="name")
    ask("Once more", "chat")
    ask("Goodbye", "chat")

    assert "Zanzibar" not in str(script.requests[-2:])
    assert "Never promise a date" in added(script.requests[-2:])[0]
    kept_by_the_user = b"".join(path.read_bytes() for path in script.file.parent.glob("[cm]*") if path.is_file())
    assert b"Zanzibar" not in kept_by_the_user


@each_of(MAIN)
def test_conversations_are_briefed_apart(build, acme, script):
    ask = build(acme, [], script)
    ask("Hello", "one")
    acme.memory.remember("Never promise a date", kind="rule")
    ask("Hello", "two")
    ask("Goodbye", "one")

    one, two, one_again = script.requests
    assert "Never promise a date" in two[0][1]
    assert "Never promise a date" in added([one, one_again])[1]


def test_a_rule_that_was_pruned_meanwhile_does_not_stay_in_the_system_prompt(acme, script, clock):
    ask = langgraph(acme, [], script)
    acme.memory.remember("Offer the winter discount", kind="rule", ttl=DAY)
    ask("Hello", "chat")
    clock.advance(3 * DAY)
    prune(acme, expired=0)
    ask("Again", "chat")

    assert ["winter" in str(request) for request in script.requests] == [True, False]


@settings(max_examples=5)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([None, "red", "green"])), min_size=2, max_size=5))
def test_a_model_that_follows_the_updates_knows_the_rules_in_force(tmp_path_factory, changes):
    with decklog.testing.store() as store:
        acme, script, rules = store.agent("desk"), Script(tmp_path_factory.mktemp("chat")), {}
        ask = langgraph(acme, [], script)
        for key, colour in changes:
            if colour:
                acme.memory.remember(text := f"Paint {key} {colour}", kind="rule", key=key)
                rules[key] = text
            elif rules.pop(key, None):
                acme.memory.retire(key=key)
            ask("Go on", "chat")

            known = set()
            for heading, lines in re.findall(r"## (.*)\n((?:- .*\n?)*)", "\n".join(added(script.requests))):
                named = set(re.findall(r"Paint \w \w+", lines))
                known = {"Standing rules": known | named, "No longer in force": known - named}.get(heading, known)
            assert known == set(rules.values())


@pytest.mark.parametrize(("is_in_run", "conversation"), [(True, "chat"), (True, None), (False, "chat")])
def test_a_retry_under_pydantic_ai_stores_the_message_once(acme, script, is_in_run, conversation):
    ask, script.failures = pydantic_ai(acme, [], script), 2

    def attempt():
        with acme.run("ticket") if is_in_run else nullcontext():
            ask("My order is broken", conversation)

    for _ in range(2):
        with pytest.raises(ConnectionError):
            attempt()
    attempt()

    added(script.requests)
    (kept,) = acme.history.conversations()
    assert [message.text for message in acme.history.read(kept.id)] == ["My order is broken", "Done: []"]


def test_the_same_words_in_a_later_turn_are_stored_again(acme, script):
    ask = pydantic_ai(acme, [], script)
    with acme.run("ticket"):
        ask("Yes", "chat")
        ask("Yes", "chat")
    ask("Yes", "chat")

    assert [message.text for message in acme.history.read("chat")] == ["Yes", "Done: []"] * 3


def test_a_job_that_sends_the_same_words_every_day_is_told_only_of_today(acme, script):
    ask = langgraph(acme, [], script, has_checkpoints=False)
    for day in range(4):
        with acme.run(f"day:{day}"):
            ask("Do the triage", "triage")

    assert [len(request) for request in script.requests] == [2, 3, 3, 3]
    assert 'run "day:3" is in_progress' in script.requests[-1][1][1]


@each_of([openai_agents, openai_agents_by_instructions, pydantic_ai])
def test_a_conversation_with_no_name_and_no_run_keeps_its_system_prompt(build, acme, script):
    build(acme, [], script)(json.dumps([("remember", {"text": "Write in Scots", "kind": "rule"})]), None)

    assert "Standing rules" in added(script.requests)[1]


def test_an_agents_own_hooks_still_see_every_request(acme):
    import asyncio

    import agents
    from agents.testing import ScriptedModel, assistant_message

    from decklog.integrations.openai_agents import instructions

    class Hooks(agents.AgentHooks):
        async def on_llm_start(self, context, agent, system_prompt, input_items):
            self.seen.append("request")

        async def on_end(self, context, agent, output):
            self.seen.append(output)

    (hooks := Hooks()).seen = []
    model = ScriptedModel([[assistant_message("One")], [assistant_message("Two")]])
    agent = agents.Agent("desk", model=model, instructions=instructions(acme), hooks=hooks)
    asyncio.run(agents.Runner.run(agent, "Hello"))
    acme.memory.remember("Never promise a date", kind="rule")
    asyncio.run(agents.Runner.run(agent, "Hello"))

    assert hooks.seen == agent.hooks.seen == ["request", "One", "request", "Two"]
    assert "Never promise a date" in model.calls[1].system_instructions  # With no session, this is a new dialogue.
