"""Defines what `memory.consolidate` returns. The work itself is in `_consolidation`, which also reads history."""

from dataclasses import dataclass, field

from decklog._memory.memories import Memory


@dataclass(frozen=True)
class MemoryChange:
    """One change that a model proposed, and what came of it."""

    text: str | None
    """This is `None` for a change that only retires."""
    quote: str
    replaces: tuple[str, ...] = ()
    memory: Memory | None = None
    """This memory holds the text. After a dry run, a new one is not in the store."""
    reason: str | None = None
    """This says why the change waits, or why it was refused."""


@dataclass(frozen=True)
class Consolidation:
    """What one call of `memory.consolidate` did or, in a dry run, would have done."""

    made: list[MemoryChange] = field(default_factory=list)
    waiting: list[MemoryChange] = field(default_factory=list)
    """These wait for a person in `decklog review`."""
    refused: list[MemoryChange] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """This says what was wrong with each answer that could not be read. Its batch will be asked again."""
