"""A chat agent of each framework, on a scripted model that writes each request that it gets to a file.

The model has no state. A prompt is a JSON list of tool calls, which it makes in turn before it answers with their
results. Each reply has ids of its own, as a real model's has, so one that was asked for twice would show.
"""

import asyncio
import json
import os
import signal
from pathlib import Path

from scripted_runners import processes

import decklog
from decklog.integrations import once, read_only

OWN = "You work at the desk."


class Script:
    def __init__(self, folder):
        self.file = Path(folder) / "requests"
        self.failures = 0

    @property
    def requests(self):
        """Each is the system prompt and then the messages, as [role, text, anything else that is sent]."""
        return [json.loads(line) for line in self.file.read_text().splitlines()] if self.file.exists() else []

    def next_move(self, system, messages):
        with self.file.open("a") as file:
            print(json.dumps([["system", system, None], *messages]), file=file)
        if self.failures:
            self.failures -= 1
            raise ConnectionError("The model is overloaded")
        start = max(n for n, (role, text, _) in enumerate(messages) if role == "user" and text[:7] != "[brief ")
        prompt, results = messages[start][1], [text for role, text, _ in messages[start:] if role == "tool"]
        calls = json.loads(prompt) if prompt.startswith("[") else []
        if len(results) >= len(calls):
            return f"Done: {results}"
        if calls[len(results)] == "die" and not (died := self.file.with_name("died")).exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        name, arguments = ("look_up", {"order": 0}) if calls[len(results)] == "die" else calls[len(results)]
        return name, arguments, os.urandom(4).hex()


def chat_model(script):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Model(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **kwargs):
            roles = {"human": "user", "ai": "assistant", "tool": "tool"}
            sent = [[roles[each.type], each.content, getattr(each, "tool_calls", None)] for each in messages[1:]]
            move = script.next_move(messages[0].content, sent)
            calls = [] if isinstance(move, str) else [dict(zip(("name", "args", "id"), move, strict=True))]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else move, tool_calls=calls))])

    return Model()


def _graph_chat(scope, compile_graph, folder, is_async, has_checkpoints):
    from langgraph.checkpoint.sqlite import SqliteSaver

    from decklog.integrations.langgraph import resumable

    def ask(prompt, conversation):
        given = ({"messages": [("user", prompt)]}, {"configurable": {"thread_id": conversation}})
        with SqliteSaver.from_conn_string(f"{folder}/checkpoints") as saver:
            graph = resumable(scope, compile_graph(saver if has_checkpoints else None))
            state = asyncio.run(graph.ainvoke(*given)) if is_async else graph.invoke(*given)
        return state["messages"][-1].content

    return ask


def langgraph(scope, tools, script, *, is_async=False, has_checkpoints=True):
    from langchain_core.messages import SystemMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import tools_condition

    from decklog.integrations.langgraph import briefed, memory_tools, tool_node

    model = briefed(scope, chat_model(script))
    builder = StateGraph(MessagesState)
    builder.add_node("model", (lambda s: [SystemMessage(OWN), *s["messages"]]) | model | (lambda m: {"messages": [m]}))
    builder.add_node("tools", tool_node([*tools, *memory_tools(scope)]))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return _graph_chat(scope, builder.compile, script.file.parent, is_async, has_checkpoints)


def langchain(scope, tools, script, *, is_async=False, has_checkpoints=True):
    from langchain.agents import create_agent

    from decklog.integrations.langchain import Decklog

    def compile_graph(saver):
        model = chat_model(script)
        return create_agent(model, tools, system_prompt=OWN, middleware=[Decklog(scope)], checkpointer=saver)

    return _graph_chat(scope, compile_graph, script.file.parent, is_async, has_checkpoints)


def langgraph_without_checkpoints(*args):
    return langgraph(*args, is_async=True, has_checkpoints=False)


def langchain_without_checkpoints(*args):
    return langchain(*args, is_async=True, has_checkpoints=False)


