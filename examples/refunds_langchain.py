"""A refund desk on LangChain, with a scripted model that asks for one refund twice, in other words.

Run it as often as you like: the bank pays once. It needs no network or key, only the extra `langchain`.
"""

from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import decklog
from decklog.integrations import once, read_only
from decklog.integrations.langchain import Decklog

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


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


script = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(uuid4())}]) for name, args in CALLS]
agent = create_agent(ScriptedModel(messages=iter([*script, ANSWER])), [look_up, refund], middleware=[Decklog(acme)])

with acme.run(f"request:{uuid4()}"):
    state = agent.invoke({"messages": [("user", REQUEST)]}, {"configurable": {"thread_id": "support"}})
print(state["messages"][-1].text)
