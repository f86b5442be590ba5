"""Checks the options of `once` when a tool is defined, and fills their templates from each call's arguments."""

import dataclasses
import string
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from decklog._effects.options import EffectOptions, Token
from decklog._repetition.said import Say
from decklog._runtime import flows
from decklog._service.key_templates import KeyTemplate
from decklog.errors import InvalidInput
from decklog.integrations._signatures import Parameters

_OPTION_NAMES = [field.name for field in dataclasses.fields(EffectOptions) if field.name != "args"]
# These are checked at each call. `EffectOptions` checks every other option when the tool is defined.
_CHECKED_AT_CALL = ("holds", "says", "requires", "reason", "safe_errors", "undoes")
_MAY_BE_FUNCTIONS = ("approval", "spends")


class OptionTemplates:
    def __init__(self, key: str, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in _OPTION_NAMES:
                raise InvalidInput(f"`once` has no option `{name}`. Use only: {', '.join(_OPTION_NAMES)}.")
        options: dict[str, Any] = {name: tuple(v) if isinstance(v, Iterator) else v for name, v in given.items()}
        self._options = options
        self._functions = {name: options[name] for name in _MAY_BE_FUNCTIONS if callable(options.get(name))}
        for name, function in self._functions.items():
            if flows.is_async(function):
                raise InvalidInput(f"The function for `{name}` must be a plain one, which decides from the arguments.")
        later = (*_CHECKED_AT_CALL, *self._functions)
        checked = EffectOptions(**{name: options[name] for name in options if name not in later})
        self.token = checked.recover.name if isinstance(checked.recover, Token) else None
        self.may_vary = checked.may_vary
        self.key = KeyTemplate(key)
        self._after = [KeyTemplate(text) for text in checked.after]
        self._invalidates = [KeyTemplate(text) for text in checked.invalidates]
        self._single_keys = {
            name: KeyTemplate(options[name]) for name in ("holds", "undoes") if options.get(name) is not None
        }
        self._says = _parse_says(options.get("says"))
        keys = [self.key, *self._single_keys.values(), *self._after, *self._invalidates]
        self._paths = {repr(template.text): template.paths for template in keys}
        self._paths |= {repr(text): _template_paths(text) for text in self._say_templates().values()}
        self.used_arguments = tuple(path[0] for paths in self._paths.values() for path in paths)

    def check(self, parameters: Parameters) -> None:
        for user, paths in {**self._paths, "`may_vary`": [(name,) for name in self.may_vary]}.items():
            for path in paths:
                if not parameters.may_have(*path):
                    raise InvalidInput(
                        f"{user} names `{'.'.join(path)}`, but {parameters.tool}() has no such argument. Use its own: "
                        f"{', '.join(parameters.names) or 'it has none'}."
                    )

    def fill(self, arguments: Mapping[str, Any], given: Mapping[str, Any]) -> EffectOptions:
        """`arguments` are as JSON has them, and `given` as the tool itself will get them."""
        options: dict[str, Any] = {
            **self._options,
            "may_vary": (*self.may_vary, *self.key.whole),
            "after": [template.fill(arguments) for template in self._after],
            "invalidates": [template.fill(arguments) for template in self._invalidates],
        }
        options |= {name: template.fill(arguments) for name, template in self._single_keys.items()}
        options |= {name: _ask(name, function, given) for name, function in self._functions.items()}
        if self._says is not None:
            texts: dict[str, Any] = {name: text.format_map(arguments) for name, text in self._say_templates().items()}
            options["says"] = dataclasses.replace(self._says, **texts)
        return EffectOptions(args=arguments, **options)

    def _say_templates(self) -> dict[str, str]:
        return {name: text for name in ("text", "channel", "key") if (text := getattr(self._says, name, None))}


def _ask(option: str, function: Callable[[dict[str, Any]], Any], given: Mapping[str, Any]) -> Any:
    """`None` is refused, since a forgotten `return` would otherwise take a call past its limits."""
    if (answer := function(dict(given))) is None:
        wanted = "True or False" if option == "approval" else "the amounts, or {} to spend nothing"
        raise InvalidInput(f"The function for `{option}` returned None, so the tool was not called. Return {wanted}.")
    return answer


def _parse_says(says: object) -> Say | None:
    if says is None or isinstance(says, Say):
        return says
    if isinstance(says, str):
        return Say(says)
    raise InvalidInput("`says` must be a template such as '{text}', or a decklog.Say with one as its text.")


def _template_paths(template: str) -> tuple[tuple[str, ...], ...]:
    try:
        slots = [(name, spec or how) for _, name, spec, how in string.Formatter().parse(template) if name is not None]
        if any(styled for _, styled in slots):
            raise ValueError("a field must be the plain name of an argument")
    except ValueError as error:
        raise InvalidInput(f"{template!r} cannot be a template: {error}. Write it like '{{text}}'.") from None
    return tuple((name,) for name, _ in slots)
