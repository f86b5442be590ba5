"""A refund desk on pydantic-ai, with a scripted model that asks for one refund twice, in other words.

Run it as often as you like: the bank pays once. It needs no network or key, only the extra `pydantic-ai`.
"""

from uuid import uuid4

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import decklog
from decklog.integrations import once, read_only
from decklog.integrations.pydantic_ai import Decklog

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

script = iter([*(ToolCallPart(name, args) for name, args in CALLS), TextPart(ANSWER)])
model = FunctionModel(lambda messages, info: ModelResponse([next(script)]))
agent = Agent(model, tools=[look_up, refund], capabilities=[Decklog(acme)])

with acme.run(f"request:{uuid4()}"):
    print(agent.run_sync(REQUEST, conversation_id="support").output)
