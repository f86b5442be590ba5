"""Guesses whether a text is English, and which function words it uses if it is not."""

import re
from collections import defaultdict
from enum import Enum
from functools import cache
from typing import NamedTuple

from decklog._search import analyser, function_words, lexicon

_END_OF_LATIN = "\u0250"
_VIETNAMESE_SIGNS = "[ơưƠƯ\u1ea0-\u1ef9]|\\b(?:gì|tôi|không|nào|đâu|đã|các|và|có|thích)\\b"
_ACCENTED_WORD = "[\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u1ea0-\u1ef9]\\w*"
_SAMPLE = 4000  # So many characters tell as much as the whole text would.
_DOUBTFUL_VOTE = 0.5  # English has "café" and "José", and "van" and "door".
_MIN_SHARE = 0.08  # Prose has several times this share of function words. Code has a few by chance.
_CLEAR_LEAD = 4  # English that quotes more of another language than this is treated as both.


class Kind(Enum):
    ENGLISH = "English"
    OTHER = "other"
    UNSURE = "unsure"
    """The text has too few function words to tell, or mixes languages."""


class Guess(NamedTuple):
    kind: Kind
    function_words: frozenset[str] = frozenset()
    """These are the text's function words in its likeliest language other than English."""
    is_vietnamese: bool = False


def guess(text: str, words: list[str]) -> Guess:
    """Each function word votes for its languages. `words` are the text's, from `analyser.words`."""
    text, words = text[:_SAMPLE], words[: _SAMPLE // 5]
    listed = _languages_by_word()
    votes: dict[str, float] = defaultdict(float)
    telling = 0
    for word in [word for word in words if word in listed]:
        vote = _vote(word)
        telling += vote == 1
        for language in listed[word]:
            votes[language] += vote
    other = max(votes.values(), default=0)
    leaders = {language for language, count in votes.items() if count == other > 0}
    theirs = frozenset(word for word in words if leaders.intersection(listed.get(word, ()))) if leaders else frozenset()
    in_english = [word for word in words if word in lexicon.STOP_WORDS]
    english = sum(word not in theirs for word in in_english)
    by_letters, is_vietnamese = 0.0, False
    if not text.isascii():
        is_vietnamese = len(re.findall(_VIETNAMESE_SIGNS, text)) > _MIN_SHARE * len(words)
        by_letters = is_vietnamese + _DOUBTFUL_VOTE * len(re.findall(_ACCENTED_WORD, text))
        # A run in an unspaced script is several words.
        by_letters += sum(1 + len(word) // 4 for word in words if word[-1] >= _END_OF_LATIN)
    if other + by_letters > english and other + by_letters >= max(1, _MIN_SHARE * len(words)):
        return Guess(Kind.OTHER, theirs, is_vietnamese)
    is_english = in_english and len(in_english) >= _CLEAR_LEAD * (min(other, telling) + by_letters)
    return Guess(Kind.ENGLISH if is_english else Kind.UNSURE)


def _vote(word: str) -> float:
    if word in lexicon.STOP_WORDS or (len(word) == 1 and word.isascii()):
        return 0
    return _DOUBTFUL_VOTE if word in _also_english() else 1


@cache
def _also_english() -> frozenset[str]:
    return frozenset(function_words.ALSO_ENGLISH.split())


@cache
def _languages_by_word() -> dict[str, list[str]]:
    languages: dict[str, list[str]] = {}
    for language, listed in function_words.SPACED.items():
        for word in set(analyser.words(listed)):
            languages.setdefault(word, []).append(language)
    return languages
