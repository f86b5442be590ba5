import asyncio

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from scripted_runners import Seen, first_process, langgraph_of, langgraph_replies, payments, refund_tool, refunds

from decklog.integrations.langgraph import briefed

THREAD = {"configurable": {"thread_id": "chat"}}
ASK = {"messages": [("user", "Refund me")]}


def test_an_interrupted_graph_resumes_in_another_process_once_approved(desk, sqlite_url, tmp_path):
    ledger = tmp_path / "ledger"
    _, (asked,) = first_process("langgraph", "interrupted", sqlite_url, ledger)
    assert (asked["key"], asked["args"]) == ("refund:1", {"order": 1, "note": "It broke"})

    with SqliteSaver.from_conn_string(f"{ledger}.checkpoints") as saver, desk.run("today"):
        seen = Seen()
        graph = langgraph_of(desk, [refund_tool(desk, ledger, approval=True)], langgraph_replies(), seen, saver)
        for _ in range(2):
            assert graph.invoke(Command(resume=True), THREAD)["__interrupt__"][0].value == asked
        assert payments(ledger) == []
        desk.effects.approve(asked["key"], version=asked["version"])
        graph.invoke(Command(resume=True), THREAD)

    assert (seen.results, payments(ledger)) == (["refunded 1"], [[1, "It broke"]])
    assert desk.runs.get("today").status == "success"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("options", [{}, {"handle_tool_errors": True}])
def test_parallel_calls_each_wait_for_their_own_decision(desk, tmp_path, options, is_async):
    ledger, seen = tmp_path / "ledger", Seen()
    replies = langgraph_replies(refunds(1, 2, 3, note="It broke"))
    graph = langgraph_of(desk, [refund_tool(desk, ledger, approval=True)], replies, seen, InMemorySaver(), **options)

    def invoke(given):
        return asyncio.run(graph.ainvoke(given, THREAD)) if is_async else graph.invoke(given, THREAD)

    state, decided = invoke(ASK), []
    while "__interrupt__" in state:
        asked = state["__interrupt__"][0].value
        decided.append(asked["key"])
        decide = desk.effects.deny if asked["key"] == "refund:2" else desk.effects.approve
        decide(asked["key"], version=asked["version"])
        state = invoke(Command(resume=True))

    assert sorted(decided) == ["refund:1", "refund:2", "refund:3"]
    assert sorted(order for order, _ in payments(ledger)) == [1, 3]
    assert [result.split()[0] for result in seen.results] == ["refunded", "[denied]", "refunded"]


def test_a_wrapper_of_the_users_own_still_sees_every_call(desk, tmp_path):
    names = []

    def watch(request, execute):
        names.append(request.tool_call["name"])
        return execute(request)

    tool = refund_tool(desk, tmp_path / "ledger", approval=True)
    graph = langgraph_of(desk, [tool], langgraph_replies(refunds(1, note="Broke")), Seen(), wrap_tool_call=watch)

    assert "__interrupt__" in asyncio.run(graph.ainvoke(ASK))
    assert names == ["refund"]


def test_tokens_still_stream_and_an_erased_message_does_not_come_back(desk):
    model = briefed(desk, GenericFakeChatModel(messages=iter(["One two", "Three"])))
    builder = StateGraph(MessagesState).add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph = builder.add_edge(START, "model").compile(InMemorySaver())

    streamed = graph.stream({"messages": [("user", "My PIN is\0 4821")]}, THREAD, stream_mode="messages")
    assert [chunk.content for chunk, _ in streamed] == ["One", " ", "two"]
    desk.history.erase("chat", desk.history.read("chat")[0].id)
    state = graph.invoke({"messages": [("user", "Thanks")]}, THREAD)

    assert [message.text for message in desk.history.read("chat")] == ["One two", "Thanks", "Three"]
    assert "system" not in [message.type for message in state["messages"]]
