"""Runs a model's tools in one scope, which no argument can change."""

import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from decklog._brief import redaction
from decklog._service import model_errors, schemas
from decklog._service.callers import Forbidden
from decklog._service.key_templates import KeyTemplate
from decklog._service.schemas import Schema
from decklog._storage import values
from decklog._store.scope import Scope
from decklog.errors import DecklogError, InvalidInput

# A model must pass these on exactly as they are.
_VERBATIM = ("ticket", "args")


@dataclass(frozen=True)
class Tool:
    """`perform` takes the scope and the arguments. `writes` may name the one argument that causes a write."""

    name: str
    description: str
    schema: Schema
    perform: Callable[..., dict[str, Any]]
    writes: bool | str = False
    only_keeps_books: bool = False
    """Its write changes nothing that a user knows of: it renews a lease, or notes what was shown."""

    def only_reads(self, *, read_only: bool) -> bool:
        """On a read-only connection, every tool that is offered does."""
        return read_only or not self.writes or self.only_keeps_books

    def is_asked_to_write(self, given: Mapping[str, Any]) -> bool:
        if isinstance(self.writes, bool):
            return self.writes
        is_flag = self.schema["properties"][self.writes]["type"] == "boolean"
        return bool(given.get(self.writes)) if is_flag else self.writes in given

    def answer(self, scope: Scope, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Run the tool, and remove operators' commands from its result."""
        found = self.perform(scope, **arguments)
        return {name: member if name in _VERBATIM else redaction.redact_json(member) for name, member in found.items()}


@dataclass(frozen=True)
class Policy:
    """What the operator allows a model."""

    effects: Mapping[KeyTemplate, bool] = field(default_factory=dict)
    """This maps each allowed key template to whether it needs approval."""
    hold_rules: bool = False
    """If true, rules, corrections, preferences, todos and the ending of any rule wait for a person."""
    logs: bool = True
    """If false, something else records the conversation, and the model is not asked to."""
    ties_files: bool = False
    """If true, a memory is tied to the files that it names. That is only for a model that works in this folder."""

    def __post_init__(self) -> None:
        for one, other in itertools.combinations(self.effects, 2):
            if one.overlaps(other):
                raise InvalidInput(
                    f"The templates {one.text!r} and {other.text!r} could fill to the same key. Start each with a "
                    "word and a colon of its own."
                )


@dataclass(frozen=True)
class Reply:
    text: str
    """This is JSON, or for an error what to do next."""
    error: str | None = None
    """This is the error's code."""


class Toolbox:
    def __init__(self, tools: list[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}

    def offered(self, *, read_only: bool = False) -> list[Tool]:
        return [tool for tool in self.tools.values() if not (read_only and tool.writes is True)]

    def call(self, scope: Scope, name: str, arguments: object, *, read_only: bool = False) -> Reply:
        """The model's mistakes are returned as replies, and never raised."""
        try:
            result = self._perform(scope, name, arguments, read_only)
        except DecklogError as error:
            return error_reply(error)
        return Reply(json.dumps(result, ensure_ascii=False, separators=(",", ":")))

    def _perform(self, scope: Scope, name: str, arguments: object, read_only: bool) -> dict[str, Any]:
        tool = self.tools[values.check_choice(name, "tool", self.tools)]
        if read_only and tool.writes is True:
            raise Forbidden(f"This connection is read-only, so `{name}` is not available. Tell the user.")
        given = schemas.check_arguments(tool.schema, {} if arguments is None else arguments)
        if read_only and tool.is_asked_to_write(given):
            raise Forbidden(f"This connection is read-only. Leave out `{tool.writes}`, or tell the user.")
        return tool.answer(scope, given)


def error_reply(error: DecklogError) -> Reply:
    return Reply(model_errors.explain_to_model(error), error.code)
