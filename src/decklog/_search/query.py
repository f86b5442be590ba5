"""Parses a query into its terms, and the speakers and dates that it mentions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from decklog._search import analyser, dates, lexicon
from decklog._storage import values

MAX_BYTES = 1024 * 1024

_MAX_SPEAKERS = 8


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


def check_query(query: object, what: str) -> str:
    """A blank query is valid, and finds nothing."""
    text = query.replace("\0", " ") if isinstance(query, str) else query
    return "" if isinstance(text, str) and not text.strip() else values.check_text(text, what, limit=MAX_BYTES)


def parse(text: str, speakers: Iterable[str], now: datetime) -> Query:
    words = analyser.words(text)
    terms = {term: word for word in dict.fromkeys(words) for term in analyser.terms_of_word(word)}
    first_use = {word: position for position, word in reversed(list(enumerate(words)))}
    named = [speaker for speaker in speakers if _name_words(speaker) and _name_words(speaker)[0] in first_use]
    named.sort(key=lambda who: (first_use[_name_words(who)[0]], -sum(w in first_use for w in _name_words(who)), who))
    named = named[:_MAX_SPEAKERS]
    name_words = {word for speaker in named for word in _name_words(speaker)}
    name_terms = frozenset(term for term, word in terms.items() if word in name_words)
    mentions = dates.find_dates(text, now)
    date_terms = {term for date in mentions for term in analyser.query_terms(date.text)}

    def drop_name(word: re.Match[str]) -> str:
        return "" if name_words.intersection(analyser.words(word[0])) else word[0]

    topic = frozenset(terms) - name_terms - date_terms
    without_names = re.sub(r"\w+(?:['’]s)?", drop_name, text) if named and topic else text
    asks_when = words[:1] == ["when"] or words[:2] == ["how", "long"]
    return Query(terms, topic, name_terms, without_names, named, mentions, asks_when)


@lru_cache(maxsize=16_384)
def _name_words(speaker: str) -> tuple[str, ...]:
    words = analyser.words(speaker)
    is_ordinary_word = words and (words[0] in lexicon.ROLES or words[0] in lexicon.STOP_WORDS)
    return () if is_ordinary_word else tuple(words)
