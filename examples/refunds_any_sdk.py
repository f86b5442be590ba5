"""A refund desk on no framework, with a scripted model that asks for one refund twice, in other words.

Run it as often as you like: the bank pays once. It needs no network or key.
"""

from uuid import uuid4

import decklog
from decklog.integrations import call_tool, memory_tools, once, read_only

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

tools = {"look_up": look_up, "refund": refund} | {tool.name: tool for tool in memory_tools(acme)}

with acme.run(f"request:{uuid4()}") as run:
    print(run.brief(REQUEST).text)  # For the system prompt.
    for name, arguments in CALLS:  # As your SDK returns them.
        reply = call_tool(tools[name], arguments)
        print(f"{name}: {reply.error or 'ok'}: {reply.text}")  # For the tool's result.
    acme.history.append(run.key, [{"speaker": "user", "text": REQUEST}, {"speaker": "assistant", "text": ANSWER}])
