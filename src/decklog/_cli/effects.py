"""The commands that list effects, and by which a person decides about one."""

from typing import Any

import click

import decklog
from decklog._cli import lists, render
from decklog._cli.invocation import Invocation, command, label, parse_json, reason_option
from decklog._cli.misplaced import naming_its_subject
from decklog._storage import values

_ARGUMENT_CHARACTERS = 500  # The table cuts arguments here. JSON has them whole.

_version_option = click.option(
    "--version", type=int, metavar="N", help="Refuse if the effect has changed since this version."
)


@command("effects")
@click.option("--status", type=str.lower, metavar="STATUS", help="Only effects with this status, such as done.")
@click.option("--prefix", metavar="TEXT", help="Only effects whose key starts with this.")
@click.option("--run", metavar="KEY", help="Only the effects of this run.")
@lists.extent_options("Only effects last changed")
def effects(call: Invocation, zone: str | None, **filters: Any) -> None:
    """List effects with their arguments, oldest first.

    A day or time may be written as 2026-03-01, '1 March', monday, '3 days ago', 2026-03, 'this week',
    2026-03-01T09:30Z, 'yesterday 14:00' or 90m. Both ends are included. The table cuts arguments at 500 characters, and
    --json has them whole.
    """

    def row(effect: decklog.Effect) -> tuple[object, ...]:
        status = effect.status if effect.undone_by is None else f"{effect.status} (undo: {effect.undone_by})"
        args = values.excerpt(render.json_text(effect.args), _ARGUMENT_CHARACTERS) if effect.args else None
        return effect.key, status, effect.updated_at, effect.run, args

    listed = lists.ScopeList(call, "effects", zone, filters["all_subjects"])
    found = listed.scope.effects.all(**filters)
    listed.print(found, ["EFFECT", "STATUS", "CHANGED", "RUN", "ARGUMENTS"], map(row, found))


@command("approve")
@click.argument("key")
@_version_option
@click.option("--ttl", type=float, metavar="SECONDS", help="The approval lapses if it is not used in this time.")
@reason_option
def approve(call: Invocation, key: str, version: int | None, **options: Any) -> None:
    """Allow an effect, with the arguments that it asked for."""
    scope = call.scope_for_decision(call.open())
    with naming_its_subject(scope, "effect", key):
        effect = scope.effects.approve(key, version=_expected_version(scope, key, version), **options)
    call.output(effect, f"Effect {key!r} in {label(scope)} is approved, with {render.json_text(effect.args)}.")


@command("deny")
@click.argument("key")
@_version_option
@reason_option
def deny(call: Invocation, key: str, **options: Any) -> None:
    """Refuse an effect. The agent is told the reason."""
    scope = call.scope_for_decision(call.open())
    with naming_its_subject(scope, "effect", key):
        effect = scope.effects.deny(key, **options)
    call.output(effect, f"Effect {key!r} in {label(scope)} is denied, with {render.json_text(effect.args)}.")


@command("drop")
@click.argument("key")
@_version_option
@reason_option
def drop(call: Invocation, key: str, **options: Any) -> None:
    """Give up an effect that has failed or is only planned.

    It is then no longer unfinished work. The agent may still call it again.
    """
    scope = call.scope_for_decision(call.open())
    with naming_its_subject(scope, "effect", key):
        effect = scope.effects.drop(key, **options)
    call.output(effect, f"Effect {key!r} in {label(scope)} is dropped. The agent may still call it again.")


@command("resolve")
@click.argument("key")
@click.option("--happened", is_flag=True, help="It took place, so it is done.")
@click.option("--not-happened", is_flag=True, help="It did not take place, so it may be tried again.")
@_version_option
@click.option("--worker-stopped", is_flag=True, help="Vouch that its worker can no longer act.")
@click.option("--result", metavar="JSON", help="What later calls get as its result.")
@reason_option
def resolve(
    call: Invocation,
    key: str,
    happened: bool,
    not_happened: bool,
    version: int | None,
    result: str | None,
    **options: Any,
) -> None:
    """Say whether an effect in doubt happened.

    Look at the outside system first: decklog takes your word for it.
    """
    if happened == not_happened:
        raise decklog.InvalidInput("Say what you found: pass either --happened or --not-happened.")
    value = parse_json(result, "--result")
    scope = call.scope_for_decision(call.open())
    with naming_its_subject(scope, "effect", key):
        version = _expected_version(scope, key, version)
        effect = scope.effects.resolve(key, happened=happened, version=version, result=value, **options)
    consequence = "it will not run again in that scope" if happened else "the next call will try it again"
    call.output(effect, f"Effect {key!r} in {label(scope)} is {effect.status}: {consequence}.")


def _expected_version(scope: decklog.Scope, key: str, given: int | None) -> int:
    if given is not None:
        return given
    if effect := scope.effects.get(key):
        return effect.version
    raise decklog.NotFound(
        f"There is no effect {key!r} in {label(scope)}. Check the key, --agent and --subject. To record one that was "
        "done by hand before any attempt, pass --version 0."
    )
