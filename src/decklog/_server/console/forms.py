"""The way of every form: to its question, to a refusal that keeps what was typed, or back to its page with a notice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from decklog._server import problems
from decklog._server.console import rendering
from decklog._server.console.actions import submissions
from decklog._server.console.actions.declaration import ACTIONS, Action, Form, Question, Target
from decklog._server.console.actions.guard import Changed, Guard, Repeated, target_params
from decklog._server.console.actions.submissions import Submission
from decklog._server.console.display import link
from decklog._server.console.model.viewer import Viewer
from decklog._server.console.parameters import View, typed_in
from decklog._server.problems import Problem
from decklog._server.security import CONSOLE
from decklog._storage import Select, Transaction
from decklog._trail import events
from decklog._trail.events import Event
from decklog.errors import DecklogError, InvalidInput, NotFound, StoreUnavailable, VersionConflict

_CHANGES_SHOWN = 3

router = APIRouter(prefix=CONSOLE)


@dataclass(frozen=True)
class _Pending:
    """A form that has not been acted on, beside its target as it is now."""

    target: Target[Any]
    question: Question | None
    changes: list[Event]


@router.get("/question")
def show_question(request: Request, view: View, id: str) -> Response:
    """A question has a URL of its own, so that the back button can return to it."""
    if (sent := view.read(submissions.get, id)) is None:
        raise NotFound("This question has expired, and nothing was done. Start again from the page that it was about.")
    if sent.notice is not None:
        return _go_back(sent)
    query = QueryParams(sent.query)
    view = Viewer(view.service, view.caller, query.get("agent") or None, query.get("subject") or None)
    guard = Guard(ACTIONS[sent.path], Form(view, query, sent.typed or {}))
    try:
        guard.look()
    except Changed:
        return _show(request, guard, _pending(guard), _changed())
    except Repeated as repeat:
        return _go_back(repeat.done)
    return _show(request, guard, _pending(guard), None)


def unsent(request: Request, problem: Problem) -> dict[str, Any]:
    """What an error page needs to hand a form back. It can be sent again if only the server was in the way."""
    action = ACTIONS.get(request.url.path.removeprefix(f"{CONSOLE}/"))
    unknown: dict[str, Any] = {"typed": {}, "fields": (), "resend": None, "back": None}
    if action is None or not hasattr(request.state, "body"):
        return unknown
    try:
        typed = typed_in(request)
    except InvalidInput:
        return unknown
    query = request.query_params
    resend = f"{link(action.path)}?{urlencode([*query.multi_items(), ('ask', '1')])}"
    can_resend = problem.status in (401, 429, 503) and "once" in query
    return {"typed": typed, "fields": action.fields, "resend": resend if can_resend else None, "back": _origin(query)}


def _route(action: Action[Any]) -> Callable[..., Response]:
    def submit(request: Request, view: View) -> Response:
        guard = Guard(action, Form(view, request.query_params, typed_in(request)))
        try:
            target = guard.look()
            if "ask" not in request.query_params or action.question(guard.form, target.value) is None:
                return _go_back(guard.perform(target))
            if guard.keep_draft(target):
                return RedirectResponse(link("question", id=guard.id), 303)
            problem = None
        except Repeated as repeat:
            return _go_back(repeat.done)
        except (Changed, VersionConflict):
            problem = _changed()
        except StoreUnavailable:
            raise
        except DecklogError as error:
            problem = problems.from_error(error)
        pending = _pending(guard)  # If there is no target to show, this raises, and the error page keeps the text.
        guard.keep_draft(pending.target)
        return _show(request, guard, pending, problem)

    return submit


def _changed() -> Problem:
    return Problem(409, VersionConflict.code, "has changed since that page was loaded, so nothing was done.")


def _pending(guard: Guard) -> _Pending:
    def read(tx: Transaction) -> tuple[Target[Any], list[Event]]:
        target = guard.action.look(tx, guard.form)
        if target.trail is None:
            return target, []
        family, key = target.trail
        found = Select(events.EVENT_COLUMNS, "decklog_events").equal("scope", target.scope.id)
        found = found.equal("run", key) if family == "run" else found.equal("key", key).starting_with("kind", family)
        return target, list(found.newest(tx, lambda row: events.to_event(target.scope, row), _CHANGES_SHOWN))

    target, changes = guard.form.view.core.database.read(read)
    try:
        return _Pending(target, guard.action.question(guard.form, target.value), changes)
    except DecklogError:  # What was typed makes no question yet. The form is shown with the refusal, and asks again.
        return _Pending(target, None, changes)


def _show(request: Request, guard: Guard, pending: _Pending, problem: Problem | None) -> Response:
    form, target = guard.form, pending.target
    back = _origin(form.query) or target.url
    resend = [*target_params(form.query), ("seen", target.fingerprint), ("once", form.query.get("once", guard.id))]
    resend += [("back", back), *([] if pending.question else [("ask", "1")])]
    return rendering.view_page(
        request,
        form.view,
        "action",
        200 if problem is None else problem.status,
        action=guard.action,
        pending=pending,
        problem=problem,
        typed=form.typed,
        resend=f"{link(guard.action.path)}?{urlencode(resend)}",
        back=_with(back, draft=guard.id),
        current=_with(target.url, draft=guard.id),
    )


def _go_back(done: Submission) -> Response:
    assert done.notice is not None
    url = done.notice["go_to"] or _origin(QueryParams(done.query)) or done.notice["url"]
    return RedirectResponse(_with(url, done=done.id), 303)


def _origin(query: QueryParams) -> str | None:
    """The page that a form came from, which can only be one of the console's."""
    if "inbox" in query:  # The first release's forms name the inbox's filter.
        return f"{CONSOLE}?{QueryParams(query['inbox'])}".rstrip("?")
    back = query.get("back", "")
    return back if f"{back}/".startswith((f"{CONSOLE}/", f"{CONSOLE}?", f"{CONSOLE}#")) else None


def _with(url: str, **added: str) -> str:
    page, _, anchor = url.partition("#")
    return f"{page}{'&' if '?' in page else '?'}{urlencode(added)}{'#' if anchor else ''}{anchor}"


for _action in ACTIONS.values():
    router.add_api_route(f"/{_action.path}", _route(_action), methods=["POST"])
