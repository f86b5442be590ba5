"""Calls to LangChain's models and tools, as both a LangGraph node and `create_agent` make them."""

import asyncio
import json
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from decklog._effects.options import Pending
from decklog._store.scope import Scope
from decklog.errors import ApprovalPending, DecklogError
from decklog.integrations._dialogue import GUIDE, Dialogue, Turn
from decklog.integrations._replay import Slot, ToolSlot, note_refusal
from decklog.integrations._replies import explain_to_model
from decklog.integrations._tools import ToolCallRecord, record_tool_call

_interrupt_lock = threading.Lock()  # The calls of one node run on threads, but share its count of interrupts.


class ModelCall:
    """One request, whose first message may be its system message."""

    def __init__(self, scope: Scope, messages: Sequence[BaseMessage], config: RunnableConfig, budget: int) -> None:
        self._system = messages[0] if messages and isinstance(messages[0], SystemMessage) else None
        self._messages = messages[self._system is not None :]
        thread = config.get("configurable", {}).get("thread_id")
        self._dialogue = Dialogue(scope, [_turn(message) for message in self._messages], budget, thread)
        self.slot: Slot = self._dialogue.slot(self._system and self._system.content)

    def prepare(self) -> tuple[SystemMessage, list[BaseMessage]]:
        """Record what the user has said, and return what to send."""
        self._dialogue.record_prompts()
        briefed = self._dialogue.brief()
        return _extend(self._system, f"{GUIDE}\n\n{briefed.opening.text}"), briefed.weave(self._messages, HumanMessage)

    def save(self, reply: object) -> None:
        self.slot.save(reply, self._dialogue.conversation)

    def record(self, replies: Sequence[object]) -> None:
        for reply in replies:
            if isinstance(reply, AIMessage):
                self._dialogue.record_reply(str(reply.text), reply.id)


def _turn(message: BaseMessage) -> Turn:
    if isinstance(message, HumanMessage):
        return Turn("user", _stable(message.content), str(message.text), message.id)
    if isinstance(message, AIMessage):
        calls = [(call["id"], call["name"], call["args"]) for call in message.tool_calls]
        return Turn("assistant", _stable([message.content, calls]))
    if isinstance(message, ToolMessage):
        return Turn("tool", _stable([message.tool_call_id, message.content]), call_ids=[message.tool_call_id])
    return Turn("other", _stable(message.content))


def _stable(value: object) -> str:
    """A checkpointer may give back a mapping in another order."""
    return json.dumps(value, sort_keys=True, default=str)


def _extend(system: SystemMessage | None, brief: str) -> SystemMessage:
    """Extend an existing system message, since some models take only one."""
    if system is None:
        return SystemMessage(brief)
    own = system.content
    content = f"{own}\n\n{brief}" if isinstance(own, str) else [*own, {"type": "text", "text": brief}]
    return system.model_copy(update={"content": content})


def call_tool(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Any], *, interrupts: bool) -> Any:
    with _slot(request) as slot, record_tool_call() as record:
        if saved := slot.load():
            return _message(request, saved[0])
        try:
            result = execute(request)
        except DecklogError as error:
            result = error
        return _conclude(request, slot, record, result, interrupts)


async def acall_tool(
    request: ToolCallRequest, execute: Callable[[ToolCallRequest], Awaitable[Any]], *, interrupts: bool
) -> Any:
    with _slot(request) as slot, record_tool_call() as record:
        if saved := await asyncio.to_thread(slot.load):
            return _message(request, saved[0])
        try:
            result = await execute(request)
        except DecklogError as error:
            result = error
        return await asyncio.to_thread(_conclude, request, slot, record, result, interrupts)


def _slot(request: ToolCallRequest) -> ToolSlot:
    call = request.tool_call
    return ToolSlot(call["id"], call["name"], _stable(call["args"]))


def _conclude(request: ToolCallRequest, slot: ToolSlot, record: ToolCallRecord, result: Any, interrupts: bool) -> Any:
    if (outcome := _failure(result, record)) is None:
        if isinstance(result, ToolMessage) and result.status == "success" and result.artifact is None:
            slot.save_result(result.content, record)
        return result
    if interrupts and (stop := note_refusal(request.tool_call["id"], outcome)):
        raise stop  # Here and not at the model, so that no checkpoint has the refusal as the tool's answer.
    if interrupts and isinstance(outcome, ApprovalPending):
        _interrupt_until_decided(_approval_request(request, record))
    return _message(request, explain_to_model(outcome), status="error")


def _message(request: ToolCallRequest, content: Any, **fields: Any) -> ToolMessage:
    return ToolMessage(content, name=request.tool_call["name"], tool_call_id=request.tool_call["id"], **fields)


def _failure(result: Any, record: ToolCallRecord) -> DecklogError | Pending | None:
    """Return what kept the call from succeeding, even if the node has turned it into a message."""
    if isinstance(result, DecklogError):
        return result
    if not isinstance(result, ToolMessage):
        return None
    if isinstance(record.outcome, Pending):
        return record.outcome if result.content == str(record.outcome) else None
    return record.outcome if result.status == "error" else None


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
