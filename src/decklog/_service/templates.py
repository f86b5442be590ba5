"""Templates of effect keys, such as `refund:{order}`: an operator declares one, and a model only fills it in."""

import string
from collections.abc import Mapping
from typing import Any

from decklog._storage import values
from decklog.errors import InvalidInput


class KeyTemplate:
    """Different values never fill to the same key, and a number fills to the same key as its digits."""

    text: str
    paths: tuple[tuple[str, ...], ...]
    """Each field: an argument's name, and for one such as `{order.id}` the names that lead into its JSON."""
    whole: tuple[str, ...]
    """The arguments that are in the key whole. Pass them as `may_vary`: under one key they differ only in spelling."""

    def __init__(self, text: str) -> None:
        self.text = values.name(text, "key's template")
        self._literals, self._slots = _parse(text)
        self.paths = tuple(tuple(name.split(".")) for name in self._slots)
        self.whole = tuple(dict.fromkeys(name for name in self._slots if "." not in name))

    def fill(self, arguments: Mapping[str, Any]) -> str:
        """The key. In any field but the last, `%` and the mark that ends the field are written as in a URL."""
        parts = [self._literals[0]]
        for place, name in enumerate(self._slots, start=1):
            value, following = self._spelling(name, _found(arguments, name)), self._literals[place]
            parts += [value if place == len(self._slots) else _escaped(value, following[0]), following]
        return values.name("".join(parts), "effect's key")

    def overlaps(self, other: "KeyTemplate") -> bool:
        """Whether the two might fill to one key. It errs towards yes."""
        if not (self._slots or other._slots):
            return self.text == other.text
        starts = sorted((self._literals[0], other._literals[0]), key=len)
        ends = sorted((self._literals[-1], other._literals[-1]), key=len)
        return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])

    def _spelling(self, name: str, value: object) -> str:
        if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:  # Beyond, digits have been lost.
            value = int(value)
        if isinstance(value, int) and not isinstance(value, bool) and value.bit_length() <= values.MAX_NAME_BYTES:
            return str(int(value))
        if isinstance(value, str) and value and value == value.strip():
            return value
        raise InvalidInput(
            f"The key {self.text!r} needs the argument `{name}`. Pass it as a whole number, or as text with no "
            "space around it."
        )


def _parse(text: str) -> tuple[list[str], list[str]]:
    """The fields, and the literal text before, between and after them."""
    literals, slots = [""], []
    try:
        for literal, name, spec, conversion in string.Formatter().parse(text):
            literals[-1] += literal
            if name is None:
                continue
            if spec or conversion or not all(map(str.isidentifier, name.split("."))) or "._" in name:
                raise ValueError("a field must be the plain name of an argument, or of a part of one, as in order.id")
            slots.append(name)
            literals.append("")
        if any(not between or between[0].isalnum() or between[0] == "%" for between in literals[1:-1]):
            raise ValueError("each field but the last must be followed by a mark such as ':'")
    except ValueError as error:
        raise InvalidInput(
            f"{text!r} cannot be the template of a key: {error}. Write it like 'refund:{{order}}:{{line}}'."
        ) from None
    return literals, slots


def _found(value: object, name: str) -> object:
    for step in name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _escaped(value: str, mark: str) -> str:
    return value.replace("%", "%25").replace(mark, "".join(f"%{byte:02X}" for byte in mark.encode()))
