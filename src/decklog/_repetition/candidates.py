"""Picks, from any number of entries, the few that are worth comparing closely."""

from typing import NamedTuple

import numpy as np

from decklog._search import analyser, snapshot
from decklog._search.snapshot import Array, Segment, Snapshot

_BY_MEANING = 8  # For the whole text. Each of its sentences brings half as many.
_MOST = 32
_BY_WORDS = 4
_NEIGHBOURS = 48
_TERMS = 32  # The rarest of a text. They tell a near copy as well as all would.
_VECTORS_PER_STEP = 512  # This many, converted to floats, stay in the processor's cache.


class Near(NamedTuple):
    docs: list[int]
    neighbours: Array
    """The vectors that are closest to the whole text, with length 1."""


def by_meaning(entries: Snapshot, allowed: Array, queries: Array) -> Near:
    """The closest to each query by itself, so that a footer which every entry has cannot crowd out the rest."""
    segments = [segment for segment in entries.segments if len(segment.vectors)]
    all_count = allowed.all() and sum(len(segment.facts) for segment in entries.segments) == len(entries)
    counted = None if all_count else entries.doc[allowed]
    owners, vectors = [np.empty(0, dtype=np.int64)], [np.empty((0, queries.shape[1]), dtype=np.float32)]
    for segment in segments:
        docs, cosines = np.repeat(segment.facts["doc"], segment.facts["vectors"]), _cosines(segment, queries)
        rows = np.arange(len(docs)) if counted is None else np.flatnonzero(np.isin(docs, counted))
        best = [_best(column[rows], _BY_MEANING if n else _NEIGHBOURS) for n, column in enumerate(cosines.T)]
        rows = rows[np.unique(np.concatenate(best))]
        owners.append(docs[rows])
        vectors.append(segment.vectors[rows] * segment.scales[rows, None])
    docs, near = np.concatenate(owners), np.concatenate(vectors)
    cosines = queries @ near.T
    ranked = np.argsort(-cosines, kind="stable")
    closest = ranked[0, :_NEIGHBOURS]
    picked = np.concatenate([closest[:_BY_MEANING], ranked[1:, : _BY_MEANING // 2].T.ravel()])
    _, first_of_each = np.unique(docs[closest], return_index=True)
    return Near(list(dict.fromkeys(docs[picked].tolist()))[:_MOST], near[closest[first_of_each]])


def uses(entries: Snapshot, text: str) -> dict[str, int]:
    """How often the entries use each term of the text."""
    terms = list(dict.fromkeys(analyser.terms(text)))
    return dict(zip(terms, entries.count_uses(_codes(terms)).tolist(), strict=True))


def by_words(entries: Snapshot, allowed: Array, counts: dict[str, int]) -> list[int]:
    """Those that share the most of the text's rare terms, and have the fewest others."""
    rarest = sorted((term for term, count in counts.items() if count), key=counts.__getitem__)[:_TERMS]
    closeness = -1e-3 * np.abs(entries.length - len(counts), dtype=np.float32)
    for term, places in zip(rarest, entries.uses(_codes(rarest)), strict=True):
        closeness[places] += np.log1p(len(entries) / counts[term])
    places = np.flatnonzero(allowed)
    return list(entries.doc[places[_best(closeness[places], _BY_WORDS)]].tolist())


def _codes(terms: list[str]) -> Array:
    return snapshot.codes(b"".join(map(analyser.code, terms)))


def _cosines(segment: Segment, queries: Array) -> Array:
    steps = range(0, len(segment.vectors), _VECTORS_PER_STEP)
    dots = [segment.vectors[at : at + _VECTORS_PER_STEP].astype(np.float32) @ queries.T for at in steps]
    return np.asarray(np.concatenate(dots) * segment.scales[:, None])


def _best(scores: Array, count: int) -> Array:
    return np.arange(len(scores)) if len(scores) <= count else np.argpartition(-scores, count)[:count]
