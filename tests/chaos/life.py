"""The orders that the harness gives to one worker process."""

from dataclasses import dataclass

from chaos.service import Address


@dataclass(frozen=True)
class Life:
    url: str
    agent: str
    service: Address
    jobs: list[int]
    seed: int = 0
    aio: bool = False
    lease: float = 30
    patience: float = 120
    """A worker that spends more seconds than this on one job has hung. It may have to sit out a long partition."""
    grace: float = 120
    """A worker that has not let go of the effects in its runs so many seconds after its interrupts has hung too."""
    mishap_rate: float = 0
    clock_steps: bool = False
    interrupt: str | None = None
    """The kind of interrupt that comes again and again while it works."""
    signal: int | None = None
    point: str | None = None
    """Where the signal comes. With no point, it comes `delay` seconds after the store was opened."""
    key: str | None = None
    delay: float = 0
    frozen_for: float = 0
    lasts: float | None = None
    """For a `decklog.Worker`, the seconds after which it is asked to stop. With 0, it works until it is idle."""
    fast_since: float | None = None
    """For a worker of the schedule, the time from which its clock has run fast."""
