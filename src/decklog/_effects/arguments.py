"""The arguments of a call: how they are stored, and when two sets stand for the same call."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from decklog._storage import values
from decklog.errors import ArgumentsChanged

Path: TypeAlias = tuple[str | int, ...]
"""The name of an argument, and then the keys and indexes that lead to a part of its JSON."""


@dataclass(frozen=True)
class Tolerance:
    """Where a call's arguments may differ from the stored ones without being another call."""

    varying: tuple[Path, ...] = ()
    """These are not compared, since a model rewords them or each call generates them afresh."""
    defaulted: tuple[Path, ...] = ()
    """These have their default in this call, so stored arguments that lack them mean the same."""
    decimals: tuple[Path, ...] = ()
    """These are compared as numbers, so that 12.50 is 12.5."""
    in_key: tuple[tuple[str, Any], ...] = ()
    """The varying arguments that the effect's key is made of, each in one spelling. They stay part of its identity."""


EXACT = Tolerance()

_PLAIN_DIGITS = 100  # A number is spelt with an exponent only beyond this, so that 100 stays "100".


def same(stored: str | None, given: str, tolerance: Tolerance = EXACT) -> bool:
    """Whether they are the same call. An effect that was recorded by hand has none stored, and matches any."""
    if stored is None or stored == given:
        return True
    recorded = json.loads(stored)
    added = [path for path in tolerance.defaulted if not any(_locate(recorded, [path]))]
    return _compared(stored, tolerance, ()) == _compared(given, tolerance, added)


def identity(given: str, tolerance: Tolerance) -> str:
    """The arguments without all that may differ, in one spelling. An idempotency token is derived from this."""
    if tolerance == EXACT:
        return values.canonical_json(given)
    fixed = json.loads(_compared(given, tolerance, tolerance.defaulted))
    return values.canonical_json(json.dumps({**fixed, **dict(tolerance.in_key)}))


def changed_error(key: str, status: str, stored: str | None, given: str) -> ArgumentsChanged:
    return ArgumentsChanged(
        f"Effect {key!r} is {status} with arguments {values.excerpt(str(stored), 1000)}, but this call has "
        f"{values.excerpt(given, 1000)}. Use the stored ones, give a different action its own key, or list "
        "reworded arguments in `may_vary`.",
        stored=values.from_json(stored),
        given=values.from_json(given),
    )


def _compared(encoded: str, tolerance: Tolerance, without: Iterable[Path]) -> str:
    args = json.loads(encoded)
    for parent, name in _locate(args, tolerance.decimals):
        parent[name] = _as_number(parent[name])
    for parent, name in _locate(args, [*tolerance.varying, *without]):
        del parent[name]
    return values.canonical_json(json.dumps(args))


def _locate(args: Any, paths: Iterable[Path]) -> Iterator[tuple[Any, str | int]]:
    """The container and the key at the end of each path that exists in `args`."""
    for path in paths:
        parent, value = None, args
        for step in path:
            if isinstance(step, int):
                exists = isinstance(value, list) and step < len(value)
            else:
                exists = isinstance(value, dict) and step in value
            if not exists:
                break
            parent, value = value, value[step]
        else:
            yield parent, path[-1]


def _as_number(value: object) -> object:
    import decimal

    if isinstance(value, str | int | float):
        with suppress(decimal.DecimalException):
            exact = decimal.Context(prec=decimal.MAX_PREC, traps=[decimal.Inexact, decimal.InvalidOperation])
            number = decimal.Decimal(str(value)).normalize(exact)
            return f"{number:f}" if abs(number.adjusted()) < _PLAIN_DIGITS else str(number)
    return value
