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
from decklog.integrations._replies import call_tool, explain_to_model
from decklog.integrations._scopes import AnyScope, brief_for, current_run, scope_finder
from decklog.integrations._tools import ToolCallRecord, record_tool_call

__all__ = ["briefed", "memory_tools", "tool_node"]

_interrupt_lock = threading.Lock()  # The calls of one node run on threads, but share its count of interrupts.


def tool_node(tools: Sequence[BaseTool | Callable[..., Any]], *, interrupts: bool = True, **options: Any) -> ToolNode:
    """A `ToolNode`, with its `options`, in which decklog's refusals are error messages that a model can act on.

    An effect that waits for approval interrupts the graph, or without `interrupts` is such a message too. Only a
    decision in the store lets it through, never the value that the graph is resumed with.
    """
    values.check_flag(interrupts, "interrupts")

    def wrap(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Any]) -> Any:
        with record_tool_call() as record:
            try:
                result = execute(request)
            except DecklogError as error:
                result = error
        if (outcome := _failure(result, record)) is None:
            return result
        if interrupts and isinstance(outcome, ApprovalPending):
            _interrupt_until_decided(_approval_request(request, record))
        return _refusal(request, outcome)

    async def awrap(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Any]) -> Any:
        with record_tool_call() as record:
            try:
                result = await execute(request)
            except DecklogError as error:
                result = error
        if (outcome := _failure(result, record)) is None:
            return result
        if interrupts and isinstance(outcome, ApprovalPending):
            _interrupt_until_decided(await asyncio.to_thread(_approval_request, request, record))
        return _refusal(request, outcome)

    users_wrap, users_awrap = options.pop("wrap_tool_call", None), options.pop("awrap_tool_call", None)
    # A node that has only a sync wrapper uses it for async calls too, so one of ours must not displace it.
    options["awrap_tool_call"] = None if users_wrap and not users_awrap else _nested(users_awrap, awrap)
    return ToolNode(tools, wrap_tool_call=_nested(users_wrap, wrap), **options)


def briefed(scope: AnyScope, model: Runnable[Any, Any], *, budget: int = 2000) -> Runnable[Any, Any]:
    """The chat model, given the brief in its system message, and with the conversation recorded in history.

    Bind tools first. The conversation is named by the `thread_id`. The brief never enters the graph's state.
    """
    find_scope = scope_finder(scope)
    values.check_count(budget, "budget", least=1)

    def record(config: RunnableConfig, messages: Sequence[BaseMessage], start: int) -> None:
        thread = config.get("configurable", {}).get("thread_id")
        if thread is None:
            thread = run.key if (run := current_run(find_scope())) else "default"
        chat_messages = (
            ChatMessage(message.id or records.content_id(index, message.text), speaker, str(message.text))
            for index, message in enumerate(messages, start)
            if (speaker := _speaker(message))
        )
        conversations.record_chat(find_scope(), thread, chat_messages)

    def prepare(given: Any, config: RunnableConfig) -> list[BaseMessage]:
        messages = _messages(given)
        # Only what is new since the model last spoke, so that a message which was erased does not come back.
        start = max((index + 1 for index, each in enumerate(messages) if isinstance(each, AIMessage)), default=0)
        record(config, messages[start:], start)
        task = next((str(each.text) for each in reversed(messages) if isinstance(each, HumanMessage)), "")
        return _add_brief(messages, brief_for(find_scope(), task, budget))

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
    """Adapt `decklog.integrations.memory_tools` to this framework."""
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


def _failure(result: Any, record: ToolCallRecord) -> DecklogError | Pending | None:
    """Return what kept the call from succeeding, even if the node has turned it into a message."""
    if isinstance(result, DecklogError):
        return result
    if not isinstance(result, ToolMessage):
        return None
    if isinstance(record.outcome, Pending):
        return record.outcome if result.content == str(record.outcome) else None
    return record.outcome if result.status == "error" else None


def _refusal(request: ToolCallRequest, outcome: DecklogError | Pending) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(explain_to_model(outcome), name=call["name"], tool_call_id=call["id"], status="error")


def _approval_request(request: ToolCallRequest, record: ToolCallRecord) -> dict[str, Any] | None:
    if record.effect is None or not isinstance(record.outcome, ApprovalPending):
        return None
    scope, key = record.effect
    if (effect := scope.effects.get(key)) is None:
        return None
    where = {"agent": scope.agent_name, "subject": scope.subject_name, "tool": request.tool_call["name"]}
    # If it was decided meanwhile, its version has changed, and a resumed graph goes straight through.
    return {"kind": "approval", **where, "key": key, "args": effect.args, "version": effect.version}


def _interrupt_until_decided(request: dict[str, Any] | None) -> None:
    """Interrupt, however often the graph has been resumed: `interrupt` first returns each earlier resume value."""
    with _interrupt_lock:
        while request is not None:
            interrupt(request)


def _messages(given: Any) -> list[BaseMessage]:
    if hasattr(given, "to_messages"):
        return list(given.to_messages())
    return convert_to_messages([given] if isinstance(given, str) else given)


def _speaker(message: object) -> str | None:
    return "user" if isinstance(message, HumanMessage) else "assistant" if isinstance(message, AIMessage) else None


def _add_brief(messages: list[BaseMessage], brief: str) -> list[BaseMessage]:
    """Extend an existing system message, since some models take only one."""
    if not (messages and isinstance(first := messages[0], SystemMessage)):
        return [SystemMessage(brief), *messages]
    system_text = first.content
    content = (
        f"{system_text}\n\n{brief}" if isinstance(system_text, str) else [*system_text, {"type": "text", "text": brief}]
    )
    return [first.model_copy(update={"content": content}), *messages[1:]]
