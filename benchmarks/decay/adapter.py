"""What the simulation asks of the system that it plays. `ours.py` is decklog's side of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

STANDING = ("rule", "correction")
SILENCE = 600
"""Seconds. A worker that is alive is never silent for this long. One that dies just sends no more events."""

RunEvent = Literal["started", "alive", "paused", "failed", "succeeded"]
ActionEvent = Literal[
    "planned",
    "dropped",
    "asked",  # For approval.
    "approved",
    "denied",
    "started",
    "accepted",  # The other side has taken it on, and has not finished.
    "done",
    "refused",  # It certainly did not happen.
    "timed out",
    "confirmed",  # A person found that it did happen.
]


class Surroundings(Protocol):
    """An adapter's class is called with this."""

    location: str
    """An empty folder for its files, unless the caller gave something else."""
    now: float
    """Simulated time, in epoch seconds."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """The embedding model. It is sometimes broken."""


@dataclass(frozen=True)
class Item:
    text: str
    kind: Literal["rule", "correction", "fact", "belief", "mention", "summary"] = "fact"
    """A summary comes just before its run succeeds."""
    key: str | None = None
    """A trusted item replaces the one with its key. A belief replaces only its own source's."""
    source: str | None = None
    trusted: bool = True
    until: float | None = None
    """When it expires. It is always a midnight."""


@dataclass(frozen=True)
class Briefing:
    text: str
    """What would go into the prompt."""
    gaps: Sequence[tuple[str, str]] = ()
    """Each thing that the system says is wrong: any word for its kind, and the key, the path or "model"."""


class Adapter(Protocol):
    """A `customer` of `None` means every customer. A customer's own key wins."""

    def remember(self, customer: str | None, item: Item) -> None: ...

    def retire(self, customer: str | None, key: str, *, trusted: bool = True) -> None:
        """The value under this key, or else the untrusted claim on it, no longer holds."""

    def observe(self, customer: str, key: str, value: int, until: float) -> None:
        """The agent has read a value from the outside world, which is good until that midnight."""

    def look(self, customer: str, run: str, folder: Path) -> None:
        """The agent has read this folder as it is now."""

    def run(self, customer: str, run: str, event: RunEvent) -> None: ...

    def action(self, customer: str, run: str, key: str, event: ActionEvent, invalidates: Sequence[str] = ()) -> None:
        """`invalidates` names the readings that starting the action puts out of date."""

    def brief(self, customer: str, run: str, task: str, needs: Sequence[str], budget: int) -> Briefing:
        """For a run that has started. `needs` names keys of items and readings, and `budget` is in tokens."""

    def recall(self, customer: str, query: str) -> str:
        """What the agent gets when it asks."""

    def restart(self) -> None:
        """Forget whatever a new process would not know. It is called between runs."""
