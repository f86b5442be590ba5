"""The commands that list and control runs."""

from typing import Any

import click

from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, limit_option, reason_option


@command("runs")
@click.option("--status", metavar="STATUS", help="Only runs with this status, such as failed.")
@click.option("--prefix", metavar="TEXT", help="Only runs whose key starts with this.")
@limit_option(50, "Show the newest N.")
def runs(call: Invocation, **filters: Any) -> None:
    """List the runs of a scope, oldest first."""
    scope = call.scope(call.open())
    found = scope.runs.all(**filters)
    if call.json:
        render.print_json({"runs": found, "omitted": found.omitted})
        return
    rows = [(run.key, run.status, run.attempts, run.started_at, run.holder or run.error) for run in found]
    header = ["RUN", "STATUS", "ATTEMPTS", "STARTED", "HOLDER OR ERROR"]
    render.listing("runs", label(scope), header, rows, found.omitted)


@command("cancel")
@click.argument("key")
@reason_option
def cancel(call: Invocation, key: str, reason: str | None) -> None:
    """Stop a run, and void its plans and approvals."""
    scope = call.scope_for_decision(call.open())
    run = scope.runs.cancel(key, reason)
    call.output(run, f"Run {key!r} in {label(scope)} is cancelled. An effect that is under way may still finish.")


@command("reopen")
@click.argument("key")
@reason_option
def reopen(call: Invocation, key: str, reason: str | None) -> None:
    """Allow a finished, cancelled or given-up run again."""
    scope = call.scope_for_decision(call.open())
    run = scope.runs.reopen(key, reason)
    call.output(run, f"Run {key!r} in {label(scope)} is reopened, as {run.status}. What it has done stays done.")


@command("release")
@click.argument("key")
@click.option("--claim", is_flag=True, help="KEY is the name of a claim, not of a run.")
@reason_option
def release(call: Invocation, key: str, claim: bool, reason: str | None) -> None:
    """Oust the hung holder of a run or a claim."""
    scope = call.scope_for_decision(call.open())
    if claim or (scope.runs.get(key) is None and scope.claims.get(key) is not None):
        scope.claims.release(key, reason)
        call.output({"name": key, "status": "free"}, f"Claim {key!r} in {label(scope)} is free.")
    else:
        run = scope.runs.release(key, reason)
        call.output(run, f"Run {key!r} in {label(scope)} has no holder, and is {run.status}.")
