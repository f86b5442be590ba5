"""The desk's person and its webhooks. The clerk opens cases and gives runs what they wait for, but wakes none."""

import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import decklog
from chaos import account, person
from chaos.account import Account
from chaos.desk import cases
from chaos.service import Act, Ledger

FIRST, REPEAT = "first", "repeat"
"""The values of a case's two signals."""

_DAY = 86_400
_CANCELLED = ("order", "payout", "campaign", "promotion")  # A cancelled run takes no signal, so those are left alone.


@dataclass(frozen=True)
class Signal:
    sent_at: float
    stored_by: float | None = None
    """When `signal` returned, if it has."""


@dataclass(frozen=True)
class Notes(person.Notes):
    signals: dict[int, Signal] = field(default_factory=dict)
    """The first signal of each case."""
    raised: dict[int, int] = field(default_factory=dict)
    """For each promotion whose limit was doubled, how many acts the ledger had by then."""


class Clerk:
    """Whatever an outage cuts short is done again in the next turn."""

    def __init__(self, url: str, agent: str, ledger: Ledger, seed: int = 0) -> None:
        self.notes = Notes()
        self.fast_since = time.time()
        self.count = 0
        """How many cases have been opened."""
        self._url = url
        self._name = agent
        self._ledger = ledger
        self._random = random.Random(f"{seed} clerk")
        self._acts: dict[str, Act] = {}
        self._read = 0
        self._open: list[int] = []
        self._delays: dict[int, float] = {}
        self._served: set[int] = set()

    def __enter__(self) -> Self:
        open_store = partial(decklog.open, self._url, actor="clerk", embedder=None)
        self._stores = [open_store(), open_store(clock=partial(cases.fast_time, self.fast_since))]
        self._desk = self._stores[0].agent(self._name)
        self._schedule = self._stores[1].agent(cases.schedule_agent(self._name))
        for subject, amount in cases.CREDIT.items():
            (self._desk.subject(subject) if subject else self._desk).limits.set("credit", amount, per=cases.WINDOW)
        return self

    def __exit__(self, *exception: object) -> None:
        for store in self._stores:
            store.close()

    def open_cases(self, at_once: int) -> None:
        while len(self._open) < at_once:
            case, scope = self.count, self._scope_of(self.count)
            if cases.kind_of(case) == "promotion":
                scope.limits.set("coupons", cases.COUPON, per=_DAY)
            for key in cases.first_runs(case):
                scope.runs.create(key)
            self._delays[case] = self._random.uniform(0, 2 * cases.DEADLINE)
            self._open.append(case)
            self.count += 1

    def attend(self) -> None:
        news = self._ledger.acts[self._read :]
        self._read += len(news)
        self._acts.update((act.key, act) for act in news)
        for case in list(self._open):
            scope = self._scope_of(case)
            if case not in self._served and self._serve(case, scope):
                self._served.add(case)
            runs = [scope.runs.get(key) for key in cases.runs_of(case)]
            for run in runs:
                if run is not None and run.status == "cancelled":
                    scope.runs.reopen(run.key)
            if all(run is not None and _is_at_rest(run) for run in runs):
                self._open.remove(case)

    def cancel(self) -> bool:
        """Cancel a run that is held, and return whether there was one."""
        found = [(case, key) for case in self._open if cases.kind_of(case) in _CANCELLED for key in cases.runs_of(case)]
        self._random.shuffle(found)
        return any(person.cancel_if_held(self._scope_of(case), key) for case, key in found)

    def wind_down(self) -> None:
        """Make no more ticks, and look again at the letters, one of which may have landed since it was closed."""
        with suppress(decklog.NotFound):
            self._schedule.schedules.pause("sweep")
        self._open += [case for case in range(self.count) if cases.kind_of(case) == "letter" and case not in self._open]

    def look(self) -> Account:
        desk, ticks = account.read(self._desk, self.count), account.read(self._schedule, 0)
        # Each subject has a run of the same key for a tick.
        runs = {
            f"{run.key} of {subject}": run
            for subject in cases.SWEPT
            for run in self._schedule.subject(subject).runs.all(limit=None)
        }
        return Account(self.count, desk.effects | ticks.effects, desk.runs | runs)

    def take_stock(self) -> Account:
        alerts = (alert for scope in account.scopes_of(self._desk) for alert in scope.alerts(limit=None))
        return replace(
            self.look(),
            trail=self.trail(),
            shown=account.shown_by_status(self._url, self._name),
            alerts=frozenset((alert.kind, alert.key) for alert in alerts),
        )

    def trail(self) -> Sequence[decklog.Event]:
        """Each event has its scope's subject in its detail."""
        return [
            replace(event, detail={**event.detail, "subject": scope.subject_name})
            for agent in (self._desk, self._schedule)
            for scope in account.scopes_of(agent)
            for event in scope.events(limit=None)
        ]

    def _serve(self, case: int, scope: decklog.Scope) -> bool:
        """Do what the case needs from outside if its moment has come, and return whether it needs nothing more."""
        match cases.kind_of(case):
            case "payment" | "offer" if cases.is_signalled_early(case):
                return self._signal(case, scope)
            case "payment" if scope.runs.get(f"payment:{case}").waits:  # Its attempt may well be still ending.
                return self._signal(case, scope)
            case "offer" if self._is_time_to_answer(case) and not cases.is_never_signalled(case):
                return self._signal(case, scope)
            case "promotion" if case in self.notes.raised or self._has_run_out(case, scope):
                self.notes.raised.setdefault(case, len(self._ledger.acts))
                scope.limits.set("coupons", 2 * cases.COUPON, per=_DAY)
                return True
            case "payout":
                self._decide(case, scope)
            case "letter" if act := self._acts.get(f"plain:{case}"):
                if (effect := scope.effects.get(act.key)).status == "unknown":
                    with suppress(decklog.VersionConflict):
                        scope.effects.resolve(act.key, happened=True, result=act.receipt, version=effect.version)
        return False

    def _is_time_to_answer(self, case: int) -> bool:
        quote = self._acts.get(f"quote:{case}")
        return quote is not None and quote.at + self._delays[case] <= time.time()

    def _has_run_out(self, case: int, scope: decklog.Scope) -> bool:
        """Whether one run of the promotion has its coupon, and the other waits for room."""
        return any(f"coupon:{case}:{run}" in self._acts for run in "ab") and scope.limits.get("coupons").waiting > 0

    def _signal(self, case: int, scope: decklog.Scope) -> bool:
        [key] = cases.first_runs(case)
        signal = self.notes.signals.setdefault(case, Signal(time.time()))
        if signal.stored_by is None:
            scope.runs.signal(key, "reply", FIRST)
            self.notes.signals[case] = replace(signal, stored_by=time.time())
        scope.runs.signal(key, "reply", REPEAT)
        return True

    def _decide(self, case: int, scope: decklog.Scope) -> None:
        effect = scope.effects.get(f"approved:{case}")
        if effect is None or effect.status != "awaiting_approval":
            return
        if cases.is_denied(case):
            scope.effects.deny(effect.key)
        else:
            person.approve(scope, effect, self.notes, self._ledger)

    def _scope_of(self, case: int) -> decklog.Scope:
        return self._desk.subject(cases.subject_of(case))


def _is_at_rest(run: decklog.RunRecord) -> bool:
    """Whether it has succeeded, was given up, or has an effect that only a person can settle."""
    is_stopped = run.status == "failed" and run.due_at is None and run.key.startswith(("doomed", "broken"))
    return is_stopped or run.status in ("success", "failed_with_side_effects")
