"""The OpenAI Agents SDK: a session, tools whose refusals the model can read, and the brief as instructions."""

# The version is checked before the framework is imported.
# ruff: noqa: E402

from decklog.integrations import _frameworks

_frameworks.require("openai-agents")

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import agents
from agents import Agent, FunctionTool, RunContextWrapper, SessionSettings, TResponseInputItem

from decklog._runtime import flows
from decklog._runtime.async_driver import run_in_thread
from decklog._service.conversations import ChatMessage, SessionItems
from decklog._storage import values
from decklog.errors import DecklogError
from decklog.integrations import _memory
from decklog.integrations._replies import acall_tool, explain_to_model, reject_pending
from decklog.integrations._scopes import AnyScope, brief_for, scope_finder

__all__ = ["Session", "function_tool", "instructions", "memory_tools"]


class Session:
    """A session in the scope. What the user and the model say is also in history, under `session_id`."""

    def __init__(self, scope: AnyScope, session_id: str, *, session_settings: SessionSettings | None = None) -> None:
        self._find_scope = scope_finder(scope)
        self._conversation = self.session_id = values.check_name(session_id, "session's id")
        self.session_settings = session_settings

    @property
    def _items(self) -> SessionItems:
        return SessionItems(self._find_scope(), self._conversation)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        return await run_in_thread(lambda: self._items.last(limit))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await run_in_thread(lambda: self._items.add(items, _chat_message))

    async def pop_item(self) -> TResponseInputItem | None:
        """Take back the last item, from history too."""
        item: TResponseInputItem | None = await run_in_thread(self._items.pop)
        return item

    async def clear_session(self) -> None:
        """Start afresh. What was said stays in history, until `history.erase`."""
        await run_in_thread(self._items.clear)


def function_tool(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """As `agents.function_tool`, but decklog's refusals reach the model in full. The SDK would hide what they say."""
    if fn is None:
        return functools.partial(function_tool, **options)
    fallback = options.pop("failure_error_function", agents.default_tool_error_function)

    def explain(context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, DecklogError):
            return explain_to_model(error)
        return None if fallback is None else fallback(context, error)  # On `None`, the SDK raises the error.

    def call(*args: Any, **kwargs: Any) -> Any:
        # The SDK would give the model a coroutine as the result.
        return reject_pending(flows.refuse_unrun_result(fn(*args, **kwargs)))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return reject_pending(await fn(*args, **kwargs))

    wrapper = functools.wraps(fn)(call_async if inspect.iscoroutinefunction(fn) else call)
    return agents.function_tool(wrapper, failure_error_function=explain, **options)


def instructions(
    scope: AnyScope, own: str | Callable[[RunContextWrapper[Any], Agent[Any]], Any] = "", *, budget: int = 2000
) -> Callable[[RunContextWrapper[Any], Agent[Any]], Awaitable[str]]:
    """For `Agent(instructions=)`: your `own`, and then the brief for the user's last message, afresh at each turn."""
    find_scope = scope_finder(scope)
    values.check_count(budget, "budget", least=1)

    async def with_brief(context: RunContextWrapper[Any], agent: Agent[Any]) -> str:
        opening = own(context, agent) if callable(own) else own
        if inspect.isawaitable(opening):
            opening = await opening
        messages = filter(None, map(_chat_message, reversed(context.turn_input)))
        task = next((message.text for message in messages if message.speaker == "user"), "")
        return "\n\n".join(filter(None, [opening, await asyncio.to_thread(brief_for, find_scope(), task, budget)]))

    return with_brief


def memory_tools(scope: AnyScope, *, hold_rules: bool = False) -> list[FunctionTool]:
    """Adapt `decklog.integrations.memory_tools` to this framework."""
    return [_as_tool(tool) for tool in _memory.memory_tools(scope, hold_rules=hold_rules)]


def _as_tool(tool: _memory.MemoryTool) -> FunctionTool:
    async def answer(context: RunContextWrapper[Any], arguments: str) -> str:
        return (await acall_tool(tool, arguments)).text

    # A strict schema would make every optional argument required.
    return FunctionTool(tool.name, tool.description, tool.schema, answer, strict_json_schema=False)


def _chat_message(item: Any) -> ChatMessage | None:
    if not isinstance(item, Mapping) or item.get("role") not in ("user", "assistant"):
        return None
    content = item.get("content")
    if isinstance(content, list):
        parts = (part.get("text") or part.get("refusal") for part in content if isinstance(part, Mapping))
        content = "\n\n".join(part for part in parts if isinstance(part, str))
    # Not the item's own id: models behind the Chat Completions API give every reply the same one.
    return ChatMessage(values.new_id(), item["role"], content) if isinstance(content, str) and content.strip() else None
