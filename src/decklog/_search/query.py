"""Parses a query into its terms, and the speakers and dates that it mentions."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from decklog._search import analyser, dates, forms, identifiers, languages, lexicon, normalisation
from decklog._storage import values

MAX_BYTES = 1024 * 1024

_MAX_SPEAKERS = 8
_MAX_CODE_QUERY = 300  # A longer query is about more than a code.
_ASCII_TOKEN = re.compile(r"[A-Za-z0-9]+(?:(?:[-./@:#\\]+|_+)[A-Za-z0-9]+)*")
_HAS_NUMBER = re.compile(r"[0-9]{3}|[0-9][A-Za-z]+[0-9]|[A-Za-z]-?[0-9]{2}")
_IS_JOINED = re.compile(r"\w\w[./@:\\_]+\w\w|[a-z][A-Z]|[A-Za-z]-?[0-9]")
_YEAR = re.compile(r"(?:19|20)[0-9]{2}s?")


class Code(NamedTuple):
    """A code is meant to the letter: a number, an identifier, a path or an address."""

    wholes: list[str]
    """A document with any of these terms has the code."""
    parts: list[str]
    """Failing that, a document with all of these has it."""
    is_number: bool
    is_whole_query: bool


@dataclass(frozen=True)
class Query:
    terms: dict[str, str]
    """This maps each term to the word that gave it."""
    topic: frozenset[str]
    """These terms are neither names nor dates."""
    name_terms: frozenset[str]
    without_names: str
    """This text is embedded when conversations are searched."""
    speakers: list[str]
    """They are in order of mention."""
    dates: list[dates.DateMention]
    asks_when: bool
    units: list[forms.Unit]
    language: languages.Kind
    codes: list[Code]
    is_one_word: bool


def check_query(query: object, what: str) -> str:
    """A blank query is valid, and finds nothing."""
    text = query.replace("\0", " ") if isinstance(query, str) else query
    return "" if isinstance(text, str) and not text.strip() else values.check_text(text, what, limit=MAX_BYTES)


def parse(text: str, speakers: Iterable[str], now: datetime, *, for_old_entries: bool = False) -> Query:
    words = analyser.words(text)
    language = languages.guess(text, words)
    units = forms.query_units(text, words, language, for_old_entries=for_old_entries)
    units = [unit for unit in units if not unit.is_function_word] or units
    terms = {term: unit.word for unit in units for term in unit.terms}
    first_use = {word: position for position, word in reversed(list(enumerate(words)))}
    named = [speaker for speaker in speakers if _name_words(speaker) and _name_words(speaker)[0] in first_use]
    named.sort(key=lambda who: (first_use[_name_words(who)[0]], -sum(w in first_use for w in _name_words(who)), who))
    named = named[:_MAX_SPEAKERS]
    name_words = {word for speaker in named for word in _name_words(speaker)}
    name_terms = frozenset(term for term, word in terms.items() if word in name_words)
    mentions = dates.find_dates(text, now)
    date_words = {word for date in mentions for word in analyser.words(date.text)}
    date_terms = {term for term, word in terms.items() if word in date_words}

    def drop_name(word: re.Match[str]) -> str:
        return "" if name_words.intersection(analyser.words(word[0])) else word[0]

    topic = frozenset(terms) - name_terms - date_terms
    without_names = re.sub(r"\w+(?:['’]s)?", drop_name, text) if named and topic else text
    asks_when = words[:1] == ["when"] or words[:2] == ["how", "long"]
    codes = [code for code in _find_codes(text, units) if code.is_whole_query or topic.issuperset(code.parts)]
    is_one_word = len(words) == len(units) == 1
    return Query(
        terms, topic, name_terms, without_names, named, mentions, asks_when, units, language.kind, codes, is_one_word
    )


def _find_codes(text: str, units: list[forms.Unit]) -> Iterator[Code]:
    if len(text) > _MAX_CODE_QUERY:
        return
    rest = identifiers.with_ascii_digits(normalisation.nfkc(text))
    asked = {identifiers.with_ascii_digits(unit.word) for unit in units}.intersection(analyser.words(rest))

    def code(written: str, compounds: list[identifiers.Compound], is_number: bool) -> Code:
        parts = written
        for compound in compounds:
            parts = parts.replace(compound.written, " ".join(compound.parts))
        is_one = len(compounds) == 1 and compounds[0].written == written
        is_whole_query = asked <= set(analyser.words(f"{written} {parts}"))
        wholes = forms.whole_terms(compounds[0]) if is_one else []
        return Code(wholes, analyser.terms(parts), is_number, is_whole_query)

    tokens = [token for token in _ASCII_TOKEN.findall(rest) if not token.replace(".", "").replace("-", "").isdigit()]
    for number in sorted(identifiers.numbers(rest), key=lambda number: -len(number.written)):
        if number.written in rest and not any(number.written in token for token in tokens):
            yield code(number.written, [number], True)
            rest = rest.replace(number.written, " ")
    for token in _ASCII_TOKEN.findall(rest):
        is_number = bool(_HAS_NUMBER.search(token)) and not _YEAR.fullmatch(token)
        if is_number or _IS_JOINED.search(token):
            yield code(token, list(identifiers.identifiers(token)), is_number)


@lru_cache(maxsize=16_384)
def _name_words(speaker: str) -> tuple[str, ...]:
    words = analyser.words(speaker)
    is_ordinary_word = words and (words[0] in lexicon.ROLES or words[0] in lexicon.STOP_WORDS)
    return () if is_ordinary_word else tuple(words)
