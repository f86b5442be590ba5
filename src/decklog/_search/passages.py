"""Chooses the part of a long message to show for a hit, and cuts it where a reader would."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from decklog._search import analyser, embedding, forms

MAX_CHARACTERS = 600

_WORDS_SUFFICE = 0.3  # With this share of the query's terms in one place, meaning is not asked.
_WORDS_BESIDE_MEANING = 0.5  # Otherwise a chunk's share of the terms is added to its cosine with this weight.
_SURE_CHARACTERS = 4  # So few letters may be part of any word, which is then analysed. More are taken on trust.
_MAX_PROBES, _MAX_PLACES = 1000, 20  # These bound the work in a very long message.
_TELLING_SHARE = 0.25  # A term with less than this share of the rarest one's weight is too common to look for.
_MAY_BE_MISSED = 0.25  # Probes may miss this share of a message's terms, such as "paid" for "pay".
_WORD_REACH = 40  # A word is read this far to either side of a probe.
_BLOCK, _BLOCK_OVERLAP = 100, 40  # Text is analysed in blocks of these characters, if they miss more.
_MIN_QUOTE = 20  # A shorter query is a keyword, which may also stand inside a longer word.
_SPREAD_PENALTY = 0.3  # Terms at the two ends of a passage count for this much less than terms side by side.

_SENTENCE_END = (
    re.compile(  # A full stop after a lone digit numbers an item of a list. Leading with one class is faster.
        r"[\n。！？.!?…؟।۔](?:(?<=\n)\s*|(?<=[。！？])[」』”）]*\s*|(?<!\b\d\.)[\"'”’»)*_]*\s+)"
    )
)
_CLAUSE_END = re.compile(r"\s+|[，、；：]")
_UNSPACED = re.compile(f"[{analyser.UNSPACED}]")
_QUOTED = re.compile(r"[\"“„«「](.+)[\"”“»」]", re.DOTALL)


class Clues(NamedTuple):
    """This is what a search knows of why a message matched."""

    query: str
    words: Mapping[str, str]
    """This maps each of the query's terms to the word that gave it."""
    shares: Mapping[str, float]
    """This maps each term that the message has to its share of the query."""
    cosines: Callable[[], Sequence[float]]
    """This gives the cosine of each chunk, or nothing if there are no vectors."""


class _Occurrence(NamedTuple):
    start: int
    end: int
    term: str


def choose(text: str, clues: Clues) -> str:
    """Return at most `MAX_CHARACTERS` of the text, word for word: what the query quotes, or has most of, or means."""
    if (quote := _quotation(text, clues.query)) is not None:
        return _widen(text, *quote)
    occurrences = _find_terms(text, clues)
    share, start, end = _densest(occurrences, clues.shares)
    if share < _WORDS_SUFFICE:
        start, end = _closest_chunk(text, occurrences, clues) or (start, end)
    return _widen(text, start, end)


def _quotation(text: str, query: str) -> tuple[int, int] | None:
    if len(query) > 2 * MAX_CHARACTERS:
        return None
    for quote in (query.strip(), *_QUOTED.findall(query)):
        if _MIN_QUOTE <= len(quote) <= MAX_CHARACTERS and (start := text.find(quote)) >= 0:
            return start, start + len(quote)
    return None


def _find_terms(text: str, clues: Clues) -> list[_Occurrence]:
    """Look for the letters of each term. Analysing the whole text is slower than a search, so it comes last."""
    folded = _fold(text)
    least = _TELLING_SHARE * max(clues.shares.values(), default=0)
    telling = [term for term, share in clues.shares.items() if share >= least]
    found: list[_Occurrence] = []
    frequent = []
    for term in telling:
        for probe in _probes(term, clues.words[term]):
            if len(text) > _MAX_PROBES * len(probe) and folded.count(probe) > _MAX_PROBES:
                frequent.append((probe, term))
            else:
                found += _look_for(text, folded, probe, term, 0, len(text))
    if frequent:  # These hardly say where to look, so they are looked for only beside the others.
        for place in [each.start for each in found[:_MAX_PLACES]] or [folded.find(frequent[0][0])]:
            near = max(place - MAX_CHARACTERS, 0), place + MAX_CHARACTERS
            found += (each for probe, term in frequent for each in _look_for(text, folded, probe, term, *near))
    located = {clues.words[each.term] for each in found}
    missed = {term for term in telling if clues.words[term] not in located}
    if sum(clues.shares[term] for term in missed) > _MAY_BE_MISSED * sum(clues.shares.values()):
        for start, end in _blocks(text):
            terms = missed.intersection(forms.possible_terms(text[start:end]))
            found += (_Occurrence(start, end, term) for term in terms)
    return sorted(found)


def _probes(term: str, word: str) -> list[str]:
    """A stem may end in a letter that its words lack, as "famili" does, or differ from them, as "pay" from "paid"."""
    letters = _fold(term.strip("*"))
    if letters != term or not term.isascii() or not term.isalpha():
        return [letters]
    stem = letters[:-1] if len(letters) > _SURE_CHARACTERS and letters[-1] in "ie" else letters
    return [stem] if word.startswith(stem) else [stem, word]


def _look_for(text: str, folded: str, probe: str, term: str, at: int, until: int) -> Iterator[_Occurrence]:
    """Unspaced scripts have no word to check, and neither has the beginning or the end of a word."""
    is_sure = len(probe) > _SURE_CHARACTERS or "*" in term or " " in term or _UNSPACED.match(term)
    while (at := folded.find(probe, at, until)) >= 0:
        if is_sure or term in _terms_of(_word_at(text, at)):
            yield _Occurrence(at, at + len(probe), term)
        at += len(probe)


