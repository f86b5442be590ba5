"""Briefs the requests of the OpenAI Agents SDK, through a model that wraps another or through an agent's hooks."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from agents import Agent, AgentHooks, ItemHelpers, Model, ModelResponse, MultiProvider, RunContextWrapper, Usage
from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputItemDoneEvent

from decklog._history.briefings import Briefing
from decklog._storage import values
from decklog._storage.locks import cached_property
from decklog._store.scope import Scope
from decklog.integrations._dialogue import GUIDE, Dialogue, Turn
from decklog.integrations._replay import Slot

session_id: ContextVar[str | None] = ContextVar("session_id", default=None)
"""The session that the runner last read. The SDK tells neither a model nor the instructions which it is."""


class BriefedModel(Model):
    def __init__(self, find_scope: Callable[[], Scope], model: Model | str, budget: int) -> None:
        self._find_scope, self._given, self._budget = find_scope, model, budget

    @cached_property
    def _model(self) -> Any:
        """A name is looked up at first use, since that needs the provider's key."""
        return MultiProvider().get_model(self._given) if isinstance(self._given, str) else self._given

    def __getattr__(self, name: str) -> Any:
        """The SDK asks models for what only some have, such as support for a key to the prompt cache."""
        if name in ("_given", "_model") or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._model, name)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._model._cleanup_on_run_end(owner)

    async def close(self) -> None:
        await self._model.close()

    def get_retry_advice(self, request: Any) -> Any:
        return self._model.get_retry_advice(request)

    async def get_response(
        self, system_instructions: str | None, input: Any, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        items = ItemHelpers.input_to_new_input_list(input)
        dialogue = _dialogue(self._find_scope(), items, self._budget, kwargs.get("conversation_id"))
        with dialogue.slot(system_instructions) as slot:
            if saved := await asyncio.to_thread(_load, slot):
                return ModelResponse(saved.output, Usage(), saved.id or None)
            sent = await asyncio.to_thread(_prepare, dialogue, system_instructions, items, args, kwargs)
            response: ModelResponse = await self._model.get_response(*sent[0], **sent[1])
            await asyncio.to_thread(_save, slot, dialogue, response.response_id, response.output)
            return response

    async def stream_response(
        self, system_instructions: str | None, input: Any, *args: Any, **kwargs: Any
    ) -> AsyncIterator[Any]:
        items = ItemHelpers.input_to_new_input_list(input)
        dialogue = _dialogue(self._find_scope(), items, self._budget, kwargs.get("conversation_id"))
        with dialogue.slot(system_instructions) as slot:
            if saved := await asyncio.to_thread(_load, slot):
                yield ResponseCompletedEvent(type="response.completed", response=saved, sequence_number=0)
                return
            sent, done = await asyncio.to_thread(_prepare, dialogue, system_instructions, items, args, kwargs), []
            async with aclosing(self._model.stream_response(*sent[0], **sent[1])) as events:
                async for event in events:
                    if isinstance(event, ResponseOutputItemDoneEvent):
                        done.append(event.item)
                    elif isinstance(event, ResponseCompletedEvent):  # Some providers leave its output empty.
                        await asyncio.to_thread(_save, slot, dialogue, event.response.id, event.response.output or done)
                    yield event


def _prepare(
    dialogue: Dialogue, own: str | None, items: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments for the model, by name or by position as the runner gave the others."""
    briefed = dialogue.brief()
    system, woven = system_prompt(own, briefed.opening), briefed.weave(items, _update)
    return ((system, woven, *args), kwargs) if args else ((), {"system_instructions": system, "input": woven, **kwargs})


def _load(slot: Slot) -> Response | None:
    saved = slot.load()
    return None if saved is None else Response.construct(**saved)


def _save(slot: Slot, dialogue: Dialogue, response_id: str | None, output: Sequence[Any]) -> None:
    if slot.saves:
        items = [item.model_dump(mode="json", by_alias=True, exclude_unset=True) for item in output]
        slot.save({"id": response_id or "", "output": items}, dialogue.conversation)


_runner_calls: WeakKeyDictionary[RunContextWrapper[Any], str] = WeakKeyDictionary()
_next_requests: WeakKeyDictionary[RunContextWrapper[Any], tuple[Scope, int, Briefing]] = WeakKeyDictionary()


async def brief_through_hooks(
    scope: Scope, budget: int, context: RunContextWrapper[Any], agent: Agent[Any]
) -> Briefing:
    """Return the dialogue's opening, and have the agent's hooks add the updates to the request that follows."""
    # Here the SDK shows only the runner's input, so each of its requests would seem to open a dialogue of its own.
    turns, made_up = list(map(_turn, context.turn_input)), _runner_calls.setdefault(context, values.new_id())
    opening = await asyncio.to_thread(Dialogue(scope, turns, budget, session_id.get(), made_up=made_up).opening)
    _next_requests[context] = (scope, budget, opening)
    if not isinstance(agent.hooks, _UpdatingHooks):
        agent.hooks = _UpdatingHooks(agent.hooks or AgentHooks())
    return opening


class _UpdatingHooks(AgentHooks[Any]):
    """Passes everything on to the agent's own hooks. The list that `on_llm_start` gets is the one that is sent."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattribute__(self, name: str) -> Any:
        is_ours = name in ("_own", "on_llm_start") or name.startswith("__")
        return super().__getattribute__(name) if is_ours else getattr(self._own, name)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        if request := _next_requests.pop(context, None):
            scope, budget, opening = request
            dialogue = _dialogue(scope, input_items, budget)
            dialogue.stop_if_waiting()
            input_items[:] = (await asyncio.to_thread(dialogue.brief, opening)).weave(input_items, _update)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)


def system_prompt(own: object, opening: Briefing) -> str:
    return "\n\n".join(str(part) for part in (own, GUIDE, opening.text) if part)


def speech(item: Any) -> str:
    """Return what the user or the model says in an item."""
    if not isinstance(item, Mapping) or item.get("role") not in ("user", "assistant"):
        return ""
    content = item.get("content")
    if isinstance(content, list):
        parts = (part.get("text") or part.get("refusal") for part in content if isinstance(part, Mapping))
        content = "\n\n".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else ""


def _dialogue(scope: Scope, items: Sequence[Any], budget: int, name: str | None = None) -> Dialogue:
    return Dialogue(scope, list(map(_turn, items)), budget, name or session_id.get())


def _turn(item: Mapping[str, Any]) -> Turn:
    """Ids and statuses are left out, since the SDK drops some of them on the way through a session."""
    fields = ("role", "content", "call_id", "name", "arguments", "output")
    content, kind = json.dumps([item.get(name) for name in fields], sort_keys=True, default=str), item.get("type") or ""
    if item.get("role") == "user":
        return Turn("user", content, speech(item))
    if kind.endswith("_output"):
        return Turn("tool", content, call_ids=[item.get("call_id", "")])
    return Turn("other" if item.get("role") in ("system", "developer") else "assistant", content)


def _update(text: str) -> Any:
    """It has the user's role, since some providers move any other into the system prompt."""
    return {"role": "user", "content": text}
