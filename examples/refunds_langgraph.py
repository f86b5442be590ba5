"""A refund desk on LangGraph, with a scripted model that asks for one refund twice, in other words.

Run it as often as you like: the bank pays once. It needs no network or key, only the extra `langgraph`.
"""

from uuid import uuid4

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

import decklog
from decklog.integrations import once, read_only
from decklog.integrations.langgraph import briefed, memory_tools, tool_node

acme = decklog.open().agent("refund-desk").subject("acme")
acme.memory.remember("Never refund more than was paid", kind="rule", key="limit")


@read_only(acme)
def look_up(order: int) -> dict:
    """Say what was paid for an order."""
    return {"order": order, "cents": 1250}


@once(acme, "refund:{order}", may_vary=["note"])
def refund(order: int, cents: int, note: str) -> str:
    """Pay an order back."""
    print(f"The bank pays {cents} cents for order {order}: {note}")
    return "refunded"


CALLS = [
    ("look_up", {"order": 4711}),
    ("refund", {"order": 4711, "cents": 1250, "note": "It arrived broken"}),
    ("refund", {"order": 4711, "cents": 1250, "note": "Damaged in transit"}),
]
REQUEST, ANSWER = "Order 4711 arrived broken", "Order 4711 is refunded."

script = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(uuid4())}]) for name, args in CALLS]
tools = [look_up, refund, *memory_tools(acme)]
model = briefed(acme, GenericFakeChatModel(messages=iter([*script, ANSWER])))  # Or a real one's .bind_tools(tools).

builder = StateGraph(MessagesState)
builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", tool_node(tools))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
graph = builder.compile(checkpointer=InMemorySaver())

with acme.run(f"request:{uuid4()}"):
    state = graph.invoke({"messages": [("user", REQUEST)]}, {"configurable": {"thread_id": "support"}})
print(state["messages"][-1].text)