def _word_at(text: str, at: int) -> str:
    first, last = max(at - _WORD_REACH, 0), at + _WORD_REACH
    end = text.find(" ", at, last)
    return text[max(text.rfind(" ", first, at) + 1, first) : last if end < 0 else end]


def _fold(text: str) -> str:
    """Drop case and accents as the analyser does, wherever that leaves each character in its place."""
    if text.isascii():
        return text.lower()
    folded = text.replace("İ", "i").lower()  # Only that letter gets longer in lower case.
    changes = {letter: plain for letter in set(folded) if (plain := _plain_letter(letter)) != letter}
    return folded.translate(str.maketrans(changes)) if changes else folded


@lru_cache(maxsize=16_384)
def _plain_letter(letter: str) -> str:
    return plain if len(plain := "".join(analyser.words(letter))) == 1 else letter


@lru_cache(maxsize=16_384)
def _terms_of(word: str) -> tuple[str, ...]:
    return (*forms.possible_terms(word), *re.findall(r"\w+", word.lower()))  # Some words keep their accents.


def _blocks(text: str) -> Iterator[tuple[int, int]]:
    def after_space(at: int) -> int:
        return text.find(" ", at, at + _WORD_REACH) + 1 or min(at, len(text))

    for at in range(0, len(text), _BLOCK):
        yield after_space(at) if at else 0, after_space(at + _BLOCK + _BLOCK_OVERLAP)


def _densest(occurrences: Sequence[_Occurrence], shares: Mapping[str, float]) -> tuple[float, int, int]:
    """Return the greatest share of the query that fits in a passage, and the shortest span that has it."""
    best, span = 0.0, (0, 0)
    inside = dict.fromkeys(shares, 0)
    share, first, end = 0.0, 0, 0
    for each in occurrences:
        inside[each.term] += 1
        share += shares[each.term] * (inside[each.term] == 1)
        end = max(end, each.end)
        while inside[(oldest := occurrences[first]).term] > 1 or end - oldest.start > MAX_CHARACTERS:
            inside[oldest.term] -= 1
            share -= shares[oldest.term] * (inside[oldest.term] == 0)
            first += 1
        # A stray term must not pull the passage away from the sentence that has the others.
        if (rank := round(share * (1 - _SPREAD_PENALTY * (end - oldest.start) / MAX_CHARACTERS), 6)) > best:
            best, span = rank, (oldest.start, end)
    return best, *span


def _closest_chunk(text: str, occurrences: Sequence[_Occurrence], clues: Clues) -> tuple[int, int] | None:
    if not (cosines := clues.cosines()) or len(chunks := embedding.chunks(text)) != len(cosines):
        return None
    ranked, end, passed = [], 0, 0
    for chunk, cosine in zip(chunks, cosines, strict=True):
        start = max(text.find(chunk, end), end)
        end, terms = start + len(chunk), set()
        while passed < len(occurrences) and occurrences[passed].start < end:
            terms.add(occurrences[passed].term)
            passed += 1
        ranked.append((cosine + _WORDS_BESIDE_MEANING * sum(clues.shares[term] for term in terms), start, end))
    _, start, end = max(ranked, key=lambda each: each[0])
    return start, min(end, start + MAX_CHARACTERS)


def _widen(text: str, start: int, end: int) -> str:
    """Widen a span to whole sentences, with those around it that fit. Failing that, cut between words or letters."""
    if start == end:
        start = end = len(text) - len(text.lstrip())
    room = MAX_CHARACTERS - (end - start)
    low, high = max(start - room, 0), min(end + room, len(text))
    for pattern in (_SENTENCE_END, _CLAUSE_END):
        cuts = sorted({0, *(found.end() for found in pattern.finditer(text, low, high)), len(text)})
        starts, ends = (
            [cut for cut in cuts if cut <= start],
            [cut for cut in reversed(cuts) if cut >= max(end, start + 1)],
        )
        if ends and ends[-1] - starts[-1] <= MAX_CHARACTERS:
            return text[slice(*_grow(starts, ends))].strip()
    first = max(min(start - room // 2, len(text) - MAX_CHARACTERS), 0)
    last = min(first + MAX_CHARACTERS, len(text))
    first = next((at for at in range(first, start) if _is_between_letters(text, at)), start)
    last = next((at for at in range(last, end, -1) if _is_between_letters(text, at)), end if end > start else last)
    return text[first:last].strip()


def _grow(starts: list[int], ends: list[int]) -> tuple[int, int]:
    """Each list ends with the cut nearest to the match. Sides take turns, and what follows the match goes first."""
    start, end = starts.pop(), ends.pop()
    while True:
        before = start, end
        if ends and ends[-1] - start <= MAX_CHARACTERS:
            end = ends.pop()
        if starts and end - starts[-1] <= MAX_CHARACTERS:
            start = starts.pop()
        if (start, end) == before:
            return start, end


def _is_between_letters(text: str, at: int) -> bool:
    """A cut must not part a letter from its marks, or an emoji from its joiner or skin tone."""
    if not 0 < at < len(text):
        return True
    joins = "\u200d" in text[at - 1 : at + 1] or "\U0001f3fb" <= text[at] <= "\U0001f3ff"
    return not joins and not unicodedata.category(text[at]).startswith("M")
