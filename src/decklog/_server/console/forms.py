"""The console's POST routes. The query names the target, and the body has what the person typed."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from starlette.requests import Request
from starlette.responses import Response

from decklog._server.console.display import link
from decklog._server.console.model import knowledge
from decklog._server.console.parameters import Checkbox, FormText, View
from decklog._server.console.rendering import redirect
from decklog._server.security import CONSOLE

router = APIRouter(prefix=CONSOLE)


def _inbox(request: Request) -> str | None:
    """Return the URL of the filtered inbox. A form sends only the filter, so it cannot redirect elsewhere."""
    filters = request.query_params.get("inbox")
    return None if filters is None else link() + (f"?{filters}" if filters else "")


Inbox = Annotated[str | None, Depends(_inbox)]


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
