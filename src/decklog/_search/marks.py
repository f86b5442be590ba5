"""Finds where a text has the words of a query, as a search reads them, so that a page can mark them."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby

from decklog._search import analyser, forms, languages, passages
from decklog._search.affixes import LOOSE

_MAX_QUERY = 400  # The rest of a longer query is not marked.
_UNSPACED = re.compile(f"[{analyser.UNSPACED}]")
_VOICING = "\uff9e\uff9f"  # Half-width kana write these marks as letters of their own.


def split_at_matches(text: str, query: str) -> list[str]:
    """Cut the text into pieces, of which every second one matches the query."""
    if not query or not (terms := _terms(query)):
        return [text]
    unspaced = [term for term in terms if _UNSPACED.match(term)]
    is_match = cache(lambda word: not terms.keys().isdisjoint(forms.possible_terms(word)))
    cuts, at = [0], 0
    for kind, characters in groupby(text, _kind_of):
        run = "".join(characters)
        if kind == "word":
            spans = [(0, len(run))] if is_match(run) else []
        else:
            spans = sorted(_find_in_run(run, unspaced)) if kind == "unspaced" and unspaced else []
        for start, end in spans:
            if len(cuts) > 1 and at + start <= cuts[-1]:
                cuts[-1] = max(cuts[-1], at + end)
            else:
                cuts += [at + start, at + end]
        at += len(run)
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]


def passage(text: str, query: str) -> str:
    """Return the part of a long text that has most of the query's words."""
    if len(text) <= passages.MAX_CHARACTERS:
        return text
    words = _terms(query)
    return passages.choose(text, passages.Clues(query, words, dict.fromkeys(words, 1 / max(len(words), 1)), list))


def _terms(query: str) -> dict[str, str]:
    """Map each term that is worth a mark to its word. Function words count only in a query that has no others."""
    query = query[:_MAX_QUERY]
    words = analyser.words(query)
    units = forms.query_units(query, words, languages.guess(query, words)) if words else []
    telling = [unit for unit in units if not unit.is_function_word] or units
    found = {term: unit.word for unit in telling for term, share in unit.terms.items() if share >= LOOSE}
    # A term of Vietnamese is a pair of syllables, and a text is marked a word at a time.
    return {part: word for term, word in found.items() for part in term.split()}


def _find_in_run(run: str, terms: list[str]) -> Iterator[tuple[int, int]]:
    """A term is spelt as the analyser folds it, which may take more or fewer characters than the text has."""
    starts = [at for at, each in enumerate(run) if not at or not _is_mark(each)]
    letters = list(zip(starts, [*starts[1:], len(run)], strict=True))
    spellings = [_fold(run[start:end]) for start, end in letters]
    folded, owners = "".join(spellings), [span for span, each in zip(letters, spellings, strict=True) for _ in each]
    for term in terms:
        at = folded.find(term)
        while at >= 0:
            yield owners[at][0], owners[at + len(term) - 1][1]
            at = folded.find(term, at + 1)


def _is_mark(character: str) -> bool:
    return character in _VOICING or unicodedata.category(character)[0] == "M"


@lru_cache(maxsize=16_384)
def _kind_of(character: str) -> str:
    if unicodedata.category(character)[0] not in "LMN":
        return "other"
    return "unspaced" if _UNSPACED.match(_fold(character)) else "word"


@lru_cache(maxsize=16_384)
def _fold(letter: str) -> str:
    return "".join(analyser.words(letter))
