"""LangGraph: a tool node that turns approvals into interrupts, and a model that is briefed and recorded."""

# The version is checked before the framework is imported.
# ruff: noqa: E402

from decklog.integrations import _frameworks

_frameworks.require("langgraph")

import asyncio
import threading
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.utils import convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from decklog._effects.options import Pending
from decklog._importing.sources import records
from decklog._service import conversations
from decklog._service.conversations import ChatMessage
from decklog._storage import values
from decklog.errors import ApprovalPending, DecklogError
from decklog.integrations import _memory
from decklog.integrations._replies import call_tool, words
from decklog.integrations._scopes import AnyScope, brief_for, current_run, plain_scope
from decklog.integrations._tools import Setback, watching

__all__ = ["briefed", "memory_tools", "tool_node"]

_interrupting = threading.Lock()  # The calls of one node run on threads, but share its count of interrupts.


def tool_node(tools: Sequence[BaseTool | Callable[..., Any]], *, interrupts: bool = True, **options: Any) -> ToolNode:
    """A `ToolNode`, with its `options`, in which decklog's refusals are error messages that a model can act on.

    An effect that waits for approval interrupts the graph, or without `interrupts` is such a message too. Only a
    decision in the store lets it through, never the value that the graph is resumed with.
    """
    values.flag(interrupts, "interrupts")

    def wrap(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Any]) -> Any:
        with watching() as setback:
            try:
                result = execute(request)
            except DecklogError as error:
                result = error
        if (outcome := _unmet(result, setback)) is None:
            return result
        if interrupts and isinstance(outcome, ApprovalPending):
            _wait(_request_for_approval(request, setback))
        return _refusal(request, outcome)

    async def awrap(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Any]) -> Any:
        with watching() as setback:
            try:
                result = await execute(request)
            except DecklogError as error:
                result = error
        if (outcome := _unmet(result, setback)) is None:
            return result
        if interrupts and isinstance(outcome, ApprovalPending):
            _wait(await asyncio.to_thread(_request_for_approval, request, setback))
        return _refusal(request, outcome)

    theirs, theirs_async = options.pop("wrap_tool_call", None), options.pop("awrap_tool_call", None)
    # A node that has only a sync wrapper uses it for async calls too, so one of ours must not displace it.
    options["awrap_tool_call"] = None if theirs and not theirs_async else _nested(theirs_async, awrap)
    return ToolNode(tools, wrap_tool_call=_nested(theirs, wrap), **options)


def briefed(scope: AnyScope, model: Runnable[Any, Any], *, budget: int = 2000) -> Runnable[Any, Any]:
    """The chat model, given the brief in its system message, and with the conversation recorded in history.

    Bind tools first. The conversation is named by the `thread_id`. The brief never enters the graph's state.
    """
    home = plain_scope(scope)
    values.count(budget, "budget", least=1)

    def record(config: RunnableConfig, messages: Sequence[BaseMessage], start: int) -> None:
        thread = config.get("configurable", {}).get("thread_id")
        if thread is None:
            thread = run.key if (run := current_run(home)) else "default"
        spoken = (
            ChatMessage(message.id or records.content_id(place, message.text), speaker, str(message.text))
            for place, message in enumerate(messages, start)
            if (speaker := _speaker(message))
        )
        conversations.record(home, thread, spoken)

    def prepare(given: Any, config: RunnableConfig) -> list[BaseMessage]:
        messages = _messages(given)
        # Only what is new since the model last spoke, so that a message which was erased does not come back.
        start = max((place + 1 for place, each in enumerate(messages) if isinstance(each, AIMessage)), default=0)
        record(config, messages[start:], start)
        task = next((str(each.text) for each in reversed(messages) if isinstance(each, HumanMessage)), "")
        return _with_system(messages, brief_for(home, task, budget))

    def invoke(given: Any, config: RunnableConfig, **options: Any) -> Any:
        reply = model.invoke(messages := prepare(given, config), config, **options)
        record(config, [reply], len(messages))
        return reply

    async def ainvoke(given: Any, config: RunnableConfig, **options: Any) -> Any:
        messages = await asyncio.to_thread(prepare, given, config)
        reply = await model.ainvoke(messages, config, **options)
        await asyncio.to_thread(record, config, [reply], len(messages))
        return reply

    return RunnableLambda(invoke, ainvoke, name="briefed")


def memory_tools(scope: AnyScope, *, hold_rules: bool = False) -> list[BaseTool]:
    """As `decklog.integrations.memory_tools`."""
    return [_as_tool(tool) for tool in _memory.memory_tools(scope, hold_rules=hold_rules)]


def _as_tool(tool: _memory.MemoryTool) -> BaseTool:
    def answer(**arguments: Any) -> str:
        reply = call_tool(tool, arguments)
        if reply.error:
            raise ToolException(reply.text)
        return reply.text

    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=tool.schema, func=answer, handle_tool_error=True
    )


def _nested(outer: Callable[..., Any] | None, inner: Callable[..., Any]) -> Callable[..., Any]:
    if outer is None:
        return inner
    return lambda request, execute: outer(request, lambda changed: inner(changed, execute))


def _unmet(result: Any, setback: Setback) -> DecklogError | Pending | None:
    """What kept the call from succeeding, even if the node has already made a message of it."""
    if isinstance(result, DecklogError):
        return result
    if not isinstance(result, ToolMessage):
        return None
    if isinstance(setback.outcome, Pending):
        return setback.outcome if result.content == str(setback.outcome) else None
    return setback.outcome if result.status == "error" else None


def _refusal(request: ToolCallRequest, outcome: DecklogError | Pending) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(words(outcome), name=call["name"], tool_call_id=call["id"], status="error")


def _request_for_approval(request: ToolCallRequest, setback: Setback) -> dict[str, Any] | None:
    if setback.effect is None or not isinstance(setback.outcome, ApprovalPending):
        return None
    scope, key = setback.effect
    if (effect := scope.effects.get(key)) is None:
        return None
    where = {"agent": scope.agent_name, "subject": scope.subject_name, "tool": request.tool_call["name"]}
    # Decided in the meantime, its version has moved on, and a resumed graph goes straight through.
    return {"kind": "approval", **where, "key": key, "args": effect.args, "version": effect.version}


def _wait(request: dict[str, Any] | None) -> None:
    """Interrupt, however often the graph has been resumed: `interrupt` first returns each earlier resume value."""
    with _interrupting:
        while request is not None:
            interrupt(request)


def _messages(given: Any) -> list[BaseMessage]:
    if hasattr(given, "to_messages"):
        return list(given.to_messages())
    return convert_to_messages([given] if isinstance(given, str) else given)


def _speaker(message: object) -> str | None:
    return "user" if isinstance(message, HumanMessage) else "assistant" if isinstance(message, AIMessage) else None


def _with_system(messages: list[BaseMessage], brief: str) -> list[BaseMessage]:
    """Some models take only one system message."""
    if not (messages and isinstance(first := messages[0], SystemMessage)):
        return [SystemMessage(brief), *messages]
    own = first.content
    content = f"{own}\n\n{brief}" if isinstance(own, str) else [*own, {"type": "text", "text": brief}]
    return [first.model_copy(update={"content": content}), *messages[1:]]
