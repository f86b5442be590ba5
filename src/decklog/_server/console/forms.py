"""The console's POST routes. The query names the target, and the body has what the person typed."""

import json
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Query
from starlette.requests import Request
from starlette.responses import Response

from decklog._server.console.display import link
from decklog._server.console.model import effects, knowledge
from decklog._server.console.parameters import Checkbox, FormText, View
from decklog._server.console.rendering import redirect
from decklog._server.security import CONSOLE
from decklog.errors import InvalidInput

router = APIRouter(prefix=CONSOLE)


def _inbox(request: Request) -> str | None:
    """Return the URL of the filtered inbox. A form sends only the filter, so it cannot redirect elsewhere."""
    filters = request.query_params.get("inbox")
    return None if filters is None else link() + (f"?{filters}" if filters else "")


Inbox = Annotated[str | None, Depends(_inbox)]


@router.post("/effect/approve")
def approve(
    view: View, key: str, seen: str, inbox: Inbox, reason: FormText = None, ttl: Annotated[int | None, Form()] = None
) -> Response:
    effects.decide(view, "effects.approve", key, seen, ttl=ttl, reason=reason)
    return redirect("approved", inbox or link("effect", view, key=key))


@router.post("/effect/deny")
def deny(view: View, key: str, seen: str, inbox: Inbox, reason: FormText = None) -> Response:
    effects.decide(view, "effects.deny", key, seen, reason=reason)
    return redirect("denied", inbox or link("effect", view, key=key))


@router.post("/effect/drop")
def drop(view: View, key: str, seen: str, inbox: Inbox, reason: FormText = None) -> Response:
    effects.decide(view, "effects.drop", key, seen, reason=reason)
    return redirect("dropped", inbox or link("effect", view, key=key))


@router.post("/effect/happened")
def say_happened(
    view: View, key: str, seen: str, inbox: Inbox, reason: FormText = None, result: FormText = None
) -> Response:
    effects.decide(view, "effects.resolve", key, seen, happened=True, result=_parse_result(result), reason=reason)
    return redirect("happened", inbox or link("effect", view, key=key))


@router.post("/effect/not-happened")
def say_not_happened(
    view: View, key: str, seen: str, inbox: Inbox, reason: FormText = None, worker_stopped: Checkbox = False
) -> Response:
    effects.decide(view, "effects.resolve", key, seen, happened=False, worker_stopped=worker_stopped, reason=reason)
    return redirect("not_happened", inbox or link("effect", view, key=key))


@router.post("/run/{decision}")
def decide_run(
    view: View, decision: Literal["cancel", "reopen", "release"], key: str, inbox: Inbox, reason: FormText = None
) -> Response:
    view.call(f"runs.{decision}", key=key, reason=reason)
    return redirect(decision, inbox or link("run", view, key=key))


@router.post("/subject/correct")
def add_correction(view: View, text: FormText = None, key: FormText = None) -> Response:
    view.call("memory.correct", text=text or "", key=key)
    return redirect("corrected", link("subject", view))


@router.post("/memory/accept")
def accept(
    view: View, id: str, inbox: Inbox, replaces: Annotated[list[str] | None, Query()] = None, reason: FormText = None
) -> Response:
    view.call("memory.accept", id=id, replaces=replaces, reason=reason)
    return redirect("accepted", inbox or link("memory", view, id=id))


@router.post("/memory/keep")
def keep(view: View, id: str, inbox: Inbox, beside: str | None = None, reason: FormText = None) -> Response:
    knowledge.keep(view, id, beside, reason)
    return redirect("kept" if beside is None else "kept_all", inbox or link("memory", view, id=id))


@router.post("/memory/correct")
def correct(view: View, id: str, text: FormText = None, reason: FormText = None) -> Response:
    return redirect("corrected", link("memory", view, id=knowledge.correct(view, id, text or "", reason).id))


@router.post("/memory/retire")
def retire(view: View, id: str, inbox: Inbox, reason: FormText = None) -> Response:
    knowledge.retire(view, id, reason)
    return redirect("retired", inbox or link("memory", view, id=id))


@router.post("/memory/erase")
def erase(
    view: View,
    id: str | None = None,
    key: str | None = None,
    versions: bool = False,
    sure: Checkbox = False,
    reason: FormText = None,
) -> Response:
    knowledge.require_confirmation(sure)
    view.call("memory.erase", id=id, key=key, versions=versions, reason=reason)
    return redirect("erased", link("subject", view))


@router.post("/pile/{decision}")
def settle_pile(
    view: View, decision: Literal["merge", "keep"], inbox: Inbox, ids: FormText = None, reason: FormText = None
) -> Response:
    """The ids are in the body, since a pile may have more than a URL can hold."""
    knowledge.settle_pile(view, (ids or "").split(), reason, merge=decision == "merge")
    return redirect("merged" if decision == "merge" else "kept_all", inbox or link())


@router.post("/request/grant")
def grant(
    view: View, id: str, inbox: Inbox, versions: bool = False, sure: Checkbox = False, reason: FormText = None
) -> Response:
    knowledge.grant(view, id, reason, sure=sure, versions=versions)
    return redirect("granted", inbox or link())


@router.post("/request/decline")
def decline(view: View, id: str, inbox: Inbox, reason: FormText = None) -> Response:
    knowledge.decline(view, id, reason)
    return redirect("declined", inbox or link())


def _parse_result(result: str | None) -> object:
    try:
        return None if result is None else json.loads(result)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f'The result is not JSON ({error}). Write text in double quotes, as "text".') from None
