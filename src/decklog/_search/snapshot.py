"""Holds indexes as arrays in memory.

A snapshot never changes, so threads share it, and a newer one reuses its segments.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from decklog._search.analyser import CODE_BYTES, term_code
from decklog._search.damage import CheckedEntry
from decklog._search.forms import TERMS_PER_WORD
from decklog._search.index import IndexHeader, Trait
from decklog._search.languages import Kind
from decklog._search.lineage import Watermark
from decklog._search.normalisation import nfkc
from decklog._search.turns import ASSISTANTS, USERS, Turns, read_turns
from decklog._storage import Transaction

Array: TypeAlias = NDArray[Any]

SEGMENT_ENTRIES = 8192
_ROW_BITS = np.uint64(16)  # A term's code takes the other 48 bits.
_ROW_MASK = np.uint64(0xFFFF)
_VECTORS_PER_STEP = 512  # NumPy multiplies only floats quickly. This many, converted, stay in the processor's cache.

_METADATA = np.dtype(
    [
        ("doc", "i8"),
        ("label", "i8"),
        ("at", "i8"),
        ("speaker", "i4"),
        ("length", "i4"),
        ("traits", "u1"),
        ("vectors", "i4"),
        ("damaged", "?"),
    ]
)
_TOMBSTONE_LENGTH = -1
_LATER_BYTES = 31  # This much is worked out for an entry when a search first needs it.
_MAX_QUERY_TERMS = 128  # A longer query keeps its rarest terms.


@dataclass(frozen=True)
class Segment:
    """A segment holds consecutive entries of an index, including those that were replaced later."""

    metadata: Array
    postings: Array
    """Each occurrence of a term is one sorted number: the term's code, then the entry's row."""
    sequence: Array
    """This has the short codes of each entry's terms, in the order of its text."""
    vectors: Array
    scales: Array

    @classmethod
    def from_entries(cls, rows: Sequence[CheckedEntry], dimensions: int, speakers: dict[str | None, int]) -> "Segment":
        """New speakers are numbered in `speakers`."""
        metadata = np.array(
            [
                (
                    *(doc, label, at, speakers.setdefault(speaker, len(speakers))),
                    _TOMBSTONE_LENGTH if terms is None else len(terms) // CODE_BYTES,
                    traits,
                    len(vectors) // dimensions if vectors else 0,
                    damaged,
                )
                for _, doc, label, speaker, at, traits, terms, vectors, damaged in rows
            ],
            dtype=_METADATA,
        )
        postings = _unpack_codes(b"".join([row.terms or b"" for row in rows]))
        sequence = short_codes(postings)
        postings |= np.repeat(np.arange(len(rows), dtype=np.uint64), metadata["length"].clip(min=0))
        postings.sort()
        stored = b"".join([row.vectors or b"" for row in rows])
        vectors = np.frombuffer(stored, dtype=np.int8).reshape(-1, dimensions or 1)
        squares = np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32)
        return cls(metadata, postings, sequence, vectors, (squares.clip(min=1) ** -0.5).astype(np.float32))

    def merge(self, later: "Segment") -> "Segment":
        postings = np.concatenate([self.postings, later.postings + np.uint64(len(self.metadata))])
        postings.sort(kind="stable")
        vectors = [segment.vectors for segment in (self, later) if len(segment.vectors)] or [later.vectors]
        metadata, scales = np.concatenate([self.metadata, later.metadata]), np.concatenate([self.scales, later.scales])
        sequence = np.concatenate([self.sequence, later.sequence])
        return Segment(metadata, postings, sequence, np.concatenate(vectors), scales)

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return self.metadata["length"].clip(min=0).cumsum(), self.metadata["vectors"].cumsum()

    def sequence_of(self, row: int) -> Array:
        ends = self._ends[0]
        return self.sequence[ends[row - 1] if row else 0 : ends[row]]

    def chunk_cosines(self, row: int, queries: Array) -> Array:
        """Return the best cosine of each of an entry's vectors. The entry must have some."""
        ends = self._ends[1]
        own = slice(ends[row - 1] if row else 0, ends[row])
        return np.asarray((self.vectors[own].astype(np.float32) @ queries.T).max(axis=1) * self.scales[own])

    def directions(self, rows: Array) -> Array:
        """Return the mean direction of each entry's vectors, as a unit vector. The entries must have some."""
        counts = self.metadata["vectors"][rows]
        firsts = self._ends[1][rows] - counts
        found = np.multiply(self.vectors[firsts], self.scales[firsts, None], dtype=np.float32)
        for number in np.flatnonzero(counts > 1):
            total = self.vectors[firsts[number] : firsts[number] + counts[number]].sum(axis=0)
            found[number] = total / max(float(np.linalg.norm(total)), 1)
        return np.asarray(found)

    def vector_cosines(self, queries: Array) -> Array:
        """Return a row for each vector, with a column for each query. The segment must have vectors."""
        steps = range(0, len(self.vectors), _VECTORS_PER_STEP)
        dots = [self.vectors[at : at + _VECTORS_PER_STEP].astype(np.float32) @ queries.T for at in steps]
        return np.asarray(np.concatenate(dots) * self.scales[:, None])

    def cosines(self, queries: Array) -> Array:
        """Return each entry's best cosine with any query, or NaN if it has no vector."""
        found = np.full(len(self.metadata), np.nan, dtype=np.float32)
        if len(self.vectors):
            each = self.vector_cosines(queries).max(axis=1)
            if len(each) == len(found) and self.metadata["vectors"].all():
                return np.asarray(each)
            counts = self.metadata["vectors"]
            found[counts > 0] = np.maximum.reduceat(each, (counts.cumsum() - counts)[counts > 0])
        return found


