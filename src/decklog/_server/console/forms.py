"""What the buttons do. The query names what is decided on, and the body has what the person typed."""

import json
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form
from starlette.requests import Request
from starlette.responses import Response

from decklog._server.console.display import link
from decklog._server.console.model import cases, knowledge
from decklog._server.console.parameters import Ticked, Typed, View
from decklog._server.console.rendering import done
from decklog._server.gate import CONSOLE
from decklog.errors import InvalidInput

router = APIRouter(prefix=CONSOLE)


def _inbox(request: Request) -> str | None:
    """The inbox as it was narrowed, if the button was there. A form names no URL, so it can lead nowhere else."""
    narrowing = request.query_params.get("inbox")
    return None if narrowing is None else link() + (f"?{narrowing}" if narrowing else "")


Inbox = Annotated[str | None, Depends(_inbox)]


@router.post("/effect/approve")
def approve(
    view: View, key: str, seen: str, inbox: Inbox, reason: Typed = None, ttl: Annotated[int | None, Form()] = None
) -> Response:
    cases.decide(view, "effects.approve", key, seen, ttl=ttl, reason=reason)
    return done("approved", inbox or link("effect", view, key=key))


@router.post("/effect/deny")
def deny(view: View, key: str, seen: str, inbox: Inbox, reason: Typed = None) -> Response:
    cases.decide(view, "effects.deny", key, seen, reason=reason)
    return done("denied", inbox or link("effect", view, key=key))


@router.post("/effect/drop")
def drop(view: View, key: str, seen: str, inbox: Inbox, reason: Typed = None) -> Response:
    cases.decide(view, "effects.drop", key, seen, reason=reason)
    return done("dropped", inbox or link("effect", view, key=key))


@router.post("/effect/happened")
def say_happened(view: View, key: str, seen: str, inbox: Inbox, reason: Typed = None, result: Typed = None) -> Response:
    cases.decide(view, "effects.resolve", key, seen, happened=True, result=_parsed(result), reason=reason)
    return done("happened", inbox or link("effect", view, key=key))


@router.post("/effect/not-happened")
def say_not_happened(
    view: View, key: str, seen: str, inbox: Inbox, reason: Typed = None, worker_stopped: Ticked = False
) -> Response:
    cases.decide(view, "effects.resolve", key, seen, happened=False, worker_stopped=worker_stopped, reason=reason)
    return done("not_happened", inbox or link("effect", view, key=key))


@router.post("/run/{decision}")
def decide_run(
    view: View, decision: Literal["cancel", "reopen", "release"], key: str, inbox: Inbox, reason: Typed = None
) -> Response:
    view.call(f"runs.{decision}", key=key, reason=reason)
    return done(decision, inbox or link("run", view, key=key))


@router.post("/subject/correct")
def add_correction(view: View, text: Typed = None, key: Typed = None) -> Response:
    view.call("memory.correct", text=text or "", key=key)
    return done("corrected", link("subject", view))


@router.post("/memory/accept")
def accept(view: View, id: str, inbox: Inbox, reason: Typed = None) -> Response:
    view.call("memory.accept", id=id, reason=reason)
    return done("accepted", inbox or link("memory", view, id=id))


@router.post("/memory/keep")
def keep(view: View, id: str, inbox: Inbox, reason: Typed = None) -> Response:
    knowledge.keep(view, id, reason)
    return done("kept", inbox or link("memory", view, id=id))


@router.post("/memory/correct")
def correct(view: View, id: str, text: Typed = None, reason: Typed = None) -> Response:
    return done("corrected", link("memory", view, id=knowledge.correct(view, id, text or "", reason).id))


@router.post("/memory/retire")
def retire(view: View, id: str, inbox: Inbox, reason: Typed = None) -> Response:
    knowledge.retire(view, id, reason)
    return done("retired", inbox or link("memory", view, id=id))


@router.post("/memory/erase")
def erase(
    view: View,
    id: str | None = None,
    key: str | None = None,
    versions: bool = False,
    sure: Ticked = False,
    reason: Typed = None,
) -> Response:
    if not sure:
        raise InvalidInput("Nothing was erased. Tick the box to confirm that it cannot be brought back.")
    view.call("memory.erase", id=id, key=key, versions=versions, reason=reason)
    return done("erased", link("subject", view))


def _parsed(result: str | None) -> object:
    try:
        return None if result is None else json.loads(result)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f'The result is not JSON ({error}). Write text in double quotes, as "text".') from None
