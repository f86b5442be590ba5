"""The commands that list and control runs."""

from datetime import UTC, datetime, timedelta
from typing import Any

import click

import decklog
from decklog._cli import lists, render
from decklog._cli.invocation import Invocation, command, label, parse_json, reason_option
from decklog._cli.misplaced import naming_its_subject
from decklog._runs.records import RunRecord
from decklog._search import periods
from decklog._storage import values


@command("runs")
@click.option("--status", type=str.lower, metavar="STATUS", help="Only runs with this status, such as failed.")
@click.option("--prefix", metavar="TEXT", help="Only runs whose key starts with this.")
@lists.extent_options("Only runs last changed")
def runs(call: Invocation, zone: str | None, **filters: Any) -> None:
    """List runs with what each waits for, oldest first."""
    listed = lists.ScopeList(call, "runs", zone, filters["all_subjects"])
    found = listed.scope.runs.all(**filters)

    def row(run: RunRecord) -> tuple[object, ...]:
        awaited = render.waits(run.waits, run.due_at, listed.zone)
        return run.key, run.status, run.attempts, run.started_at, run.holder or run.error, awaited

    listed.print(found, ["RUN", "STATUS", "ATTEMPTS", "STARTED", "HOLDER OR ERROR", "WAITS FOR"], map(row, found))


@command("create")
@click.argument("key")
@click.option("--input", metavar="JSON", help="What its task gets as `run.input`.")
@click.option(
    "--not-before", metavar="TIME", help="A time with its zone, as in 2026-03-01T09:30Z, or a delay such as 2h."
)
@reason_option
def create(call: Invocation, key: str, input: str | None, not_before: str | None, reason: str | None) -> None:
    """Queue a run for a worker.

    KEY up to its first colon names the task. Creating the same run again changes nothing.
    """
    value = parse_json(input, "--input")
    start = None if not_before is None else _parse_start(not_before)
    scope = call.scope_for_decision(call.open(create=True))
    if isinstance(start, timedelta):  # A delay counts by the store's clock, which decides what is due.
        start = values.to_datetime(scope._core.database.read(lambda tx: tx.now)) + start
    run = scope.runs.create(key, value, not_before=start, reason=reason)
    if run.status == "pending":
        due = f", and is due at {render.timestamp(run.due_at)}" if run.due_at and run.due_at > run.created_at else ""
        call.output(run, f"Run {key!r} in {label(scope)} is queued{due}.")
    else:
        call.output(run, f"Run {key!r} in {label(scope)} was there already, with the status {run.status}.")


def _parse_start(text: str) -> datetime | timedelta:
    if (delay := periods.duration_in(text)) is not None:
        return timedelta(microseconds=values.parse_duration(delay, "--not-before", zero=True))
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        problem = "is not a time or a delay"
    else:
        if moment.tzinfo is not None:
            return moment
        problem = "has no time zone"
    raise decklog.InvalidInput(
        f"--not-before is {values.excerpt(repr(text), 60)}, which {problem}. Write it as in 2026-03-01T09:30Z, "
        "2026-03-01T10:30+01:00 or, for two hours from now, 2h."
    )


@command("signal")
@click.argument("key", metavar="RUN")
@click.argument("name")
@click.option("--value", metavar="JSON", help="What `run.wait_for` returns.")
def signal(call: Invocation, key: str, name: str, value: str | None) -> None:
    """Tell a run that something has happened.

    A signal that comes early is kept. A repeat, or one for a run that has ended, changes nothing and is no error.
    """
    given = parse_json(value, "--value")
    scope = call.scope_for_decision(call.open())
    before = scope.runs.get(key)
    with naming_its_subject(scope, "run", key):
        stored = scope.runs.signal(key, name, given)
    outcome = (
        f"has been sent signal {name!r}" if stored else f"has had signal {name!r} or has ended, so nothing changed"
    )
    call.output({"key": key, "name": name, "stored": stored}, f"Run {key!r} in {label(scope)} {outcome}.")
    awaited = {wait.name: wait.until for wait in before.waits if wait.kind == "signal"} if before else {}
    if stored and (deadline := awaited.get(name)) and deadline < datetime.now(UTC):
        render.warn("The wait's deadline has passed, so the run will time out unless you `decklog reopen` it first.")
    if stored and awaited and name not in awaited:
        wanted = " or ".join(map(repr, awaited))
        render.warn(f"The run waits for signal {wanted}. {name!r} is kept for later, and does not wake it.")


@command("cancel")
@click.argument("key")
@reason_option
def cancel(call: Invocation, key: str, reason: str | None) -> None:
    """Stop a run, and void its plans and approvals."""
    scope = call.scope_for_decision(call.open())
    with naming_its_subject(scope, "run", key):
        run = scope.runs.cancel(key, reason)
    call.output(run, f"Run {key!r} in {label(scope)} is cancelled. An effect that is under way may still finish.")


@command("reopen")
@click.argument("key")
@reason_option
def reopen(call: Invocation, key: str, reason: str | None) -> None:
    """Allow a finished, cancelled or given-up run again."""
    scope = call.scope_for_decision(call.open())
    with naming_its_subject(scope, "run", key):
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
        with naming_its_subject(scope, "run", key):
            run = scope.runs.release(key, reason)
        call.output(run, f"Run {key!r} in {label(scope)} has no holder, and is {run.status}.")
