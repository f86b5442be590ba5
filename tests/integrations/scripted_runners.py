"""Each framework's real runner, driven by a script of tool calls. With no scope, decklog plays no part."""

import asyncio
import json
import multiprocessing
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path

import decklog
from decklog.integrations import once

FRAMEWORKS = ["langchain", "langgraph", "openai_agents", "pydantic_ai"]
OWN_INSTRUCTIONS, ANSWER = "You work at the desk.", "All is handled."


@dataclass
class Seen:
    """What the model was shown."""

    results: list[str] = field(default_factory=list)
    failed: list[bool] = field(default_factory=list)
    instructions: list[str] = field(default_factory=list)
    updates: list[str] = field(default_factory=list)
    """The messages of the last request that bring the brief up to date."""
    schemas: dict[str, dict] = field(default_factory=dict)


def _updates(texts):
    return [text for text in texts if isinstance(text, str) and text.startswith("[brief ")]


def _langchain_reply(messages, replies, seen):
    seen.instructions.append(messages[0].content)
    seen.updates = _updates(message.content for message in messages)
    results = [message for message in messages if message.type == "tool"]
    seen.results, seen.failed = [m.content for m in results], [m.status == "error" for m in results]
    return replies.pop(0)


def _langchain_schemas(tools):
    return {
        tool.name: tool.tool_call_schema if isinstance(tool.tool_call_schema, dict) else {"properties": tool.args}
        for tool in tools
    }


def langgraph_of(scope, tools, replies, seen, checkpointer=None, **options):
    from langchain_core.messages import SystemMessage
    from langchain_core.runnables import RunnableLambda
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    from decklog.integrations import langgraph as adapter

    model = RunnableLambda(lambda messages: _langchain_reply(messages, replies, seen))
    node = ToolNode(tools) if scope is None else adapter.tool_node([*tools, *adapter.memory_tools(scope)], **options)
    seen.schemas = _langchain_schemas(node.tools_by_name.values())
    model = model if scope is None else adapter.briefed(scope, model)
    builder = StateGraph(MessagesState)
    builder.add_node(
        "model",
        (lambda state: [SystemMessage(OWN_INSTRUCTIONS), *state["messages"]]) | model | (lambda m: {"messages": [m]}),
    )
    builder.add_node("tools", node)
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(checkpointer=checkpointer)


def langgraph_replies(*turns):
    from langchain_core.messages import AIMessage

    def calls(turn):
        return [{"name": name, "args": args, "id": os.urandom(4).hex()} for name, args in turn]

    return [*(AIMessage("", tool_calls=calls(turn)) for turn in turns), AIMessage(ANSWER)]


def langgraph(scope, tools, calls, prompt, seen):
    graph = langgraph_of(scope, tools, langgraph_replies(*([call] for call in calls)), seen, interrupts=False)
    _invoke(graph, tools, prompt)


def langchain(scope, tools, calls, prompt, seen):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

    from decklog.integrations.langchain import Decklog

    replies = langgraph_replies(*([call] for call in calls))

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            seen.schemas = _langchain_schemas(tools)
            return self

        def _generate(self, messages, *args, **kwargs):
            self.messages = iter([_langchain_reply(messages, replies, seen)])
            return super()._generate(messages, *args, **kwargs)

    middleware = [] if scope is None else [Decklog(scope, interrupts=False)]
    agent = create_agent(Model(messages=iter([])), tools, system_prompt=OWN_INSTRUCTIONS, middleware=middleware)
    _invoke(agent, tools, prompt)


def _invoke(graph, tools, prompt):
    given = ({"messages": [("user", prompt)]}, {"configurable": {"thread_id": "chat"}})
    if any(map(asyncio.iscoroutinefunction, tools)):
        asyncio.run(graph.ainvoke(*given))
    else:
        graph.invoke(*given)


def openai_agents(scope, tools, calls, prompt, seen):
    import agents
    from agents.testing import ScriptedModel, assistant_message, function_call

    from decklog.integrations import openai_agents as adapter

    agents.set_tracing_disabled(True)
    steps = [[function_call(name, args, call_id=os.urandom(4).hex())] for name, args in calls]
    model = ScriptedModel([*steps, [assistant_message(ANSWER)]])
    if scope is None:
        agent, session = agents.Agent("desk", model=model, tools=list(map(agents.function_tool, tools))), None
    else:
        wrapped = [*map(adapter.function_tool, tools), *adapter.memory_tools(scope)]
        told = adapter.instructions(scope, OWN_INSTRUCTIONS)
        agent, session = (
            agents.Agent("desk", model=model, tools=wrapped, instructions=told),
            adapter.Session(scope, "chat"),
        )
    asyncio.run(agents.Runner.run(agent, prompt, session=session))
    outputs = [item["output"] for item in model.calls[-1].input if item.get("type") == "function_call_output"]
    seen.results = outputs[len(outputs) - len(calls) :]
    seen.failed = [output.startswith("[") for output in seen.results]  # The SDK has no status for an output.
    seen.updates = _updates(item.get("content") for item in model.calls[-1].input)
    seen.instructions = [call.system_instructions for call in model.calls]
    seen.schemas = {tool.name: tool.params_json_schema for tool in agent.tools}


