"""What a query asks for: its terms, and the speaker and dates that it names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from decklog._search import analyser, dates, stop_words
from decklog._storage import values

MAX_BYTES = 1024 * 1024

_SPEAKERS_NAMED = 8


@dataclass(frozen=True)
class Query:
    terms: dict[str, str]
    """Each term, with the word that gave it."""
    topic: frozenset[str]
    """The terms that say what it is about, rather than who or when."""
    names: frozenset[str]
    """The terms that name speakers."""
    gist: str
    """The text to embed."""
    speakers: list[str]
    """Those that it names, in that order."""
    dates: list[dates.Named]
    asks_when: bool


def checked_query(query: object, what: str) -> str:
    """Any text. A blank one is no error: it finds nothing."""
    text = query.replace("\0", " ") if isinstance(query, str) else query
    return "" if isinstance(text, str) and not text.strip() else values.text(text, what, limit=MAX_BYTES)


def parse(text: str, speakers: Iterable[str], now: int) -> Query:
    words = analyser.words(text)
    terms = {term: word for word in dict.fromkeys(words) for term in analyser.terms_of_word(word)}
    first_use = {word: place for place, word in reversed(list(enumerate(words)))}
    named = [speaker for speaker in speakers if _name(speaker) and _name(speaker)[0] in first_use]
    named = sorted(named, key=lambda who: (first_use[_name(who)[0]], -sum(w in first_use for w in _name(who)), who))
    named = named[:_SPEAKERS_NAMED]
    name_words = {word for speaker in named for word in _name(speaker)}
    names = frozenset(term for term, word in terms.items() if word in name_words)
    when = dates.named_in(text, now)
    date_terms = {term for date in when for term in analyser.query_terms(date.wording)}

    def unless_a_name(word: re.Match[str]) -> str:
        return "" if name_words.intersection(analyser.words(word[0])) else word[0]

    topic = frozenset(terms) - names - date_terms
    gist = re.sub(r"\w+(?:['’]s)?", unless_a_name, text) if named and topic else text
    return Query(terms, topic, names, gist, named, when, words[:1] == ["when"] or words[:2] == ["how", "long"])


@lru_cache(maxsize=16_384)
def _name(speaker: str) -> tuple[str, ...]:
    words = analyser.words(speaker)
    ordinary = words and (words[0] in stop_words.ROLES or words[0] in stop_words.STOP_WORDS)
    return () if ordinary else tuple(words)
