"""Whether a document is relevant at all. Ranking compares documents; this needs signals that mean the same in a scope
of three as in one of a million: how much of the query a document covers, and its cosine."""

from decklog._search.ranking import Scored
from decklog._search.snapshot import Array

ALONE = 0.35
BOTH = 0.6
COVER = 0.4


def of_memories(scored: Scored) -> Array:
    """Memories stand alone, so each must be a match by itself. One shared common word is not."""
    words = scored.words
    by_words = (words.evidence >= 1) | (words.coverage > 0.999)
    return by_words if scored.cosine is None else by_words | (scored.cosine >= ALONE)


def of_messages(scored: Scored, allowed: Array) -> Array:
    return allowed
