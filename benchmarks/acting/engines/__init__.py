"""One small agent, written once for each engine: it makes a list of payments in a run that survives a crash."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

Payment = tuple[str, int]


@dataclass(frozen=True)
class Agent:
    plan: Sequence[Payment]
    """Each payee and amount. It belongs to the process and not to the run, as a model's plan would."""
    pay: Callable[[str, int], object]
    before_payment: Callable[[str], None] = lambda payee: None
    """Runs when all earlier payments are recorded, and this one is not begun."""


class Engine(Protocol):
    def __init__(self, store: str, worker: str, agent: Agent, lease: float = 30) -> None:
        """Open the store, a path or a PostgreSQL URL. A worker that restarts keeps its name."""

    def run(self, key: str, payments: int) -> None:
        """Start or resume the run that makes the first so many payments of the plan."""


class QueueingEngine(Engine, Protocol):
    def drain(self, key: str, runs: int) -> None:
        """Queue a run for each of the first so many payments of the plan, and return once all have ended."""


def is_postgres(store: str) -> bool:
    return store.startswith("postgresql://")
