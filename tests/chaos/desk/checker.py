"""Judges the desk. What happened is taken from the service's ledger, and the trail gives only what that cannot know."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

import decklog
from chaos import checker, jobs
from chaos.account import Account
from chaos.desk import cases
from chaos.desk.clerk import FIRST, Notes
from chaos.service import Act, Ledger

Trail = Sequence[decklog.Event]

_LET_GO = ("run.succeeded", "run.waiting", "run.failed", "run.interrupted", "run.released", "run.cancelled")
_GIVEN_UP = ("doomed", "broken")
_ALERTS = {**dict.fromkeys(_GIVEN_UP, "gave_up"), "plain": "unknown_effect"}
_ON_A_SIGNAL = ("thanks", "deal")


def violations(ledger: Ledger, notes: Notes, account: Account) -> list[str]:
    found = [
        *violations_so_far(ledger, notes, account.trail),
        *checker.against_the_ledger(ledger, account),
        *unfinished(ledger, account),
        *_not_reported(account),
        *_incomplete_ticks(ledger, account.trail),
    ]
    return list(dict.fromkeys(found))


def violations_so_far(ledger: Ledger, notes: Notes, trail: Trail) -> list[str]:
    """The violations that nothing later can make good. The trail must have been read after the ledger."""
    found = [
        *checker.done_twice(ledger, notes),
        *checker.not_as_approved(ledger, notes),
        *checker.forbidden_starts(trail),
        *_after_an_undo(ledger),
        *_over_a_daily_limit(ledger, notes),
        *_over_a_rolling_limit(ledger, trail),
        *_cut_sleeps(ledger),
        *_wrong_signals(ledger, notes, trail),
        *_sent_after_rejection(ledger, trail),
        *_doubled_ticks(ledger),
        *_overlapping_ticks(trail),
    ]
    return list(dict.fromkeys(found))


def tally(ledger: Ledger, account: Account) -> Counter[str]:
    """How much the rules had to judge."""
    acts, events = Counter(jobs.kind_of(act.key) for act in ledger.acts), Counter(each.kind for each in account.trail)
    return Counter(
        {
            "cases": account.jobs,
            "ticks": events["schedule.ticked"],
            "sleeps": acts["survey"],
            "signals that counted": sum(acts[kind] for kind in _ON_A_SIGNAL),
            "deadlines that passed": acts["lapse"],
            "decisions": events["effect.approved"] + events["effect.denied"],
            "rejections": events["effect.rejected"],
            "acts under a limit": acts["post"] + acts["approved"] + acts["coupon"],
            "calls that found no room": events["limit.reached"],
            "charges undone": sum(acts[kind] for kind in cases.UNDOS.values()),
            "shipments before the undo": acts["ship"],
            "runs left to a person": sum(run.status != "success" for run in account.runs.values()),
        }
    )


def unfinished(ledger: Ledger, account: Account) -> list[str]:
    """What has not come to the end that is meant for it. The clerk has met every wait, so none may be left."""
    acted = {act.key for act in ledger.acts}
    keys = [key for case in range(account.jobs) for key in cases.runs_of(case)]
    found = []
    for key in [*keys, *(key for key in account.runs if jobs.kind_of(key) == "sweep")]:
        run, expected = account.runs.get(key), _end_of(key, acted, account)
        if run is not None and run.status == "waiting":
            found.append(f"{key} was not woken from its wait for {' or '.join(map(str, run.waits)) or 'nothing'}")
        elif run is None or run.status != expected or run.due_at is not None:
            found.append(f"{key} was left {account.status(key)}, and did not end as {expected}")
        elif expected == "success":
            owed = (either for either in _owed_by(key) if not acted.intersection(either))
            found += [f"{key} succeeded without {' or '.join(either)}" for either in owed]
    return found


def _end_of(key: str, acted: set[str], account: Account) -> str:
    if jobs.kind_of(key) == "letter":
        letter = f"plain:{jobs.job_of(key)}"
        if letter not in acted and account.status(letter) == "unknown":
            return "failed_with_side_effects"
    return "failed" if jobs.kind_of(key) in _GIVEN_UP else "success"


def _owed_by(key: str) -> list[list[str]]:
    """The acts that a run's success stands for. One of each list is enough."""
    kind = jobs.kind_of(key)
    if kind == "sweep":
        return []
    case = jobs.job_of(key)
    owed = {
        "order": ["charge:{}"],
        "packing": ["ship:{} refund:{} voucher:{}"],
        **dict.fromkeys(cases.UNDOS, ("refund:{} voucher:{}",)),
        "payment": ["bill:{}", "thanks:{}", "survey:{}"],
        "offer": ["quote:{}", "deal:{} lapse:{}", "survey:{}"],
        "payout": ["cheque:{}" if cases.is_denied(case) else "approved:{}"],
        "campaign": ["post:{}:0", "post:{}:1", "post:{}:2"],
        "promotion": [f"coupon:{{}}:{key[-1]}"],
        "letter": ["plain:{}"],
        "transfer": ["cheque:{}"],
    }
    return [either.replace("{}", str(case)).split() for either in owed[kind]]


def _not_reported(account: Account) -> Iterator[str]:
    shown = {key for _, key in account.shown}
    for key in checker.undone(account):
        status = account.status(key)
        if key not in shown and status not in ("rejected", "denied"):
            yield f"{key} is {status}, but `status` does not show it"
        if (needed := _ALERTS.get(jobs.kind_of(key))) and (needed, key) not in account.alerts:
            yield f"{key} is {status}, with no {needed} alert"


