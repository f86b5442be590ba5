"""The documents that one search ranks: those of all the visible scopes, end to end."""

from collections.abc import Sequence

import numpy as np

from decklog._search import analyser, snapshot
from decklog._search.index import Trait
from decklog._search.snapshot import Array, Snapshot

_MOST_TERMS = 64  # Of a longer query, the rarest are used.


class Collection:
    """Each array has a place for each document. With `conversational`, neighbours in a group are turns of a talk."""

    def __init__(self, snapshots: Sequence[Snapshot], conversational: bool) -> None:
        self.snapshots = snapshots
        self.conversational = conversational
        self.doc, self.label, self.at, self.length, self.traits = (
            _joined([getattr(each, name) for each in snapshots]) for name in ("doc", "label", "at", "length", "traits")
        )
        self._starts = np.cumsum([0, *map(len, snapshots)])
        firsts = np.cumsum([0, *(each.group[-1] + 1 for each in snapshots)])
        self.group = _joined(
            [each.group + first if first else each.group for each, first in zip(snapshots, firsts, strict=False)]
        )

    def __len__(self) -> int:
        return len(self.doc)

    def uses(self, terms: Sequence[str]) -> dict[str, Array]:
        """For each term, the place of a document for each time that it uses the term."""
        codes = snapshot.codes(b"".join(map(analyser.code, terms)))
        if len(terms) > _MOST_TERMS:
            counts = np.sum([each.count_uses(codes) for each in self.snapshots], axis=0)
            rarest = np.argsort(np.where(counts > 0, counts, counts.max() + 1), kind="stable")[:_MOST_TERMS]
            terms, codes = [terms[number] for number in rarest], codes[rarest]
        found = [
            [at + start for at in each.uses(codes)] for each, start in zip(self.snapshots, self._starts, strict=False)
        ]
        return {term: _joined(places) for term, *places in zip(terms, *found, strict=True)}

    def spoken_by(self, speaker: str) -> Array:
        return _joined([each.speaker == each.speakers.get(speaker, -1) for each in self.snapshots])

    def has(self, trait: Trait) -> Array:
        return self.traits & trait.value > 0


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
