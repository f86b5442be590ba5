"""Sorts a tool's parameters into the model's arguments and those that a framework injects."""

import functools
import inspect
import re
import typing
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import Parameter
from typing import Any

from decklog._effects.arguments import Path, Tolerance
from decklog._runtime.flows import Call
from decklog._storage import values
from decklog.errors import InvalidInput
from decklog.integrations import _models

# Frameworks inject parameters of these types. Matching by name avoids importing any framework.
_INJECTED = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|BaseCallbackManager"
    r"|Injected(ToolArg|ToolCallId|State|Store))\b"
)
F = typing.TypeVar("F", bound=Callable[..., Any])
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")


class Parameters:
    def __init__(
        self, fn: Callable[..., Any], *, token: str | None = None, always_stored: tuple[str, ...] = ()
    ) -> None:
        """decklog fills in the parameter `token`. Those in `always_stored` are stored even if injected."""
        _check_decoratable(fn)
        self._fn = fn
        self.tool = getattr(fn, "__name__", type(fn).__name__)
        signature = inspect.signature(fn)
        kinds = {each.kind: name for name, each in signature.parameters.items()}
        self._var_keyword = kinds.get(Parameter.VAR_KEYWORD)
        self._var_positional = kinds.get(Parameter.VAR_POSITIONAL)
        last = Parameter.POSITIONAL_ONLY if self._var_positional is None else Parameter.POSITIONAL_OR_KEYWORD
        self._positional = [name for name, each in signature.parameters.items() if each.kind <= last]
        if token is not None and token not in signature.parameters and self._var_keyword is None:
            raise InvalidInput(f"{self.tool}() has no parameter `{token}` for its token. Add it, or name another.")
        self._token = token
        self._public_signature = signature.replace(
            parameters=[each for name, each in signature.parameters.items() if name != token]
        )
        self._hints = {name: each.annotation for name, each in signature.parameters.items()} | _resolved_hints(fn)
        self._injected = {name for name in _injected_names(signature, self._hints) if name not in always_stored}
        self._defaults = {
            name: each.default for name, each in signature.parameters.items() if each.default is not each.empty
        }
        if self._var_positional is not None:
            self._defaults[self._var_positional] = ()
        # A default that is not JSON, such as a client or a sentinel, is not stored.
        self._unstored_defaults = {
            name: each for name, each in self._defaults.items() if name not in always_stored and not is_json(each)
        }
        self.names = [
            name for name in self._public_signature.parameters if name not in (*self._injected, self._var_keyword)
        ]

    def may_have(self, name: str, *parts: str) -> bool:
        """Whether this is an argument, or a part of one as far as its annotation tells."""
        if name not in self.names or not parts:
            return name in self.names
        hint = self._hints[name]
        known = getattr(hint, "model_fields", None) or getattr(hint, "__dataclass_fields__", None)
        return parts[0] in known if known else hint not in (str, int, float, bool)

    def wraps(self, fn: F, wrapper: Any) -> F:
        """Make the wrapper look like the function, without the token, which no model may choose."""
        functools.update_wrapper(wrapper, fn)
        if self._token is not None:
            wrapper.__signature__ = self._public_signature
            hints = getattr(fn, "__annotations__", {})
            wrapper.__annotations__ = {name: hint for name, hint in hints.items() if name != self._token}
        return typing.cast(F, wrapper)

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return every argument by name, with defaults."""
        try:
            bound = self._public_signature.bind(*args, **kwargs)
        except TypeError as error:
            takes = ", ".join(self.names) or "no arguments"
            raise InvalidInput(f"{self.tool}() was not called: {error}. It takes: {takes}.") from None
        bound.apply_defaults()
        given = bound.arguments
        if self._var_keyword is not None:
            extras = given.pop(self._var_keyword)
            if clashing := sorted(given.keys() & extras.keys()):
                raise InvalidInput(f"{self.tool}() was not called, since it got `{clashing[0]}` twice. Pass it once.")
            given.update(extras)
        return given

    def to_store(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in given.items()
            if name not in self._injected
            and not (name in self._unstored_defaults and value is self._unstored_defaults[name])
        }

    def tolerance(self, data: Mapping[str, Any], as_json: Mapping[str, Any], in_key: Iterable[str]) -> Tolerance:
        """Where stored arguments may differ from these, as after a deploy has added a parameter with a default."""
        paths: dict[str, list[Path]] = defaultdict(list)
        for name, value in data.items():
            for kind, path in _models.tolerated_paths(value, as_json[name], self._hints.get(name), (name,)):
                paths[kind].append(path)
        paths["defaulted"] += [(name,) for name in data if name in self._defaults and self._is_default(name, data)]
        spellings = tuple((name, self._canonical_spelling(name, as_json[name])) for name in in_key)
        return Tolerance(**{kind: tuple(found) for kind, found in paths.items()}, in_key=spellings)

    def stored_or_default(self, name: str, value: Any, stored: Mapping[str, Any]) -> Any:
        """Return what to send for an argument in `may_vary`."""
        if name in stored:
            return _models.rebuild(value, self._hints[name], stored[name])
        if name not in self._defaults:
            raise InvalidInput(
                f"The stored arguments have no `{name}`, and {self.tool}() has no default for it. Give it one, or drop "
                "the effect and call it again."
            )
        return self._defaults[name]

    def call(self, given: Mapping[str, Any]) -> Call:
        kwargs = dict(given)
        positional = [kwargs.pop(name) for name in self._positional]
        rest = kwargs.pop(self._var_positional) if self._var_positional else ()
        return Call(self._fn, kwargs, (*positional, *rest))

    def _canonical_spelling(self, name: str, value: Any) -> Any:
        """Choose between 7 and "7", which fill a key alike, by the annotation."""
        if self._hints[name] is str:
            return str(int(value)) if isinstance(value, int | float) else value
        return int(value) if isinstance(value, str) and WHOLE_NUMBER.fullmatch(value) else value

    def _is_default(self, name: str, data: Mapping[str, Any]) -> bool:
        default = self._defaults[name]
        is_field = values.is_instance(default, "pydantic.fields", "FieldInfo")  # As in `currency: str = Field("EUR")`.
        return _models.is_same(data[name], default.default if is_field else default)


def is_json(value: Any) -> bool:
    try:
        values.result_to_json([value], "value")
    except InvalidInput:
        return False
    return True


def _check_decoratable(fn: object) -> None:
    if not callable(fn) or hasattr(fn, "args_schema") or hasattr(fn, "on_invoke_tool"):
        raise InvalidInput(
            f"This decorates a function, not a {type(fn).__name__}. Put it directly above the function, below the "
            "framework's own decorator."
        )
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise InvalidInput("This is a generator, which does nothing until it is iterated. Decorate a plain function.")


def _resolved_hints(fn: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(fn, include_extras=True)
    except (NameError, TypeError):
        return {}


def _injected_names(signature: inspect.Signature, hints: Mapping[str, Any]) -> Iterator[str]:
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
