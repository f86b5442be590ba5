"""Gathers what tells whether a fleet is healthy, and comes to a verdict."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from decklog._schedules.records import GRACE
from decklog._server.console.model import (
    activity,
    claims,
    effect_list,
    inbox,
    limits,
    memory_review,
    run_list,
    schedules,
)
from decklog._server.console.model.activity import Day
from decklog._server.console.model.limits import ListedLimit
from decklog._server.console.model.run_list import DueRun
from decklog._server.console.model.schedules import ListedSchedule
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Transaction, values


class Concern(NamedTuple):
    name: str
    number: int
    needs_person: bool


@dataclass(frozen=True)
class Overview:
    has_scopes: bool
    inbox: dict[str, int]
    """How much waits in each part of the inbox, but for the rules that would have to be compared."""
    runs: dict[str, int]
    oldest_due: DueRun | None
    is_behind: bool
    """Whether a run has been due for longer than a deploy takes."""
    overdue_effects: int
    abandoned_claims: int
    schedules: list[ListedSchedule]
    limits: list[ListedLimit]
    runs_by_day: list[Day]
    effects_by_day: list[Day]

    @property
    def concerns(self) -> list[Concern]:
        """List what is amiss, the gravest first. Memory that is due for review holds up no work, and is not listed."""
        states = [listed.state for listed in self.schedules]
        found = [
            *(Concern(part, self.inbox[part], True) for part in ("unknown", "alerts", "approvals")),
            Concern("behind", self.runs["due"] * self.is_behind, True),
            Concern("overdue_schedules", states.count("overdue"), True),
            Concern("overdue_runs", self.runs["overdue"], True),
            Concern("overdue_effects", self.overdue_effects, True),
            Concern("abandoned_claims", self.abandoned_claims, True),
            Concern("failed_runs", self.runs.get("failed", 0), False),
            Concern("limits", sum(listed.is_near_end for listed in self.limits), False),
            Concern("paused_schedules", states.count("paused"), False),
        ]
        return [concern for concern in found if concern.number]

    @property
    def verdict(self) -> Literal["bad", "wait", "good"]:
        concerns = self.concerns
        return "bad" if any(concern.needs_person for concern in concerns) else "wait" if concerns else "good"


def gather(tx: Transaction, viewer: Viewer) -> Overview:
    oldest = run_list.oldest_due(tx, viewer)
    return Overview(
        has_scopes=bool(viewer.agents(tx)),
        inbox={**inbox.count_work(tx, viewer), **memory_review.count_stored(tx, viewer)},
        runs=run_list.count_open(tx, viewer),
        oldest_due=oldest,
        is_behind=oldest is not None and oldest.since < values.to_datetime(tx.now - GRACE),
        overdue_effects=len(effect_list.overdue(tx, viewer)),
        abandoned_claims=sum(claim.is_abandoned for claim in claims.list_claims(tx, viewer)),
        schedules=schedules.list_schedules(tx, viewer),
        limits=limits.list_limits(tx, viewer),
        runs_by_day=activity.runs_by_day(tx, viewer),
        effects_by_day=activity.effects_by_day(tx, viewer),
    )
