"""LangChain: middleware for `create_agent` that briefs, records, offers the memory tools and waits for approvals."""

# The version is checked before the framework is imported.
# ruff: noqa: E402

from decklog.integrations import _frameworks

_frameworks.require("langchain")

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_core.runnables import ensure_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from pydantic import TypeAdapter

from decklog._storage import values
from decklog.integrations import _langchain_calls, langgraph
from decklog.integrations._langchain_calls import ModelCall
from decklog.integrations._scopes import AnyScope, scope_finder

__all__ = ["Decklog"]


class Decklog(AgentMiddleware[Any, Any, Any]):
    """For `create_agent(middleware=[...])`. The conversation in history is named by the `thread_id`.

    `budget` is the brief's size in tokens, and `interrupts` is as for LangGraph's `tool_node`.
    """

    def __init__(
        self,
        scope: AnyScope,
        *,
        budget: int = 2000,
        memory_tools: bool = True,
        hold_rules: bool = False,
        interrupts: bool = True,
    ) -> None:
        self._find_scope = scope_finder(scope)
        self._budget = values.check_count(budget, "budget", least=1)
        self._interrupts = values.check_flag(interrupts, "interrupts")
        is_offered = values.check_flag(memory_tools, "memory_tools")
        self.tools = langgraph.memory_tools(scope, hold_rules=hold_rules) if is_offered else []

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        call = self._call(request)
        with call.slot:
            if (response := _saved_response(call, request)) is None:
                _save(call, request, response := handler(_prepare(call, request)))
        call.record(response.result)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        call = self._call(request)
        with call.slot:
            if (response := await asyncio.to_thread(_saved_response, call, request)) is None:
                response = await handler(await asyncio.to_thread(_prepare, call, request))
                await asyncio.to_thread(_save, call, request, response)
        await asyncio.to_thread(call.record, response.result)
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return _langchain_calls.call_tool(request, handler, interrupts=self._interrupts)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await _langchain_calls.acall_tool(request, handler, interrupts=self._interrupts)

    def _call(self, request: ModelRequest[Any]) -> ModelCall:
        system = [] if request.system_message is None else [request.system_message]
        return ModelCall(self._find_scope(), [*system, *request.messages], ensure_config(), self._budget)


def _prepare(call: ModelCall, request: ModelRequest[Any]) -> ModelRequest[Any]:
    messages: Any
    system, messages = call.prepare()
    return request.override(system_message=system, messages=messages)


def _saved_response(call: ModelCall, request: ModelRequest[Any]) -> ModelResponse[Any] | None:
    if (saved := call.slot.load()) is None:
        return None
    structured = saved["structured"]
    return ModelResponse(
        messages_from_dict(saved["messages"]),
        None if structured is None else _codec(request).validate_python(structured),
    )


def _save(call: ModelCall, request: ModelRequest[Any], response: ModelResponse[Any]) -> None:
    if not call.slot.saves:
        return
    if (structured := response.structured_response) is not None:
        structured = _codec(request).dump_python(structured, mode="json", by_alias=True)
    call.save({"messages": messages_to_dict(response.result), "structured": structured})


def _codec(request: ModelRequest[Any]) -> TypeAdapter[Any]:
    """The structured response has the type of its schema, unless that is a JSON schema."""
    schema: Any = getattr(request.response_format, "schema", request.response_format)
    return TypeAdapter(Any if schema is None or isinstance(schema, dict) else schema)
