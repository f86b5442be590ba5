"""The commands by which a person settles an effect or a run."""

import json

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
def approve(call: Invocation, key: str, version: int | None, ttl: float | None, reason: str | None) -> None:
    """Allow an effect, with the arguments that it asked for."""
    scope = call.scope_to_decide_in(call.open())
    seen = _current_version(scope, key) if version is None else version
    effect = scope.effects.approve(key, version=seen, ttl=ttl, reason=reason)
    call.answer(effect, f"Effect {key!r} in {label(scope)} is approved, with {render.value(effect.args)}.")


@command("deny")
@click.argument("key")
@_version_option
@reason_option
def deny(call: Invocation, key: str, version: int | None, reason: str | None) -> None:
    """Refuse an effect. The agent is told the reason."""
    scope = call.scope_to_decide_in(call.open())
    effect = scope.effects.deny(key, reason, version=version)
    call.answer(effect, f"Effect {key!r} in {label(scope)} is denied, with {render.value(effect.args)}.")


@command("drop")
@click.argument("key")
@_version_option
@reason_option
def drop(call: Invocation, key: str, version: int | None, reason: str | None) -> None:
    """Give up an effect that has failed or is only planned.

    It is then no longer unfinished work. The agent may still call it again.
    """
    scope = call.scope_to_decide_in(call.open())
    effect = scope.effects.drop(key, reason, version=version)
    call.answer(effect, f"Effect {key!r} in {label(scope)} is dropped. The agent may still call it again.")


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
    scope = call.scope_to_decide_in(call.open())
    effect = scope.effects.resolve(
        key,
        happened=happened,
        version=_current_version(scope, key) if version is None else version,
        result=value,
        worker_stopped=worker_stopped,
        reason=reason,
    )
    consequence = "it will not run again in that scope" if happened else "the next call will try it again"
    call.answer(effect, f"Effect {key!r} in {label(scope)} is {effect.status}: {consequence}.")


@command("cancel")
@click.argument("key")
@reason_option
def cancel(call: Invocation, key: str, reason: str | None) -> None:
    """Stop a run, and void its plans and approvals."""
    scope = call.scope_to_decide_in(call.open())
    run = scope.runs.cancel(key, reason)
    call.answer(run, f"Run {key!r} in {label(scope)} is cancelled. An effect that is under way may still finish.")


@command("reopen")
@click.argument("key")
@reason_option
def reopen(call: Invocation, key: str, reason: str | None) -> None:
    """Allow a finished, cancelled or given-up run again."""
    scope = call.scope_to_decide_in(call.open())
    run = scope.runs.reopen(key, reason)
    call.answer(run, f"Run {key!r} in {label(scope)} is reopened, as {run.status}. What it has done stays done.")


@command("release")
@click.argument("key")
@click.option("--claim", is_flag=True, help="KEY is the name of a claim, not of a run.")
@reason_option
def release(call: Invocation, key: str, claim: bool, reason: str | None) -> None:
    """Oust the hung holder of a run or a claim."""
    scope = call.scope_to_decide_in(call.open())
    if claim or (scope.runs.get(key) is None and scope.claims.get(key) is not None):
        scope.claims.release(key, reason)
        call.answer({"name": key, "status": "free"}, f"Claim {key!r} in {label(scope)} is free.")
    else:
        run = scope.runs.release(key, reason)
        call.answer(run, f"Run {key!r} in {label(scope)} has no holder, and is {run.status}.")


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
