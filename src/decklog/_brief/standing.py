"""Decides how the standing rules are ordered in a brief, and which get room first."""

from collections.abc import Container, Sequence
from dataclasses import replace
from datetime import datetime

from decklog._brief.layout import Line, Rank, Section
from decklog._memory.memories import Memory

_LOCKS_HOLD = "A locked rule holds, whatever a later one says."
_CROWDED_SHARE = 0.7  # If they cannot all fit, they leave the rest of the budget to the run and the task's facts.


def said_at(memory: Memory) -> datetime:
    return memory.last_at or memory.at


def in_reading_order(topics: Sequence[Sequence[Memory]]) -> list[Memory]:
    """Each topic ends with its last word, which is a locked rule's if it has one, and otherwise the newest's."""
    return [memory for topic in topics for memory in sorted(topic, key=lambda each: (each.locked, said_at(each)))]


def lock_notice(topics: Sequence[Sequence[Memory]]) -> list[Line]:
    """With dates in view, a later rule on the topic of a locked one could be read as its successor."""
    if not any(len({memory.locked for memory in topic}) > 1 for topic in topics):
        return []
    return [Line(Section.STANDING, Rank.LOCKED, _LOCKS_HOLD, sum(map(len, topics)), items=0)]


def rank(memory: Memory, needs: Container[str | None]) -> Rank:
    if memory.kind == "correction":
        return Rank.CORRECTION
    if memory.locked:
        return Rank.LOCKED
    return Rank.NEEDED if memory.key in needs else Rank.PREFERENCE if memory.kind == "preference" else Rank.STANDING


def by_claim_to_room(
    found: Sequence[Memory], topics: Sequence[Sequence[Memory]], affinity: dict[str, float]
) -> list[Memory]:
    """The newest come first, except that preferences go by their affinity to the task.

    The last word on a topic comes no later than any preference on it, so that a cut never leaves only an outdated one.
    """
    claim = dict(affinity)
    for topic in topics:
        newest = max(reversed(topic), key=said_at)
        claim[newest.id] = max(affinity.get(memory.id, 0) for memory in topic)
    newest_first = sorted(found, key=said_at)[::-1]
    return sorted(newest_first, key=lambda memory: -claim.get(memory.id, 0) if memory.kind == "preference" else 0)


def leave_room(lines: Sequence[Line], budget: int) -> list[Line]:
    """If these cannot all fit, let the preferences that bear least on the task wait for what room is left."""
    used, cut_off = 0, None
    ranked = sorted(lines, key=lambda line: line.rank)
    for number, line in enumerate(ranked):
        if cut_off is None and used > _CROWDED_SHARE * budget:
            cut_off = number
        if (used := used + line.cost) > budget:
            cut_off = number if cut_off is None else cut_off
            spare = [
                replace(each, rank=Rank.SPARE) if each.rank is Rank.PREFERENCE else each for each in ranked[cut_off:]
            ]
            return ranked[:cut_off] + spare
    return ranked
