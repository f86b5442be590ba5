"""One thing that a run waits for, as it is stored in the run's row and as it reads."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Protocol, TypeAlias

from decklog._storage import Address, Transaction, values
from decklog._storage.rows import OPTIONAL_LIST, Codec

Kind: TypeAlias = Literal["sleep", "signal", "limit", "approval", "operation", "review", "retry"]

TIMER_KINDS = ("sleep", "signal")
"""After one of these waits, an attempt starts no new effect."""
CALLED_KINDS = (*TIMER_KINDS, "limit")
"""These are stored by the call that meets them. The others are worked out when the attempt ends."""
EFFECT_KINDS = ("approval", "operation", "review", "retry")
"""These end when the effect that they name is decided or settled."""

_PHRASES = {
    "sleep": "the end of sleep {!r}",
    "signal": "signal {!r}",
    "limit": "room under a limit for {!r}",
    "approval": "approval of {!r}",
    "operation": "the end of operation {!r}",
    "review": "a person's word on whether {!r} happened",
    "retry": "another try",
}


@dataclass(frozen=True)
class Wait:
    """One thing that a run waits for. The first of its waits that is met wakes it."""

    kind: str
    """This is `sleep`, `signal`, `limit`, `approval`, `operation`, `review` or `retry`.

    An `operation` is an effect that returned `Pending`, and a `review` is one that is unknown. A `retry` follows
    `Busy`, an outage or a shutdown.
    """
    name: str
    """The name of the sleep or the signal, or else the key of the effect. It is empty if a `retry` concerns none."""
    until: datetime | None
    """The end of the sleep, the signal's deadline, the earliest time of room, or the next poll or try."""

    def __str__(self) -> str:
        return _PHRASES[self.kind].format(self.name)


class StoredWait(NamedTuple):
    kind: Kind
    name: str
    until: int | None = None


class WaitingRun(Protocol):
    """What a wait needs of its run, which the caller has locked."""

    scope: Address
    key: str

    def add_wait(self, tx: Transaction, wait: StoredWait) -> None: ...


WAITS_CODEC: Codec = (OPTIONAL_LIST[0], lambda text: [StoredWait(*each) for each in json.loads(text)] if text else [])


def to_wait(wait: StoredWait, now: int = 0) -> Wait:
    """The time of room was an estimate, which says nothing once others have had their turn at that time."""
    is_outdated = wait.kind == "limit" and (wait.until or 0) < now
    return Wait(wait.kind, wait.name, None if is_outdated else values.to_datetime(wait.until))
