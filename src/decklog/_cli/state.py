"""The command that reads and writes state."""

import json

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label


@command("state")
@click.argument("action", type=click.Choice(["set", "get", "list"]))
@click.argument("key", required=False)
@click.argument("value", required=False)
@click.option("--fresh-for", type=float, metavar="SECONDS", help="With set: it is stale after this long.")
@click.option("--if-version", type=int, metavar="N", help="With set: only at this version; 0 if it must not exist.")
def state(
    call: Invocation, action: str, key: str | None, value: str | None, fresh_for: float | None, if_version: int | None
) -> None:
    """Set, get or list values that have a version.

    `set KEY VALUE` prints the version, which changes only when the value does. VALUE is JSON if it reads as JSON, and
    otherwise text. `get KEY` prints the value. `list [PREFIX]` prints a table.
    """
    if action == "set" and key is not None and value is not None:
        scope = call.scope(call.open(create=True))
        reading = scope.state.set(key, _parse_value(value), fresh_for=fresh_for, if_version=if_version)
        call.output(reading, str(reading.version))
    elif action == "set" or (value, fresh_for, if_version) != (None, None, None) or (action, key) == ("get", None):
        raise click.UsageError("Write `state set KEY VALUE`, `state get KEY` or `state list [PREFIX]`.")
    elif action == "get" and key is not None:
        _get(call, key)
    else:
        _list(call, key)


def _get(call: Invocation, key: str) -> None:
    scope = call.scope(call.open())
    reading = scope.state.get(key)
    if reading is None:
        raise decklog.NotFound(f"There is no state {key!r} in {label(scope)}. Check the key, --agent and --subject.")
    call.output(reading, reading.value if isinstance(reading.value, str) else render.json_text(reading.value))
    if reading.stale:
        render.warn(f"This value is stale. It was observed at {render.timestamp(reading.observed_at)}.")


def _list(call: Invocation, prefix: str | None) -> None:
    found = call.scope(call.open()).state.all(prefix=prefix, limit=None)
    if call.json:
        render.print_json({"readings": found, "omitted": found.omitted})
        return
    rows = [
        (each.key, each.version, each.observed_at, "stale" if each.stale else "fresh", render.json_text(each.value))
        for each in found
    ]
    render.table(["KEY", "VERSION", "OBSERVED", "FRESHNESS", "VALUE"], rows)


def _parse_value(text: str) -> object:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
