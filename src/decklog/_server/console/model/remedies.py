"""Finds the place that settles each finding of the audit: a page, or else a command."""

import re
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, cast, get_args

from decklog._audit.findings import Finding, Kind, scope_command
from decklog._memory import conflicts
from decklog._server.console.display import link
from decklog._server.console.model.viewer import Viewer
from decklog._storage import Address, Transaction
from decklog._trail import alerts


class Place(NamedTuple):
    label: str
    page: str
    named_by: str | None = None
    """The parameter that takes what the finding is about."""
    only: str | None = None
    anchor: str = ""


_EFFECT = Place("Open the effect", "effect", "key")
_RUN = Place("Open the run", "run", "key")
_MEMORY = Place("Open the memory", "memory", "id")
_ALERT = Place("Open the alert", "", only="alerts")
_SCHEDULE = Place("Open the schedules", "schedules")
_REVIEW = Place("Open the review", "review")

PLACES: dict[Kind, Place | None] = {
    "unknown_effect": _EFFECT,
    "unwatched_effect": _EFFECT,
    "approval": _EFFECT,
    "approval_waiting": _EFFECT,
    "approval_unused": _EFFECT,
    "unfinished_effect": _EFFECT,
    "failed_effect": _EFFECT,
    "arguments_changed": _ALERT,
    "duplicate_effect": _ALERT,
    "loop": _RUN,
    "gave_up": _RUN,
    "overdue_run": _RUN,
    "abandoned_run": _RUN,
    "ran_with_gaps": Place("See what it was told", "run", "key", anchor="#told"),
    "no_recent_success": Place("Open the runs", "runs"),
    "abandoned_claim": Place("Open the claim", "claims", "name"),
    "overdue_schedule": _SCHEDULE,
    "failing_schedule": _SCHEDULE,
    "conflict": _MEMORY,
    "old_correction": _MEMORY,
    "overdue_todo": Place("Open the promises", "promises"),
    "request_waiting": _REVIEW._replace(only="requests"),
    "contradiction": _REVIEW._replace(only="contradictions"),
    "piled_up": _REVIEW,
    "review_due": _REVIEW,
    "miskeyed_subject": Place("See what it holds", "subject"),
    # These are settled outside the console, by the command that each gives.
    "stale_reading": None,
    "erased_lesson": None,
    "index_outdated": None,
    "model_failing": None,
}

# Advice quotes the names in it as Python does. Passing over those keeps a stored name from posing as the command.
_ADVICE = re.compile(r"""((?>\B'(?:\\.|[^'\\])*'|\B"(?:\\.|[^"\\])*"|.)*?): (decklog .*)""", re.DOTALL)


@dataclass(frozen=True)
class Remedy:
    finding: Finding
    advice: str
    command: str | None
    """This still lacks `--store`."""
    label: str | None
    url: str | None


def for_findings(tx: Transaction, viewer: Viewer, findings: list[Finding]) -> list[Remedy]:
    conflicts_in = cache(partial(conflicts.list_conflicts, tx))
    remedies = []
    for finding in findings:
        scope = None if finding.agent is None else Address(finding.agent, finding.subject)
        place, about = PLACES[cast(Kind, finding.kind)], finding.about
        if finding.kind == "conflict":  # It is about a key, which several memories may contest.
            ids = (each.memory_id for each in conflicts_in(scope) if each.memory_id in finding.message.split())
            about = next(ids, "")
            place = place if about else _REVIEW
        if place is None:
            remedies.append(Remedy(finding, *_advice(finding, scope), None, None))
        else:
            named = {} if place.named_by is None else {place.named_by: about}
            url = link(place.page, scope, only=place.only, **named) + place.anchor
            remedies.append(Remedy(finding, *_advice(finding, scope), place.label, url))
    return remedies


def _advice(finding: Finding, scope: Address | None) -> tuple[str, str | None]:
    """Split the command off the finding's advice, or add one."""
    if finding.kind == "model_failing":
        return f"{finding.fix} Then start this server again, and check it with", "decklog audit"
    if finding.kind == "miskeyed_subject" and scope is not None:
        return f"{finding.fix} If this is the wrong spelling, erase it with", scope_command(scope, "erase")
    # An alert's advice is cut from its message at the last such words, which may then be part of a name.
    names = (finding.about, finding.agent or "", finding.subject or "")
    if finding.kind in get_args(alerts.Kind) and any(": decklog " in name for name in names):
        return "", None
    found = _ADVICE.fullmatch(finding.fix)
    return (finding.fix, None) if found is None else (found[1], found[2])
