"""Picks, from any number of entries, the few that are worth comparing closely."""

import numpy as np

from decklog._search import analyser, snapshot
from decklog._search.snapshot import Array, Segment, Snapshot

_BY_MEANING = 8  # For the whole text. Each of its sentences brings half as many.
_BY_WORDS = 3
_TERMS = 32  # The rarest of a text. They tell a near copy as well as all would.
_VECTORS_PER_STEP = 512  # This many, converted to floats, stay in the processor's cache.


def by_meaning(entries: Snapshot, allowed: Array, queries: Array) -> list[int]:
    """The closest to each query by itself, so that a footer which every entry has cannot crowd out the rest."""
    live = np.sort(entries.doc[allowed]) if not allowed.all() else None
    docs, cosines = [], []
    for segment in entries.segments:
        if len(segment.vectors):
            owners = np.repeat(segment.facts["doc"], segment.facts["vectors"])
            docs.append(owners)
            cosines.append(_cosines(segment, queries))
    if not docs:
        return []
    owners, closeness = np.concatenate(docs), np.concatenate(cosines)
    if live is not None or sum(len(segment.facts) for segment in entries.segments) > len(entries):
        counted = np.isin(owners, entries.doc[allowed])
        owners, closeness = owners[counted], closeness[counted]
    picked = [_best(column, _BY_MEANING // (2 if number else 1)) for number, column in enumerate(closeness.T)]
    return list(dict.fromkeys(owners[np.concatenate(picked)].tolist()))


def by_words(entries: Snapshot, allowed: Array, text: str) -> list[int]:
    """Those that share the most of the text's rare words, and have the fewest others."""
    said = analyser.terms(text)
    terms = snapshot.codes(b"".join(map(analyser.code, dict.fromkeys(said))))
    counts = entries.count_uses(terms)
    shared = np.zeros(len(entries), dtype=np.float32)
    rarest = np.argsort(np.where(counts, counts, len(entries) + 1), kind="stable")[:_TERMS]
    for places, count in zip(entries.uses(terms[rarest]), counts[rarest], strict=True):
        shared[places] += np.log1p(len(entries) / max(count, 1))
    closeness = shared - 1e-3 * np.abs(entries.length - len(said), dtype=np.float32)
    places = np.flatnonzero(allowed)
    return list(entries.doc[places[_best(closeness[places], _BY_WORDS)]].tolist())


def _cosines(segment: Segment, queries: Array) -> Array:
    steps = range(0, len(segment.vectors), _VECTORS_PER_STEP)
    dots = [segment.vectors[at : at + _VECTORS_PER_STEP].astype(np.float32) @ queries.T for at in steps]
    return np.asarray(np.concatenate(dots) * segment.scales[:, None])


def _best(scores: Array, count: int) -> Array:
    return np.arange(len(scores)) if len(scores) <= count else np.argpartition(-scores, count)[:count]
