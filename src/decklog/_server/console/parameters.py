"""What the console's routes take from a request. A field that is left blank was not given."""

from typing import Annotated

from fastapi import Depends, Form, Query
from pydantic import AfterValidator
from starlette.requests import Request

from decklog._server.console.model.viewer import Viewer


def _viewer(request: Request, agent: str = "", subject: str = "") -> Viewer:
    return Viewer(request.app.state.service, request.state.caller, agent or None, subject or None)


def _as_typed(text: str | None) -> str | None:
    """A browser sends each line break as two characters."""
    return (text or "").replace("\r\n", "\n").strip() or None


View = Annotated[Viewer, Depends(_viewer)]
Start = Annotated[int, Query(ge=0, le=2**62)]
Asked = Annotated[str | None, Query(), AfterValidator(_as_typed)]
Typed = Annotated[str | None, Form(), AfterValidator(_as_typed)]
Ticked = Annotated[bool, Form()]
