"""The commands that look at one scope's work."""

from collections.abc import Sequence
from datetime import datetime

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label

_MAY_HAVE_FAILED = ("run.failed", "run.waiting", "run.interrupted", "run.released")

_limit_option = click.option("--limit", type=int, default=50, show_default=True, metavar="N", help="Show the newest N.")


@command("runs")
@click.option("--status", metavar="STATUS", help="Only runs with this status, such as failed.")
@click.option("--prefix", metavar="TEXT", help="Only runs whose key starts with this.")
@_limit_option
def runs(call: Invocation, status: str | None, prefix: str | None, limit: int) -> None:
    """List the runs of a scope, oldest first."""
    scope = call.scope(call.open())
    found = scope.runs.all(status=status, prefix=prefix, limit=limit)
    if call.json:
        render.as_json({"runs": found, "omitted": found.omitted})
        return
    rows = [(run.key, run.status, run.attempts, run.started_at, run.holder or run.error) for run in found]
    _show(scope, "runs", ["RUN", "STATUS", "ATTEMPTS", "STARTED", "HOLDER OR ERROR"], rows, found.omitted)


@command("events")
@click.option("--run", metavar="KEY", help="Only what this run did.")
@click.option("--key", metavar="KEY", help="Only changes to this key.")
@_limit_option
def events(call: Invocation, run: str | None, key: str | None, limit: int) -> None:
    """Show the trail of a scope: who did what, when and why."""
    scope = call.scope(call.open())
    found = scope.events(run=run, key=key, limit=limit)
    if call.json:
        render.as_json({"events": found, "omitted": found.omitted})
        return
    errors = _errors(scope, found)
    rows = [
        (each.at, each.actor, each.kind, each.key, each.run, each.reason, errors.get(place))
        for place, each in enumerate(found)
    ]
    _show(scope, "events", ["AT", "ACTOR", "EVENT", "KEY", "RUN", "REASON", "ERROR"], rows, found.omitted)


def _errors(scope: decklog.Scope, found: Sequence[decklog.Event]) -> dict[int, str]:
    """The error of each event that ended a failed attempt, by its place. Runs keep these, and the trail does not."""
    endings = {place: event for place, event in enumerate(found) if event.kind in _MAY_HAVE_FAILED}
    records = (scope.runs.get(key) for key in {event.run for event in endings.values() if event.run is not None})
    kept: dict[tuple[str | None, datetime], str] = {
        (run.key, each.at): each.error if each.step is None else f"in {each.step}: {each.error}"
        for run in records
        if run is not None
        for each in run.errors
    }
    return {place: kept[event.run, event.at] for place, event in endings.items() if (event.run, event.at) in kept}


def _show(scope: decklog.Scope, what: str, header: list[str], rows: Sequence[Sequence[object]], omitted: int) -> None:
    if rows:
        render.table(header, rows)
    elif not omitted:
        render.line(f"No {what} found in {label(scope)}. Choose a scope with --agent and --subject.", err=True)
    render.left_out(omitted)
