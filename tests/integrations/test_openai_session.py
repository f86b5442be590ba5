import asyncio
import sys

import agents
import pytest
from hypothesis import given, settings, strategies as st
from scripted_runners import play

import decklog
from decklog.integrations import once
from decklog.integrations.openai_agents import Session


def turn(word):
    text = {"type": "output_text", "text": f"Found {word}", "annotations": []}
    return [
        {"role": "user", "content": f"Look for {word}"},
        {"type": "function_call", "call_id": word, "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": word, "output": f"a crate of {word}"},
        {"type": "message", "id": "same", "role": "assistant", "status": "completed", "content": [text]},
    ]


@pytest.fixture
def acme(store):
    return store.agent("desk").subject("acme")


@pytest.fixture
def session(acme):
    asyncio.run((made := Session(acme, "chat")).add_items([*turn("quinces"), *turn("medlars")]))
    return made


def items(session, limit=None):
    return asyncio.run(session.get_items(limit))


def test_items_come_back_verbatim_and_only_speech_is_history(session, acme, store):
    assert isinstance(session, agents.Session)
    assert items(Session(acme, "chat")) == [*turn("quinces"), *turn("medlars")]
    assert items(Session(acme, "chat", session_settings=agents.SessionSettings(limit=4))) == turn("medlars")
    assert items(Session(acme, "other")) == items(Session(store.agent("desk").subject("rival"), "chat")) == []
    assert [message.text for message in acme.history.read("chat")] == [
        *("Look for quinces", "Found quinces", "Look for medlars", "Found medlars")
    ]


def test_a_popped_message_leaves_history_but_a_cleared_session_does_not(session, acme):
    assert asyncio.run(session.pop_item()) == turn("medlars")[-1]
    assert items(session, 3) == turn("medlars")[:3]
    asyncio.run(session.clear_session())

    assert (items(session), asyncio.run(session.pop_item())) == ([], None)
    assert len(acme.history.read("chat")) == 3


def test_an_erased_message_takes_its_turn_out_of_the_session(session, acme):
    acme.history.erase("chat", acme.history.search("quinces")[0].id)
    assert items(session) == turn("medlars")

    acme.history.erase("chat")
    assert items(session) == []


def test_export_carries_a_session_and_erasing_the_scope_removes_it(session, acme, url, children, tmp_path):
    def run(*words):
        children.start(sys.executable, "-m", "decklog", *words).output()

    run("export", tmp_path / "before.jsonl", "--store", url)
    run("import", tmp_path / "before.jsonl", "--store", tmp_path / "copy.db")
    with decklog.open(tmp_path / "copy.db") as copy:
        assert items(Session(copy.agent("desk").subject("acme"), "chat")) == items(session)

    acme.erase()
    run("export", tmp_path / "after.jsonl", "--store", url)
    assert "quinces" not in (tmp_path / "after.jsonl").read_text()


def test_a_tool_that_only_returns_a_coroutine_is_not_reported_as_done(desk):
    @once(desk, "refund:{order}")
    async def pay(order):
        return "refunded"

    def refund(order: int):
        """Pay an order back."""
        return pay(order)

    assert play("openai_agents", desk, [refund], [("refund", {"order": 1})]).failed == [True]


def test_a_batch_with_a_bad_item_stores_nothing(desk):
    with pytest.raises(decklog.InvalidInput, match="JSON"):
        asyncio.run(Session(desk, "chat").add_items([*turn("quinces"), {"output": object()}]))

    assert (items(Session(desk, "chat")), list(desk.history.read("chat"))) == ([], [])


_ITEM = st.sampled_from(turn("figs")) | st.fixed_dictionaries({"role": st.just("user"), "content": st.text()})


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(st.lists(_ITEM, max_size=3) | st.sampled_from(["pop", "pop", "clear"]), max_size=6), st.integers(0, 5))
def test_it_behaves_as_the_sdks_own_session(desk, steps, limit):
    async def outcomes(session):
        await session.clear_session()
        acts = {"pop": session.pop_item, "clear": session.clear_session}
        told = [await (acts[step]() if isinstance(step, str) else session.add_items(step)) for step in steps]
        return told, await session.get_items(), await session.get_items(limit)

    theirs = agents.SQLiteSession("chat")
    assert asyncio.run(outcomes(Session(desk, "chat"))) == asyncio.run(outcomes(theirs))
    theirs.close()