def openai_agents(scope, tools, script, *, is_streamed=False, is_briefed=True):
    import agents
    from agents.testing import assistant_message, function_call
    from openai.types.responses import Response, ResponseCompletedEvent

    from decklog.integrations import openai_agents as adapter

    def reply(system, items):
        def sent(item):
            role = "tool" if "output" in item else item.get("role", "assistant")
            return [role, item.get("output", item.get("content")), item]

        move = script.next_move(system, list(map(sent, items)))
        return [assistant_message(move) if isinstance(move, str) else function_call(*move[:2], call_id=move[2])]

    class Model(agents.Model):
        async def get_response(self, system_instructions, input, *args, **kwargs):
            return agents.ModelResponse(reply(system_instructions, input), agents.Usage(), None)

        async def stream_response(self, system_instructions, input, *args, **kwargs):
            response = Response.construct(id="streamed", output=reply(system_instructions, input))
            yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)

    agents.set_tracing_disabled(True)
    agent = agents.Agent(
        "desk",
        model=adapter.briefed(scope, Model()) if is_briefed else Model(),
        instructions=OWN if is_briefed else adapter.instructions(scope, OWN),
        tools=[*map(adapter.function_tool, tools), *adapter.memory_tools(scope)],
    )

    async def ask(prompt, session):
        if not is_streamed:
            return (await agents.Runner.run(agent, prompt, session=session)).final_output
        result = agents.Runner.run_streamed(agent, prompt, session=session)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return lambda prompt, conversation: asyncio.run(ask(prompt, conversation and adapter.Session(scope, conversation)))


def openai_agents_streamed(*args):
    return openai_agents(*args, is_streamed=True)


def openai_agents_by_instructions(*args):
    return openai_agents(*args, is_briefed=False)


def pydantic_ai(scope, tools, script, *, is_streamed=False):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel

    from decklog.integrations.pydantic_ai import Decklog

    def next_move(messages, info):
        def sent(part):
            role = {"user-prompt": "user", "tool-return": "tool"}.get(part.part_kind, part.part_kind)
            text = part.model_response_str() if role == "tool" else getattr(part, "content", "")
            return [role, text, getattr(part, "tool_call_id", None)]

        return script.next_move(info.instructions, [sent(part) for message in messages for part in message.parts])

    def reply(messages, info):
        move = next_move(messages, info)
        return ModelResponse([TextPart(move) if isinstance(move, str) else ToolCallPart(*move)])

    async def stream(messages, info):
        move = next_move(messages, info)
        yield move if isinstance(move, str) else {0: DeltaToolCall(move[0], json.dumps(move[1]), tool_call_id=move[2])}

    async def drain(context, events):
        async for _ in events:
            pass

    model = FunctionModel(reply, stream_function=stream)
    agent = Agent(model, instructions=OWN, tools=tools, capabilities=[Decklog(scope)])

    def ask(prompt, conversation):
        kept = script.file.with_name(f"messages-{conversation}")
        earlier = ModelMessagesTypeAdapter.validate_json(kept.read_bytes()) if kept.exists() else None
        options = {"message_history": earlier, "event_stream_handler": drain if is_streamed else None}
        result = asyncio.run(agent.run(prompt, conversation_id=conversation, **options))
        kept.write_bytes(result.all_messages_json())
        return result.output

    return ask


def pydantic_ai_streamed(*args):
    return pydantic_ai(*args, is_streamed=True)


MAIN = [langgraph, langchain, openai_agents, pydantic_ai]
WITH_HISTORY = [*MAIN, openai_agents_streamed, openai_agents_by_instructions, pydantic_ai_streamed]
WITH_REPLIES = [
    *MAIN,
    langgraph_without_checkpoints,
    langchain_without_checkpoints,
    openai_agents_streamed,
    pydantic_ai_streamed,
]


class Desk:
    """A worker whose task has the agent make the calls that are the run's input."""

    def __init__(self, agent, build, folder):
        self.worker, self.script, self.ledger = decklog.Worker(agent), Script(folder), Path(folder) / "ledger"
        self.ledger.touch()
        current = []

        @read_only(self.worker)
        def look_up(order: int) -> dict:
            """Say where an order is, differently each time."""
            return {"order": order, "van": os.urandom(4).hex()}

        @once(self.worker, "refund:{order}", approval=lambda arguments: arguments["order"] > 100)
        def refund(order: int) -> str:
            """Pay an order back."""
            with self.ledger.open("a") as file:
                print(order, file=file)
            return f"refunded {order}"

        def hold() -> str:
            """Wait a day."""
            current[-1].sleep("return", 86_400)
            return "held"

        ask = build(self.worker, [look_up, refund, hold], self.script)

        @self.worker.task("chat", max_attempts=3)
        def chat(run):
            current.append(run)
            return ask(json.dumps(run.input), f"{run.scope.subject_name}-chat")

    @property
    def paid(self):
        return list(map(int, self.ledger.read_text().split()))


def work_in_a_process(url, build, folder):
    """Return the exit code of a worker that does all that is due."""
    child = processes().Process(target=_work, args=(dict(os.environ), url, build, folder))
    child.start()
    try:
        child.join(120)
        return child.exitcode
    finally:
        child.kill()


def _work(environment, url, build, folder):
    os.environ.update(environment)
    Desk(decklog.open(url, embedder=None).agent("desk"), build, folder).worker.run(until_idle=True)
