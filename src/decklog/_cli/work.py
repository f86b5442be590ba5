"""The commands that look at one scope's work, and settle what is in doubt."""

import json
from collections.abc import Sequence

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label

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
    rows = [(event.at, event.actor, event.kind, event.key, event.run, event.reason) for event in found]
    _show(scope, "events", ["AT", "ACTOR", "EVENT", "KEY", "RUN", "REASON"], rows, found.omitted)


@command("resolve")
@click.argument("key")
@click.option("--happened", is_flag=True, help="It took place, so it is done.")
@click.option("--not-happened", is_flag=True, help="It did not take place, so it may be tried again.")
@click.option("--version", type=int, metavar="N", help="Refuse if the effect has changed since this version.")
@click.option("--worker-stopped", is_flag=True, help="Vouch that its worker can no longer act.")
@click.option("--result", metavar="JSON", help="What later calls get as its result.")
@click.option("--reason", metavar="TEXT", help="Why, for the trail.")
def resolve(
    call: Invocation,
    key: str,
    happened: bool,
    not_happened: bool,
    version: int | None,
    worker_stopped: bool,
    result: str | None,
    reason: str | None,
) -> None:
    """Say whether an effect in doubt happened.

    Look at the outside system first: decklog takes your word for it.
    """
    if happened == not_happened:
        raise decklog.InvalidInput("Say what you found: pass either --happened or --not-happened.")
    value = _parse_result(result)
    scope = call.scope(call.open())
    effect = scope.effects.resolve(
        key,
        happened=happened,
        version=_current_version(scope, key) if version is None else version,
        result=value,
        worker_stopped=worker_stopped,
        reason=reason,
    )
    if call.json:
        render.as_json(effect)
    else:
        consequence = "it will not run again" if happened else "the next call will try it again"
        render.line(f"Effect {key!r} in {label(scope)} is {effect.status}: {consequence}.")


def _show(scope: decklog.Scope, what: str, header: list[str], rows: Sequence[Sequence[object]], omitted: int) -> None:
    if rows:
        render.table(header, rows)
    elif not omitted:
        render.line(f"No {what} found in {label(scope)}. Choose a scope with --agent and --subject.", err=True)
    render.left_out(omitted)


def _parse_result(text: str | None) -> object:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise decklog.InvalidInput(f"""--result is not JSON ({error}). Write text as '"text"'.""") from None


def _current_version(scope: decklog.Scope, key: str) -> int:
    if effect := scope.effects.get(key):
        return effect.version
    raise decklog.NotFound(
        f"There is no effect {key!r} in {label(scope)}. Check the key, --agent and --subject. To record one that was "
        "done by hand before any attempt, pass --version 0."
    )