def pydantic_ai(scope, tools, calls, prompt, seen):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
    from pydantic_ai.models.function import FunctionModel

    from decklog.integrations.pydantic_ai import Decklog

    parts = [*(ToolCallPart(name, args) for name, args in calls), TextPart(ANSWER)]

    def scripted(messages, info):
        seen.instructions.append(info.instructions)
        seen.updates = _updates(getattr(part, "content", None) for message in messages for part in message.parts)
        seen.schemas = {tool.name: tool.parameters_json_schema for tool in info.function_tools}
        results = [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
        seen.results = [part.content if isinstance(part.content, str) else json.dumps(part.content) for part in results]
        seen.failed = [part.outcome != "success" for part in results]
        return ModelResponse([parts.pop(0)])

    capabilities = [] if scope is None else [Decklog(scope)]
    agent = Agent(FunctionModel(scripted), instructions=OWN_INSTRUCTIONS, tools=tools, capabilities=capabilities)
    asyncio.run(agent.run(prompt, conversation_id="chat"))


def play(framework, scope, tools, calls, prompt="Please see to my orders") -> Seen:
    globals()[framework](scope, tools, calls, prompt, seen := Seen())
    return seen


def payments(ledger) -> list[list]:
    return [json.loads(line) for line in Path(ledger).read_text().splitlines()] if Path(ledger).exists() else []


def refund_tool(scope, ledger, *, die_after=None, **options):
    def refund(order: int, note: str) -> str:
        """Pay an order back."""
        with open(ledger, "a") as file:
            print(json.dumps([order, note]), file=file)
        if order == die_after:
            os.kill(os.getpid(), signal.SIGKILL)
        return f"refunded {order}"

    def find(order, note):
        paid = any(order == entry[0] for entry in payments(ledger))
        return decklog.Happened(f"refunded {order}") if paid else decklog.Absent()

    options = {"may_vary": ["note"], "recover": decklog.Probe(find, settle=0), **options}
    return refund if scope is None else once(scope, "refund:{order}", **options)(refund)


def refunds(*orders, note):
    return [("refund", {"order": order, "note": note}) for order in orders]


def processes():
    context = multiprocessing.get_context("forkserver")  # The frameworks take seconds to import.
    context.set_forkserver_preload([f"decklog.integrations.{name}" for name in FRAMEWORKS])
    return context


def first_process(framework, story, url, ledger):
    """Play the part of a story that comes before the restart, and give the exit code and what the model was told."""
    child = processes().Process(target=_before_restart, args=(dict(os.environ), framework, story, url, ledger))
    child.start()
    try:
        child.join(300)
        told = Path(f"{ledger}.told")
        return child.exitcode, json.loads(told.read_text()) if told.exists() else None
    finally:
        child.kill()


def _before_restart(environment, framework, story, url, ledger):
    os.environ.update(environment)
    if not url:
        play(framework, None, [refund_tool(None, ledger, die_after=2)], refunds(1, 2, note="It broke"))
        return
    scope = decklog.open(url).agent("desk")
    tool = refund_tool(scope, ledger, die_after=2, approval=story != "killed")
    with scope.run("today"):
        if story == "interrupted":
            from langgraph.checkpoint.sqlite import SqliteSaver

            with SqliteSaver.from_conn_string(f"{ledger}.checkpoints") as saver:
                graph = langgraph_of(scope, [tool], langgraph_replies(refunds(1, note="It broke")), Seen(), saver)
                ended = graph.invoke({"messages": [("user", "Refund me")]}, {"configurable": {"thread_id": "chat"}})
            told = [each.value for each in ended["__interrupt__"]]
        else:
            calls = refunds(1, 2, note="It broke") if story == "killed" else refunds(1, note="It broke")
            told = play(framework, scope, [tool], calls).results
    Path(f"{ledger}.told").write_text(json.dumps(told))
