"""Gives the loose forms of a word that is not English, which it shares with its inflections and compounds.

These rules need no knowledge of the language beyond its script, so they hold for a short query and for mixed text.
"""

import re
from functools import lru_cache

LOOSE = 0.75
"""Another inflection of a word is worth this much of the word."""
FAINT = 0.3
"""This is the worth of what may be a coincidence, such as a long word's first four letters."""

# Of the lengths from three to seven, these found most in six languages. They need no stemmer for each language.
_SHORT_START, _LONG_START, _END = 4, 6, 6
_SHORTEST = 3
_MAX_ENDING = 2  # A start that lacks no more of a word is taken for its stem.

_ARABIC_SPELLING = str.maketrans("ةىیکٱ", "هييكا")
_ARABIC_ARTICLE = "^[وف]?(?:[بك]?ال|لل)(?=..)"
_ARABIC_PARTICLES = "وفبلك"
_ARABIC_ENDING = "(?<=...)(?:ات|ان|ون|ين|يه|ت(?=ها|هم|نا|[هيك]$))?(?:ها|هم|نا|[هياك])?$"
_HEBREW_SPELLING = str.maketrans("ךםןףץ", "כמנפצ")
_HEBREW_PARTICLES = "ו?(?:כש|ש)?(?:מה|[בכלמה])?"
_HEBREW_ENDING = "(?<=...)(?:יות|ימ|ות|ית|נו|[התיו])$"


@lru_cache(maxsize=65_536)
def loose_forms(word: str) -> dict[str, float]:
    """Map the forms of one of `analyser.words` to their worth. A star keeps a form from equalling a whole word."""
    if "\u0620" <= word[0] <= "\u06ff":
        return {f"{stem}*": 1 for stem in _arabic(word.translate(_ARABIC_SPELLING))}
    if "\u05d0" <= word[0] <= "\u05ea":
        first, *others = _hebrew(word.translate(_HEBREW_SPELLING))
        return {f"{stem}*": LOOSE for stem in others} | {f"{first}*": 1}
    if len(word) < _SHORTEST:
        return {}
    forms = {f"{word[:_SHORT_START]}*": LOOSE if len(word) <= _SHORT_START + _MAX_ENDING else FAINT}
    forms[f"{word[:_LONG_START]}*"] = LOOSE
    if _LONG_START <= len(word) <= _LONG_START + _MAX_ENDING:  # "Siskoni" has "sisko".
        forms[f"{word[: _LONG_START - 1]}*"] = LOOSE
    if len(word) <= _SHORTEST + _MAX_ENDING:  # "Tage" has "Tag", and "huset" has "hus".
        forms.setdefault(f"{word[:_SHORTEST]}*", LOOSE if len(word) == _SHORT_START else FAINT)
    if len(word) >= _END:  # "Stromrechnung" has "Rechnung", and "membayar" has "dibayar".
        forms[f"*{word[-_END:]}"] = LOOSE if len(word) <= _END + _MAX_ENDING else FAINT
    return forms


def _arabic(word: str) -> list[str]:
    """A particle of one letter cannot be told from a word's own first letter, so both readings are kept."""
    bare = re.sub(_ARABIC_ARTICLE, "", word)
    readings = [bare]
    if bare == word and word[0] in _ARABIC_PARTICLES and len(word) > _SHORTEST:
        readings.append(word[1:])
        if word[0] in "وف" and word[1] in "بلك" and len(word) > _SHORTEST + 1:
            readings.append(word[2:])
    return [re.sub(_ARABIC_ENDING, "", reading, count=1) for reading in readings]


def _hebrew(word: str) -> list[str]:
    starts = range(min(len(word) - _SHORTEST, 4) + 1)
    readings = [word[start:] for start in starts if re.fullmatch(_HEBREW_PARTICLES, word[:start])] or [word]
    if len(word) == _SHORTEST and word[0] == "ה":
        readings.append(word[1:])
    return [re.sub(_HEBREW_ENDING, "", reading) for reading in readings]
