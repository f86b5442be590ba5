"""Renders the console's pages and redirects."""

import base64
import hashlib
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from decklog._server import sessions
from decklog._server.console import display, memory_display
from decklog._server.console.actions.offers import Offers
from decklog._server.console.model.viewer import Viewer
from decklog._server.security import CONSOLE

# The style is inline, since a signed-out reader can fetch nothing. No script may run.
_SHEETS = ("console", "actions", "work", "memory")
_STYLE = "".join((resources.files(__package__) / f"{name}.css").read_text(encoding="utf-8") for name in _SHEETS)
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=display.escape_deceptive,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(link=display.link, style=Markup(_STYLE))
_FILTERS = display.as_json, display.duration, display.ago, display.pluralize, display.humanize
_TEMPLATES.filters.update({each.__name__: each for each in _FILTERS})
_TEMPLATES.filters.update(memory_display.FILTERS)
_TEMPLATES.globals.update(memory_display.FUNCTIONS)


def view_page(request: Request, view: Viewer, template: str, status: int = 200, /, **shown: Any) -> Response:
    return page(request, template, status, view=view, now=view.now(), **shown)


def page(request: Request, template: str, status: int = 200, /, **shown: Any) -> Response:
    kept = {key: value for key, value in request.query_params.items() if value and key not in ("done", "draft")}

    def this_url(**changes: object) -> str:
        """Paging restarts unless `start` is among the changes."""
        name = request.url.path.removeprefix(CONSOLE).lstrip("/")
        return display.link(name, None, **{**kept, "start": None, **changes})

    caller = getattr(request.state, "caller", None)
    is_operator = caller is not None and caller.has_role("operator")
    service = request.app.state.service
    store = service._store._core.database.url if is_operator else None
    offers = Offers(shown.get("view"), request.query_params, this_url(start=kept.get("start")))
    html = _TEMPLATES.get_template(f"{template}.html").render(
        user=caller,
        is_operator=is_operator,
        offers=offers,
        offer=offers.offer,
        command=lambda line: display.command(line, store),
        has_session=bool(sessions.secret_in(request, service)),
        query=request.query_params,
        this_url=this_url,
        **shown,
    )
    return HTMLResponse(html, status, {"Content-Security-Policy": _POLICY})
