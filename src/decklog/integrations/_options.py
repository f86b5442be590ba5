"""The options of `once`: checked when the tool is defined, and filled in from the arguments of each call."""

import dataclasses
import string
from collections.abc import Iterator, Mapping
from typing import Any

from decklog._effects.options import EffectOptions, Token, check_recovery
from decklog._repetition.said import Say
from decklog._service.templates import KeyTemplate
from decklog._storage import values
from decklog.errors import InvalidInput
from decklog.integrations._signatures import Parameters

_KNOWN = [field.name for field in dataclasses.fields(EffectOptions) if field.name != "args"]


class Options:
    def __init__(self, key: str, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in _KNOWN:
                raise InvalidInput(f"`once` has no option `{name}`. Use only: {', '.join(_KNOWN)}.")
        fixed: dict[str, Any] = {name: tuple(v) if isinstance(v, Iterator) else v for name, v in given.items()}
        recover = fixed.get("recover")
        check_recovery(recover)
        self.token = recover.name if isinstance(recover, Token) else None
        self.key = KeyTemplate(key)
        self.reworded = values.names(fixed.get("may_vary", ()), "may_vary")
        self._lists = {
            name: [KeyTemplate(text) for text in values.names(fixed[name], name)]
            for name in ("after", "invalidates")
            if name in fixed
        }
        self._holds = None if fixed.get("holds") is None else KeyTemplate(fixed["holds"])
        self._says = _saying(fixed.get("says"))
        values.flag(fixed.get("approval", False), "approval")
        self._fixed = {**fixed, "may_vary": (*self.reworded, *self.key.whole)}
        keys = [self.key, *filter(None, [self._holds]), *(each for some in self._lists.values() for each in some)]
        self._uses = {repr(template.text): template.paths for template in keys}
        self._uses |= {repr(text): _fields(text) for text in self._said_templates().values()}
        self.fields = tuple(path[0] for paths in self._uses.values() for path in paths)

    def check(self, parameters: Parameters) -> None:
        for user, paths in {**self._uses, "`may_vary`": [(name,) for name in self.reworded]}.items():
            for path in paths:
                if not parameters.may_have(*path):
                    raise InvalidInput(
                        f"{user} names `{'.'.join(path)}`, but {parameters.tool}() has no such argument. Use its own: "
                        f"{', '.join(parameters.names) or 'it has none'}."
                    )

    def filled(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        options = {**self._fixed}
        for name, templates in self._lists.items():
            options[name] = [template.fill(arguments) for template in templates]
        if self._holds is not None:
            options["holds"] = self._holds.fill(arguments)
        if self._says is not None:
            texts: dict[str, Any] = {name: text.format_map(arguments) for name, text in self._said_templates().items()}
            options["says"] = dataclasses.replace(self._says, **texts)
        return options

    def _said_templates(self) -> dict[str, str]:
        return {name: text for name in ("text", "channel", "key") if (text := getattr(self._says, name, None))}


def _saying(says: object) -> Say | None:
    if says is None or isinstance(says, Say):
        return says
    if isinstance(says, str):
        return Say(says)
    raise InvalidInput("`says` must be a template such as '{text}', or a decklog.Say with one as its text.")


def _fields(template: str) -> tuple[tuple[str, ...], ...]:
    try:
        slots = [(name, spec or how) for _, name, spec, how in string.Formatter().parse(template) if name is not None]
        if any(styled for _, styled in slots):
            raise ValueError("a field must be the plain name of an argument")
    except ValueError as error:
        raise InvalidInput(f"{template!r} cannot be a template: {error}. Write it like '{{text}}'.") from None
    return tuple((name,) for name, _ in slots)
