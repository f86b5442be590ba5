"""Pages from templates, and the way back to one after a decision."""

import base64
import hashlib
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from decklog._server.console import display
from decklog._server.gate import CONSOLE, COOKIE

NOTICES = {
    "approved": "Approved. It goes ahead the next time that the agent calls it.",
    "denied": "Denied. The agent is told when it next calls it.",
    "happened": "Recorded as done. It will not run again.",
    "dropped": "Dropped. It is no longer unfinished work, though the agent may call it again.",
    "not_happened": "Recorded as not done. The agent may try it again.",
    "cancel": "Cancelled. An effect that is under way may still finish.",
    "reopen": "Reopened. What it has done stays done.",
    "release": "Released. Another worker can take the run.",
    "accepted": "Accepted. It can now appear in briefs.",
    "kept": "Kept. It is not due for review until it is old again.",
    "corrected": "Stored and locked. No agent can replace it.",
    "retired": "Retired. Its history stays.",
    "erased": "Erased.",
}

_NOTICE = "decklog_notice"  # A cookie and not a query, so that no link can make a page say "Approved".

# The style is in each page, since a reader who is not signed in can fetch nothing. No script runs at all.
_STYLE = (resources.files(__package__) / "console.css").read_text(encoding="utf-8")
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=display.legible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(link=display.link, style=Markup(_STYLE))
_TEMPLATES.filters.update(
    {each.__name__: each for each in (display.as_json, display.pieces, display.span, display.ago, display.counted)},
    words=display.words,
)


def page(request: Request, template: str, status: int = 200, /, **shown: Any) -> Response:
    def here(**changes: object) -> str:
        """This page's URL, from its first item unless `start` is among the changes."""
        name = request.url.path.removeprefix(CONSOLE).lstrip("/")
        kept = {key: value for key, value in request.query_params.items() if value}
        return display.link(name, None, **{**kept, "start": None, **changes})

    caller = getattr(request.state, "caller", None)
    html = _TEMPLATES.get_template(f"{template}.html").render(
        user=caller,
        is_operator=caller is not None and caller.has("operator"),
        has_session=COOKIE in request.cookies,
        notice=NOTICES.get(request.cookies.get(_NOTICE, "")),
        query=request.query_params,
        here=here,
        **shown,
    )
    response = HTMLResponse(html, status, {"Content-Security-Policy": _POLICY})
    if _NOTICE in request.cookies:
        response.delete_cookie(_NOTICE, path=CONSOLE)
    return response


def done(notice: str, then: str) -> Response:
    """Go on to a page, which says once what was done. Reloading it repeats nothing."""
    response = RedirectResponse(then, 303)
    response.set_cookie(_NOTICE, notice, max_age=60, path=CONSOLE, httponly=True, samesite="lax")
    return response
