"""The arguments of a call: how they are stored, and when two sets are the same."""

import json
from collections.abc import Collection, Mapping

from decklog._storage import values
from decklog.errors import ArgumentsChanged, InvalidInput


def encode(args: object) -> str:
    if args is None:
        return "{}"
    if not isinstance(args, Mapping) or not all(isinstance(name, str) for name in args):
        raise InvalidInput("`args` must map argument names to values, such as args={'order': 4711}.")
    return values.to_json(dict(args), "value of `args`")


def same(stored: str | None, given: str, may_vary: Collection[str] = ()) -> bool:
    """Whether they agree, apart from `may_vary`. An effect recorded by hand has none stored, and agrees with any."""
    return stored is None or stored == given or _compared(stored, may_vary) == _compared(given, may_vary)


def changed(key: str, status: str, stored: str | None, given: str) -> ArgumentsChanged:
    return ArgumentsChanged(
        f"Effect {key!r} is {status} with arguments {values.excerpt(str(stored), 1000)}, but this call has "
        f"{values.excerpt(given, 1000)}. Use the stored ones, give a different action its own key, or list "
        "reworded arguments in `may_vary`.",
        stored=values.from_json(stored),
        given=values.from_json(given),
    )


def _compared(encoded: str, may_vary: Collection[str]) -> str:
    fixed = {name: value for name, value in json.loads(encoded).items() if name not in may_vary}
    return values.canonical(json.dumps(fixed))
