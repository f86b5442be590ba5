"""Removes operators' commands from stored text before a model sees it, since it might run one and approve itself.

Messages for models contain no commands, but they may quote a stored error that does, even wrapped or truncated.
"""

import re
from typing import Any

_PLACEHOLDER = "[left out: for an operator]"

# This matches one shell word, even after `repr` or JSON, or with its closing quote cut off.
_WORD = r"""(?>(?:\\{0,8}"\\{0,8}'\\{0,8}"|'[^']*+'?|[^\s'])+)"""
_OPTION = rf"--(?:agent|subject|store|version|reason|result|ttl|key|id)?[ =]{_WORD}|--[\w-]*+"
_ARGUMENTS = rf"(?>(?: ++(?:{_OPTION}|{_WORD}(?= --)))+)"
_DECISION_VERBS = "approve|deny|resolve|drop|cancel|reopen"
# These are nouns too, as in "the decklog release", so they count only where they read as a command.
_AMBIGUOUS_VERBS = (
    "release|status|audit|review|token(?: (?:create|link|list|revoke))?|erase|prune|reindex|correct|retire|dismiss"
    "|accept|keep|merge|grant|decline|restore"
)
_COMMAND_CONTEXT = r"(?:(?<=: )|(?<=`)|(?<=[Rr]un ))"
_COMMAND = re.compile(
    rf"decklog\s++(?:{_DECISION_VERBS})\b(?:{_ARGUMENTS}| {_WORD})?"
    rf"|decklog (?:{_AMBIGUOUS_VERBS}){_ARGUMENTS}"
    rf"|{_COMMAND_CONTEXT}decklog (?:(?:{_AMBIGUOUS_VERBS})\b|[a-z]*+(?=…|\.\.\.|\Z))"
)
_VARIANT = ", or the same with --not-happened"


def redact_text(stored: str) -> str:
    stored = stored.replace(_VARIANT, "")
    return _COMMAND.sub(_PLACEHOLDER, stored) if "decklog" in stored else stored


def redact_json(stored: Any) -> Any:
    """Redact every string in a JSON value."""
    if isinstance(stored, str):
        return redact_text(stored)
    if isinstance(stored, dict):
        return {redact_json(name): redact_json(member) for name, member in stored.items()}
    return [redact_json(item) for item in stored] if isinstance(stored, list | tuple) else stored
