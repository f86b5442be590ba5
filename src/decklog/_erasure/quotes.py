"""Finding erased texts where other texts quote them, and telling a quotation from a coincidence."""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache

from decklog._memory.summaries import SENTENCE_BREAK
from decklog._search import analyser

ERASED = "[erased]"
TOO_SHORT_TO_OWN = 15
"""In characters. "Thanks" or "see you" in a note is no copy of anyone's message."""

_PREFIX = 16  # Quotes are looked up by this many characters, so that their number hardly adds to the cost.
_FEW_PREFIXES = 64  # Up to here, one search of a text for each is faster than one look-up for each of its words.
_SHORTEST_CUT = 24  # Characters. A quotation that was cut shorter than this could be the start of anything.
_WORD_START = re.compile(r"(?<![a-z0-9])\S|[^\sa-z0-9]")
_CUT = re.compile(r'…|" \(cut short\)')  # How errors and briefs end a text that was too long.
_QUOTATION_MARKS = frozenset("\"'`“”„‘’«»「」\\")

_PHRASE_WORDS = 3
_PLAIN_WORD = re.compile(r"[^\W\d_]{1,15}|\d{1,3}")
_WORDS_OF_DECISIONS = """
    accept account active allow amount approval approve block cancel cancelled charge check close complete confirm
    correct customer decline delay deliver deny denied done duplicate error eur expire fail false finish fraud hold
    invoice late limit manager open order paid pay payment pending policy ready refund refuse reject request resolve
    retry review risk safe send sent ship status stop success test ticket transfer true urgent usd valid verify
    wait wrong
"""


class Quotes:
    def __init__(self, texts: Iterable[str], *, reworded: Iterable[str] = (), marked: Iterable[str] = ()) -> None:
        """`texts` count wherever they stand word for word, and `marked` only between quotation marks.

        A sentence that has all the words of one of `reworded` counts as a whole.
        """
        anywhere = {spelling for text in texts for spelling in _spellings(text)}
        self._marked = {spelling for text in marked for spelling in _spellings(text)} - anywhere
        self._in_order = sorted(anywhere)
        self._by_prefix: dict[int, dict[str, dict[int, set[str]]]] = {}
        for quote in anywhere | self._marked:
            prefix = quote[:_PREFIX]
            by_length = self._by_prefix.setdefault(len(prefix), {}).setdefault(prefix, {})
            by_length.setdefault(len(quote), set()).add(quote)
        self._prefixes = [prefix for prefixes in self._by_prefix.values() for prefix in prefixes]
        meanings = {meaning for text in reworded if len(meaning := frozenset(analyser.query_terms(text))) > 1}
        uses = Counter(term for meaning in meanings for term in meaning)
        self._meanings: dict[str, list[frozenset[str]]] = {}
        for meaning in meanings:  # Each under its rarest term, so that a sentence is compared with few of them.
            self._meanings.setdefault(min(meaning, key=uses.__getitem__), []).append(meaning)

    def removed_from(self, text: str) -> str:
        text = self._without_exact(text)
        if not self._meanings:
            return text
        return "".join(ERASED if self._restates(part) else part for part in re.split(SENTENCE_BREAK, text))

    def _without_exact(self, text: str) -> str:
        folded, kept, copied = _folded(text), [], 0
        if len(self._prefixes) <= _FEW_PREFIXES and not any(prefix in folded for prefix in self._prefixes):
            return text
        cuts = [cut.start() for cut in _CUT.finditer(folded)]
        for word in _WORD_START.finditer(folded):
            start = word.start()
            if start >= copied and (length := max(self._longest_at(folded, start), self._cut_at(folded, start, cuts))):
                kept += [text[copied:start], ERASED]
                copied = start + length
        return "".join([*kept, text[copied:]])

    def _longest_at(self, text: str, start: int) -> int:
        longest = 0
        for size, prefixes in self._by_prefix.items():
            for length, quotes in prefixes.get(text[start : start + size], {}).items():
                end = start + length
                if length > longest and text[start:end] in quotes and self._stands_as_a_quote(text, start, end):
                    longest = length
        return longest

    def _stands_as_a_quote(self, text: str, start: int, end: int) -> bool:
        if text[start:end] in self._marked:
            return {text[start - 1 : start], text[end : end + 4].lstrip(".!?")[:1]} <= _QUOTATION_MARKS
        return not _splits_a_word(text[end - 1 : end + 1])

    def _cut_at(self, text: str, start: int, cuts: list[int]) -> int:
        """The length of a quotation that begins here and breaks off at the next cut."""
        if not cuts or text[start : start + _PREFIX] not in self._by_prefix.get(_PREFIX, ()):
            return 0
        if (place := bisect_left(cuts, start + _SHORTEST_CUT)) == len(cuts):
            return 0
        part = text[start : cuts[place]]
        nearest = bisect_left(self._in_order, part)
        return len(part) if nearest < len(self._in_order) and self._in_order[nearest].startswith(part) else 0

    def _restates(self, sentence: str) -> bool:
        terms = frozenset(analyser.query_terms(sentence))
        return any(meaning <= terms for term in terms for meaning in self._meanings.get(term, ()))


