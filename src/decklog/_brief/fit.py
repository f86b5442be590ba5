"""Tells when a rule is too long for any brief of the default budget, in which it would stand unseen."""

from decklog import _log
from decklog._brief import layout, token_count
from decklog._memory.memories import STANDING_KINDS

_DEFAULT_BUDGET = 2000
_FRAME = 120  # A rule's heading, kind and date, and the notice of what was left out, take at most this many tokens.


def too_long_for_brief(kind: str, text: str, *labels: str | None) -> str | None:
    """Return a warning if the memory is a rule that does not fit. `labels` are its key, `about` and source."""
    if not is_too_long(kind, text, *labels):
        return None
    needed = _tokens(text, *labels)
    return (
        f"This {kind} needs about {needed:,} tokens, and a default brief has {_DEFAULT_BUDGET:,} in all, so it will be "
        "left out. Replace it with a shorter one."
    )


def is_too_long(kind: str, text: str, *labels: str | None) -> bool:
    """This is quick enough for a list, however long its rules are."""
    if kind not in STANDING_KINDS:
        return False
    return token_count.lower_bound(text) > _DEFAULT_BUDGET or _tokens(text, *labels) > _DEFAULT_BUDGET


def warn_if_too_long(kind: str, text: str, *labels: str | None) -> None:
    if warning := too_long_for_brief(kind, text, *labels):
        _log.warn("%s", warning)


def _tokens(*parts: str | None) -> int:
    return _FRAME + sum(token_count.estimate(layout.quote(part)) for part in parts if part)
