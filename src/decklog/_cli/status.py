"""`decklog status`: what waits for a person, and what is running, across scopes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command

_FAILED_SHOWN = 10  # For each scope. A job that fails every hour must not bury the rest.


@dataclass(frozen=True)
class Item:
    """An effect, a run, a claim or an alert, with the commands that can settle it."""

    agent: str
    subject: str | None
    kind: str
    key: str
    status: str
    at: datetime | None
    detail: str | None = None
    args: dict[str, object] | None = None
    version: int | None = None
    commands: tuple[str, ...] = ()


@command("status", agent_help="Only this agent and its subjects.")
def status(call: Invocation) -> None:
    """Show what waits for a person, and what is running.

    It covers the whole store, unless narrowed by --agent or --subject.
    """
    scopes = [
        scope
        for scope in call.open().scopes()
        if call.agent in (None, scope.agent_name) and call.subject in (None, scope.subject_name)
    ]
    if not scopes and (call.agent, call.subject) != (None, None):
        render.line("decklog: No scope matches. Check --agent and --subject.", err=True)
    waiting = [item for scope in scopes for item in _waiting(call, scope)]
    running = [item for scope in scopes for item in _running(scope)]
    failures = [(scope, _failed_runs(scope)) for scope in scopes]
    failed = [_run_item(scope, run) for scope, runs in failures for run in runs]
    omitted = sum(runs.omitted for _, runs in failures)
    if call.json:
        render.as_json({"needs_person": waiting, "running": running, "failed": failed, "omitted": omitted})
        return
    if not waiting:
        render.line("Nothing waits for a person.")
    _show("Waiting for a person", waiting)
    _show("Running", running)
    _show("Failed runs", failed)
    if omitted:
        render.line(f"  … and {omitted:,} older. List a scope's with: decklog runs --status failed")


def _waiting(call: Invocation, scope: decklog.Scope) -> Iterator[Item]:
    # Effects are read as well as alerts: one whose worker died is unknown before any process has noticed.
    shown = set()
    for effect in scope.effects.all(status="unknown", limit=None):
        shown.add(("unknown_effect", effect.key))
        detail = effect.error or "Its worker was lost before it reported back."
        yield _effect_item(call, scope, effect, detail, [("resolve", "--happened"), ("resolve", "--not-happened")])
    for effect in scope.effects.all(status="awaiting_approval", limit=None):
        shown.add(("approval", effect.key))
        yield _effect_item(call, scope, effect, effect.reason, [("approve",), ("deny",)])
    for alert in scope.alerts(limit=None):
        if (alert.kind, alert.key) not in shown:
            verbs = {"loop": ["cancel"], "gave_up": ["reopen", "cancel"]}.get(alert.kind, [])
            commands = tuple(call.to_paste(scope, verb, alert.key) for verb in verbs)
            detail = call.with_store(alert.message)
            yield Item(alert.agent, alert.subject, "alert", alert.key, alert.kind, alert.at, detail, commands=commands)


def _effect_item(
    call: Invocation, scope: decklog.Scope, effect: decklog.Effect, detail: str | None, choices: list[tuple[str, ...]]
) -> Item:
    version = ("--version", str(effect.version))
    commands = tuple(call.to_paste(scope, verb, effect.key, *flags, *version) for verb, *flags in choices)
    what = (scope.agent_name, scope.subject_name, "effect", effect.key, effect.status, effect.updated_at)
    return Item(*what, detail, effect.args or None, effect.version, commands)


def _running(scope: decklog.Scope) -> Iterator[Item]:
    for open_ in ("in_progress", "waiting"):
        for run in scope.runs.all(status=open_, limit=None):
            yield _run_item(scope, run)
    for claim in scope.claims.all(limit=None):
        holder = claim.holder if claim.effect is None else f"effect {claim.effect}"
        yield Item(scope.agent_name, scope.subject_name, "claim", claim.name, "held", None, holder)
    for under_way in ("started", "accepted"):
        for effect in scope.effects.all(status=under_way, limit=None):
            yield Item(scope.agent_name, scope.subject_name, "effect", effect.key, effect.status, effect.updated_at)


def _failed_runs(scope: decklog.Scope) -> decklog.Listing[decklog.RunRecord]:
    safe = scope.runs.all(status="failed", limit=_FAILED_SHOWN)
    return decklog.Listing([*scope.runs.all(status="failed_with_side_effects", limit=None), *safe], safe.omitted)


def _run_item(scope: decklog.Scope, run: decklog.RunRecord) -> Item:
    at, detail = run.finished_at or run.started_at, run.holder or run.error
    return Item(scope.agent_name, scope.subject_name, "run", run.key, run.status, at, detail)


def _show(heading: str, items: list[Item]) -> None:
    if items:
        click.secho(f"{heading} ({len(items):,})", bold=True)
    for item in items:
        since = f" since {render.when(item.at)}" if item.at else ""
        scope = item.agent if item.subject is None else f"{item.agent}/{item.subject}"
        render.line(f"  {scope}  {item.kind} {item.key}  {item.status}{since}")
        if item.detail:
            render.line(f"    {item.detail}")
        if item.args:
            render.line(f"    Arguments: {render.value(item.args)}")
        if item.commands:
            render.line(f"    {'Check the outside system, then run' if item.status == 'unknown' else 'Run'} one of:")
        for to_paste in item.commands:
            render.line(f"      {to_paste}")
