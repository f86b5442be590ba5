"""What the texts near a new one have in common, which is their topic and no sign of a repeat."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from decklog._repetition import wording
from decklog._repetition.wording import Wording
from decklog._search.snapshot import Array

_FEWEST = 4  # Fewer texts show no topic.
_DOUBT = 8  # As if this many more texts had nothing in common, so that a short history counts for little.
_SAME_POINT = 0.8  # A neighbour this close makes the point itself, and saying it often must not hide it.
_STRENGTH = 0.75  # On public arguments, this halves the other points that look similar, and loses few rewordings.


@dataclass(frozen=True)
class Topic:
    floor: float = 0.0
    """The cosine of unrelated texts, for this embedder."""
    centre: Array | None = None
    """The direction that the neighbours share, no longer than their mean."""
    common: Mapping[str, float] = field(default_factory=dict)
    """For some terms, the share of the earlier texts that use them."""
    boilerplate: frozenset[tuple[str, ...]] = frozenset()
    """The words of sentences that nearly all of them have."""

    def plain_cosine(self, a: Array, b: Array) -> float:
        return (float(a @ b) - self.floor) / (1 - self.floor)

    def cosine(self, a: Array, b: Array) -> float:
        if self.centre is not None:
            a, b = a - self.centre, b - self.centre
        return float(a @ b) / max(math.sqrt((a @ a) * (b @ b)), 1e-6)

    def overlap(self, a: Wording, b: Wording) -> float:
        plain = wording.overlap(a, b)
        discount = sum(self.common.get(term, 0.0) for term in a.terms & b.terms)
        if not discount:
            return plain
        return (len(a.terms & b.terms) - discount) / ((len(a.terms) + len(b.terms)) / 2 - discount)


def centre(vector: Array, neighbours: Array, floor: float) -> Array | None:
    others = neighbours[(neighbours @ vector - floor) / (1 - floor) < _SAME_POINT]
    return None if len(others) < _FEWEST else _STRENGTH * others.sum(axis=0) / (len(others) + _DOUBT)


def common(uses: Mapping[str, int], texts: int) -> dict[str, float]:
    """One use does not count, since it may be that of the text which is repeated."""
    return {term: min(count - 1, texts) / (texts + _DOUBT) for term, count in uses.items() if count > 1}
