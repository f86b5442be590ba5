"""The commands by which a person decides about an effect."""

import json
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, reason_option

_version_option = click.option(
    "--version", type=int, metavar="N", help="Refuse if the effect has changed since this version."
)


@command("approve")
@click.argument("key")
@_version_option
@click.option("--ttl", type=float, metavar="SECONDS", help="The approval lapses if it is not used in this time.")
@reason_option
def approve(call: Invocation, key: str, version: int | None, **options: Any) -> None:
    """Allow an effect, with the arguments that it asked for."""
    scope = call.scope_for_decision(call.open())
    effect = scope.effects.approve(key, version=_expected_version(scope, key, version), **options)
    call.output(effect, f"Effect {key!r} in {label(scope)} is approved, with {render.json_text(effect.args)}.")


@command("deny")
@click.argument("key")
@_version_option
@reason_option
def deny(call: Invocation, key: str, **options: Any) -> None:
    """Refuse an effect. The agent is told the reason."""
    scope = call.scope_for_decision(call.open())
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
    value = _parse_result(result)
    scope = call.scope_for_decision(call.open())
    version = _expected_version(scope, key, version)
    effect = scope.effects.resolve(key, happened=happened, version=version, result=value, **options)
    consequence = "it will not run again in that scope" if happened else "the next call will try it again"
    call.output(effect, f"Effect {key!r} in {label(scope)} is {effect.status}: {consequence}.")


def _parse_result(text: str | None) -> object:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise decklog.InvalidInput(f"""--result is not JSON ({error}). Write text as '"text"'.""") from None


def _expected_version(scope: decklog.Scope, key: str, given: int | None) -> int:
    if given is not None:
        return given
    if effect := scope.effects.get(key):
        return effect.version
    raise decklog.NotFound(
        f"There is no effect {key!r} in {label(scope)}. Check the key, --agent and --subject. To record one that was "
        "done by hand before any attempt, pass --version 0."
    )
