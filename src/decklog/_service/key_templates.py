"""Templates of effect keys, such as `refund:{order}`, which an operator declares and a model fills in."""

import string
from collections.abc import Mapping
from typing import Any

from decklog._storage import values
from decklog.errors import InvalidInput


class KeyTemplate:
    """Different values never fill to the same key, and a number fills to the same key as its digits."""

    text: str
    paths: tuple[tuple[str, ...], ...]
    """The field `{order.id}` has the path `("order", "id")`."""
    whole: tuple[str, ...]
    """These arguments are wholly in the key, so only their spelling can differ. Pass them as `may_vary`."""

    def __init__(self, text: str) -> None:
        self.text = values.check_name(text, "key's template")
        self._literals, self._fields = _parse(text)
        self.paths = tuple(tuple(name.split(".")) for name in self._fields)
        self.whole = tuple(dict.fromkeys(name for name in self._fields if "." not in name))

    def fill(self, arguments: Mapping[str, Any]) -> str:
        """In every field but the last, `%` and the following separator are percent-encoded."""
        parts = [self._literals[0]]
        for place, name in enumerate(self._fields, start=1):
            value, following = self._format_value(name, _look_up(arguments, name)), self._literals[place]
            parts += [value if place == len(self._fields) else _escape(value, following[0]), following]
        return values.check_name("".join(parts), "effect's key")

    def overlaps(self, other: "KeyTemplate") -> bool:
        """Return whether both might produce one key, erring towards yes."""
        if not (self._fields or other._fields):
            return self.text == other.text
        starts = sorted((self._literals[0], other._literals[0]), key=len)
        ends = sorted((self._literals[-1], other._literals[-1]), key=len)
        return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])

    def _format_value(self, name: str, value: object) -> str:
        if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:  # A larger float has lost digits.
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
    """Return the literal text around the fields, and the fields."""
    literals, fields = [""], []
    try:
        for literal, name, spec, conversion in string.Formatter().parse(text):
            literals[-1] += literal
            if name is None:
                continue
            if spec or conversion or not all(map(str.isidentifier, name.split("."))) or "._" in name:
                raise ValueError("a field must be the plain name of an argument, or of a part of one, as in order.id")
            fields.append(name)
            literals.append("")
        if any(not between or between[0].isalnum() or between[0] == "%" for between in literals[1:-1]):
            raise ValueError("each field but the last must be followed by a mark such as ':'")
    except ValueError as error:
        raise InvalidInput(
            f"{text!r} cannot be the template of a key: {error}. Write it like 'refund:{{order}}:{{line}}'."
        ) from None
    return literals, fields


def _look_up(value: object, name: str) -> object:
    for step in name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _escape(value: str, separator: str) -> str:
    return value.replace("%", "%25").replace(separator, "".join(f"%{byte:02X}" for byte in separator.encode()))
