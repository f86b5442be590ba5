"""Finds the other ways to write an identifier or a number: its parts, and its parts joined."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from decklog._search import analyser

_TOKEN = rf"[^\W{analyser.UNSPACED}]+"
_PIECE = re.compile("U+(?!l)|U?l+|d+")  # This reads a token's shape: upper case, lower case and digits.
_MAX_LENGTH = 128
_MIN_MEAN_PIECE = 2.5  # A hash or a key falls into shorter pieces, which mean nothing.

_DIGIT_GROUPS = re.compile(
    r"(?:\+ ?)?[0-9]++(?>(?:(?:[,.'’\u066c/]| / |\)? ?[-\u2010-\u2013] ?|\)? ?\(|\) ?| )[0-9]++)*)"
)
# The first alternative groups by thousands, and the second by lakhs.
_AMOUNT = re.compile(
    r"(?<![0-9])(?<![0-9][,.])[1-9][0-9]{0,2}(?:([,.'’\u066c ])[0-9]{3}(?:\1[0-9]{3}){0,5}|(?:,[0-9]{2}){1,5},[0-9]{3})"
    r"(?![0-9])"
)
_IBAN = re.compile(r"[A-Z][A-Z][0-9]{2}(?: [A-Z0-9]{4}){2,7}(?: [0-9][A-Z0-9]{0,2})?\b")
_MYRIADS = re.compile(r"(?<![0-9.,])(?:([0-9]{1,4})[億亿억])?([0-9]{1,4})[万萬만]([0-9]{1,4})?(?![0-9,千百])")
_MIN_JOINED, _MAX_JOINED = 6, 34  # These are the digits of a short phone number, and of the longest account number.
_MAX_GROUPS = 9
_MIN_NATIONAL = 7
_MIN_UNPADDED = 3


class Compound(NamedTuple):
    written: str
    parts: list[str]
    wholes: list[str]
    """These are the parts joined. A phone number has several, with and without the country's code."""


def with_ascii_digits(text: str) -> str:
    return text if text.isascii() else re.sub(r"[^\D0-9]", lambda digit: str(unicodedata.decimal(digit[0])), text)


def identifiers(text: str) -> Iterator[Compound]:
    """Find camelCase, snake_case, and letters that touch digits. Any other punctuation already separates words."""
    for token in re.findall(r"\w+" if text.isascii() else _TOKEN, text):
        is_plain = token.isalpha() and (token[1:].islower() or token.isupper() or token.lower() == token)
        if not is_plain and len(token) <= _MAX_LENGTH and (found := _identifier(token)):
            yield found


def numbers(text: str, *, with_ends: bool = False) -> Iterator[Compound]:
    """Find amounts with separators, and long numbers that are written in groups or with leading zeros.

    `with_ends` also joins the first groups and the last, since another number may stand next to the one that matters.
    """
    for iban in _IBAN.findall(text):
        yield Compound(iban, iban.split(), [iban.replace(" ", "").lower()])
    for found in () if text.isascii() else _MYRIADS.finditer(text):  # East Asia groups by ten thousands: 14万8000.
        digits = "".join((group or "").zfill(4) for group in found.groups()).lstrip("0")
        yield Compound(found[0], [group for group in found.groups() if group], [digits or "0"])
    for run in _DIGIT_GROUPS.findall(text):
        if len(run) <= _MIN_UNPADDED:
            continue
        # Spaces group an amount only if no further group follows, as one does in a phone number.
        amounts = [each[0] for each in _AMOUNT.finditer(run) if each[1] != " " or not run.startswith(" ", each.end())]
        for amount in amounts:
            groups = re.findall("[0-9]+", amount)
            yield Compound(amount, groups, ["".join(groups)])
        groups = re.findall("[0-9]+", run)
        wholes = [group.lstrip("0") for group in groups if group[0] == "0" and len(group.lstrip("0")) >= _MIN_UNPADDED]
        has_fraction = "," in run or (len(groups) == 2 and "." in run)
        if len(groups) <= _MAX_GROUPS and not has_fraction:
            wholes = _joined(groups, run[0] == "+", with_ends) or wholes
        if wholes := [whole for whole in dict.fromkeys(wholes) if whole not in groups and run not in amounts]:
            yield Compound(run, groups, wholes)


def _joined(groups: list[str], has_plus: bool, with_ends: bool) -> list[str]:
    digits = "".join(groups)
    if not _MIN_JOINED <= len(digits) <= _MAX_JOINED:
        return []
    found = [digits, digits.lstrip("0")]
    if has_plus or digits.startswith("00"):  # A country's code has one to three digits, and "(0)" may follow it.
        national = (found[1][code:].lstrip("0") for code in (1, 2, 3))
        found += [number for number in national if len(number) >= _MIN_NATIONAL]
    if with_ends:
        ends = ("".join(end) for cut in range(1, len(groups)) for end in (groups[:cut], groups[cut:]))
        found += [end for end in ends if len(end) >= _MIN_NATIONAL]
    return [number for number in found if len(number) >= _MIN_UNPADDED]


@lru_cache(maxsize=16_384)
def _identifier(token: str) -> Compound | None:
    shape = "".join("d" if c.isdigit() else "U" if c.isupper() else "_" if c == "_" else "l" for c in token)
    # In "URLs" and "IDs", the last letter is a plural.
    pieces = [token[slice(*piece.span())] for piece in _PIECE.finditer(re.sub("UUl$", "UUU", shape))]
    if len(pieces) < 2 or (len(token) < _MIN_MEAN_PIECE * len(pieces) and "_" not in token):
        return None
    if len(pieces) == 2 and len(pieces[0]) == 1 and pieces[1].isalpha():  # An iPhone is not any phone.
        return None
    return Compound(token, [piece for piece in pieces if len(piece) > 1], ["".join(pieces)])
