"""Adds further forms to the analyser's terms, so that a word is found however it was written.

An index holds every term of the analyser as well. So an entry without the further forms still answers a query, and a
process that does not know them can still use the index.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby, pairwise

from decklog._search import affixes, analyser, function_words, identifiers, languages, lexicon, normalisation
from decklog._search.affixes import FAINT, LOOSE
from decklog._search.languages import Guess, Kind

TERMS_PER_WORD = 4
"""A text in another language has about so many times the terms that it would have in English."""

_ALPHABETIC = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer spell with letters.
_LETTERS_IN_TERM = 3  # Nearly every pair of letters is in any long text.
_LETTER_SIZE, _CHARACTER_SIZE = 0.25, 0.5  # A word has about four such letters, or two characters or syllables.
_MAX_SYLLABLE, _SYLLABLE_WORTH = 6, 0.4  # A Vietnamese syllable with the right accents is worth this much.
_MAX_RUN = 256  # The rest of a longer run of a query is searched for by its plain terms.


@dataclass
class Unit:
    """A unit is a piece of a query that a document can have: a word, or a character of an unspaced script."""

    word: str
    terms: dict[str, float]
    """A document with one of these terms has that share of the unit."""
    size: float = 1
    """This is the share of a word that the unit makes up."""
    is_function_word: bool = False


def possible_terms(excerpt: str) -> list[str]:
    """Return the terms that an excerpt may have given its document, which it is too short to tell the language of."""
    words = analyser.words(excerpt)
    is_vietnamese = not excerpt.isascii() and languages.guess(excerpt, words).is_vietnamese
    return document_terms(excerpt, words, Guess(Kind.OTHER, is_vietnamese=is_vietnamese))


def document_terms(text: str, words: list[str], language: Guess) -> list[str]:
    """Return all the terms of a document, in the order of its text. `words` are from `analyser.words`."""
    pending = _terms_of_spellings(text, language)
    may_inflect = language.kind is not Kind.ENGLISH
    found: list[str] = []
    for at, word in enumerate(words):
        found += analyser.document_terms_of_word(word)
        if not word.isascii():
            found += _further_terms(word)
        elif may_inflect and _inflects(word, language):
            found += affixes.loose_forms(word)
        if language.is_vietnamese and at:
            found.append(f"{words[at - 1]} {word}")
        if pending.get(word):
            found += pending[word].popleft()
    return found + [term for queue in pending.values() for terms in queue for term in terms]


def _terms_of_spellings(text: str, language: Guess) -> dict[str, deque[list[str]]]:
    """Return the terms that depend on case, accents or punctuation, each under the word that it should follow."""
    normal = normalisation.nfkc(text)
    written = identifiers.with_ascii_digits(normal)
    found = [
        *((each.written, _identifier_terms(each)) for each in identifiers.identifiers(written)),
        *((each.parts[0], each.wholes) for each in identifiers.numbers(written, with_ends=True)),
        *((word, [word]) for word in _accented_words(normal, language)),
    ]
    pending: dict[str, deque[list[str]]] = defaultdict(deque)
    for spelling, terms in found:
        pending[_first_word(spelling)].append(terms)
    return pending


@lru_cache(maxsize=16_384)
def _first_word(spelling: str) -> str:
    return next(iter(analyser.words(spelling)), "")


def query_units(text: str, words: list[str], language: Guess, *, for_old_entries: bool = False) -> list[Unit]:
    """With `for_old_entries`, each unit can be found whole among the analyser's own terms."""
    normal = normalisation.nfkc(text)
    if language.is_vietnamese and not for_old_entries:
        units = list(_vietnamese_units(normal))
    else:
        width = 2 if for_old_entries else _LETTERS_IN_TERM
        units = [unit for word in dict.fromkeys(words) for unit in _word_units(word, language, width)]
        accented = {} if for_old_entries else dict.fromkeys(_accented_words(normal, language))
        units += [Unit(word, {word: 1}, 1, _first_word(word) in language.function_words) for word in accented]
    by_word = {identifiers.with_ascii_digits(unit.word): unit for unit in units}
    written = identifiers.with_ascii_digits(normal)
    for compound in (*identifiers.identifiers(written), *identifiers.numbers(written)):
        wholes = dict.fromkeys(whole_terms(compound), 1.0)
        for word in analyser.words(" ".join([compound.written, *compound.parts])):
            if word not in by_word and (terms := analyser.terms_of_word(word)):
                units.append(by_word.setdefault(word, Unit(word, dict.fromkeys(terms, 1))))
            if word in by_word:
                by_word[word].terms.update(wholes)
    return units


def whole_terms(compound: identifiers.Compound) -> list[str]:
    return analyser.terms(" ".join(compound.wholes))


def _identifier_terms(compound: identifiers.Compound) -> list[str]:
    """Return the terms that the analyser does not give the identifier."""
    known = set(analyser.terms(compound.written))
    return [term for term in analyser.terms(" ".join(compound.parts + compound.wholes)) if term not in known]


def _inflects(word: str, language: Guess) -> bool:
    is_function_word = word in lexicon.STOP_WORDS or word in language.function_words
    return word.isalpha() and not is_function_word and not language.is_vietnamese


