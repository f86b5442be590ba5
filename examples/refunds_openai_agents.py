"""A refund desk on the OpenAI Agents SDK, with a scripted model that asks for one refund twice, in other words.

Run it as often as you like: the bank pays once. It needs no network or key, only the extra `openai-agents`.
"""

import asyncio
from uuid import uuid4

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import decklog
from decklog.integrations import once, read_only
from decklog.integrations.openai_agents import Session, function_tool, instructions, memory_tools

acme = decklog.open().agent("refund-desk").subject("acme")
acme.memory.remember("Never refund more than was paid", kind="rule", key="limit")


@function_tool
@read_only(acme)
def look_up(order: int) -> dict:
    """Say what was paid for an order."""
    return {"order": order, "cents": 1250}


@function_tool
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

set_tracing_disabled(True)
script = [[function_call(name, args, call_id=str(uuid4()))] for name, args in CALLS]
agent = Agent(
    "Refund desk",
    model=ScriptedModel([*script, [assistant_message(ANSWER)]]),
    instructions=instructions(acme, "You handle refunds."),
    tools=[look_up, refund, *memory_tools(acme)],
)

with acme.run(f"request:{uuid4()}"):
    print(asyncio.run(Runner.run(agent, REQUEST, session=Session(acme, "support"))).final_output)
