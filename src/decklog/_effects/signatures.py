"""The signatures of `effect`, `step` and `effects.begin`, as `inspect` and type checkers see them."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Json = TypeVar("Json", str, bool, int, float, list[Any], dict[str, Any])
"""A result comes back as JSON has it, so only these types are sure to be the same afterwards."""


class SavedCall(Protocol[P]):
    """A method that calls `fn` under a key and saves its result."""

    @overload
    def __call__(self, key: str, fn: Callable[..., Json], *args: P.args, **kwargs: P.kwargs) -> Json: ...
    @overload
    def __call__(self, key: str, fn: Callable[..., Any], *args: P.args, **kwargs: P.kwargs) -> Any: ...


class AsyncSavedCall(Protocol[P]):
    @overload
    async def __call__(
        self, key: str, fn: Callable[..., Coroutine[Any, Any, Json]], *args: P.args, **kwargs: P.kwargs
    ) -> Json: ...
    @overload
    async def __call__(self, key: str, fn: Callable[..., Json], *args: P.args, **kwargs: P.kwargs) -> Json: ...
    @overload
    async def __call__(self, key: str, fn: Callable[..., Any], *args: P.args, **kwargs: P.kwargs) -> Any: ...


class KeyedCall(Protocol[P, R_co]):
    def __call__(self, key: str, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


def saved_call(method: Callable[Concatenate[Any, str, Callable[..., Any], P], Any]) -> SavedCall[P]:
    return cast(SavedCall[P], method)


def saved_call_with(options: Callable[P, object]) -> Callable[[Callable[..., Any]], SavedCall[P]]:
    """Decorate a method whose `**options` are the fields of this record."""
    return lambda method: _with_keywords_of(options, method)


def keyed_call_with(options: Callable[P, object]) -> Callable[[Callable[..., R]], KeyedCall[P, R]]:
    """As `saved_call_with`, for a method that takes no function."""
    return lambda method: _with_keywords_of(options, method)


def _with_keywords_of(options: Callable[..., object], method: Any) -> Any:
    signature = inspect.signature(method)
    *leading, _ = signature.parameters.values()
    method.__signature__ = signature.replace(parameters=[*leading, *inspect.signature(options).parameters.values()])
    return method
