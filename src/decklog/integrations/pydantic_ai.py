"""pydantic-ai: one capability that briefs, records, offers the memory tools and explains refusals."""

# The version is checked before the framework is imported.
# ruff: noqa: E402

from decklog.integrations import _frameworks

_frameworks.require("pydantic-ai")

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic_ai import RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import FunctionToolset
from pydantic_core import to_jsonable_python

from decklog._storage import values
from decklog.errors import DecklogError
from decklog.integrations._dialogue import GUIDE, Dialogue, Turn
from decklog.integrations._memory import MemoryTool, memory_tools
from decklog.integrations._replay import ToolSlot, note_refusal
from decklog.integrations._replies import explain_to_model, reject_pending
from decklog.integrations._scopes import AnyScope, scope_finder
from decklog.integrations._tools import record_tool_call

__all__ = ["Decklog"]

_MADE_UP_ID = re.compile(r"\w{8}-\w{4}-7\w{3}-\w{4}-\w{12}")  # An agent that is given no id makes a UUID of version 7.


@dataclass
class Decklog(AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`. The conversation in history is named by the `conversation_id`.

    Refusals become failed tool results, and use none of a tool's retries. The brief never enters your stored messages.
    Pass `memory_tools=False` if one of their names clashes with a tool of yours.
    """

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

    def get_instructions(self) -> str:
        """The brief itself is added to each request, since the user's stored messages keep these instructions."""
        return GUIDE

    def get_toolset(self) -> FunctionToolset[Any] | None:
        if not self.memory_tools:
            return None
        return FunctionToolset([_as_tool(tool) for tool in memory_tools(self.scope, hold_rules=self.hold_rules)])

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await asyncio.to_thread(self._dialogue(ctx, ctx.messages).record_prompts)
        return request_context

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: Callable[[ModelRequestContext], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        dialogue = self._dialogue(ctx, request_context.messages)
        own = request_context.model_request_parameters.instruction_parts or []
        with dialogue.slot([part.content for part in own]) as slot:
            if saved := await asyncio.to_thread(slot.load):
                (response,) = ModelMessagesTypeAdapter.validate_json(json.dumps(saved))
                assert isinstance(response, ModelResponse)
                return replace(response, run_id=ctx.run_id, conversation_id=ctx.conversation_id)
            if not hasattr(AbstractCapability, "prepare_model_request"):  # Older releases lack that hook.
                request_context = await self.prepare_model_request(ctx, request_context)
            response = await handler(request_context)
            if slot.saves:
                reply = ModelMessagesTypeAdapter.dump_python([response], mode="json")
                await asyncio.to_thread(lambda: slot.save(reply, dialogue.conversation))
            return response

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        briefed = await asyncio.to_thread(self._dialogue(ctx, request_context.messages).brief)
        parameters = request_context.model_request_parameters
        instructions = [*(parameters.instruction_parts or []), InstructionPart(briefed.opening.text, dynamic=True)]
        return replace(
            request_context,
            messages=briefed.weave(request_context.messages, lambda text: ModelRequest([UserPromptPart(text)])),
            model_request_parameters=replace(parameters, instruction_parts=instructions),
        )

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if text := response.text:
            await asyncio.to_thread(self._dialogue(ctx, ctx.messages).record_reply, text)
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
        with ToolSlot(call.tool_call_id, call.tool_name, call.args) as slot, record_tool_call() as record:
            if saved := await asyncio.to_thread(slot.load):
                return saved[0]
            try:
                result = reject_pending(await handler(args))
            except DecklogError as error:
                note_refusal(call.tool_call_id, error)
                raise ToolFailed(explain_to_model(error)) from error  # `ModelRetry` would tell the model to try again.
            await asyncio.to_thread(slot.save_result, result, record)
            return result

    def _dialogue(self, ctx: RunContext[Any], messages: Sequence[ModelMessage]) -> Dialogue:
        scope, turns, name = scope_finder(self.scope)(), list(map(_turn, messages)), ctx.conversation_id
        if name is not None and _MADE_UP_ID.fullmatch(name):
            return Dialogue(scope, turns, self.budget, made_up=name)
        return Dialogue(scope, turns, self.budget, name)


def _as_tool(tool: MemoryTool) -> Tool[Any]:
    def answer(**arguments: Any) -> dict[str, Any]:
        return tool(**arguments)

    return Tool.from_schema(answer, tool.name, tool.description, tool.schema)


def _turn(message: ModelMessage) -> Turn:
    """Times and the ids of runs are left out, since they differ in each attempt and no model is sent them."""
    fields = ("part_kind", "tool_call_id", "tool_name", "args", "content")
    parts = [[getattr(part, name, None) for name in fields] for part in message.parts]
    content = json.dumps(to_jsonable_python(parts, bytes_mode="base64", fallback=str), sort_keys=True)
    if isinstance(message, ModelResponse):
        return Turn("assistant", content)
    prompts = [_text(part.content) for part in message.parts if isinstance(part, UserPromptPart)]
    if call_ids := [call_id for part in message.parts if (call_id := getattr(part, "tool_call_id", None))]:
        return Turn("tool", content, "\n\n".join(prompts), call_ids=call_ids)
    return Turn("user" if prompts else "other", content, "\n\n".join(prompts))


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n\n".join(part for part in content if isinstance(part, str))
