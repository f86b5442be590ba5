"""Measures how much of a query a message has in one place, as it does when the query quotes it.

BM25 cannot tell: a long message has most words somewhere.
"""

from collections.abc import Mapping

import numpy as np

from decklog._search.snapshot import Array, Collection, short_codes, term_codes

_MIN_SHARE = 0.5  # A smaller share of the query counts for nothing.
_STEEPNESS = 3  # The score is this power of the rest, so that only nearly all of the query counts for much.
_LONG_TERMS = 60  # BM25 is fair to messages that are no longer than this.
_ONE_PLACE_TERMS = 12  # A message that is no longer than this is all one place.
_SLACK_TERMS = 8  # A place is this many terms longer than the query.
_MAX_MEASURED = 64  # Of the messages that have enough of the query anywhere, this many are looked into.


def together(
    collection: Collection, postings: Mapping[str, Array], weights: Mapping[str, float], rank: Array, is_english: bool
) -> Array:
    """Score each message by the greatest share of the terms' weight that it has in one place. `rank` breaks ties.

    All scores are 0 unless a long message has enough of the terms somewhere.
    """
    share = np.zeros(len(collection))
    if not weights or collection.length.max() <= _LONG_TERMS:
        return share
    amounts = np.array(list(weights.values())) / sum(weights.values())
    for term, amount in zip(weights, amounts, strict=True):
        share[postings[term]] += amount
    enough = np.flatnonzero(share > _MIN_SHARE)
    scores = np.zeros(len(collection))
    if not (collection.length[enough] > _LONG_TERMS).any():
        return scores
    if len(weights) > 1 and len(wider := enough[collection.length[enough] > _ONE_PLACE_TERMS]):
        # In other languages a message also has terms for its function words, which a query drops.
        width = len(weights) * (1 if is_english else 2) + _SLACK_TERMS
        measured = np.sort(wider[np.lexsort((-rank[wider], -share[wider].round(6)))[:_MAX_MEASURED]])
        sequences = [segment.sequence_of(row) for segment, row in collection.entries(measured)]
        share[wider] = 0
        share[measured] = _best_places(sequences, list(weights), amounts, width)
    scores[enough] = ((share[enough] - _MIN_SHARE).clip(min=0) / (1 - _MIN_SHARE)) ** _STEEPNESS
    return scores


def _best_places(sequences: list[Array], terms: list[str], amounts: Array, width: int) -> Array:
    """Slide a window over each sequence, and return the most that its distinct terms add up to."""
    numbers = np.zeros(2**16, dtype=np.uint8)
    numbers[short_codes(term_codes(terms))] = np.arange(1, len(terms) + 1)
    joined = numbers.take(np.concatenate(sequences))
    places = np.flatnonzero(joined)
    term = joined[places] - 1
    owner = np.cumsum([len(each) for each in sequences]).searchsorted(places, "right")
    places += owner * width  # Now no window reaches from one sequence into the next.
    # An occurrence counts for each window that begins near enough, and after the same term's previous occurrence.
    first = places.searchsorted(places - width, "right")
    by_term = np.argsort(term, kind="stable")
    again = term[by_term[1:]] == term[by_term[:-1]]
    later, earlier = by_term[1:][again], by_term[:-1][again]
    first[later] = np.maximum(first[later], earlier + 1)
    amount = amounts[term]
    windows = np.bincount(first, amount, len(places)).cumsum() - (amount.cumsum() - amount)
    best = np.zeros(len(sequences))
    np.maximum.at(best, owner, windows)
    return best
