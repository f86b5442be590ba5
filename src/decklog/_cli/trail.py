"""The command that shows the trail."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import click

import decklog
from decklog._cli import lists
from decklog._cli.invocation import Invocation, command

_ATTEMPT_ENDINGS = ("run.failed", "run.waiting", "run.interrupted", "run.released")


@command("events")
@click.option("--run", metavar="KEY", help="Only what this run did.")
@click.option("--key", metavar="KEY", help="Only changes to this key.")
@lists.extent_options("Only events")
def events(call: Invocation, zone: str | None, **filters: Any) -> None:
    """Show the trail: who did what, when and why."""
    listed = lists.ScopeList(call, "events", zone, filters["all_subjects"])
    found = listed.scope.events(**filters)
    listed.print(found, ["AT", "ACTOR", "EVENT", "KEY", "RUN", "REASON", "ERROR"], _rows(listed.scope, found))


def _rows(scope: decklog.Scope, found: Sequence[decklog.Event]) -> Iterator[tuple[object, ...]]:
    """Look up each failed attempt's error in its run, since the trail stores none."""
    ended = {(each.subject, each.run) for each in found if each.kind in _ATTEMPT_ENDINGS}
    errors = {(subject, run): _errors_by_time(scope, subject, run) for subject, run in ended}
    for each in found:
        error = errors[each.subject, each.run].get(each.at) if each.kind in _ATTEMPT_ENDINGS else None
        yield each.at, each.actor, each.kind, each.key, each.run, each.reason, error


def _errors_by_time(scope: decklog.Scope, subject: str | None, key: str | None) -> dict[datetime, str]:
    owner = scope if subject is None or scope.subject_name is not None else scope.subject(subject)
    run = None if key is None else owner.runs.get(key)
    errors = () if run is None else run.errors
    return {each.at: each.error if each.step is None else f"in {each.step}: {each.error}" for each in errors}
