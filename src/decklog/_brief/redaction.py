"""Takes operators' commands out of stored text on its way to a model, which might run one and approve itself.

Our own words to a model are built without commands. This is for what they quote: an error that was stored with its
advice, or that someone's code wrapped, noted or cut short.
"""

import re
from typing import Any

MARK = "[left out: for an operator]"

# One word of a shell. It may have been through `repr` or JSON, and a quotation in it may have lost its end.
_WORD = r"""(?:\\{0,8}"\\{0,8}'\\{0,8}"|'[^']*+'?|[^\s'])++"""
_OPTION = rf"--(?:agent|subject|store|version|reason|result|ttl|key|id)?[ =]{_WORD}|--[\w-]*+"
_ARGUMENTS = rf"(?: ++(?:{_OPTION}|{_WORD}(?= --)))++"
_DECISIONS = "approve|deny|resolve|drop|cancel|reopen"
# These are nouns too, as in "the decklog release", so they count only where they read as a command.
_OTHERS = (
    "release|status|audit|review|token(?: (?:create|link|list|revoke))?|erase|prune|reindex|correct|retire|dismiss"
)
_INTRODUCED = r"(?:(?<=: )|(?<=`)|(?<=[Rr]un ))"
_COMMAND = re.compile(
    rf"decklog\s++(?:{_DECISIONS})\b(?:{_ARGUMENTS}| {_WORD})?"
    rf"|decklog (?:{_OTHERS}){_ARGUMENTS}"
    rf"|{_INTRODUCED}decklog (?:(?:{_OTHERS})\b|[a-z]*+(?=…|\.\.\.|\Z))"
)
_VARIANT = ", or the same with --not-happened"


def text(stored: str) -> str:
    stored = stored.replace(_VARIANT, "")
    return _COMMAND.sub(MARK, stored) if "decklog" in stored else stored


def value(stored: Any) -> Any:
    """A JSON value, with `text` applied to each string in it."""
    if isinstance(stored, str):
        return text(stored)
    if isinstance(stored, dict):
        return {value(name): value(member) for name, member in stored.items()}
    return [value(item) for item in stored] if isinstance(stored, list | tuple) else stored
