"""Attempts: the calls made for one effect, and what is known about each."""

import json
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from decklog._work import holders
from decklog._work.holders import Holder

Outcome: TypeAlias = Literal["done", "failed", "unknown", "accepted"]

# Attempts that left no doubt are kept only so that their tickets stay known. The trail has them all.
_SETTLED_KEPT = 10


@dataclass
class Attempt:
    id: str
    number: int
    holder: Holder
    duration: int
    expires_at: int
    recover: str | None
    """One of "repeat", "probe", or "token:" and the argument's name."""
    run_ticket: str | None
    outcome: Outcome | None = None
    over_at: int | None = None
    """When it was first known that this attempt could send nothing more."""
    cleared: bool = False
    """A probe or a person has found that it did not take effect."""

    @property
    def in_doubt(self) -> bool:
        return not self.cleared and self.outcome in (None, "unknown", "accepted")

    def is_live(self, now: int) -> bool:
        return self.outcome is None and self.expires_at > now and not self.holder.is_dead()

    def over_since(self, now: int, over_after: int | None = None) -> int | None:
        """Since when the attempt is known to be over, or `None` while it may yet act (rule 2).

        A death that is found here is noted on the attempt, so that the wait for `settle` need not begin again.
        """
        if self.over_at is None and self.holder.is_gone():
            self.over_at = now
        if self.over_at is None and over_after is not None and self.expires_at + over_after <= now:
            return self.expires_at + over_after
        return self.over_at


def pruned(attempts: list[Attempt]) -> list[Attempt]:
    older, recent = attempts[:-_SETTLED_KEPT], attempts[-_SETTLED_KEPT:]
    return [attempt for attempt in older if attempt.in_doubt or attempt.outcome is None] + recent


def encode(attempts: list[Attempt]) -> str:
    return _ENCODER.encode([_to_stored(attempt) for attempt in attempts])


def decode(encoded: str) -> list[Attempt]:
    return [_from_stored(stored) for stored in json.loads(encoded)]


def _to_stored(attempt: Attempt) -> dict[str, Any]:
    """A worker of format 1 that is still running fails on any other name, so a new fact needs a column instead."""
    return {
        "id": attempt.id,
        "number": attempt.number,
        "holder": holders.to_stored(attempt.holder),
        "duration": attempt.duration,
        "expires_at": attempt.expires_at,
        "recover": attempt.recover,
        "run_ticket": attempt.run_ticket,
        "outcome": attempt.outcome,
        "over_at": attempt.over_at,
        "cleared": attempt.cleared,
    }


def _from_stored(stored: dict[str, Any]) -> Attempt:
    return Attempt(
        id=stored["id"],
        number=stored["number"],
        holder=holders.from_stored(stored["holder"]),
        duration=stored["duration"],
        expires_at=stored["expires_at"],
        recover=stored["recover"],
        run_ticket=stored["run_ticket"],
        outcome=stored["outcome"],
        over_at=stored["over_at"],
        cleared=stored["cleared"],
    )


_ENCODER = json.JSONEncoder(separators=(",", ":"))
