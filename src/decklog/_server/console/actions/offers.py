"""Gives one page its buttons, the notice of what has just been done, and the text that was typed before."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import QueryParams

from decklog._server.console.actions import submissions
from decklog._server.console.actions.declaration import ACTIONS, Action, Field
from decklog._server.console.actions.guard import target_params
from decklog._server.console.actions.submissions import Submission
from decklog._server.console.display import link
from decklog._server.console.model.viewer import Viewer
from decklog._storage import values


@dataclass(frozen=True)
class Offer:
    """A button."""

    action: Action[Any]
    label: str
    tone: str
    url: str

    @property
    def target(self) -> tuple[str, list[tuple[str, str]]]:
        return _target(self.action.path, urlsplit(self.url).query)


class Offers:
    """`here` is the page's URL. Forms are numbered down the page, so a person returns to the place of theirs."""

    def __init__(self, view: Viewer | None, query: QueryParams, here: str) -> None:
        self.here = here
        self.forms = self._fields = 0
        self._once = values.new_id()
        done, draft = (
            view.read(submissions.get, query[name]) if view and query.get(name) else None for name in ("done", "draft")
        )
        self.done: Submission | None = done if done and done.notice else None
        self._draft = draft
        self.follows_click = "done" in query or "draft" in query

    def offer(
        self,
        path: str,
        owner: Any,
        seen: str | None,
        /,
        *,
        label: str | None = None,
        tone: str | None = None,
        **params: object,
    ) -> Offer:
        """`seen` is the fingerprint of what the page shows, or `None` if the action only adds something."""
        action, url = ACTIONS[path], link(path, owner, **params, seen=seen, once=self._once, ask=1)
        return Offer(action, label or action.label, action.tone if tone is None else tone, url)

    def next_anchor(self) -> str:
        self.forms += 1
        return f"form-{self.forms}"

    def next_field(self) -> str:
        self._fields += 1
        return f"field-{self._fields}"

    @property
    def done_at(self) -> str:
        """The URL of this page at the place where the notice's action was taken."""
        anchor = QueryParams(self.done.query).get("back", "").partition("#")[2] if self.done else ""
        return f"{self.here}#{anchor}" if anchor else self.here

    @property
    def undo_url(self) -> str | None:
        if self.done is None or self.done.notice is None or not (undo := self.done.notice["undo"]):
            return None
        guarded = {"seen": undo["seen"], "once": self.done.id, "ask": 1, "back": self.done_at}
        return link(undo["path"], self.done.scope, **undo["params"], **guarded)

    def typed_for(self, offers: Sequence[Offer]) -> Mapping[str, str]:
        draft = self._draft
        is_theirs = draft is not None and _target(draft.path, draft.query) in [offer.target for offer in offers]
        return (draft.typed or {}) if draft and is_theirs else {}

    @staticmethod
    def fields_of(offers: Iterable[Offer]) -> list[Field]:
        fields: dict[str, Field] = {}
        for offer in offers:
            for field in offer.action.fields:
                fields.setdefault(field.name, field)
        return list(fields.values())

    @staticmethod
    def signature(offers: Sequence[Offer]) -> str:
        """A browser puts typed text back by a form's URL without its query, so that must tell targets apart."""
        return values.digest(json.dumps(offers[0].target))[:12]


def _target(path: str, query: str) -> tuple[str, list[tuple[str, str]]]:
    return path.partition("/")[0], target_params(QueryParams(query))
