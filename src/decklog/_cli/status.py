"""The command that shows unfinished work, with what waits for a person first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import click

from decklog._cli import render
from decklog._cli.invocation import Invocation, command
from decklog._leases import claims
from decklog._runs import unfinished
from decklog._runs.unfinished import OpenEffect, OpenRun, Remedy
from decklog._schedules import records as schedules
from decklog._storage import Address, Transaction, scopes, values
from decklog._trail.alerts import RUN_KINDS, Alert
from decklog._waits.records import Wait

_DEFAULT_LIMIT = 20
_FAILED_RUNS_PER_SCOPE = 10  # A job that fails every hour must not bury the rest.

_HEADINGS = {
    "needs_person": "Waiting for a person",
    "running": "Running",
    "failed": "Failed runs",
    "failed_effects": "Failed effects",
    "planned": "Planned or approved effects",
    "queued": "Queued runs",
    "waiting": "Runs that wait for a time, a signal or room",
}
_LIST_BY_EFFECT_STATE = {
    "unknown": "needs_person",
    "awaiting_approval": "needs_person",
    "started": "running",
    "accepted": "running",
    "failed": "failed_effects",
    "planned": "planned",
    "approved": "planned",
}


@command("status", agent_help="Only this agent and its subjects.")
@click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help="The most to show of queued runs, waiting runs, failed effects, planned effects and each scope's failed runs.",
)
def status(call: Invocation, limit: int | None) -> None:
    """Show what waits for a person, and all other work that is not over.

    It covers the whole store, unless narrowed by --agent or --subject.

    It exits with 0 whatever it finds, so use `audit` for monitoring. It shows all that waits for a person or is
    running, and every failed run with an effect in doubt. Without --limit it shows each scope's ten newest other failed
    runs, and 20 items of each remaining list.

    --json has the lists needs_person, running, failed, failed_effects, planned, queued and waiting, and counts what was
    left out in omitted and omitted_from. Each item has the commands that settle it. A run also has its waits, its
    due_at and a state: running, queued, sleeping, paused, waiting, failed, interrupted or given_up.
    """
    database = call.open()._core.database
    selected = [scope for scope in database.read(scopes.list_scopes) if call.covers(scope)]
    if not selected and call.is_narrowed:
        render.warn("No scope matches. Check --agent and --subject.")
    report = _Report(call, limit)
    for scope in selected:
        snapshot = partial(_ScopeSnapshot, scope=scope, queued=report.room("queued"), waiting=report.room("waiting"))
        report.add(found := database.read(snapshot))
        for name in found.late_schedules:
            render.warn(f"Schedule {name!r} of {scope} is overdue. Check that a worker with that task is running.")
    if call.json:
        render.print_json({**report.lists, "omitted": sum(report.omitted.values()), "omitted_from": report.omitted})
        return
    if not report.lists["needs_person"]:
        render.line("Nothing waits for a person.")
    for name, heading in _HEADINGS.items():
        _print_list(heading, report.lists[name], report.omitted.get(name, 0))
    if any(item.kind == "run" and item.commands for items in report.lists.values() for item in items):
        render.line("A run stays until it succeeds or is cancelled. --json has the command for each.")


@dataclass(frozen=True)
class Item:
    """An effect, a run, a claim or an alert, with the commands that can settle it."""

    agent: str
    subject: str | None
    kind: str
    key: str
    status: str
    at: datetime | None
    """When it entered this status."""
    detail: str | None = None
    args: dict[str, object] | None = None
    version: int | None = None
    commands: tuple[str, ...] = ()
    state: str | None = None
    """A run's finer status, from `unfinished.RUN_STATES`."""
    waits: tuple[Wait, ...] = ()
    due_at: datetime | None = None


