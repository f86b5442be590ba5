"""Finds minimal pairs: texts that differ by one content word in one place.

An embedding hardly moves when "approved" becomes "declined", and no list of opposites is ever complete. So the words'
meaning is not asked. A synonym and a typing slip make a minimal pair too, and only a judge can call it a repeat.
"""

import operator
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from decklog._repetition import word_lists
from decklog._repetition.wording import Wording
from decklog._search import analyser
from decklog._storage import values

# Where the grammar is not known, a word may be written as several: "từ chối", or a noun and the article that agrees.
_MAX_FOREIGN_WORDS = 3

# Scripts without spaces are compared by character. A word has about two ideographs, or seven of the other letters.
_IDEOGRAPHS = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff"
_LENGTHS = ((re.compile(f"[{_IDEOGRAPHS}]"), 1 / 2), (re.compile(f"[{_LETTERS}]"), 1 / 7))
_UNSPACED = re.compile(f"[{_IDEOGRAPHS}{_LETTERS}]")
_UNIT = re.compile(f"{_UNSPACED.pattern}|[^ {_IDEOGRAPHS}{_LETTERS}]+")

_ENGLISH = re.compile(r"(?i)\b(?:the|and|with)\b")
_COMPOUND = re.compile(r"\w[-_./]\w")
_WORD_OR_EMOJI = re.compile(r"\w+|[\u2190-\u2bff\U0001f000-\U0001faff]")
_QUOTED_LENGTH = 40


class Change(NamedTuple):
    """This is what each text has in the one place where they differ. One side may be empty."""

    new: Sequence[str]
    old: Sequence[str]

    def describe(self) -> str:
        new, old = (repr(values.excerpt(_join(side), _QUOTED_LENGTH)) for side in self)
        if self.new and self.old:
            return f"It has {new} where that one has {old}, which may change the point."
        return f"It {f'adds {new}' if self.new else f'leaves out {old}'}, which may change the point."


def find(new: Wording, old: Wording) -> Change | None:
    """Return the difference between the texts, if they are a minimal pair."""
    if new.words == old.words:
        return _in_accents_or_emoji(new.text, old.text)
    ours, theirs = (_UNIT.findall(" ".join(side.words)) for side in (new, old))
    return (
        (_in_foreign_words(ours, theirs) if _are_foreign(new, old) else None)
        or _in_one_place(ours, theirs)
        or _amid_other_grammar(ours, theirs)
        or _in_one_compound(new.text, old.text)
    )


def _are_foreign(new: Wording, old: Wording) -> bool:
    """A name with an accent does not make an English text foreign, but a word in an unspaced script does."""
    both = f"{new.text} {old.text}"
    if _UNSPACED.search(both):
        return True
    has_foreign_letters = not "".join(filter(str.isalpha, both)).isascii()
    has_foreign_articles = not word_lists.FOREIGN_ARTICLES.isdisjoint(new.words + old.words)
    return (has_foreign_letters or has_foreign_articles) and not _ENGLISH.search(both)


def _in_accents_or_emoji(new: str, old: str) -> Change | None:
    """The analyser drops both, yet "zahlen" is not "zählen", nor a tick a cross."""
    change = _trim(*(_WORD_OR_EMOJI.findall(text.casefold()) for text in (new, old)))
    is_one_for_one = len(change.new) == len(change.old) == 1
    return change if is_one_for_one and not (change.new[0] + change.old[0]).isascii() else None


def _in_foreign_words(new: list[str], old: list[str]) -> Change | None:
    """Nearly every word counts, since the small words of English mean other things elsewhere."""
    change = _trim(*([unit for unit in side if unit not in word_lists.PARTICLES] for side in (new, old)))
    return change if any(change) and all(_length(side) <= _MAX_FOREIGN_WORDS for side in change) else None


def _in_one_place(new: list[str], old: list[str]) -> Change | None:
    """All else is the same, so even a small word counts, such as "in" for "out"."""
    change = _trim(*([unit for unit in side if unit not in word_lists.LIGHT] for side in (new, old)))
    our_stems, their_stems = ([stem for stem, _ in _content_words(side)] for side in change)
    if len(our_stems) > 1 or len(their_stems) > 1:
        return None
    ours, theirs = ([_plain_form(unit) for unit in side] for side in change)
    if not (ours and theirs):
        return None if word_lists.LINKS.issuperset([*change.new, *change.old]) else change
    is_rephrased = our_stems == their_stems and len(ours) + len(theirs) > 2
    is_inflected = our_stems == their_stems and (
        _is_continuous(change.new[-1], new, change.old[-1]) or _is_continuous(change.old[-1], old, change.new[-1])
    )
    return None if ours == theirs or is_rephrased or is_inflected else change


def _is_continuous(word: str, text: list[str], other_word: str) -> bool:
    """The verbs "is failing" and "fails" say the same, but "the training" and "the trains" do not."""
    return word.endswith("ing") and other_word.endswith("s") and ("is", word) in pairwise(text)


def _in_one_compound(new: str, old: str) -> Change | None:
    """The analyser takes a word such as "read-only" for two."""
    change = _trim(*([word.strip(".,;:!?") for word in text.casefold().split()] for text in (new, old)))
    if len(change.new) > 1 or len(change.old) > 1 or not any(map(_COMPOUND.search, [*change.new, *change.old])):
        return None
    ours, theirs = (Wording(" ".join(side)).words for side in change)
    return None if "".join(ours) == "".join(theirs) else change


def _amid_other_grammar(new: list[str], old: list[str]) -> Change | None:
    """Small words and endings may differ anywhere, and the one word may be replaced each time that it occurs."""
    our_words, their_words = _content_words(new), _content_words(old)
    ours, theirs = ([stem for stem, _ in side] for side in (our_words, their_words))
    change = _trim(ours, theirs)
    if len(change.new) != len(change.old):
        return None
    replaced = {pair for pair in zip(*change, strict=True) if pair[0] != pair[1]}
    if len(replaced) != 1:
        return None
    ((our_stem, their_stem),) = replaced
    return Change([dict(our_words)[our_stem]], [dict(their_words)[their_stem]])


def _content_words(units: Sequence[str]) -> list[tuple[str, str]]:
    """List each content word's stem, with the word."""
    kept = (unit for unit in units if unit not in word_lists.LIGHT and unit not in word_lists.PLAIN_DENIALS)
    return [(stem, unit) for unit in kept for stem in analyser.terms_of_word(unit)[:1]]


def _trim(new: list[str], old: list[str]) -> Change:
    """Take away the beginning and the end that both have."""
    start = sum(takewhile(bool, map(operator.eq, new, old)))
    end = sum(takewhile(bool, map(operator.eq, reversed(new[start:]), reversed(old[start:]))))
    return Change(new[start : len(new) - end], old[start : len(old) - end])


def _plain_form(unit: str) -> str:
    """A plural is the same word. Its stem would say too little, since "refundable" is not "refunded"."""
    if unit in word_lists.PLAIN_DENIALS:
        return "not"
    if unit in word_lists.PLACES:
        return "at"
    stems = analyser.terms_of_word(unit)
    singular = unit.removesuffix("s")
    return singular if stems and stems == analyser.terms_of_word(singular) else unit


def _length(units: Sequence[str]) -> float:
    """Estimate how many words the units make."""
    return sum(next((length for script, length in _LENGTHS if script.match(unit)), 1) for unit in units)


def _join(units: Sequence[str]) -> str:
    return (" " if _length(units) == len(units) else "").join(units)
