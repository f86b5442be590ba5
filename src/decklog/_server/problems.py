"""Turns errors into HTTP responses with a stable code and a message."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from starlette.responses import Response

from decklog._service import serialization
from decklog._service.callers import Forbidden
from decklog.errors import CommitInDoubt, DecklogError, InvalidInput, NotFound, StoreUnavailable

log = logging.getLogger("decklog")

_STATUS = {InvalidInput: 400, Forbidden: 403, NotFound: 404}
_CONFLICT = 409  # Every other refusal comes from what is stored.


@dataclass(eq=False)
class Problem(Exception):
    """Raising this, or a `DecklogError`, anywhere in a request sends an error response."""

    status: int
    code: str
    message: str
    headers: Mapping[str, str] | None = None
    detail: dict[str, Any] = field(default_factory=dict)

    def response(self) -> Response:
        error = {"code": self.code, "message": self.message, **self.detail}
        return json_response({"error": error}, self.status, self.headers)


def from_error(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, StoreUnavailable):
        log.warning("%s", error)
        return unavailable(error.code)
    if isinstance(error, DecklogError):
        status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), _CONFLICT)
        return Problem(status, error.code, str(error), detail=serialization.serialize_error(error))
    log.error("A request failed.", exc_info=error)
    return Problem(500, "internal_error", "The server failed. Its log has the cause; please report it.")


def unauthorized(message: str) -> Problem:
    return Problem(401, "unauthorized", message, headers={"WWW-Authenticate": "Bearer"})


def unavailable(code: str = StoreUnavailable.code) -> Problem:
    return Problem(503, code, f"{outage_message(code)} Try again shortly.", headers={"Retry-After": "1"})


def outage_message(code: str) -> str:
    """The library's own message names the database, which is not for every caller to know."""
    return f"The server's database {'did not confirm the change' if code == CommitInDoubt.code else 'is unavailable'}."


def json_response(document: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # The JSON is ASCII, since a message may quote a lone surrogate that a caller sent.
    return Response(json.dumps(document, separators=(",", ":")) + "\n", status, headers, "application/json")
