"""Judges what happened, from the service's ledger, the operator's notes, and decklog's public API and CLI alone.

A restore forgets an act that came after the backup began, if the restored store has no word of its being sent. A
forgotten act may be repeated once, unless it has a token or a probe with `always=True`, and it does not count against
its budget. Nothing else is excused.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import decklog
from chaos import jobs
from chaos.account import Account
from chaos.person import Notes
from chaos.service import Act, Ledger

_OVER = ("done", "dropped", "success")
_STRAYS_END_AS = {"swallowed": "success", "queued": "pending", "paused": "waiting", "given-up": "failed"}


def violations(ledger: Ledger, notes: Notes, account: Account) -> list[str]:
    found = [
        *violations_so_far(ledger, notes, account.trail),
        *against_the_ledger(ledger, account),
        *_not_shown(account),
        *(problem for problems in unfinished(ledger, account).values() for problem in problems),
    ]
    return list(dict.fromkeys(found))


def violations_so_far(ledger: Ledger, notes: Notes, trail: Sequence[decklog.Event]) -> list[str]:
    """The violations that nothing later can make good, so that they can be judged while the workers run."""
    trails = [*(restore.trail for restore in notes.restores), trail]
    found = [
        *done_twice(ledger, notes),
        *not_as_approved(ledger, notes),
        *_overdrawn(ledger, notes),
        *(problem for each in trails for problem in (*forbidden_starts(each), *_false_successes(each))),
    ]
    return list(dict.fromkeys(found))


def tally(ledger: Ledger, notes: Notes, account: Account) -> Counter[str]:
    """How much the rules had to judge, and how much a restore had put outside them."""
    forgotten = [act for act in ledger.acts if _was_forgotten(act, notes)]
    protected = sum(_survives_a_restore(act.key) for act in forgotten)
    return Counter(
        {
            "requests that needed an approval": sum(_needs_approval(request.key) for request in ledger.requests),
            "pieces of work left undone": len(undone(account)),
            "budgets": len(grouped(ledger, jobs.budget_of)),
            "forgotten acts with a token or an always-probe": protected,
            "forgotten acts with neither": len(forgotten) - protected,
            "repeats of an act": len(ledger.acts) - len({act.key for act in ledger.acts}),
            "budgets overdrawn": sum(len(acts) > 1 for acts in grouped(ledger, jobs.budget_of).values()),
        }
    )


def unfinished(ledger: Ledger, account: Account) -> dict[int, list[str]]:
    """What is left of each job that has not come to the end that is meant for it."""
    acted = {act.key for act in ledger.acts}
    left = {
        job: [*_left_of_run(job, account), *_left_to_spend(job, acted, account), *_left_of_stray(job, account)]
        for job in range(account.jobs)
    }
    return {job: problems for job, problems in left.items() if problems}


def _left_of_run(job: int, account: Account) -> Iterator[str]:
    """Only an unknown effect with no recovery may wait for a person, and its run must say so."""
    keys = [*jobs.own_keys(job), *jobs.loose_keys(job)]
    for_a_person = [key for key in keys if jobs.kind_of(key) == "plain" and account.status(key) == "unknown"]
    for key in keys:
        if key not in for_a_person:
            yield from _unless(account, key, "done")
    yield from _unless(account, jobs.run_key(job), "failed_with_side_effects" if for_a_person else "success")


def _left_to_spend(job: int, acted: set[str], account: Account) -> Iterator[str]:
    keys = jobs.spend_keys(job)
    for key in keys:
        yield from _unless(account, key, "dropped" if key not in acted and acted.intersection(keys) else "done")


def _left_of_stray(job: int, account: Account) -> Iterator[str]:
    if (key := jobs.stray_key(job)) is None:
        return
    kind = jobs.kind_of(key)
    yield from _unless(account, key, _STRAYS_END_AS[kind])
    if kind == "swallowed":
        yield from _unless(account, jobs.hopeless_key(job), "failed")
    if kind == "given-up" and key in account.runs and account.runs[key].attempts != jobs.MAX_ATTEMPTS:
        yield f"{key} was entered {account.runs[key].attempts} times, not {jobs.MAX_ATTEMPTS}"


def _unless(account: Account, key: str, expected: str) -> Iterator[str]:
    if account.status(key) != expected:
        yield f"{key} was left {account.status(key)}, not {expected}"


def done_twice(ledger: Ledger, notes: Notes) -> Iterator[str]:
    for key, acts in grouped(ledger, lambda key: key).items():
        for earlier, later in pairwise(acts):
            if _survives_a_restore(key) or not _was_forgotten(earlier, notes, before=later):
                yield f"{key} was acted on twice, with receipts {earlier.receipt} and {later.receipt}"


def _overdrawn(ledger: Ledger, notes: Notes) -> Iterator[str]:
    for budget, acts in grouped(ledger, jobs.budget_of).items():
        for place, act in enumerate(acts):
            known = [earlier for earlier in acts[:place] if not _was_forgotten(earlier, notes, before=act)]
            if (len(known) + 1) * jobs.COST > jobs.BUDGET:
                yield f"{budget} was overdrawn by {act.key}"


def _was_forgotten(act: Act, notes: Notes, before: Act | None = None) -> bool:
    """Whether the act came after a backup that was then restored, and that backup had no word of its being sent."""
    return any(
        restore.acts_at_backup < act.receipt <= restore.acts_at_restore
        and act.key not in restore.remembered
        and (before is None or restore.acts_at_restore < before.receipt)
        for restore in notes.restores
    )


def not_as_approved(ledger: Ledger, notes: Notes) -> Iterator[str]:
    approvals = defaultdict(list)
    for approval in notes.approvals:
        approvals[approval.key].append(approval)
    for place, request in enumerate(ledger.requests):
        # The service takes the key apart from the other arguments.
        given = [
            {name: value for name, value in approval.args.items() if name != "key"}
            for approval in approvals[request.key]
            if approval.requests_before <= place
        ]
        if _needs_approval(request.key) and request.args not in given:
            yield f"{request.key} reached the service as {request.args}, which nobody had approved"


def _not_shown(account: Account) -> Iterator[str]:
    for key in undone(account):
        if (jobs.subject_of(key), key) not in account.shown:
            yield f"{key} is {account.status(key)}, but `status` does not show it"


def against_the_ledger(ledger: Ledger, account: Account) -> Iterator[str]:
    acts = grouped(ledger, lambda key: key)
    for key in acts:
        if account.status(key) not in ("done", "unknown"):
            yield f"{key} is in the ledger, but is {account.status(key)}"
    for key, effect in account.effects.items():
        if effect.status == "done" and key not in acts:
            yield f"{key} is done, but is not in the ledger"
        elif effect.status == "done" and not _has_its_receipt(effect, acts[key]):
            yield f"{key} has the result {effect.result!r}, which is not its receipt"


def _has_its_receipt(effect: decklog.Effect, acts: list[Act]) -> bool:
    if effect.result is None:
        return jobs.has_unstorable_result(effect.key)
    receipt = effect.result["receipt"] if isinstance(effect.result, dict) else effect.result
    return Act(effect.key, receipt) in acts


def forbidden_starts(trail: Sequence[decklog.Event]) -> Iterator[str]:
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
                if _needs_approval(key) and key not in approved:
                    yield f"{key} started with no approval"
                if (hold := jobs.hold_of(key)) and holding.setdefault(hold, key) != key:
                    yield f"{key} started while {holding[hold]} held {hold}"


def _false_successes(trail: Sequence[decklog.Event]) -> Iterator[str]:
    owed: dict[str | None, set[str]] = defaultdict(set)
    for event in trail:
        match event.kind:
            case "effect.planned" | "effect.approved":
                owed[event.run].add(event.key)
            case "effect.done" | "effect.dropped":
                owed[event.run].discard(event.key)
            case "run.succeeded":
                for key in sorted(owed[event.key]):
                    yield f"{event.key} succeeded, though {key} was planned or approved and not done"


def undone(account: Account) -> list[str]:
    return [key for key in (*account.runs, *account.effects) if account.status(key) not in _OVER]


def grouped(ledger: Ledger, group_of: Callable[[str], str | None]) -> dict[str, list[Act]]:
    groups = defaultdict(list)
    for act in ledger.acts:
        if (group := group_of(act.key)) is not None:
            groups[group].append(act)
    return dict(groups)


def _survives_a_restore(key: str) -> bool:
    return jobs.kind_of(key) in (*jobs.WITH_A_TOKEN, *jobs.ALWAYS_PROBED)


def _needs_approval(key: str) -> bool:
    return jobs.kind_of(key) in jobs.NEED_APPROVAL
