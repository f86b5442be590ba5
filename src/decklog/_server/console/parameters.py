"""The parameter types of the console's routes. A blank field counts as not given."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Query
from pydantic import AfterValidator
from starlette.requests import Request

from decklog._server.console.model.viewer import Viewer
from decklog.errors import InvalidInput

_MAX_FIELDS = 1000


def _viewer(request: Request, agent: str = "", subject: str = "", part: bool = False) -> Viewer:
    return Viewer(request.app.state.service, request.state.caller, agent or None, subject or None, part)


def typed_in(request: Request) -> dict[str, str]:
    """The fields of a form as they were typed. The security middleware has read the body."""
    body: bytes = getattr(request.state, "body", b"")
    if body and not request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        raise InvalidInput("A form must be sent as application/x-www-form-urlencoded, as a browser sends it.")
    if body.count(b"&") >= _MAX_FIELDS:
        raise InvalidInput(f"A form may have at most {_MAX_FIELDS:,} fields. Load the page again, and resend it.")
    fields = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    return {name: text.replace("\r\n", "\n") for name, text in fields}


def _clean_text(text: str | None) -> str | None:
    """A browser sends each line break as two characters."""
    return (text or "").replace("\r\n", "\n").strip() or None


View = Annotated[Viewer, Depends(_viewer)]
Start = Annotated[int, Query(ge=0, le=2**62)]
QueryText = Annotated[str | None, Query(), AfterValidator(_clean_text)]
