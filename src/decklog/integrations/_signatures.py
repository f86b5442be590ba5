"""A tool's parameters: which carry the model's data, and which the framework fills in."""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import Parameter
from typing import Any

from decklog._effects.arguments import Path, Tolerance
from decklog._runtime.flows import Call
from decklog._storage import values
from decklog.errors import InvalidInput
from decklog.integrations import _models

# The types by which frameworks pass their own objects to a tool. They go by name, so that no framework is imported.
_INJECTED = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|BaseCallbackManager"
    r"|Injected(ToolArg|ToolCallId|State|Store))\b"
)
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")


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
        self._defaults = {
            name: each.default for name, each in whole.parameters.items() if each.default is not each.empty
        }
        if self._rest is not None:
            self._defaults[self._rest] = ()
        # Such as a client, or a marker for "not given". Left as it is, it is the function's own business.
        self._opaque = {name: each for name, each in self._defaults.items() if name not in data and not is_json(each)}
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
        """The arguments that are stored."""
        return {
            name: value
            for name, value in given.items()
            if name not in self._injected and not (name in self._opaque and value is self._opaque[name])
        }

    def tolerance(self, data: Mapping[str, Any], as_json: Mapping[str, Any], in_key: Iterable[str]) -> Tolerance:
        """Where stored arguments may differ from these, as after a deploy has added a parameter with a default."""
        found = [
            each for name in data for each in _models.leeways(data[name], as_json[name], self._hints.get(name), (name,))
        ]
        found += [("defaulted", (name,)) for name in data if name in self._defaults and self._has_default(name, data)]

        spelled = tuple((name, self._one_spelling(name, as_json[name])) for name in in_key)

        def paths(wanted: _models.Leeway) -> tuple[Path, ...]:
            return tuple(path for leeway, path in found if leeway == wanted)

        return Tolerance(
            varying=paths("varying"), defaulted=paths("defaulted"), decimals=paths("decimals"), in_key=spelled
        )

    def in_place_of(self, name: str, value: Any, stored: Mapping[str, Any]) -> Any:
        """What to send for an argument that this call has reworded: the stored value, or with none the default."""
        if name in stored:
            return _models.rebuilt(value, self._hints[name], stored[name])
        if name not in self._defaults:
            raise InvalidInput(
                f"The stored arguments have no `{name}`, and {self.tool}() has no default for it. Give it one, or drop "
                "the effect and call it again."
            )
        return self._defaults[name]

    def call(self, given: Mapping[str, Any]) -> Call:
        kwargs = dict(given)
        leading = [kwargs.pop(name) for name in self._leading]
        rest = kwargs.pop(self._rest) if self._rest else ()
        return Call(self._fn, kwargs, (*leading, *rest))

    def _one_spelling(self, name: str, value: Any) -> Any:
        """Of 7 and "7", which fill a key alike, the one that the annotation asks for."""
        if self._hints[name] is str:
            return str(int(value)) if isinstance(value, int | float) else value
        return int(value) if isinstance(value, str) and WHOLE_NUMBER.fullmatch(value) else value

    def _has_default(self, name: str, data: Mapping[str, Any]) -> bool:
        default = self._defaults[name]
        is_field = values.is_instance(default, "pydantic.fields", "FieldInfo")  # As in `currency: str = Field("EUR")`.
        return _models.is_same(data[name], default.default if is_field else default)


def is_json(value: Any) -> bool:
    try:
        values.result_to_json([value], "value")
    except InvalidInput:
        return False
    return True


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
