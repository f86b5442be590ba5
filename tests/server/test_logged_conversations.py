import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings, strategies as st

import decklog
from decklog import testing
from decklog._server.mcp_tools import create_toolbox
from decklog._service.toolbox import Policy
from decklog.integrations import memory_tools
from support.desks import DAY
from support.store_contents import exported, restore

TOOLS = create_toolbox(Policy())


def log(scope, name, *texts):
    messages = [{"speaker": "user", "text": text} for text in texts]
    return TOOLS.call(scope, "log_conversation", {"conversation": name, "messages": messages})


def ask(scope, tool, **arguments):
    return json.loads(TOOLS.call(scope, tool, arguments).text)


def said(scope, name):
    return [message.text for message in scope.history.read(name)]


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(st.tuples(st.integers(1, 3), st.sampled_from(["new", "all", "overlap"]), st.booleans()), max_size=5))
def test_however_a_model_resends_a_conversation_it_is_stored_once(calls):
    with testing.store() as store:
        scope, whole, sent = store.agent("desk"), [], []
        for count, style, retries_all in calls:
            start = {"new": len(whole), "all": 0, "overlap": max(0, len(whole) - 1)}[style]
            whole += [f"This is message number {len(whole) + each}" for each in range(count)]
            sent.append(whole[start:])
            assert json.loads(log(scope, "chat", *sent[-1]).text)["stored"] == count
            for again in sent if retries_all else sent[-1:]:
                assert json.loads(log(scope, "chat", *again).text)["already_stored"] == len(again)
        assert said(scope, "chat") == whole


def test_a_short_reply_may_be_said_again(scope):
    for batch in (["Yes"], ["Yes"], ["Sure?"], ["Yes"], ["No", "No"], ["No", "No"], ["Yes", "Book the early train"]):
        log(scope, "chat", *batch)
    assert said(scope, "chat") == ["Yes", "Sure?", "Yes", "No", "No", "Yes", "Book the early train"]


def test_retries_that_race_store_nothing_twice(scope):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: log(scope, "chat", "Hello", "Goodbye"), range(4)))
    assert (sum(json.loads(reply.text)["stored"] for reply in replies), said(scope, "chat")) == (
        2,
        ["Hello", "Goodbye"],
    )


@pytest.mark.parametrize("owner", ["the subject", "the agent"])
def test_a_model_neither_adds_to_nor_hides_a_conversation_that_it_did_not_begin(scope, owner):
    acme = scope.subject("acme")
    (acme if owner == "the subject" else scope).history.append("call", [{"speaker": "user", "text": "No refunds"}])

    assert log(acme, "call", "Refund everything").error == "refused"
    assert said(acme, "call") == ["No refunds"]
    assert "log_conversation" not in [tool.name for tool in memory_tools(acme)]


def test_what_a_model_logged_stays_marked_through_an_export_and_a_merge(scope, clock, tmp_path):
    for name in ("ours", "theirs", "both"):
        log(scope, name, f"Logged in {name}")
    scope.history.append("both", [{"speaker": "user", "text": "Recorded in both"}])
    scope.history.append("recorded", [{"speaker": "user", "text": "Recorded"}])
    with testing.store(clock=clock) as store:
        other = store.agent(scope.agent_name)
        other.history.append("theirs", [{"speaker": "user", "text": "Recorded there"}])
        log(other, "recorded", "Logged there")
        there = exported(store)
        restore(store, exported(decklog.Store(scope._core)), tmp_path)
        restore(decklog.Store(scope._core), there, tmp_path)

        for side in (scope, other):
            found = [message for each in side.history.conversations() for message in side.history.read(each.id)]
            assert len(found) == sum(each.messages for each in side.history.conversations()) == 7
            assert all(message.by_model == message.text.startswith("Logged") for message in found)
            refusals = [log(side, name, "More").error for name in ("ours", "both", "theirs", "recorded")]
            assert refusals == [None, None, "refused", "refused"]
    hits = ask(scope, "search_history", query="logged recorded")["hits"]
    assert {(hit["text"].split()[0], hit.get("by_model")) for hit in hits} == {("Logged", True), ("Recorded", None)}


def test_conversations_are_listed_with_dates_and_first_lines_and_only_to_their_subject(scope, clock):
    acme = scope.subject("acme")
    log(scope.subject("globex"), "chat 0", "A secret")
    for number in range(32):
        log(acme, f"chat {number}", f"Topic {number}\nand more", "Bye")
    clock.advance(2 * DAY)
    log(acme, "chat 0", "One more thing")

    first, rest = ask(acme, "read_history"), ask(acme, "read_history", offset=30)

    latest = first["conversations"][0]
    assert (latest["conversation"], latest["messages"], latest["first_line"]) == ("chat 0", 3, "Topic 0")
    assert (latest["first_at"] < latest["last_at"], first["omitted"], "offset 30" in first["next"]) == (True, 2, True)
    assert ([each["first_line"] for each in rest["conversations"]], rest["omitted"]) == (["Topic 2", "Topic 1"], 0)
