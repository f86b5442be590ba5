"""The OpenAI Agents SDK: a model that is briefed, a session, and tools whose refusals the model can read."""

# The version is checked before the framework is imported.
# ruff: noqa: E402

from decklog.integrations import _frameworks

_frameworks.require("openai-agents")

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import agents
from agents import Agent, FunctionTool, Model, RunContextWrapper, SessionSettings, TResponseInputItem
from agents.tool_context import ToolContext

from decklog._runtime import flows
from decklog._runtime.async_driver import run_in_thread
from decklog._service.conversations import ChatMessage, SessionItems
from decklog._storage import values
from decklog.errors import DecklogError, InvalidInput
from decklog.integrations import _memory, _openai_models, _replay
from decklog.integrations._replay import ToolSlot
from decklog.integrations._replies import acall_tool, explain_to_model, reject_pending
from decklog.integrations._scopes import AnyScope, scope_finder
from decklog.integrations._tools import record_tool_call

__all__ = ["Session", "briefed", "function_tool", "instructions", "memory_tools"]

_Invoke = Callable[[ToolContext[Any], str], Awaitable[Any]]


class Session:
    """A session in the scope. What the user and the model say is also in history, under `session_id`.

    Under a worker, what an earlier attempt of the run added is taken out, since the task adds it again.

    Items are kept verbatim, at up to 4 MB each, and are exported and erased with the scope. Erasing or pruning a
    message of history removes its whole turn from the session, with its tool calls.
    """

    def __init__(self, scope: AnyScope, session_id: str, *, session_settings: SessionSettings | None = None) -> None:
        self._find_scope = scope_finder(scope)
        self._conversation = self.session_id = values.check_name(session_id, "session's id")
        self.session_settings = session_settings

    @property
    def _items(self) -> SessionItems:
        scope = self._find_scope()
        return SessionItems(scope, self._conversation, _replay.task_run(scope))

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        _openai_models.session_id.set(self._conversation)
        return await run_in_thread(lambda: self._items.last(limit))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await run_in_thread(lambda: self._items.add(items, self._chat_message))

    async def pop_item(self) -> TResponseInputItem | None:
        """Take back the last item, from history too."""
        item: TResponseInputItem | None = await run_in_thread(self._items.pop)
        return item

    async def clear_session(self) -> None:
        """Start afresh. What was said stays in history, until `history.erase`."""
        await run_in_thread(self._items.clear)

    def _chat_message(self, item: Any) -> ChatMessage | None:
        if not (text := _openai_models.speech(item)).strip():
            return None
        # Not the item's own id: models behind the Chat Completions API give every reply the same one.
        run = _replay.task_run(self._find_scope())
        message_id = _replay.repeatable_id(run, self._conversation, item["role"], text) if run else values.new_id()
        return ChatMessage(message_id, item["role"], text)


def briefed(scope: AnyScope, model: Model | str, *, budget: int = 2000) -> Model:
    """For `Agent(model=)`: the model, or the one of this name, briefed. Under a worker its replies are saved.

    Where OpenAI keeps the history, as with `previous_response_id`, decklog does not see the conversation and may
    rewrite the brief.
    """
    if not isinstance(model, Model | str):
        raise InvalidInput(f"`model` must be a Model of the SDK or its name, not a {type(model).__name__}.")
    return _openai_models.BriefedModel(scope_finder(scope), model, values.check_count(budget, "budget", least=1))


def function_tool(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """As `agents.function_tool`, but decklog's refusals reach the model in full. The SDK would hide what they say."""
    if fn is None:
        return functools.partial(function_tool, **options)
    fallback = options.pop("failure_error_function", agents.default_tool_error_function)

    def explain(context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, DecklogError):
            _replay.note_refusal(getattr(context, "tool_call_id", None), error)
            return explain_to_model(error)
        return None if fallback is None else fallback(context, error)  # On `None`, the SDK raises the error.

    def call(*args: Any, **kwargs: Any) -> Any:
        # The SDK would give the model a coroutine as the result.
        return reject_pending(flows.refuse_unrun_result(fn(*args, **kwargs)))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return reject_pending(await fn(*args, **kwargs))

    wrapper = functools.wraps(fn)(call_async if inspect.iscoroutinefunction(fn) else call)
    tool = agents.function_tool(wrapper, failure_error_function=explain, **options)
    # The SDK has no public place that sees both a call's id and its error. Without this one, tools are called again.
    invoker: Any = tool.on_invoke_tool
    if hasattr(invoker, "_invoke_tool_impl"):
        invoker._invoke_tool_impl = _saving_results(tool.name, invoker._invoke_tool_impl)
    return tool


def instructions(
    scope: AnyScope, own: str | Callable[[RunContextWrapper[Any], Agent[Any]], Any] = "", *, budget: int = 2000
) -> Callable[[RunContextWrapper[Any], Agent[Any]], Awaitable[str]]:
    """For `Agent(instructions=)`, where the model is not `briefed`: your `own`, and then the brief.

    What is new comes in later messages, for which it adds to the agent's hooks. It saves no replies.
    """
    find_scope = scope_finder(scope)
    values.check_count(budget, "budget", least=1)

    async def with_brief(context: RunContextWrapper[Any], agent: Agent[Any]) -> str:
        opening = own(context, agent) if callable(own) else own
        if inspect.isawaitable(opening):
            opening = await opening
        if isinstance(agent.model, _openai_models.BriefedModel):
            return str(opening or "")
        brief = await _openai_models.brief_through_hooks(find_scope(), budget, context, agent)
        return _openai_models.system_prompt(opening, brief)

    return with_brief


def memory_tools(scope: AnyScope, *, hold_rules: bool = False) -> list[FunctionTool]:
    """Adapt `decklog.integrations.memory_tools` to this framework."""
    return [_as_tool(tool) for tool in _memory.memory_tools(scope, hold_rules=hold_rules)]


def _as_tool(tool: _memory.MemoryTool) -> FunctionTool:
    async def call(context: ToolContext[Any], arguments: str) -> str:
        reply = await acall_tool(tool, arguments)
        if reply.error:
            raise _Refusal(reply.text)
        return reply.text

    async def answer(context: ToolContext[Any], arguments: str) -> Any:
        try:
            return await _saving_results(tool.name, call)(context, arguments)
        except _Refusal as refusal:
            return str(refusal)

    # A strict schema would make every optional argument required.
    return FunctionTool(tool.name, tool.description, tool.schema, answer, strict_json_schema=False)


class _Refusal(Exception):
    """Words for the model that are no result, and so are not saved."""


def _saving_results(name: str, invoke: _Invoke) -> _Invoke:
    @functools.wraps(invoke)
    async def invoke_or_replay(context: ToolContext[Any], arguments: str) -> Any:
        if _replay.task_run() is None:
            return await invoke(context, arguments)
        with ToolSlot(context.tool_call_id, name, arguments) as slot, record_tool_call() as record:
            if saved := await asyncio.to_thread(slot.load):
                return saved[0]
            result = await invoke(context, arguments)
            await asyncio.to_thread(slot.save_result, result, record)
            return result

    return invoke_or_replay