@dataclass
class _Report:
    """The lists of `_HEADINGS`, filled one scope at a time."""

    call: Invocation
    limit: int | None
    lists: dict[str, list[Item]] = field(default_factory=lambda: {name: [] for name in _HEADINGS})
    omitted: dict[str, int] = field(default_factory=lambda: dict.fromkeys(list(_HEADINGS)[2:], 0))

    def add(self, found: "_ScopeSnapshot") -> None:
        by_key = {effect.key: effect for effect in found.effects}
        for effect in sorted(found.effects, key=lambda effect: effect.state != "unknown"):
            if self._has_room(name := _LIST_BY_EFFECT_STATE[effect.state]):
                self.lists[name].append(self._effect_item(effect))
        self.lists["needs_person"] += (self._alert_item(alert, by_key.get(alert.key)) for alert in found.alerts)
        self.lists["running"] += (*map(self._run_item, found.alive), *found.claims)
        for name, runs in (("queued", found.queued), ("waiting", found.waiting)):
            self.lists[name] += map(self._run_item, runs)
            self.omitted[name] += runs.omitted

        in_doubt = {
            each.stored.run for each in found.effects if each.state == "unknown" and not each.stored.can_recover
        }
        self.lists["failed"] += (
            self._run_item(run, "failed_with_side_effects") for run in found.broken if run.key in in_doubt
        )
        safe = [run for run in found.broken if run.key not in in_doubt]
        older = max(0, len(safe) - (_FAILED_RUNS_PER_SCOPE if self.limit is None else self.limit))
        self.lists["failed"] += (self._run_item(run, "failed") for run in safe[older:])
        self.omitted["failed"] += older

    def room(self, name: str) -> int:
        return (_DEFAULT_LIMIT if self.limit is None else self.limit) - len(self.lists[name])

    def _has_room(self, name: str) -> bool:
        if name in self.omitted and not self.room(name):
            self.omitted[name] += 1
            return False
        return True

    def _effect_item(self, effect: OpenEffect) -> Item:
        stored, scope = effect.stored, effect.stored.scope
        what = (scope.agent, scope.subject, "effect", effect.key, effect.state, values.to_datetime(effect.since))
        commands = self._commands(scope, effect.key, effect.remedies)
        return Item(*what, _effect_detail(effect), values.from_json(stored.args) or None, stored.version, commands)

    def _alert_item(self, alert: Alert, effect: OpenEffect | None) -> Item:
        remedies = unfinished.ALERT_REMEDIES.get(alert.kind, ())
        if alert.kind not in RUN_KINDS:  # With no open effect, only the message has the right command.
            remedies = () if effect is None else effect.with_version(remedies)
        commands = self._commands(Address(alert.agent, alert.subject), alert.key, remedies)
        detail = self.call.with_store(alert.message)
        return Item(alert.agent, alert.subject, "alert", alert.key, alert.kind, alert.at, detail, commands=commands)

    def _run_item(self, run: OpenRun, status: str | None = None) -> Item:
        what = (run.scope.agent, run.scope.subject, "run", run.key, status or run.status, values.to_datetime(run.since))
        commands = self._commands(run.scope, run.key, run.remedies)
        detail, due_at = run.holder or run.error, values.to_datetime(run.due_at)
        return Item(*what, detail, commands=commands, state=run.state, waits=run.waits, due_at=due_at)

    def _commands(self, scope: Address, key: str, remedies: Iterable[Remedy]) -> tuple[str, ...]:
        return tuple(self.call.command_line(scope, verb, key, *flags) for verb, *flags in remedies)


class _ScopeSnapshot:
    """A scope's unfinished work, read in one transaction."""

    def __init__(self, tx: Transaction, scope: Address, queued: int, waiting: int) -> None:
        self.effects = unfinished.open_effects(tx, scope)
        self.alerts = unfinished.extra_alerts(tx, scope, self.effects)
        self.claims = [_claim_item(scope, claim) for claim in claims.list_claims(tx, scope)]
        stored = schedules.list_rows(tx, scope) if scope.subject is None else []
        self.late_schedules = [row.name for row in stored if schedules.to_schedule(row, tx.now).overdue]
        self.queued = unfinished.open_runs(tx, scope, ["queued"], limit=queued)
        self.waiting = unfinished.open_runs(tx, scope, ["sleeping", "waiting", "paused"], limit=waiting, by_choice=True)
        started = unfinished.open_runs(tx, scope, unfinished.RUN_STATES.keys() - {"queued"}, by_choice=False)
        self.broken = [run for run in started if run.state in unfinished.FAILED_STATES and run.status != "waiting"]
        self.alive = [run for run in started if run.state not in unfinished.FAILED_STATES or run.status == "waiting"]


def _claim_item(scope: Address, claim: claims.ClaimRecord) -> Item:
    holder = claim.holder if claim.effect is None else f"effect {claim.effect}"
    return Item(scope.agent, scope.subject, "claim", claim.name, "held", None, holder)


def _effect_detail(effect: OpenEffect) -> str | None:
    if effect.state == "unknown":
        return effect.stored.error or "Its worker was lost before it reported back."
    if effect.lacks_probe:
        return "It was accepted, and has no probe to tell how it ends."
    if effect.state in ("started", "accepted"):
        return None
    return effect.stored.error if effect.state == "failed" else effect.stored.reason


def _print_list(heading: str, items: Sequence[Item], omitted: int) -> None:
    if items or omitted:
        click.secho(f"{heading} ({len(items) + omitted:,})", bold=True)
    for item in items:
        since = f" since {render.timestamp(item.at)}" if item.at else ""
        state = item.status if item.status == "failed_with_side_effects" else item.state or item.status
        if state == "sleeping" and any(wait.kind != "sleep" for wait in item.waits):
            state = "waiting"  # It has a deadline, but something else may well wake it first.
        render.line(f"  {Address(item.agent, item.subject)}  {item.kind} {item.key}  {state}{since}")
        if item.detail:
            render.line(f"    {item.detail}")
        if item.state != "queued" and (awaited := render.waits(item.waits, item.due_at)):
            render.line(f"    It waits for {awaited}.")
        if (lead_in := _commands_heading(item)) is not None:
            if item.args:
                render.line(f"    Arguments: {render.json_text(item.args)}")
            if item.commands:
                render.line(f"    {lead_in}:")
            for command_line in item.commands:
                render.line(f"      {command_line}")
    if omitted:
        render.line(f"  … and {omitted:,} more. Raise --limit, or narrow it with --agent and --subject.")


def _commands_heading(item: Item) -> str | None:
    """Return `None` for items that need no action or are too common to print commands for."""
    if item.kind == "alert" or item.status == "awaiting_approval":
        return "Run one of"
    if item.status == "unknown":
        return "Check the outside system, then run one of"
    if item.status == "accepted" and item.detail:
        return "Once it has ended, run one of"
    return "Call it again, or give it up" if (item.kind, item.status) == ("effect", "failed") else None