@dataclass(frozen=True)
class Sought:
    """What counts as a copy of the erased texts, which depends on who may have written the text that is searched."""

    retold: Quotes
    """In notes and summaries, where an agent puts what it was told into its own words."""
    exact: Quotes
    """Everywhere else, where a person may have said something alike without ever seeing the erased text."""
    whole: Collection[str] = ()
    """The texts of erased memories, however short."""
    keys: Collection[str | None] = ()
    """The keys that they had."""

    @classmethod
    def of_memories(cls, trusted: set[str], untrusted: set[str], keys: set[str | None]) -> "Sought":
        """Anyone can plant an untrusted text, so it takes more for one of those to count as quoted."""
        telling = {text for text in trusted | untrusted if _is_telling(text)}
        common = {text for text in trusted if _is_phrase(text) and _has_only_common_words(text)}
        phrases = telling & (common | {text for text in untrusted - trusted if _is_phrase(text)})
        retold = Quotes(telling, reworded=(telling & trusted) - phrases)
        return cls(retold, Quotes(telling - phrases, marked=phrases), trusted | untrusted, keys)

    @classmethod
    def of_messages(cls, texts: Iterable[str]) -> "Sought":
        quotes = Quotes(text for text in texts if len(text) > TOO_SHORT_TO_OWN)
        return cls(quotes, quotes)


def is_nothing_but_erased(text: str) -> bool:
    return ERASED in text and not any(map(str.isalnum, text.replace(ERASED, "")))


def _is_telling(text: str) -> bool:
    """A short name or number is. A bare "no" is not, and cutting it out of a note would reverse what that says."""
    return len(text) > TOO_SHORT_TO_OWN or bool(analyser.terms(text))


def _is_phrase(text: str) -> bool:
    """Whether it is a few plain words, or small numbers, which identify nobody."""
    words = text.strip().rstrip(".!?").split()
    return len(words) <= _PHRASE_WORDS and all(_PLAIN_WORD.fullmatch(word) for word in words)


def _has_only_common_words(text: str) -> bool:
    return all(term.isdigit() or term in _common_terms() for term in analyser.terms(text))


@cache
def _common_terms() -> frozenset[str]:
    return analyser.everyday_terms().union(analyser.terms(_WORDS_OF_DECISIONS))


def _spellings(text: str) -> set[str]:
    """The text as it is, as JSON or an exception's message spells it, and as a brief then quotes any of those."""
    text = text.strip().rstrip(".!?。！？")
    first = {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1]}
    quoted = {json.dumps(spelling, ensure_ascii=False)[1:-1] for spelling in first}
    return {_folded(spelling) for spelling in first | quoted if spelling}


def _folded(text: str) -> str:
    return text.replace("İ", "i").lower()  # The one letter that would become two, and shift every place after it.


def _splits_a_word(pair: str) -> bool:
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
