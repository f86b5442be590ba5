"""Finds where other texts quote an erased text, and tells a quotation from a coincidence."""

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
SHORT_TEXT_LENGTH = 15
"""Up to this many characters, a match such as "see you" is a coincidence."""

_PREFIX_LENGTH = 16  # Quotes are looked up by this many characters, so that their number hardly adds to the cost.
_FEW_PREFIXES = 64  # Up to this many, searching for each prefix beats looking up every word.
_MIN_TRUNCATED_LENGTH = 24  # A quotation truncated to fewer characters could be anything.
_WORD_START = re.compile(r"(?<![a-z0-9])\S|[^\sa-z0-9]")
_TRUNCATION_MARK = re.compile(r'…|" \(cut short\)')  # Errors and briefs end a truncated text this way.
_QUOTATION_MARKS = frozenset("\"'`“”„‘’«»「」\\")

_PHRASE_WORDS = 3
_PLAIN_WORD = re.compile(r"[^\W\d_]{1,15}|\d{1,3}")
_DECISION_WORDS = """
    accept account active allow amount approval approve block cancel cancelled charge check close complete confirm
    correct customer decline delay deliver deny denied done duplicate error eur expire fail false finish fraud hold
    invoice late limit manager open order paid pay payment pending policy ready refund refuse reject request resolve
    retry review risk safe send sent ship status stop success test ticket transfer true urgent usd valid verify
    wait wrong
"""


class QuoteMatcher:
    def __init__(self, texts: Iterable[str], *, reworded: Iterable[str] = (), quoted_only: Iterable[str] = ()) -> None:
        """Match `texts` anywhere, and `quoted_only` only between quotation marks.

        A sentence with all the words of a `reworded` text matches as a whole.
        """
        anywhere = {spelling for text in texts for spelling in _spellings(text)}
        self._quoted_only = {spelling for text in quoted_only for spelling in _spellings(text)} - anywhere
        self._sorted_quotes = sorted(anywhere)
        self._by_prefix: dict[int, dict[str, dict[int, set[str]]]] = {}
        for quote in anywhere | self._quoted_only:
            prefix = quote[:_PREFIX_LENGTH]
            by_length = self._by_prefix.setdefault(len(prefix), {}).setdefault(prefix, {})
            by_length.setdefault(len(quote), set()).add(quote)
        self._prefixes = [prefix for prefixes in self._by_prefix.values() for prefix in prefixes]
        term_sets = {term_set for text in reworded if len(term_set := frozenset(analyser.query_terms(text))) > 1}
        uses = Counter(term for term_set in term_sets for term in term_set)
        self._term_sets: dict[str, list[frozenset[str]]] = {}
        for term_set in term_sets:  # Filing each under its rarest term keeps comparisons few.
            self._term_sets.setdefault(min(term_set, key=uses.__getitem__), []).append(term_set)

    def redact(self, text: str) -> str:
        text = self._redact_verbatim(text)
        if not self._term_sets:
            return text
        return "".join(ERASED if self._is_paraphrase(part) else part for part in re.split(SENTENCE_BREAK, text))

    def _redact_verbatim(self, text: str) -> str:
        folded, kept, copied = _fold_case(text), [], 0
        if len(self._prefixes) <= _FEW_PREFIXES and not any(prefix in folded for prefix in self._prefixes):
            return text
        cuts = [cut.start() for cut in _TRUNCATION_MARK.finditer(folded)]
        for word in _WORD_START.finditer(folded):
            start = word.start()
            if start >= copied and (
                length := max(self._match_length(folded, start), self._truncated_match_length(folded, start, cuts))
            ):
                kept += [text[copied:start], ERASED]
                copied = start + length
        return "".join([*kept, text[copied:]])

    def _match_length(self, text: str, start: int) -> int:
        longest = 0
        for size, prefixes in self._by_prefix.items():
            for length, quotes in prefixes.get(text[start : start + size], {}).items():
                end = start + length
                if length > longest and text[start:end] in quotes and self._is_delimited(text, start, end):
                    longest = length
        return longest

    def _is_delimited(self, text: str, start: int, end: int) -> bool:
        if text[start:end] in self._quoted_only:
            return {text[start - 1 : start], text[end : end + 4].lstrip(".!?")[:1]} <= _QUOTATION_MARKS
        return not _splits_a_word(text[end - 1 : end + 1])

    def _truncated_match_length(self, text: str, start: int, cuts: list[int]) -> int:
        """Return the length of a truncated quotation that begins at `start`, or 0."""
        if not cuts or text[start : start + _PREFIX_LENGTH] not in self._by_prefix.get(_PREFIX_LENGTH, ()):
            return 0
        if (position := bisect_left(cuts, start + _MIN_TRUNCATED_LENGTH)) == len(cuts):
            return 0
        part = text[start : cuts[position]]
        nearest = bisect_left(self._sorted_quotes, part)
        return len(part) if nearest < len(self._sorted_quotes) and self._sorted_quotes[nearest].startswith(part) else 0

    def _is_paraphrase(self, sentence: str) -> bool:
        terms = frozenset(analyser.query_terms(sentence))
        return any(term_set <= terms for term in terms for term_set in self._term_sets.get(term, ()))


