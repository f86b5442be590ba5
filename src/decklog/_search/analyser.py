"""Turns text in any script into the terms that are indexed and searched for."""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from decklog._search import lexicon, normalisation

_REVISION = 1  # Raise it with any change to these terms, so that indexes are built again. `forms.py` adds others.
CODE_BYTES = 6
_MAX_TERM_LENGTH = 64  # This fits a SHA-256 in hex. Longer words are truncated.

# Thai, Lao, Myanmar, Khmer, kana and Han put no space between words, and Hangul none before a particle.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U0003ffff"
)
_TOKEN = f"([{UNSPACED}]+)|([^ {UNSPACED}]+)"
_CONTRACTION = r"(?<=\w)['’](?:s|t|d|m|re|ve|ll)\b"

# Writers often omit these: accents, Hebrew and Arabic vowels, and marks that only affect rendering.
_OPTIONAL_MARKS = "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f\u200c\u200d\ufe00-\ufe0f]"
# Unicode does not decompose these letters, except the last, which the Russian stemmer needs whole.
_FOLDED_LETTERS = {"æ": "ae", "œ": "oe", "ø": "o", "đ": "d", "ł": "l", "ı": "i", "й": "й"}

_ASCII_FOLDING = {point: point if chr(point).isalnum() else " " for point in range(128)}

_stemmers = threading.local()  # A stemmer keeps state while it works, so threads cannot share one.


def version() -> str:
    """An index must be rebuilt if it was built under another version."""
    import Stemmer  # type: ignore[import-not-found]

    return f"{_REVISION}/{Stemmer.version()}"


def words(text: str) -> list[str]:
    """Split the text into runs of letters and digits, without case or accents."""
    plain = re.sub(_CONTRACTION, "", normalisation.nfkc(text).casefold())
    return (plain.translate(_ASCII_FOLDING) if plain.isascii() else "".join(map(_fold, plain))).split()


def terms(text: str) -> list[str]:
    """Return a document's terms. Unspaced scripts give both single characters and bigrams."""
    return [term for word in words(text) for term in document_terms_of_word(word)]


def document_terms_of_word(word: str) -> list[str]:
    """This is a faster `terms` for a single result of `words`."""
    return terms_of_word(word) if word.isascii() else list(_analyse(word, single_characters=True))


def query_terms(text: str) -> list[str]:
    """Return a query's distinct terms. A single character counts only where it stands alone."""
    return list(dict.fromkeys(_analyse(" ".join(words(text)), single_characters=False)))


def terms_of_word(word: str) -> list[str]:
    """This is a faster `query_terms` for a single result of `words`."""
    if word.isascii():
        return [] if word in lexicon.STOP_WORDS else [_stem(word[:_MAX_TERM_LENGTH])]
    return query_terms(word)


def split_scripts(word: str) -> list[tuple[str, str]]:
    """Split a result of `words` into pairs, each with either a run of an unspaced script or a part in another."""
    return re.findall(_TOKEN, word)


@lru_cache(maxsize=65_536)
def term_code(term: str) -> bytes:
    """The index stores terms as 48-bit hashes, so no vocabulary has to be kept or erased."""
    return hashlib.blake2b(term.encode(), digest_size=CODE_BYTES).digest()


@cache
def everyday_terms() -> frozenset[str]:
    return frozenset(terms(lexicon.EVERYDAY))


def _analyse(folded: str, *, single_characters: bool) -> Iterator[str]:
    for unspaced, word in split_scripts(folded):
        if unspaced:
            yield from (unspaced[start : start + 2] for start in range(len(unspaced) - 1))
            if single_characters or len(unspaced) == 1:
                yield from unspaced
        elif word not in lexicon.STOP_WORDS:
            yield _stem(word[:_MAX_TERM_LENGTH])


@lru_cache(maxsize=16_384)
def _fold(character: str) -> str:
    if character in _FOLDED_LETTERS:
        return _FOLDED_LETTERS[character]
    # The pattern \w would cut the words of Indic scripts at each vowel sign.
    if unicodedata.category(character)[0] not in "LMN" and not re.match(_OPTIONAL_MARKS, character):
        return " "
    return unicodedata.normalize("NFC", re.sub(_OPTIONAL_MARKS, "", unicodedata.normalize("NFD", character)))


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str:
    if not word.isalpha():
        return word
    if word.isascii():
        return str(_stemmer("english").stemWord(lexicon.BASE_FORMS.get(word, word)))
    return str(_stemmer("russian").stemWord(word)) if "а" <= word[0] <= "я" else word


def _stemmer(language: str) -> Any:
    if not hasattr(_stemmers, language):
        import Stemmer

        setattr(_stemmers, language, Stemmer.Stemmer(language))
    return getattr(_stemmers, language)
