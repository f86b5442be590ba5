"""Validates index entries as they are read. Damaged parts are dropped, and the entry is marked."""

import zlib
from typing import NamedTuple

from decklog._search.analyser import CODE_BYTES
from decklog._storage import Row

_CRC_BITS = 31  # Two of them fit a signed 64-bit column.
_CRC_MASK = (1 << _CRC_BITS) - 1
BLOB_PARAMETERS = (b"", b"\0")


class CheckedEntry(NamedTuple):
    seq: int
    doc: int
    label: int
    speaker: str | None
    at: int
    traits: int
    terms: bytes | None
    vectors: bytes | None
    damaged: bool


def blob(column: str) -> str:
    """Return SQL, taking `BLOB_PARAMETERS`, that reads anything but bytes as one byte, which no check accepts.

    SQLite lets a column hold any type, and its driver fails on text that is not UTF-8. It sorts bytes last.
    """
    return f"CASE WHEN {column} >= ? THEN {column} WHEN {column} IS NOT NULL THEN ? END"


COLUMNS = f"seq, doc, label, speaker, at, traits, {blob('terms')}, {blob('vectors')}, checksum"
PARAMETERS = BLOB_PARAMETERS * 2


def checksum(terms: bytes | None, vectors: bytes | None) -> int | None:
    return None if terms is None else _crc(terms) << _CRC_BITS | _crc(vectors or b"")


def check_entry(row: Row, model: bytes | None) -> CheckedEntry:
    """Validate a row of `COLUMNS`. Without a checksum, only its shape can be checked."""
    seq, doc, label, speaker, at, traits, terms, vectors, stored = row
    if not (type(doc) is type(label) is type(at) is type(traits) is int and 0 <= traits <= 0xFF):
        return CheckedEntry(seq, doc if type(doc) is int else 0, 0, None, 0, 0, None, None, True)
    if terms is None:
        return CheckedEntry(seq, doc, label, speaker, at, traits, None, None, (vectors, stored) != (None, None))
    bad_terms = len(terms) % CODE_BYTES != 0
    bad_vectors = vectors is not None and (not vectors or model is None or len(vectors) % (len(model) or 1) != 0)
    if type(stored) is int:
        bad_terms |= stored >> _CRC_BITS != _crc(terms)
        bad_vectors |= stored & _CRC_MASK != _crc(vectors or b"")
    if bad_terms:  # The complete terms may still find the document.
        terms = terms[: len(terms) - len(terms) % CODE_BYTES]
    usable = vectors if model and not bad_vectors else None
    return CheckedEntry(seq, doc, label, speaker, at, traits, terms, usable, bad_terms or bad_vectors)


def _crc(data: bytes) -> int:
    return zlib.crc32(data) & _CRC_MASK