@dataclass(frozen=True)
class ErasedTexts:
    """What counts as a copy depends on who wrote the text being searched."""

    paraphrased: QuoteMatcher
    """This applies to notes and summaries, which an agent writes in its own words."""
    exact: QuoteMatcher
    """This applies elsewhere, where similar wording may be a coincidence."""
    texts: Collection[str] = ()
    keys: Collection[str | None] = ()
    """These are the erased memories' texts, however short, and their keys."""

    @classmethod
    def from_memories(cls, trusted: set[str], untrusted: set[str], keys: set[str | None]) -> "ErasedTexts":
        """Anyone can plant an untrusted text, so those are matched more strictly."""
        distinctive = {text for text in trusted | untrusted if _is_distinctive(text)}
        common = {text for text in trusted if _is_phrase(text) and _has_only_common_words(text)}
        phrases = distinctive & (common | {text for text in untrusted - trusted if _is_phrase(text)})
        paraphrased = QuoteMatcher(distinctive, reworded=(distinctive & trusted) - phrases)
        return cls(paraphrased, QuoteMatcher(distinctive - phrases, quoted_only=phrases), trusted | untrusted, keys)

    @classmethod
    def from_messages(cls, texts: Iterable[str]) -> "ErasedTexts":
        quotes = QuoteMatcher(text for text in texts if len(text) > SHORT_TEXT_LENGTH)
        return cls(quotes, quotes)


def is_fully_redacted(text: str) -> bool:
    return ERASED in text and not any(map(str.isalnum, text.replace(ERASED, "")))


def _is_distinctive(text: str) -> bool:
    """Accept a short name or number, but not a bare "no", whose removal would reverse a note."""
    return len(text) > SHORT_TEXT_LENGTH or bool(analyser.terms(text))


def _is_phrase(text: str) -> bool:
    """A phrase is a few plain words or small numbers, which identify nobody."""
    words = text.strip().rstrip(".!?").split()
    return len(words) <= _PHRASE_WORDS and all(_PLAIN_WORD.fullmatch(word) for word in words)


def _has_only_common_words(text: str) -> bool:
    return all(term.isdigit() or term in _common_terms() for term in analyser.terms(text))


@cache
def _common_terms() -> frozenset[str]:
    return analyser.everyday_terms().union(analyser.terms(_DECISION_WORDS))


def _spellings(text: str) -> set[str]:
    """Return the text as it is, as JSON or `repr` escapes it, and as a brief quotes those."""
    text = text.strip().rstrip(".!?。！？")
    escaped = {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1]}
    quoted = {json.dumps(spelling, ensure_ascii=False)[1:-1] for spelling in escaped}
    return {_fold_case(spelling) for spelling in escaped | quoted if spelling}


def _fold_case(text: str) -> str:
    return text.replace("İ", "i").lower()  # Only this letter would become two and shift later offsets.


def _splits_a_word(pair: str) -> bool:
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
