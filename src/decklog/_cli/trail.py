"""The command that shows the trail."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, limit_option

_ATTEMPT_ENDINGS = ("run.failed", "run.waiting", "run.interrupted", "run.released")


@command("events")
@click.option("--run", metavar="KEY", help="Only what this run did.")
@click.option("--key", metavar="KEY", help="Only changes to this key.")
@limit_option(50, "Show the newest N.")
def events(call: Invocation, **filters: Any) -> None:
    """Show the trail of a scope: who did what, when and why."""
    scope = call.scope(call.open())
    found = scope.events(**filters)
    if call.json:
        render.print_json({"events": found, "omitted": found.omitted})
        return
    errors = _errors_by_index(scope, found)
    rows = [
        (each.at, each.actor, each.kind, each.key, each.run, each.reason, errors.get(index))
        for index, each in enumerate(found)
    ]
    header = ["AT", "ACTOR", "EVENT", "KEY", "RUN", "REASON", "ERROR"]
    render.listing("events", label(scope), header, rows, found.omitted)


def _errors_by_index(scope: decklog.Scope, found: Sequence[decklog.Event]) -> dict[int, str]:
    """Look up each failed attempt's error in its run, since the trail stores none."""
    endings = {index: event for index, event in enumerate(found) if event.kind in _ATTEMPT_ENDINGS}
    records = (scope.runs.get(key) for key in {event.run for event in endings.values() if event.run is not None})
    errors: dict[tuple[str | None, datetime], str] = {
        (run.key, each.at): each.error if each.step is None else f"in {each.step}: {each.error}"
        for run in records
        if run is not None
        for each in run.errors
    }
    return {index: errors[event.run, event.at] for index, event in endings.items() if (event.run, event.at) in errors}
