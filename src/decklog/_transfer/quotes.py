"""Finding erased texts where other texts quote them."""

import json
import re
from collections.abc import Iterable

from decklog._memory.summaries import SENTENCE_BREAK
from decklog._search import analyser

ERASED = "[erased]"

_PREFIX = 16  # Quotes are looked up by this many characters, so that their number hardly adds to the cost.
_WORD_START = re.compile(r"(?<![a-z0-9])\S|[^\sa-z0-9]")


class Quotes:
    def __init__(self, texts: Iterable[str], *, reworded: bool) -> None:
        """With `reworded`, a sentence that has all the words of a text counts as quoting it."""
        self._by_prefix: dict[int, dict[str, dict[int, set[str]]]] = {}
        self._meanings: set[frozenset[str]] = set()
        for text in texts:
            self._add(text)
            self._add(json.dumps(text.strip(), ensure_ascii=False)[1:-1])  # As a brief or a tool's answer spells it.
            if reworded and len(meaning := frozenset(analyser.query_terms(text))) > 1:
                self._meanings.add(meaning)

    def removed_from(self, text: str) -> str:
        folded, kept, copied = _folded(text), [], 0
        for word in _WORD_START.finditer(folded):
            if word.start() >= copied and (length := self._longest_at(folded, word.start())):
                kept += [text[copied : word.start()], ERASED]
                copied = word.start() + length
        text = "".join([*kept, text[copied:]])
        if not self._meanings:
            return text
        return "".join(ERASED if self._restates(part) else part for part in re.split(SENTENCE_BREAK, text))

    def _add(self, text: str) -> None:
        if quote := _folded(text).strip().rstrip(".!?。！？"):
            prefix = quote[:_PREFIX]
            by_length = self._by_prefix.setdefault(len(prefix), {}).setdefault(prefix, {})
            by_length.setdefault(len(quote), set()).add(quote)

    def _longest_at(self, text: str, start: int) -> int:
        longest = 0
        for size, prefixes in self._by_prefix.items():
            for length, quotes in prefixes.get(text[start : start + size], {}).items():
                end = start + length
                if length > longest and text[start:end] in quotes and not _splits_a_word(text[end - 1 : end + 1]):
                    longest = length
        return longest

    def _restates(self, sentence: str) -> bool:
        terms = frozenset(analyser.query_terms(sentence))
        return any(meaning <= terms for meaning in self._meanings)


def _folded(text: str) -> str:
    return text.replace("İ", "i").lower()  # The one letter that would become two, and shift every place after it.


def _splits_a_word(pair: str) -> bool:
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