def _further_terms(word: str) -> Iterator[str]:
    for run, spaced in analyser.split_scripts(word):
        if spaced and (plain := identifiers.with_ascii_digits(spaced)) != spaced:
            yield plain
        elif spaced:
            yield from affixes.loose_forms(spaced)
        elif re.match(f"[{_ALPHABETIC}]", run):
            yield from _grams(run, _LETTERS_IN_TERM)
            if (plain := identifiers.with_ascii_digits(run)) != run:
                yield from re.findall("[0-9]+", plain)


def _accented_words(normal: str, language: Guess) -> list[str]:
    """Return the words that need their accents: all Vietnamese ones, and those like "thé" that would be dropped."""
    if normal.isascii():
        return []
    accented = [word for word in re.findall(r"[^\W\d_]+", normal.casefold()) if len(word) < 8 and not word.isascii()]
    if language.is_vietnamese:
        return accented
    return [word for word in accented if word[0] < "\u1f00" and _first_word(word) in lexicon.STOP_WORDS]


def _word_units(word: str, language: Guess, width: int) -> Iterator[Unit]:
    for run, spaced in [("", word)] if word.isascii() else analyser.split_scripts(word):
        if run.isdecimal():
            yield Unit(run, {identifiers.with_ascii_digits(run): 1})
        elif run:
            yield from _unspaced_units(run, width)
        elif terms := dict.fromkeys(analyser.terms_of_word(spaced), 1.0):
            if (plain := identifiers.with_ascii_digits(spaced)) != spaced:
                terms[plain] = 1
            elif not spaced.isascii() or (language.kind is not Kind.ENGLISH and _inflects(spaced, language)):
                terms |= affixes.loose_forms(spaced)
            yield Unit(spaced, terms, is_function_word=spaced in language.function_words)


def _vietnamese_units(normal: str) -> Iterator[Unit]:
    """Most words have two syllables, so a syllable by itself shows little, unless it stands alone in the query."""
    written = re.findall(r"[^\W_]+", normal.casefold())
    plain = [_first_word(syllable) for syllable in written]
    listed = set(function_words.VIETNAMESE.split())
    is_function = [syllable in listed for syllable in written]
    for at, (syllable, word) in enumerate(zip(written, plain, strict=True)):
        is_whole = _stands_alone(is_function, at) or len(word) > _MAX_SYLLABLE or not word.isalpha()
        terms = dict.fromkeys(analyser.terms_of_word(word), 1 if is_whole else FAINT)
        if syllable != word:
            terms[syllable] = 1 if is_whole else _SYLLABLE_WORTH
        terms |= {" ".join(pair): LOOSE for pair in pairwise(plain[max(at - 1, 0) : at + 2])}
        if terms:
            yield Unit(word, terms, 1 if is_whole else _CHARACTER_SIZE, is_function[at])


def _stands_alone(is_function: list[bool], at: int) -> bool:
    return all(is_function[max(at - 1, 0) : at] + is_function[at + 1 : at + 2])


def _unspaced_units(run: str, width: int) -> Iterator[Unit]:
    """Nothing shows where words end, so a character is there if a document has it beside its neighbours."""
    if len(run) > _MAX_RUN:
        yield from (Unit(pair, {pair: 1}, _CHARACTER_SIZE) for pair in dict.fromkeys(_grams(run[_MAX_RUN - 1 :], 2)))
        run = run[:_MAX_RUN]
    is_alphabetic = re.match(f"[{_ALPHABETIC}]", run) is not None
    is_function = [False] * len(run)
    for found in _unspaced_function_words().finditer(run):
        is_function[found.start() : found.end()] = [True] * len(found[0])
    if is_alphabetic:
        yield from _letter_units(run, is_function, width)
        return
    for at, character in enumerate(run):
        pairs = dict.fromkeys(_grams(run[max(at - 1, 0) : at + 2], 2) or [run], 1.0)
        is_alone = _stands_alone(is_function, at)
        if is_function[at] or "\u3040" <= character <= "\u30ff":  # Kana are sounds, and mean nothing singly.
            yield Unit(run, pairs, _CHARACTER_SIZE, is_function[at])
        else:
            yield Unit(run, {character: 1 if is_alone else FAINT} | pairs, 1 if is_alone else _CHARACTER_SIZE)


def _letter_units(run: str, is_function: list[bool], width: int) -> Iterator[Unit]:
    for is_function_word, places in groupby(range(len(run)), is_function.__getitem__):
        first, *rest = places
        stretch = run[first : first + 1 + len(rest)]
        for gram in _grams(stretch, width) or [stretch]:
            yield Unit(stretch, {gram: 1}, _LETTER_SIZE, is_function_word)


@cache
def _unspaced_function_words() -> re.Pattern[str]:
    def any_of(listed: str) -> str:
        return "|".join(sorted(analyser.words(listed), key=len, reverse=True))

    endings = f"(?:{any_of(function_words.KOREAN_ENDINGS)})"
    return re.compile(
        f"^(?:{any_of(function_words.KOREAN)}){endings}?$|(?<=.){endings}$|{any_of(function_words.UNSPACED)}"
    )


def _grams(run: str, width: int) -> list[str]:
    return [run[start : start + width] for start in range(len(run) - width + 1)]