class Snapshot:
    """Each array has a position for each live document, in order of label and then of arrival."""

    def __init__(
        self,
        header: IndexHeader,
        last_seq: int,
        watermark: Watermark,
        segments: Sequence[Segment],
        speakers: dict[str | None, int],
    ) -> None:
        self.header = header
        self.last_seq = last_seq
        self.watermark = watermark
        self.segments = tuple(segments)
        self.speakers = speakers

        def column(name: str) -> Array:
            return np.concatenate([np.empty(0, _METADATA[name]), *(segment.metadata[name] for segment in segments)])

        docs, labels, lengths = column("doc"), column("label"), column("length")
        _, from_end = np.unique(docs[::-1], return_index=True)
        newest = len(docs) - 1 - from_end
        live = newest[lengths[newest] != _TOMBSTONE_LENGTH]
        self._rows = live[np.argsort(labels[live], kind="stable")]
        self._positions = np.full(len(docs), -1, dtype=np.int32)
        self._positions[self._rows] = np.arange(len(live))
        self._starts = np.cumsum([0, *(len(segment.metadata) for segment in segments)])

        self.doc, self.label, self.length = docs[self._rows], labels[self._rows], lengths[self._rows]
        self.at, self.speaker, self.traits = (column(name)[self._rows] for name in ("at", "speaker", "traits"))
        has_forms = self.traits & Trait.MAY_BE_OTHER.value > 0
        self.length = np.where(has_forms, -(-self.length // TERMS_PER_WORD), self.length)
        """This counts terms as English would have them."""
        self.group = np.cumsum(np.concatenate([[False], self.label[1:] != self.label[:-1]]))[: len(live)]
        """This numbers the labels from 0."""
        damaged = column("damaged")
        self.damaged_count = int(np.count_nonzero(damaged[newest]))
        self.chunks = column("vectors")[self._rows]
        self.unembedded = np.sort(self.doc[(self.chunks == 0) & ~damaged[self._rows]])
        is_old = self.traits & (Trait.MAY_BE_ENGLISH | Trait.MAY_BE_OTHER).value == 0
        self.old_entries = np.flatnonzero(is_old & ~damaged[self._rows])
        """The entries at these positions were written by the first release."""
        fields = (value for owner in (self, *segments) for value in vars(owner).values())
        self.bytes = sum(value.nbytes for value in fields if isinstance(value, np.ndarray))
        self.bytes += _LATER_BYTES * len(docs)

    def __len__(self) -> int:
        return len(self.doc)

    def spoken_by(self, speaker: str) -> Array:
        """Names that differ only in case, spacing or Unicode form are one speaker's."""
        spoke = np.zeros(len(self), dtype=bool)
        for number in self._spellings.get(_fold_name(speaker), ()):
            spoke |= self.speaker == number
        return spoke

    @cached_property
    def turns(self) -> Turns:
        """The snapshot must not be empty."""
        assistants, users = (
            [number for name in names for number in self._spellings.get(name, ())] for names in (ASSISTANTS, USERS)
        )
        asks = self.traits & Trait.QUESTION.value > 0
        return read_turns(self.group, self.speaker, self.length, asks, assistants, users)

    def entries(self, positions: Array) -> list[tuple[Segment, int]]:
        """Return the segment and row of each position."""
        rows = self._rows[positions]
        numbers = self._starts.searchsorted(rows, "right") - 1
        inside = rows - self._starts[numbers]
        return [(self.segments[number], row) for number, row in zip(numbers.tolist(), inside.tolist(), strict=True)]

    def directions(self, positions: Array) -> Array:
        """Return one unit vector for each of these documents, which must have vectors."""
        rows = self._rows[positions]
        numbers = self._starts.searchsorted(rows, "right") - 1
        found = np.empty((len(rows), len(self.header.model or b"")), dtype=np.float32)
        for number in set(numbers.tolist()):
            inside = numbers == number
            found[inside] = self.segments[number].directions(rows[inside] - self._starts[number])
        return found

    @cached_property
    def _spellings(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for name, number in self.speakers.items():
            if name is not None:
                numbers.setdefault(_fold_name(name), []).append(number)
        return numbers

    def is_continued_by(self, tx: Transaction, header: IndexHeader | None) -> bool:
        """Tell whether the stored index differs from this one only by added or replaced entries."""
        return (
            header is not None
            and header.generation == self.header.generation
            and header.changes >= self.header.changes
            and self.header.model in (None, header.model)
            and self.watermark.is_in_store(tx)
        )

    def count_occurrences(self, terms: Array) -> Array:
        """The counts include replaced entries, which makes this cheap for any number of terms."""
        total = np.zeros(len(terms), dtype=np.int64)
        for segment in self.segments:
            total += segment.postings.searchsorted(terms | _ROW_MASK, "right") - segment.postings.searchsorted(terms)
        return total

    def occurrences(self, terms: Array) -> list[Array]:
        """For each term code, return a document's position once for each occurrence in it."""
        found: list[list[Array]] = [[np.empty(0, dtype=np.int64)] for _ in terms]
        for start, segment in zip(self._starts, self.segments, strict=False):
            firsts = segment.postings.searchsorted(terms)
            ends = segment.postings.searchsorted(terms | _ROW_MASK, "right")
            for rows, first, end in zip(found, firsts, ends, strict=True):
                if end > first:
                    rows.append((segment.postings[first:end] & _ROW_MASK).astype(np.int64) + start)
        positions = [self._positions[np.concatenate(rows)] for rows in found]
        return [each[each >= 0] for each in positions]

    def cosines(self, queries: Array) -> Array:
        """The queries must be unit vectors."""
        each = [np.empty(0, dtype=np.float32), *(segment.cosines(queries) for segment in self.segments)]
        return np.asarray(np.concatenate(each)[self._rows])


class Collection:
    """A collection joins the snapshots of all visible scopes for one search, with a position for each document."""

    def __init__(self, snapshots: Sequence[Snapshot], conversational: bool) -> None:
        self.snapshots = snapshots
        self.conversational = conversational
        self.doc, self.label, self.at, self.length, self.traits, self.chunks = (
            _join([getattr(each, name) for each in snapshots])
            for name in ("doc", "label", "at", "length", "traits", "chunks")
        )
        self._starts = np.cumsum([0, *map(len, snapshots)])
        firsts = np.cumsum([0, *(each.group[-1] + 1 for each in snapshots)])
        self.group = _join(
            [each.group + first if first else each.group for each, first in zip(snapshots, firsts, strict=False)]
        )

    def __len__(self) -> int:
        return len(self.doc)

    def occurrences(self, terms: Sequence[str]) -> dict[str, Array]:
        codes = term_codes(terms)
        if len(terms) > _MAX_QUERY_TERMS:
            counts = np.sum([each.count_occurrences(codes) for each in self.snapshots], axis=0)
            rarest = np.argsort(np.where(counts > 0, counts, counts.max() + 1), kind="stable")[:_MAX_QUERY_TERMS]
            terms, codes = [terms[number] for number in rarest], codes[rarest]
        found = [
            [at + start for at in each.occurrences(codes)]
            for each, start in zip(self.snapshots, self._starts, strict=False)
        ]
        return {term: _join(positions) for term, *positions in zip(terms, *found, strict=True)}

    def spoken_by(self, speaker: str) -> Array:
        return _join([each.spoken_by(speaker) for each in self.snapshots])

    @cached_property
    def turns(self) -> Turns:
        return Turns(*map(_join, zip(*(each.turns for each in self.snapshots), strict=True)))

    @cached_property
    def has_assistant(self) -> bool:
        return bool(self.turns.with_assistant.any())

    @cached_property
    def has_people(self) -> bool:
        """Tell whether any conversation is between people."""
        return not self.turns.with_assistant.all()

    def entries(self, positions: Array) -> list[tuple[Segment, int]]:
        """Return the segment and row of each position. The positions must be sorted."""
        cuts = positions.searchsorted(self._starts)
        return [
            entry
            for each, start, first, end in zip(self.snapshots, self._starts, cuts, cuts[1:], strict=False)
            for entry in each.entries(positions[first:end] - start)
        ]

    def in_language(self, kind: Kind) -> Array:
        """Tell which documents are evidently of this kind."""
        may_be_english, may_be_other = self.has(Trait.MAY_BE_ENGLISH), self.has(Trait.MAY_BE_OTHER)
        return np.asarray((may_be_english == (kind is not Kind.OTHER)) & (may_be_other == (kind is not Kind.ENGLISH)))

    def across_languages(self, query: Kind) -> Array:
        """Tell which documents are English while the query is not, or the other way round."""
        return self.in_language(Kind.ENGLISH if query is Kind.OTHER else Kind.OTHER) & (query is not Kind.UNSURE)

    def has(self, trait: Trait) -> Array:
        return self.traits & trait.value > 0


def term_codes(terms: Sequence[str]) -> Array:
    """Return the number at which each term's postings begin."""
    return _unpack_codes(b"".join(map(term_code, terms)))


def short_codes(codes: Array) -> Array:
    """Cut term codes to 16 bits. Among the few terms of a query and of one passage, two hardly ever agree."""
    return (codes >> _ROW_BITS).astype(np.uint16)


def _fold_name(name: str) -> str:
    return " ".join(nfkc(name).casefold().replace("i\u0307", "i").split())  # Folding İ leaves a dot behind.


def _join(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _unpack_codes(terms: bytes) -> Array:
    padded = np.zeros((len(terms) // CODE_BYTES, 8), dtype=np.uint8)
    padded[:, :CODE_BYTES] = np.frombuffer(terms, dtype=np.uint8).reshape(-1, CODE_BYTES)
    return np.asarray(padded.view("<u8").ravel() << _ROW_BITS)
