"""Judges what happened, from the service's ledger and decklog's public API alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import decklog
from chaos import jobs
from chaos.service import Act


@dataclass(frozen=True)
class Account:
    """What the store says about the first `jobs` jobs."""

    jobs: int
    effects: dict[str, decklog.Effect]
    runs: dict[str, str]
    trail: Sequence[decklog.Event]

    def status(self, key: str) -> str:
        return self.effects[key].status if key in self.effects else "not recorded"


def read_account(scope: decklog.Scope, count: int, *, trail: bool = True) -> Account:
    return Account(
        count,
        {effect.key: effect for effect in scope.effects.all(limit=None)},
        {run.key: run.status for run in scope.runs.all(limit=None)},
        scope.events(limit=None) if trail else (),
    )


def violations(ledger: Sequence[Act], account: Account) -> list[str]:
    return [
        *_against_the_ledger(ledger, account),
        *_in_the_trail(account.trail),
        *(problem for job in range(account.jobs) for problem in unfinished(job, account)),
    ]


def unfinished(job: int, account: Account) -> list[str]:
    """What is left of a job. Only an unknown effect with no recovery may wait for a person, and its run must say so."""
    keys = [*jobs.own_keys(job), jobs.shared_key(job)]
    for_a_person = [key for key in keys if jobs.kind_of(key) == "plain" and account.status(key) == "unknown"]
    left = [key for key in keys if key not in for_a_person and account.status(key) != "done"]
    problems = [f"{key} was left {account.status(key)}" for key in left]
    expected = "failed_with_side_effects" if for_a_person else "success"
    if (status := account.runs.get(jobs.run_key(job))) != expected:
        problems.append(f"{jobs.run_key(job)} ended as {status}, not {expected}")
    return problems


def _against_the_ledger(ledger: Sequence[Act], account: Account) -> Iterator[str]:
    times = Counter(act.key for act in ledger)
    for key, count in times.items():
        if count > 1:
            yield f"{key} was acted on {count} times"
        if account.status(key) not in ("done", "unknown"):
            yield f"{key} is in the ledger, but is {account.status(key)}"
    acts = set(ledger)
    for key, effect in account.effects.items():
        if effect.status == "done" and key not in times:
            yield f"{key} is done, but is not in the ledger"
        elif effect.status == "done" and Act(key, effect.result) not in acts:
            yield f"{key} has a result that is not its receipt"


def _in_the_trail(trail: Sequence[decklog.Event]) -> Iterator[str]:
    cancelled: set[str] = set()
    approved: set[str] = set()
    holding: dict[str, str] = {}
    for event in trail:
        key = event.key
        match event.kind:
            case "run.cancelled":
                cancelled.add(key)
            case "run.reopened":
                cancelled.discard(key)
            case "effect.approved":
                approved.add(key)
            case "effect.dropped":
                approved.discard(key)
            case "effect.done" | "effect.failed" if holding.get(jobs.hold_of(key)) == key:
                del holding[jobs.hold_of(key)]
            case "effect.started":
                if event.run in cancelled:
                    yield f"{key} started after its run was cancelled"
                if jobs.kind_of(key) == "approved" and key not in approved:
                    yield f"{key} started with no approval"
                if (hold := jobs.hold_of(key)) and holding.setdefault(hold, key) != key:
                    yield f"{key} started while {holding[hold]} held {hold}"
