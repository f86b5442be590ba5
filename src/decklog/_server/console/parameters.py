"""The parameter types of the console's routes. A blank field counts as not given."""

from typing import Annotated

from fastapi import Depends, Form, Query
from pydantic import AfterValidator
from starlette.requests import Request

from decklog._server.console.model.viewer import Viewer


def _viewer(request: Request, agent: str = "", subject: str = "", part: bool = False) -> Viewer:
    return Viewer(request.app.state.service, request.state.caller, agent or None, subject or None, part)


def _clean_text(text: str | None) -> str | None:
    """A browser sends each line break as two characters."""
    return (text or "").replace("\r\n", "\n").strip() or None


View = Annotated[Viewer, Depends(_viewer)]
Start = Annotated[int, Query(ge=0, le=2**62)]
QueryText = Annotated[str | None, Query(), AfterValidator(_clean_text)]
FormText = Annotated[str | None, Form(), AfterValidator(_clean_text)]
Checkbox = Annotated[bool, Form()]
