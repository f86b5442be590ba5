"""Finds texts with the same content words whose grammar makes another point: an answer, or a change of state."""

import re

from decklog._repetition.wording import Wording

_QUESTION_MARK = re.compile(r"[?？؟](?!\w)")  # One that a word follows is part of an address.
_SENTENCE_END = re.compile(r"[.!。！]\s+\S")
_ASKING = frozenset(
    "am is are was were do does did has have had can could will would shall should may might "
    "what when where which who why how".split()
)
_TENSES = {
    **dict.fromkeys(["am", "is", "are", "is being", "are being"], "present"),
    **dict.fromkeys(["was", "were", "has been", "have been", "had been"], "past"),
    "will be": "future",
}
_BE = re.compile(rf"\b({'|'.join(sorted(_TENSES, key=len, reverse=True))})\b")
_STATUS_WORDS = 12  # In a text as short as a status update the tense is the point. In a longer one it seldom is.


def difference(new: Wording, old: Wording) -> str | None:
    """Say how the texts differ, if they do in one of these ways."""
    if _is_question(new) and _is_statement(old):
        return "It asks what that one states."
    if _is_statement(new) and _is_question(old):
        return "It states what that one asks."
    if len(new.words) <= _STATUS_WORDS:
        ours, theirs = (_BE.split(" ".join(side.words)) for side in (new, old))
        for our_verb, their_verb in zip(ours[1::2], theirs[1::2], strict=False):
            if ours[::2] == theirs[::2] and _TENSES[our_verb] != _TENSES[their_verb]:
                return f"It has {our_verb!r} where that one has {their_verb!r}, which may change the point."
    return None


def _is_question(text: Wording) -> bool:
    return bool(_QUESTION_MARK.search(text.text)) and not _SENTENCE_END.search(text.text)


def _is_statement(text: Wording) -> bool:
    """A question that merely lacks its mark is none."""
    return not _QUESTION_MARK.search(text.text) and _ASKING.isdisjoint(text.words[:1])
