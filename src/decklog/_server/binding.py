"""`Operation` binds a name in the REST API to a handle's method, whose signature gives its arguments and result."""

import inspect
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import decklog
from decklog import Brief, Gap, Run, Scope
from decklog._effects.handle import Effects
from decklog._history.handle import History
from decklog._leases.claims import Claims
from decklog._limits.handle import Limits
from decklog._memory.handle import Memories
from decklog._repetition.handle import Said
from decklog._schedules.handle import Schedules
from decklog._search.periods import When
from decklog._server import validation
from decklog._state.handle import State
from decklog._storage import Duration
from decklog._store.run import Runs
from decklog.errors import NotFound

_NAMED_BY_CLASS = Scope, Run, Runs, Effects, Claims, State, History, Said, Limits, Schedules
_HANDLES: dict[str, type] = {"memory": Memories, **{cls.__name__.lower(): cls for cls in _NAMED_BY_CLASS}}
_JSON_TYPES: dict[Any, Any] = {
    **{hint: hint for hint in (str, bool, Any)},
    int: validation.Count,
    Duration: validation.Seconds,
    datetime | str: validation.Time,
    When: validation.When,
    Iterable[str]: validation.list_of(str),
    Union[str, Iterable[str]]: validation.Names,  # noqa: UP007
}


@dataclass(frozen=True)
class HeldRun:
    key: str
    input: Any
    attempt: int
    fence: int
    ticket: str


@dataclass(frozen=True)
class Briefing:
    text: str
    complete: bool
    gaps: tuple[Gap, ...]


@dataclass(frozen=True)
class Count:
    count: int


@dataclass(frozen=True)
class Signalled:
    stored: bool


@dataclass(frozen=True)
class Received:
    value: Any


class Operation:
    """Every argument of the method is offered unless it is in `hide`, so the surface test pins them all.

    `method` defaults to `name`. A `run.*` method also takes `ticket`. `types` gives the JSON type of arguments
    whose annotation does not say it, and `convert` turns the JSON into what the method takes. Arguments in `first` lead
    the list in error messages, and only an operator may pass those in `for_operators`. These three are names
    separated by spaces.
    """

    def __init__(
        self,
        name: str,
        role: str,
        summary: str,
        *,
        method: str | None = None,
        hide: str = "",
        first: str = "",
        for_operators: str = "",
        convert: Callable[[Scope, dict[str, Any]], dict[str, Any]] = lambda scope, arguments: arguments,
        **types: Any,
    ) -> None:
        self.name, self.role, self.summary = name, role, summary
        self.for_operators = for_operators.split()
        self._handle, self._method_name = (method or name).split(".")
        self._method = getattr(_HANDLES[self._handle], self._method_name)
        self._convert = convert
        self._types = {"limit": validation.Limit, "ticket": str, **types}
        _, *parameters = inspect.signature(self._method).parameters.values()
        if self._handle == "run":
            parameters.insert(0, inspect.Parameter("ticket", inspect.Parameter.KEYWORD_ONLY))
        by_name = {parameter.name: parameter for parameter in parameters}
        self._parameters = {each: by_name[each] for each in (*first.split(), *by_name)}
        for hidden in hide.split():
            del self._parameters[hidden]  # If the argument has been renamed, this fails instead of exposing it.
        self.required = [each.name for each in self._parameters.values() if each.default is each.empty]

    @cached_property
    def arguments(self) -> validation.Validator:
        """The validator is built on first use, which keeps the server's start quick."""
        fields = {name: self._types.get(name) or self._json_type(each) for name, each in self._parameters.items()}
        return validation.Validator(validation.object_of(fields, required=self.required))

    @cached_property
    def returns(self) -> Any:
        hint = self._resolve(inspect.signature(self._method).return_annotation)
        if get_origin(hint) is Generator:  # The method is a flow, which its decorator runs to the end.
            hint = get_args(hint)[-1]
        if isinstance(hint, TypeVar):  # `Runs` is generic in the class of a run.
            return HeldRun
        return {int: Count, bool: Signalled, Any: Received, Brief: Briefing}.get(hint, hint)

    def perform(self, scope: Scope, given: object) -> Any:
        """Validate the arguments, call the method, and return a value of the type in `returns`."""
        arguments = self._convert(scope, self.arguments.validate(given))
        if self._handle == "run":
            handle: object = scope.runs.resume(arguments.pop("ticket"))
        else:
            handle = scope if self._handle == "scope" else getattr(scope, self._handle)
        match result := getattr(handle, self._method_name)(**arguments):
            case _ if self.returns in (Signalled, Received):
                return self.returns(result)
            case Run():
                return HeldRun(result.key, result.input, result.attempt, result.fence, result.ticket)
            case Brief():
                return Briefing(result.text, result.complete, result.gaps)
            case int():
                return Count(result)
            case None if self.returns is not NoneType:
                raise not_found(self._handle.removesuffix("s"), arguments[self.required[0]])
        return result

    def _json_type(self, parameter: inspect.Parameter) -> Any:
        hint = self._resolve(parameter.annotation)
        if get_origin(hint) is Literal:
            return hint
        if get_origin(hint) is Mapping:
            return dict[Any, Any]
        if hint not in _JSON_TYPES:
            raise TypeError(f"`{parameter.name}` of {self.name} has no JSON type. Give it one, or hide it.")
        return _JSON_TYPES[hint]

    def _resolve(self, annotation: Any) -> Any:
        """Evaluate an annotation, without its `| None`. It may name a public class that its module loads lazily."""
        names = {name: getattr(decklog, name) for name in decklog.__all__ if name[0].isupper()}
        names |= inspect.unwrap(self._method).__globals__
        hint = get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names)["it"]
        if get_origin(hint) in (Union, UnionType):
            return Union[tuple(each for each in get_args(hint) if each is not NoneType)]  # noqa: UP007
        return hint


def not_found(noun: str, key: str) -> NotFound:
    return NotFound(f"There is no {noun} {key!r} in this scope. Check the name, the agent and the subject.")
