"""pydantic-ai: one capability that briefs, records, offers the memory tools and explains refusals."""

# The version is checked before the framework is imported.
# ruff: noqa: E402

from decklog.integrations import _frameworks

_frameworks.require("pydantic-ai")

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic_ai import RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import FunctionToolset

from decklog._importing.sources import records
from decklog._service import conversations
from decklog._service.conversations import ChatMessage
from decklog._storage import values
from decklog.errors import DecklogError
from decklog.integrations._memory import MemoryTool, memory_tools
from decklog.integrations._replies import explain_to_model, reject_pending
from decklog.integrations._scopes import AnyScope, brief_for, scope_finder

__all__ = ["Decklog"]


@dataclass
class Decklog(AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`. The conversation in history is named by the `conversation_id`."""

    scope: AnyScope
    _: KW_ONLY
    budget: int = 2000
    """The brief's size in tokens."""
    memory_tools: bool = True
    hold_rules: bool = False

    def __post_init__(self) -> None:
        scope_finder(self.scope)
        values.check_count(self.budget, "budget", least=1)

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds an open store, so no agent's spec can make one."""

    def get_instructions(self) -> Callable[[RunContext[Any]], Awaitable[str]]:
        async def brief(ctx: RunContext[Any]) -> str:
            earlier = (prompt.text for message in reversed(ctx.messages) for prompt in _prompts([message]))
            task = _text(ctx.prompt or "") or next(earlier, "")
            return await asyncio.to_thread(brief_for, scope_finder(self.scope)(), task, self.budget)

        return brief

    def get_toolset(self) -> FunctionToolset[Any] | None:
        if not self.memory_tools:
            return None
        return FunctionToolset([_as_tool(tool) for tool in memory_tools(self.scope, hold_rules=self.hold_rules)])

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # Only what is new since the model last spoke, so that a message which was erased does not come back.
        messages = request_context.messages
        start = max((index + 1 for index, each in enumerate(messages) if isinstance(each, ModelResponse)), default=0)
        await self._record(ctx, list(_prompts(messages[start:])))
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if text := response.text:
            await self._record(ctx, [ChatMessage(records.content_id(response.timestamp, text), "assistant", text)])
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        try:
            return reject_pending(await handler(args))
        except DecklogError as error:
            raise ToolFailed(explain_to_model(error)) from error  # `ModelRetry` would tell the model to try again.

    async def _record(self, ctx: RunContext[Any], messages: list[ChatMessage]) -> None:
        if messages:
            await asyncio.to_thread(
                conversations.record_chat, scope_finder(self.scope)(), ctx.conversation_id, messages
            )


def _as_tool(tool: MemoryTool) -> Tool[Any]:
    def answer(**arguments: Any) -> dict[str, Any]:
        return tool(**arguments)

    return Tool.from_schema(answer, tool.name, tool.description, tool.schema)


def _prompts(messages: Iterable[ModelMessage]) -> Iterator[ChatMessage]:
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart) and (text := _text(part.content)):
            yield ChatMessage(records.content_id(part.timestamp.isoformat(), text), "user", text)


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n\n".join(part for part in content if isinstance(part, str))
