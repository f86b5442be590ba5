"""A tool's parameters: which carry the model's data, which the framework fills in, and how values become JSON."""

import dataclasses
import enum
import functools
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from inspect import Parameter
from pathlib import PurePath
from typing import Any
from uuid import UUID

from decklog._storage import values
from decklog.errors import InvalidInput

# The types by which frameworks pass their own objects to a tool. They go by name, so that no framework is imported.
_INJECTED = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|BaseCallbackManager"
    r"|Injected(ToolArg|ToolCallId|State|Store))\b"
)
_SCALARS = frozenset({str, int, float, bool, type(None)})


class Parameters:
    def __init__(self, fn: Callable[..., Any], *, token: str | None = None, data: tuple[str, ...] = ()) -> None:
        """`token` is the parameter that decklog fills in. Those in `data` are stored even if they are injected."""
        self._fn = fn
        self.tool = getattr(fn, "__name__", type(fn).__name__)
        whole = inspect.signature(fn)
        kinds = {each.kind: name for name, each in whole.parameters.items()}
        self._extras = kinds.get(Parameter.VAR_KEYWORD)
        self._rest = kinds.get(Parameter.VAR_POSITIONAL)
        last = Parameter.POSITIONAL_ONLY if self._rest is None else Parameter.POSITIONAL_OR_KEYWORD
        self._leading = [name for name, each in whole.parameters.items() if each.kind <= last]
        if token is not None and token not in whole.parameters and self._extras is None:
            raise InvalidInput(f"{self.tool}() has no parameter `{token}` for its token. Add it, or name another.")
        self._token = token
        self._shown = whole.replace(parameters=[each for name, each in whole.parameters.items() if name != token])
        self._hints = {name: each.annotation for name, each in whole.parameters.items()} | _resolved_hints(fn)
        self._injected = {name for name in _injected(whole, self._hints) if name not in data}
        # Such as a client, or a marker for "not given". Left as it is, it is the function's own business.
        defaults = {name: each.default for name, each in whole.parameters.items() if name not in data}
        self._opaque = {name: default for name, default in defaults.items() if not is_json(plain(default))}
        self.names = [name for name in self._shown.parameters if name not in (*self._injected, self._extras)]

    def may_have(self, name: str, *parts: str) -> bool:
        """Whether this is an argument, or a part of one as far as its annotation tells."""
        if name not in self.names or not parts:
            return name in self.names
        hint = self._hints[name]
        known = getattr(hint, "model_fields", None) or getattr(hint, "__dataclass_fields__", None)
        return parts[0] in known if known else hint not in (str, int, float, bool)

    def dress(self, wrapper: Any) -> Any:
        """Make the wrapper look like the function, without the token, which no model may choose."""
        functools.update_wrapper(wrapper, self._fn)
        if self._token is not None:
            wrapper.__signature__ = self._shown
            hints = getattr(self._fn, "__annotations__", {})
            wrapper.__annotations__ = {name: hint for name, hint in hints.items() if name != self._token}
        return wrapper

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument by name, with defaults."""
        try:
            bound = self._shown.bind(*args, **kwargs)
        except TypeError as error:
            takes = ", ".join(self.names) or "no arguments"
            raise InvalidInput(f"{self.tool}() was not called: {error}. It takes: {takes}.") from None
        bound.apply_defaults()
        given = bound.arguments
        if self._extras is not None:
            extras = given.pop(self._extras)
            if clashing := sorted(given.keys() & extras.keys()):
                raise InvalidInput(f"{self.tool}() was not called, since it got `{clashing[0]}` twice. Pass it once.")
            given.update(extras)
        return given

    def data(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: plain(value)
            for name, value in given.items()
            if name not in self._injected and not (name in self._opaque and value is self._opaque[name])
        }

    def call(self, given: dict[str, Any]) -> Any:
        leading = [given.pop(name) for name in self._leading]
        return self._fn(*leading, *(given.pop(self._rest) if self._rest else ()), **given)


def is_json(value: Any) -> bool:
    try:
        values.to_json([value], "value")
    except InvalidInput:
        return False
    return True


def plain(value: Any) -> Any:
    """As JSON, the types that frameworks make of JSON. Anything else is left for the store to refuse."""
    try:
        return _plain(value)
    except RecursionError:
        return value


def _plain(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict):
        return {_plain(key) if isinstance(key, enum.Enum) else key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)  # Another process would go through it in another order.
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return _without_trailing_zeros(value)
    if isinstance(value, UUID | PurePath):
        return str(value)
    if isinstance(value, type) or type(value).__module__.startswith(("decklog.", "langgraph.")):
        return value  # Such as Pending or Command, which mean more than their fields.
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def _without_trailing_zeros(number: Decimal) -> str:
    """A model that wrote 12.50 may write 12.5 the next time."""
    text = str(number)
    return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text


def _resolved_hints(fn: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(fn, include_extras=True)
    except (NameError, TypeError):
        return {}


def _injected(signature: inspect.Signature, hints: Mapping[str, Any]) -> Iterator[str]:
    for place, name in enumerate(signature.parameters):
        is_receiver = place == 0 and name in ("self", "cls")
        if is_receiver or any(map(_INJECTED.search, _type_names(hints[name]))):
            yield name


def _type_names(hint: Any) -> Iterator[str]:
    """The names of the classes that an annotation is made of. Text counts only as an annotation that is unresolved."""
    if isinstance(hint, str):
        yield hint
        return
    head = typing.get_origin(hint) or hint
    yield from (base.__name__ for base in (head if isinstance(head, type) else type(head)).__mro__)
    for part in typing.get_args(hint):
        if not isinstance(part, str):
            yield from _type_names(part)
