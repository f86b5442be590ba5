"""The agent under test. Like many frameworks, it swallows errors, retries at once, and changes its plan."""

import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import decklog
from chaos import jobs, service

RACE = "racing start turned away"
REPLAN = "run resumed in another order"
HELD_BACK = "retry held back, since an earlier attempt might yet act"

# Any other error is a finding.
_EXPECTED = (
    decklog.AlreadyDone,
    decklog.ApprovalPending,
    decklog.Cancelled,
    decklog.LeaseLost,
    decklog.NeedsReview,
    decklog.StoreUnavailable,
    decklog.Unfinished,
)
_TRIES = 3


class _NotThrough(Exception):
    """Some effect of the job is not done."""


@dataclass(frozen=True)
class Life:
    """The orders of one worker process."""

    url: str
    agent: str
    service: service.Address
    jobs: list[int]
    seed: int = 0
    lease: float = 30
    mishap_rate: float = 0
    signal: int | None = None
    point: str | None = None
    """Where the signal comes. With no point, it comes `delay` seconds after the store was opened."""
    key: str | None = None
    delay: float = 0
    frozen_for: float = 0


class Worker:
    def __init__(self, store: decklog.Store, life: Life, tell: Callable[..., None]) -> None:
        self._scope = store.agent(life.agent)
        self._life = life
        self._tell = tell
        self._random = random.Random(life.seed)

    def work(self) -> None:
        for job in self._life.jobs:
            if self._try_job(job):
                self._tell(settled=job)

    def _try_job(self, job: int) -> bool:
        """Whether nothing is left of the job that a worker could do."""
        shared = self._try_effect(self._scope, jobs.shared_key(job))
        settled = False
        try:
            with self._scope.run(jobs.run_key(job), lease=self._life.lease, allow_unknown=True) as run:
                keys = _order(job, run.attempt)
                run.step("read", lambda: job)
                run.plan({key: {"key": key} for key in keys})
                if run.attempt > 1 and keys != _order(job, run.attempt - 1):
                    self._tell(seen=REPLAN)
                outcomes = {self._try_effect(run, key) for key in keys}
                settled = "open" not in outcomes
                if outcomes != {"done"}:
                    raise _NotThrough  # A run may succeed with an effect that failed, and this job may not.
        except decklog.Busy:
            self._tell(seen=RACE)
        except (_NotThrough, *_EXPECTED) as error:
            settled |= isinstance(error, decklog.AlreadyDone)
        return shared == "done" and settled

    def _try_effect(self, within: decklog.Scope | decklog.Run, key: str) -> Literal["done", "open", "for a person"]:
        kind = jobs.kind_of(key)
        probe = decklog.Probe(self._find, settle=jobs.SETTLE)
        for _ in range(_TRIES):
            try:
                with suppress(TimeoutError, service.Declined):
                    result = within.effect(
                        key,
                        self._send,
                        args={"key": key},
                        recover={"plain": None, "token": decklog.Token("token")}.get(kind, probe),
                        safe_errors=service.Declined,
                        approval=kind == "approved",
                        holds=jobs.hold_of(key),
                    )
                    return "open" if isinstance(result, decklog.Pending) else "done"
            except decklog.Busy:
                self._tell(seen=RACE)
                break
            except _EXPECTED as error:
                if not isinstance(error, decklog.NeedsReview):
                    return "open"
                if "not known to have stopped" in str(error):
                    self._tell(seen=HELD_BACK)
                return "for a person" if kind == "plain" else "open"
        return "open"

    def _send(self, key: str, token: str | None = None) -> Any:
        mishap = self._random.choice(service.MISHAPS) if self._random.random() < self._life.mishap_rate else None
        receipt = service.ask(self._life.service, key=key, token=token, mishap=mishap)["receipt"]
        return decklog.Pending(receipt) if jobs.kind_of(key) == "deploy" else receipt

    def _find(self, key: str) -> decklog.Absent | decklog.Pending | decklog.Happened:
        found = service.ask(self._life.service, find=key)
        if found["receipt"] is None:
            return decklog.Absent()
        under_way = jobs.kind_of(key) == "deploy" and not found["ready"]
        return (decklog.Pending if under_way else decklog.Happened)(found["receipt"])


def _order(job: int, attempt: int) -> list[str]:
    keys = jobs.own_keys(job)
    return random.Random(f"{job} {attempt}").sample(keys, len(keys))
