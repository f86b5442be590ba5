"""An agent of each framework that is built once and then serves any number of requests, at once too.

Its model has no state. A prompt is a JSON list of tool calls, which the model makes in turn, and its answer is a JSON
object with the tools' `results` and the `instructions` that it was given.
"""

import json
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from decklog.integrations import acall_tool, call_tool, memory_tools


@dataclass
class Reusable:
    ask: Callable[[str], str]
    ask_async: Callable[[str], Awaitable[str]]


def _next_move(prompt, results, instructions):
    """The next tool's name and arguments, or else the answer."""
    calls = json.loads(prompt)
    if len(results) < len(calls):
        return calls[len(results)]
    return json.dumps({"results": results, "instructions": instructions})


def any_sdk(scope, tools):
    named = {tool.__name__: tool for tool in tools} | {tool.name: tool for tool in memory_tools(scope)}

    def ask(prompt):
        results = [call_tool(named[name], args).text for name, args in json.loads(prompt)]
        return _next_move(prompt, results, call_tool(named["brief"], {"task": "refunds"}).text)

    async def ask_async(prompt):
        results = [(await acall_tool(named[name], args)).text for name, args in json.loads(prompt)]
        return _next_move(prompt, results, (await acall_tool(named["brief"], {"task": "refunds"})).text)

    return Reusable(ask, ask_async)


def langgraph_of(scope, tools, **options):
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableLambda
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import tools_condition

    from decklog.integrations import langgraph as adapter

    def reply(messages):
        results = [message.content for message in messages if message.type == "tool"]
        move = _next_move(messages[1].content, results, messages[0].content)
        if isinstance(move, str):
            return AIMessage(move)
        return AIMessage("", tool_calls=[{"name": move[0], "args": move[1], "id": os.urandom(4).hex()}])

    model = adapter.briefed(scope, RunnableLambda(reply))
    builder = StateGraph(MessagesState)
    builder.add_node("model", (lambda state: state["messages"]) | model | (lambda said: {"messages": [said]}))
    builder.add_node("tools", adapter.tool_node([*tools, *adapter.memory_tools(scope)], **options))
    return builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


def langgraph(scope, tools):
    graph = langgraph_of(scope, tools, interrupts=False).compile()
    thread = {"configurable": {"thread_id": "chat"}}

    async def ask_async(prompt):
        return (await graph.ainvoke({"messages": [("user", prompt)]}, thread))["messages"][-1].content

    return Reusable(
        lambda prompt: graph.invoke({"messages": [("user", prompt)]}, thread)["messages"][-1].content, ask_async
    )


def openai_agents(scope, tools):
    import asyncio

    import agents
    from agents.testing import assistant_message, function_call

    from decklog.integrations import openai_agents as adapter

    class Model(agents.Model):
        async def get_response(self, system_instructions, input, *args, **kwargs):
            start = max(index for index, item in enumerate(input) if str(item.get("content")).startswith("[["))
            results = [item["output"] for item in input[start:] if item.get("type") == "function_call_output"]
            move = _next_move(input[start]["content"], results, system_instructions)
            said = (
                assistant_message(move) if isinstance(move, str) else function_call(*move, call_id=os.urandom(4).hex())
            )
            return agents.ModelResponse([said], agents.Usage(), None)

        def stream_response(self, *args, **kwargs):
            raise NotImplementedError

    agents.set_tracing_disabled(True)
    wrapped = [*map(adapter.function_tool, tools), *adapter.memory_tools(scope)]
    agent = agents.Agent("desk", model=Model(), tools=wrapped, instructions=adapter.instructions(scope))
    session = adapter.Session(scope, "chat")

    async def ask_async(prompt):
        return (await agents.Runner.run(agent, prompt, session=session)).final_output

    return Reusable(lambda prompt: asyncio.run(ask_async(prompt)), ask_async)


def pydantic_ai(scope, tools):
    import asyncio

    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart
    from pydantic_ai.models.function import FunctionModel

    from decklog.integrations.pydantic_ai import Decklog

    def reply(messages, info):
        parts = [part for message in messages for part in message.parts]
        returned = [part.content for part in parts if isinstance(part, ToolReturnPart)]
        results = [each if isinstance(each, str) else json.dumps(each) for each in returned]
        prompt = next(part.content for part in parts if isinstance(part, UserPromptPart))
        move = _next_move(prompt, results, info.instructions)
        return ModelResponse([TextPart(move) if isinstance(move, str) else ToolCallPart(*move)])

    agent = Agent(FunctionModel(reply), tools=tools, capabilities=[Decklog(scope)])

    async def ask_async(prompt):
        return (await agent.run(prompt, conversation_id="chat")).output

    return Reusable(lambda prompt: asyncio.run(ask_async(prompt)), ask_async)


BUILDERS = [any_sdk, langgraph, openai_agents, pydantic_ai]
