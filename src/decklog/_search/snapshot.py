"""An index as arrays in memory. A snapshot never changes, so threads share it; a newer one reuses its segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from decklog._search.analyser import CODE_BYTES
from decklog._search.damage import CheckedEntry
from decklog._search.index import IndexHeader
from decklog._search.lineage import Witnesses
from decklog._storage.database import Transaction

Array: TypeAlias = NDArray[Any]

SEGMENT_ENTRIES = 8192
_ROW_BITS = np.uint64(16)  # What a term's code leaves of 64.
_ROW_MASK = np.uint64(0xFFFF)
_VECTORS_PER_STEP = 512  # NumPy multiplies only floats quickly. This many, converted, stay in the processor's cache.

_FACTS = np.dtype(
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
_WITHDRAWN = -1  # In `length`.


@dataclass(frozen=True)
class Segment:
    facts: Array
    postings: Array
    """Sorted. One number for each use of a term: its code, and then the entry's row in this segment."""
    vectors: Array
    scales: Array

    @classmethod
    def of(cls, rows: Sequence[CheckedEntry], dimensions: int, speakers: dict[str | None, int]) -> "Segment":
        """New speakers are numbered in `speakers`."""
        facts = np.array(
            [
                (
                    *(doc, label, at, speakers.setdefault(speaker, len(speakers))),
                    _WITHDRAWN if terms is None else len(terms) // CODE_BYTES,
                    traits,
                    len(vectors) // dimensions if vectors else 0,
                    damaged,
                )
                for _, doc, label, speaker, at, traits, terms, vectors, damaged in rows
            ],
            dtype=_FACTS,
        )
        postings = codes(b"".join([row.terms or b"" for row in rows]))
        postings |= np.repeat(np.arange(len(rows), dtype=np.uint64), facts["length"].clip(min=0))
        postings.sort()
        stored = b"".join([row.vectors or b"" for row in rows])
        vectors = np.frombuffer(stored, dtype=np.int8).reshape(-1, dimensions or 1)
        squares = np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32)
        return cls(facts, postings, vectors, (squares.clip(min=1) ** -0.5).astype(np.float32))

    def followed_by(self, later: "Segment") -> "Segment":
        postings = np.concatenate([self.postings, later.postings + np.uint64(len(self.facts))])
        postings.sort(kind="stable")
        vectors = [segment.vectors for segment in (self, later) if len(segment.vectors)] or [later.vectors]
        facts, scales = np.concatenate([self.facts, later.facts]), np.concatenate([self.scales, later.scales])
        return Segment(facts, postings, np.concatenate(vectors), scales)

    def cosines(self, queries: Array) -> Array:
        """For each entry, its closest vector's cosine with the closest of the queries. NaN if it has no vector."""
        found = np.full(len(self.facts), np.nan, dtype=np.float32)
        if len(self.vectors):
            steps = range(0, len(self.vectors), _VECTORS_PER_STEP)
            dots = [self.vectors[at : at + _VECTORS_PER_STEP].astype(np.float32) @ queries.T for at in steps]
            each = np.concatenate(dots).max(axis=1) * self.scales
            if len(each) == len(found) and self.facts["vectors"].all():
                return np.asarray(each)
            counts = self.facts["vectors"]
            found[counts > 0] = np.maximum.reduceat(each, (counts.cumsum() - counts)[counts > 0])
        return found


class Snapshot:
    """Each array has a place for each live document, in order of label and then of arrival."""

    def __init__(
        self,
        head: IndexHeader,
        last: int,
        witnesses: Witnesses,
        segments: Sequence[Segment],
        speakers: dict[str | None, int],
    ) -> None:
        self.head = head
        self.last = last
        """The `seq` of the newest entry."""
        self.witnesses = witnesses
        self.segments = tuple(segments)
        self.speakers = speakers

        def column(name: str) -> Array:
            return np.concatenate([np.empty(0, _FACTS[name]), *(segment.facts[name] for segment in segments)])

        docs, labels, lengths = column("doc"), column("label"), column("length")
        _, from_end = np.unique(docs[::-1], return_index=True)
        newest = len(docs) - 1 - from_end
        live = newest[lengths[newest] != _WITHDRAWN]
        self._rows = live[np.argsort(labels[live], kind="stable")]
        self._places = np.full(len(docs), -1, dtype=np.int32)
        self._places[self._rows] = np.arange(len(live))
        self._starts = np.cumsum([0, *(len(segment.facts) for segment in segments)])

        self.doc, self.label, self.length = docs[self._rows], labels[self._rows], lengths[self._rows]
        self.at, self.speaker, self.traits = (column(name)[self._rows] for name in ("at", "speaker", "traits"))
        self.group = np.cumsum(np.concatenate([[False], self.label[1:] != self.label[:-1]]))[: len(live)]
        """Numbers the labels from 0."""
        damaged = column("damaged")
        self.damaged = int(np.count_nonzero(damaged[newest]))
        """How many documents have a damaged entry."""
        self.unembedded = np.sort(self.doc[((column("vectors") == 0) & ~damaged)[self._rows]])
        owners = [self, *segments]
        self.bytes = sum(part.nbytes for own in owners for part in vars(own).values() if isinstance(part, np.ndarray))

    def __len__(self) -> int:
        return len(self.doc)

    def is_continued_by(self, tx: Transaction, head: IndexHeader | None) -> bool:
        """Whether the stored index is this one, with at most some entries added or replaced since."""
        return (
            head is not None
            and head.generation == self.head.generation
            and head.changes >= self.head.changes
            and self.head.model in (None, head.model)
            and self.witnesses.are_in(tx)
        )

    def count_uses(self, terms: Array) -> Array:
        """How often each term occurs, counting replaced entries too. It is cheap for any number of terms."""
        total = np.zeros(len(terms), dtype=np.int64)
        for segment in self.segments:
            total += segment.postings.searchsorted(terms | _ROW_MASK, "right") - segment.postings.searchsorted(terms)
        return total

    def uses(self, terms: Array) -> list[Array]:
        """For each of these `codes`, the place of a document for each time that it uses the term."""
        found: list[list[Array]] = [[np.empty(0, dtype=np.int64)] for _ in terms]
        for start, segment in zip(self._starts, self.segments, strict=False):
            firsts, ends = (
                segment.postings.searchsorted(terms),
                segment.postings.searchsorted(terms | _ROW_MASK, "right"),
            )
            for rows, first, end in zip(found, firsts, ends, strict=True):
                if end > first:
                    rows.append((segment.postings[first:end] & _ROW_MASK).astype(np.int64) + start)
        places = [self._places[np.concatenate(rows)] for rows in found]
        return [each[each >= 0] for each in places]

    def cosines(self, queries: Array) -> Array:
        """Each document's best cosine with any of these rows of length 1."""
        each = [np.empty(0, dtype=np.float32), *(segment.cosines(queries) for segment in self.segments)]
        return np.asarray(np.concatenate(each)[self._rows])


def codes(terms: bytes) -> Array:
    """Terms as the index stores them, as the numbers that their postings begin at."""
    padded = np.zeros((len(terms) // CODE_BYTES, 8), dtype=np.uint8)
    padded[:, :CODE_BYTES] = np.frombuffer(terms, dtype=np.uint8).reshape(-1, CODE_BYTES)
    return np.asarray(padded.view("<u8").ravel() << _ROW_BITS)
