"""What is done to workers, to their runs and to their database.

Some faults are aimed. Requests land late more often for a spender and for a worker whose clock is stepped, and some
interrupts come just as an outcome is being stored. A dozen or so interrupts in one worker count as one fault. Racing
starts and changed orders happen all the time, and are not counted.
"""

import random
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace

from chaos import clock, interrupts, jobs, service
from chaos.life import Life
from support import PostgresServer

_EVENTS = (
    "run.started",
    "step.done",
    "effect.planned",
    "effect.awaiting_approval",
    "effect.started",
    "claim.taken",
    "effect.accepted",
    "effect.unknown",
    "effect.failed",
    "effect.done",
    "run.interrupted",
    "run.waiting",
    "run.failed",
    "run.succeeded",
)
POINTS = [f"{side} {event}" for event in _EVENTS for side in ("before", "after")]
# Between these two the call is made, so they get as many faults as all the others together.
AROUND_THE_CALL = ("after effect.started", "before effect.done")

KILL = "SIGKILL"
FREEZE = "SIGSTOP past the lease"
TERMINATE = "SIGTERM"
TIME_OUT = "attempt past its time-out"
CANCEL = "run cancelled while held"
RESTORE = "restore from a backup"
OF_WORKERS = (
    *(KILL, FREEZE, *service.MISHAPS, clock.FORWARD, clock.BACK),
    *(interrupts.KEYBOARD, interrupts.ORDINARY, interrupts.CANCELLATION),
)

FAULTS_PER_CANCEL = 25

_MISHAP_RATE = 0.4
_LONGEST_DELAY = 0.08  # About as long as an undisturbed worker lives.
WORKER_APPLICATION = "decklog-chaos-worker"


@dataclass(frozen=True)
class Outside:
    """A fault from outside the workers, due once in `every` faults. `strike` returns whether it hit anything."""

    name: str
    every: int
    strike: Callable[[], bool]
    heal: Callable[[], None] = lambda: None
    """Ends whatever is left of it when the faults stop."""


def afflict(life: Life, chance: random.Random) -> Life:
    """The same orders, with a short lease, mishaps on the network, and either interrupts or one signal."""
    life = replace(
        life,
        seed=chance.getrandbits(32),
        aio=chance.random() < 0.35,
        lease=jobs.LEASE,
        mishap_rate=_MISHAP_RATE,
        clock_steps=chance.random() < 0.25,
    )
    if chance.random() < 0.3:
        raised = chance.choice([interrupts.KEYBOARD, interrupts.ORDINARY])
        return replace(life, interrupt=interrupts.CANCELLATION if life.aio else raised)
    life = replace(
        life,
        signal=chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP]),
        frozen_for=chance.uniform(1.1, 2.5) * jobs.LEASE,
    )
    if chance.random() < 0.3:
        return replace(life, delay=chance.uniform(0, _LONGEST_DELAY))
    point = chance.choice(chance.choice([POINTS, AROUND_THE_CALL]))
    # With no key, the first effect that a worker comes to would take all the faults.
    aimed = point in AROUND_THE_CALL and chance.random() < 0.5
    keys = [*jobs.own_keys(life.jobs[0]), *jobs.spend_keys(life.jobs[0])]
    return replace(life, point=point, key=chance.choice(keys) if aimed else None)


def of_server(server: PostgresServer, faults: int) -> list[Outside]:
    """Faults for a server that the harness started itself, in a run of so many faults."""

    def drop_connection() -> bool:
        busiest = (
            f"SELECT pid FROM pg_stat_activity WHERE application_name = '{WORKER_APPLICATION}' "
            "ORDER BY state = 'active' DESC, state = 'idle', random() LIMIT 1"
        )
        return server.execute(f"SELECT pg_terminate_backend(pid) FROM ({busiest}) AS chosen") == [(True,)]

    def restart() -> bool:
        server.restart(immediate=True)
        return True

    return [
        Outside("connection dropped", 12, drop_connection),
        Outside("immediate restart of the server", max(1, min(200, faults // 2)), restart),
    ]
