"""LangGraph: a tool node that waits for approvals, a model that is briefed, and a graph that resumes by itself."""

# The version is checked before the framework is imported.
# ruff: noqa: E402

from decklog.integrations import _frameworks

_frameworks.require("langgraph")

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict
from langchain_core.messages.utils import convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from decklog._storage import values
from decklog.errors import InvalidInput
from decklog.integrations import _langchain_calls, _memory, _replay
from decklog.integrations._langchain_calls import ModelCall
from decklog.integrations._replies import call_tool
from decklog.integrations._scopes import AnyScope, current_run, scope_finder

__all__ = ["briefed", "memory_tools", "resumable", "tool_node"]

_CALL = "decklog_call"  # This key of a checkpoint's metadata says which call of which run wrote it.


def tool_node(tools: Sequence[BaseTool | Callable[..., Any]], *, interrupts: bool = True, **options: Any) -> ToolNode:
    """A `ToolNode`, with its `options`, in which decklog's refusals are error messages that a model can act on.

    An effect that waits for approval interrupts the graph, and under a worker any wait ends the attempt. Without
    `interrupts` they are such messages too. Only a decision in the store lets an effect through, never the value that
    the graph is resumed with.

    The interrupt's value has `kind`, which is "approval", and `agent`, `subject`, `tool`, `key`, `args` and `version`.
    After the decision, enter the run again, and repeat the call through `resumable` or send `Command(resume=True)`. A
    function under `once` must return data, not a `Command`.
    """
    values.check_flag(interrupts, "interrupts")
    wrap = partial(_langchain_calls.call_tool, interrupts=interrupts)
    awrap = partial(_langchain_calls.acall_tool, interrupts=interrupts)
    users_wrap, users_awrap = options.pop("wrap_tool_call", None), options.pop("awrap_tool_call", None)
    # A node that has only a sync wrapper uses it for async calls too, so one of ours must not displace it.
    options["awrap_tool_call"] = None if users_wrap and not users_awrap else _nested(users_awrap, awrap)
    return ToolNode(tools, wrap_tool_call=_nested(users_wrap, wrap), **options)


def briefed(scope: AnyScope, model: Runnable[Any, Any], *, budget: int = 2000) -> Runnable[Any, Any]:
    """The chat model, briefed and with the conversation recorded in history. Under a worker its replies are saved.

    Bind tools first. The conversation is named by the `thread_id`. The brief never enters the graph's state.
    """
    find_scope = scope_finder(scope)
    values.check_count(budget, "budget", least=1)

    def invoke(given: Any, config: RunnableConfig, **options: Any) -> Any:
        call = ModelCall(find_scope(), _messages(given), config, budget)
        with call.slot:
            if (reply := _saved_reply(call)) is None:
                system, messages = call.prepare()
                _save(call, reply := model.invoke([system, *messages], config, **options))
        call.record([reply])
        return reply

    async def ainvoke(given: Any, config: RunnableConfig, **options: Any) -> Any:
        call = ModelCall(find_scope(), _messages(given), config, budget)
        with call.slot:
            if (reply := await asyncio.to_thread(_saved_reply, call)) is None:
                system, messages = await asyncio.to_thread(call.prepare)
                reply = await model.ainvoke([system, *messages], config, **options)
                await asyncio.to_thread(_save, call, reply)
        await asyncio.to_thread(call.record, [reply])
        return reply

    return RunnableLambda(invoke, ainvoke, name="briefed")


def resumable(scope: AnyScope, graph: Pregel[Any, Any, Any, Any]) -> Runnable[Any, Any]:
    """The graph, which goes on from its checkpoint when a later attempt of a run invokes it again.

    The input is then not added a second time. In a run, the `thread_id` is by default one of that run's own.

    Runs that may overlap need threads of their own. It offers `invoke` and `ainvoke`, and does not stream.
    """
    find_scope = scope_finder(scope)
    if not isinstance(graph, Pregel):
        raise InvalidInput(f"This needs a compiled graph, not a {type(graph).__name__}. Call its compile() first.")

    def mark(given: Any, config: RunnableConfig) -> tuple[RunnableConfig, dict[str, Any]]:
        """Return the config with its thread, and the metadata of this call's checkpoints if it can be resumed."""
        if (run := current_run(found := find_scope())) is None or not graph.checkpointer:
            return config, {}
        settings = {"thread_id": f"{found._address.id}/{run.key}", **config.get("configurable", {})}
        where = () if isinstance(given, Command) else (found._address.id, str(settings["thread_id"]))
        return {**config, "configurable": settings}, {_CALL: where and _replay.repeatable_id(run, *where)}

    def invoke(given: Any, config: RunnableConfig, **options: Any) -> Any:
        config, marks = mark(given, config)
        if marks:
            latest = graph.get_state(config)
            own = next(graph.get_state_history(config, filter=marks, limit=1), None) if marks[_CALL] else None
            if own and not own.tasks and own.config != latest.config:
                return own.values
            given, config = _resume(given, config, marks, own, latest)
        return graph.invoke(given, config, **options)

    async def ainvoke(given: Any, config: RunnableConfig, **options: Any) -> Any:
        config, marks = mark(given, config)
        if marks:
            latest = await graph.aget_state(config)
            found = [s async for s in graph.aget_state_history(config, filter=marks, limit=1)] if marks[_CALL] else []
            if (own := next(iter(found), None)) and not own.tasks and own.config != latest.config:
                return own.values
            given, config = _resume(given, config, marks, own, latest)
        return await graph.ainvoke(given, config, **options)

    return RunnableLambda(invoke, ainvoke, name="resumable")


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


def _messages(given: Any) -> list[BaseMessage]:
    if hasattr(given, "to_messages"):
        return list(given.to_messages())
    return convert_to_messages([given] if isinstance(given, str) else given)


def _saved_reply(call: ModelCall) -> BaseMessage | None:
    saved = call.slot.load()
    return None if saved is None else messages_from_dict([saved])[0]


def _save(call: ModelCall, reply: object) -> None:
    if isinstance(reply, BaseMessage):
        call.save(message_to_dict(reply))


def _resume(
    given: Any, config: RunnableConfig, marks: dict[str, Any], own: StateSnapshot | None, latest: StateSnapshot
) -> tuple[Any, RunnableConfig]:
    """Return what to invoke the graph with. `own` is the last checkpoint that this call wrote in an earlier attempt."""
    # A command goes on with the call that was interrupted, and so takes its mark.
    mark = marks[_CALL] or dict(latest.metadata or {}).get(_CALL, "")
    config = {**config, "metadata": {**config.get("metadata", {}), _CALL: mark}}
    if own is not None and own.config != latest.config:  # Another run has used the thread since, so it forks here.
        config["configurable"] = {**config["configurable"], **own.config["configurable"]}
    return given if own is None else None, config
