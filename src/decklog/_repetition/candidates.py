"""Retrieves the few entries that are worth comparing closely with a new text."""

import numpy as np

from decklog._search import analyser
from decklog._search.snapshot import Array, Segment, Snapshot, term_codes

_BY_MEANING = 8  # The whole text brings this many candidates, and each sentence half as many.
_MAX_CANDIDATES = 32
_BY_WORDS = 4
_NEIGHBOURS = 48
_MAX_TERMS = 32  # A text's rarest terms find a near-duplicate as well as all would.


def scan(snapshot: Snapshot, queries: Array) -> list[tuple[Segment, Array]]:
    """Compute every cosine. This is most of the cost of a check, so `by_meaning` can use it more than once."""
    return [(segment, segment.vector_cosines(queries)) for segment in snapshot.segments if len(segment.vectors)]


def by_meaning(
    snapshot: Snapshot, allowed: Array, queries: Array, scanned: list[tuple[Segment, Array]]
) -> tuple[list[int], Array]:
    """Return candidates, and the unit vectors nearest the whole text.

    Each query picks its own, so that a footer which every entry has cannot crowd out the rest.
    """
    all_allowed = allowed.all() and sum(len(segment.metadata) for segment in snapshot.segments) == len(snapshot)
    allowed_docs = None if all_allowed else snapshot.doc[allowed]
    owners, vectors = [np.empty(0, dtype=np.int64)], [np.empty((0, queries.shape[1]), dtype=np.float32)]
    for segment, cosines in scanned:
        docs = np.repeat(segment.metadata["doc"], segment.metadata["vectors"])
        rows = np.arange(len(docs)) if allowed_docs is None else np.flatnonzero(np.isin(docs, allowed_docs))
        best = [_top_indices(column[rows], _BY_MEANING if n else _NEIGHBOURS) for n, column in enumerate(cosines.T)]
        rows = rows[np.unique(np.concatenate(best))]
        owners.append(docs[rows])
        vectors.append(segment.vectors[rows] * segment.scales[rows, None])
    docs, near = np.concatenate(owners), np.concatenate(vectors)
    cosines = queries @ near.T
    ranked = np.argsort(-cosines, kind="stable")
    closest = ranked[0, :_NEIGHBOURS]
    _, first_of_each = np.unique(docs[closest], return_index=True)
    # An entry has a vector for each sentence, and must not take several of the places.
    picked = np.concatenate([closest[np.sort(first_of_each)][:_BY_MEANING], ranked[1:, : _BY_MEANING // 2].T.ravel()])
    return list(dict.fromkeys(docs[picked].tolist()))[:_MAX_CANDIDATES], near[closest[first_of_each]]


def term_counts(snapshot: Snapshot, text: str) -> dict[str, int]:
    terms = list(dict.fromkeys(analyser.terms(text)))
    return dict(zip(terms, snapshot.count_occurrences(term_codes(terms)).tolist(), strict=True))


def by_words(snapshot: Snapshot, allowed: Array, counts: dict[str, int]) -> list[int]:
    """Prefer entries that share the most of the text's rare terms, and have the fewest others."""
    rarest = sorted((term for term, count in counts.items() if count), key=counts.__getitem__)[:_MAX_TERMS]
    closeness = -1e-3 * np.abs(snapshot.length - len(counts), dtype=np.float32)
    for term, positions in zip(rarest, snapshot.occurrences(term_codes(rarest)), strict=True):
        closeness[positions] += np.log1p(len(snapshot) / counts[term])
    positions = np.flatnonzero(allowed)
    return list(snapshot.doc[positions[_top_indices(closeness[positions], _BY_WORDS)]].tolist())


def _top_indices(scores: Array, count: int) -> Array:
    return np.arange(len(scores)) if len(scores) <= count else np.argpartition(-scores, count)[:count]