def _after_an_undo(ledger: Ledger) -> Iterator[str]:
    undone: dict[int, str] = {}
    for act in ledger.acts:
        kind, case = jobs.kind_of(act.key), jobs.job_of(act.key)
        if kind in ("ship", *cases.UNDOS.values()) and case in undone:
            yield f"{act.key} followed charge:{case}, which {undone[case]} had undone"
        elif kind in cases.UNDOS.values():
            undone[case] = act.key


def _over_a_daily_limit(ledger: Ledger, notes: Notes) -> Iterator[str]:
    coupons = checker.grouped(ledger, lambda key: str(jobs.job_of(key)) if jobs.kind_of(key) == "coupon" else None)
    for case, (_, *later) in coupons.items():
        for act in later:
            if act.receipt <= notes.raised.get(int(case), math.inf):
                yield f"{act.key} exceeded the limit on coupons"


def _over_a_rolling_limit(ledger: Ledger, trail: Trail) -> Iterator[str]:
    """Spending is dated by its intent, which only the store knows. A frozen worker may make the call much later."""
    starts = defaultdict(list)
    for event in trail:
        if event.kind == "effect.started" and "resent" not in event.detail:
            starts[event.key].append(event.at)
    spent: list[tuple[datetime, str]] = []
    for act in (act for act in ledger.acts if cases.credit_of(act.key)):
        if dates := [at for at in starts[act.key] if at.timestamp() <= act.at]:
            spent.append((dates[-1], act.key))
        else:
            yield f"{act.key} was acted on before its intent was stored"
    window = timedelta(seconds=cases.WINDOW)
    for subject, amount in cases.CREDIT.items():
        own = [(at, key) for at, key in spent if subject in (None, cases.subject_of(jobs.job_of(key)))]
        for end, last in own:
            if sum(cases.credit_of(key) for at, key in own if end - window < at <= end) > amount:
                yield f"{last} exceeded the limit on the credit of {subject or 'the agent'}"


def _cut_sleeps(ledger: Ledger) -> Iterator[str]:
    before: dict[int, Act] = {}
    for act in ledger.acts:
        kind, case = jobs.kind_of(act.key), jobs.job_of(act.key)
        if kind in (*_ON_A_SIGNAL, "lapse"):
            before.setdefault(case, act)
        elif kind == "survey" and (case not in before or act.at < before[case].at + cases.SLEEP):
            yield f"{act.key} came before the end of its sleep"


def _wrong_signals(ledger: Ledger, notes: Notes, trail: Trail) -> Iterator[str]:
    deadlines = {
        jobs.job_of(event.run): event.at.timestamp() + cases.DEADLINE
        for event in trail
        if (event.kind, event.key) == ("wait.started", "reply")
    }
    branches: dict[int, str] = {}
    for request in ledger.requests:
        kind, case = jobs.kind_of(request.key), jobs.job_of(request.key)
        signal, deadline = notes.signals.get(case), deadlines.get(case, math.inf)
        if kind in _ON_A_SIGNAL and (signal is None or request.args["signal"] != FIRST):
            yield f"{request.key} acted on a signal that was not the first"
        elif kind == "deal" and signal.sent_at > deadline:
            yield f"{request.key} acted on a signal that came after its deadline"
        elif kind == "lapse" and signal is not None and (signal.stored_by or math.inf) < deadline:
            yield f"{request.key} ignored a signal that came in time"
        elif kind == "lapse" and request.at < deadline:
            yield f"{request.key} came before its deadline"
        if kind in ("deal", "lapse") and branches.setdefault(case, kind) != kind:
            yield f"offer:{case} both got its signal and timed out"


def _sent_after_rejection(ledger: Ledger, trail: Trail) -> Iterator[str]:
    rejected = {event.key: event.at.timestamp() for event in reversed(trail) if event.kind == "effect.rejected"}
    for request in ledger.requests:
        if request.at > rejected.get(request.key, math.inf):
            yield f"{request.key} was sent again after it was rejected"


def _sweeps(ledger: Ledger) -> dict[str, list[Act]]:
    return checker.grouped(ledger, lambda key: key.rpartition(":")[0] if jobs.kind_of(key) == "swept" else None)


def _doubled_ticks(ledger: Ledger) -> Iterator[str]:
    for sweep, acts in _sweeps(ledger).items():
        if len({act.key for act in acts}) > 1:
            yield f"one tick made two runs, both of which did {sweep}"


def _incomplete_ticks(ledger: Ledger, trail: Trail) -> Iterator[str]:
    sweeps = _sweeps(ledger)
    ticks = [
        (int(datetime.fromisoformat(event.detail["tick"]).timestamp()) // 60, event.detail["missed"])
        for event in trail
        if event.kind == "schedule.ticked"
    ]
    for minute, _ in ticks:
        for subject in cases.SWEPT:
            if f"swept:{minute}:{subject}" not in sweeps:
                yield f"the tick of minute {minute} did nothing for {subject}"
    for (earlier, _), (later, missed) in pairwise(ticks):
        if later - earlier != missed + 1:
            yield f"the tick of minute {later} came after that of {earlier}, and says that {missed} were missed"


def _overlapping_ticks(trail: Trail) -> Iterator[str]:
    """A holder that was ousted may still be calling the service, so only the trail can tell who held what."""
    held: dict[str, set[str]] = defaultdict(set)
    for event in (event for event in trail if jobs.kind_of(event.key or "") == "sweep"):
        subject = event.detail["subject"]
        if event.kind == "run.started":
            for other in sorted(held[subject]):
                yield f"{event.key} and {other} had holders at once in {subject}"
            held[subject].add(event.key)
        elif event.kind in _LET_GO:
            held[subject].discard(event.key)
