"""Gathers the entry points of this package."""

from decklog._erasure.compaction import compact
from decklog._erasure.item_erasure import erase_history, erase_memory
from decklog._erasure.pruning import prune
from decklog._erasure.scope_erasure import erase_scope, has_been_used

__all__ = ["compact", "erase_history", "erase_memory", "erase_scope", "has_been_used", "prune"]
