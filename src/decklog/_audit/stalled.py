"""Checks for work that is in doubt or unfinished, and for agents without a recent success."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import cast

from decklog._audit.findings import MAX_LISTED, Finding, Kind, make_finding, scope_command, split_off_fix, truncate
from decklog._runs import unfinished
from decklog._runs.unfinished import LastSuccess, OpenEffect, OpenRun
from decklog._schedules import records as schedules
from decklog._storage import Address, Transaction, values

_WARNING_ALERTS = ("loop", "arguments_changed", "unwatched_effect", "overdue_run")
_RUN_FIXES = {
    "queued": "Check that a worker takes this scope's runs",
    "failed": "Mend the cause and enter it again",
    "given_up": "Mend the cause and enter it again",
}


def check_work(tx: Transaction, scope: Address, overdue_after: int | None) -> Iterator[Finding]:
    """Work older than `overdue_after` needs a person. The default depends on its state."""
    effects = unfinished.open_effects(tx, scope)
    alerts = unfinished.extra_alerts(tx, scope, effects)
    yield from (_undecided_effect(each) for each in effects if each.state in ("unknown", "awaiting_approval"))
    unwatched = {alert.key for alert in alerts if alert.kind == "unwatched_effect"}
    for effect in effects:
        if effect.is_unattended and effect.key not in unwatched:
            yield _unfinished_effect(effect, "warning" if effect.is_overdue(tx.now, overdue_after) else "info")
    for alert in alerts:
        severity = "warning" if alert.kind in _WARNING_ALERTS else "critical"
        yield make_finding(scope, severity, cast(Kind, alert.kind), alert.key, *split_off_fix(alert.message))
    yield from _abandoned_runs(tx, scope, overdue_after)
    yield from _overdue_schedules(tx, scope, {alert.key for alert in alerts if alert.kind == "failing_schedule"})
    if not unfinished.may_have_overdue_runs(tx, scope, overdue_after):
        return

    # A run is skipped if an alert or the effect that it waits for is reported already.
    reported: dict[str, Collection[str | None]] = {
        "given_up": {alert.key for alert in alerts if alert.kind == "gave_up"},
        "queued": {alert.key for alert in alerts if alert.kind == "overdue_run"},
        "waiting": {each.stored.run for each in effects if each.state in ("awaiting_approval", "approved", "accepted")},
    }
    for state in unfinished.RUN_STATES:
        if state != "interrupted":
            skipped = reported.get(state, set())
            overdue = unfinished.overdue_runs(tx, scope, state, overdue_after, MAX_LISTED + len(skipped))
            yield from truncate((_overdue_run(run) for run in overdue if run.key not in skipped), overdue.omitted)


def check_recent_success(tx: Transaction, audited: Sequence[Address], within: int) -> list[Finding]:
    """Find scopes whose work has not succeeded in time, and agents with no recent success in any scope.

    An idle subject is not reported while another scope shows that its agent still runs.
    """
    agents: dict[str, dict[Address, LastSuccess | None]] = {}
    for scope in audited:
        if unfinished.has_runs(tx, scope):
            agents.setdefault(scope.agent, {})[scope] = unfinished.last_success(tx, scope)
    if not agents:
        message = "No run has ever been started here, so none has succeeded."
        fix = "Check the agent's schedule, and that it uses this store, agent and subject."
        return [make_finding(None, "critical", "no_recent_success", "runs", message, fix)]
    found = []
    for last in agents.values():
        ended = {scope: success.finished_at for scope, success in last.items() if success is not None}
        silent = [scope for scope in last if scope not in ended or tx.now - ended[scope] > within]
        stuck = [scope for scope in silent if _has_had_work(tx, scope, last[scope], within)]
        if not stuck and len(silent) == len(last):
            stuck = [max(silent, key=lambda scope: ended.get(scope, 0))]
        found += [_no_recent_success(scope, last[scope]) for scope in stuck]
    return found


def _has_had_work(tx: Transaction, scope: Address, success: LastSuccess | None, within: int) -> bool:
    """A scope had work if a run failed since the last success, or stayed open throughout `within`."""
    may_be_overdue = (name for name, state in unfinished.RUN_STATES.items() if state.overdue_after)
    states = [name for name in may_be_overdue if name not in unfinished.FAILED_STATES]
    still_open = unfinished.open_runs(tx, scope, [*states, "running"], limit=1, before=tx.now - within)
    return bool(still_open or unfinished.failed_since(tx, scope, success))


def _no_recent_success(scope: Address, last: LastSuccess | None) -> Finding:
    message = "No run has ever succeeded."
    if last is not None:
        message = f"No run has succeeded since {last.key!r}, at {values.format_time(last.finished_at)}."
    fix = f"Check the agent's schedule, and how its runs ended: {scope_command(scope, 'runs')}"
    return make_finding(scope, "critical", "no_recent_success", "runs", message, fix)


def _undecided_effect(effect: OpenEffect) -> Finding:
    scope, key, since = effect.stored.scope, effect.key, values.format_time(effect.since)
    command = unfinished.command(scope, key, effect.remedies[0])
    if effect.state == "awaiting_approval":
        message = f"Effect {key!r} has waited for approval since {since}."
        fix = f"Look at its arguments, then deny it or run: {command}"
        return make_finding(scope, "warning", "approval_waiting", key, message, fix)
    cause = effect.stored.error or "its worker was lost before it reported back"
    again = "Call it again, so that its `recover` settles it. Or check" if effect.stored.can_recover else "Check"
    message = f"Effect {key!r} may or may not have happened: {cause}. It has been in doubt since {since}."
    fix = f"{again} the outside system, then run this, or the same with --not-happened: {command}"
    return make_finding(scope, "critical", "unknown_effect", key, message, fix)


def _unfinished_effect(effect: OpenEffect, severity: str) -> Finding:
    scope, key, run, since = effect.stored.scope, effect.key, effect.stored.run, values.format_time(effect.since)
    command = unfinished.command(scope, key, effect.remedies[0])
    resume = "Call the effect again" if run is None else f"Enter run {run!r} again"
    message = f"Effect {key!r} has been {effect.state} since {since}, and no run is working on it."
    found = make_finding(scope, severity, "unfinished_effect", key, message, f"{resume}, or give it up: {command}")
    if effect.state == "failed":
        message = f"Effect {key!r} failed at {since}, and is neither done nor dropped: {effect.stored.error}."
        fix = f"Mend the cause and call the effect again, or give it up: {command}"
        return make_finding(scope, severity, "failed_effect", key, message, fix)
    if effect.state == "accepted" and effect.stored.awaited:
        return replace(found, message=f"Effect {key!r} was accepted at {since}, and its run still waits for its end.")
    if effect.state == "approved":
        message = f"Effect {key!r} was approved at {since}, and nothing has acted on it."
        fix = f"{resume}, or take the approval back: {command}"
        return make_finding(scope, severity, "approval_unused", key, message, fix)
    if effect.lacks_probe:
        message = f"Effect {key!r} has been accepted since {since}, and has no probe to tell how it ends."
        fix = f"Once it has ended, run this, or the same with --not-happened: {command}"
        return replace(found, message=message, fix=fix)
    return replace(found, fix=f"{resume}, so that its probe is asked.") if effect.state == "accepted" else found


def _abandoned_runs(tx: Transaction, scope: Address, overdue_after: int | None) -> Iterator[Finding]:
    def abandoned(run: OpenRun, severity: str) -> Finding:
        message = (
            f"Run {run.key!r} began at {values.format_time(run.started_at or run.since)}, and its holder vanished."
        )
        fix = f"Enter it again to resume it, or if it is no longer wanted: {_cancel_command(run)}"
        return make_finding(scope, severity, "abandoned_run", run.key, message, fix)

    found = unfinished.open_runs(tx, scope, ["interrupted"])
    success = unfinished.last_success(tx, scope) if found else None
    yield from (abandoned(run, "warning") for run in found if not run.is_overtaken_by(success))
    overtaken = [run for run in reversed(found) if run.is_overtaken_by(success)]
    yield from truncate(abandoned(run, "warning") for run in overtaken if run.is_overdue(tx.now, overdue_after))
    yield from truncate(abandoned(run, "info") for run in overtaken if not run.is_overdue(tx.now, overdue_after))


def _overdue_schedules(tx: Transaction, scope: Address, reported: Collection[str]) -> Iterator[Finding]:
    for row in schedules.list_rows(tx, scope) if scope.subject is None else ():
        if row.name not in reported and schedules.to_schedule(row, tx.now).overdue:
            message = f"Schedule {row.name!r} has not made its tick of {values.format_time(row.next_tick)}."
            fix = f"Start a worker that has this task, or if it is no longer wanted: {row.command('remove')}"
            yield make_finding(scope, "critical", "overdue_schedule", row.name, message, fix)


def _overdue_run(run: OpenRun) -> Finding:
    message = f"Run {run.key!r} has been {run.state.replace('_', ' ')} since {values.format_time(run.since)}."
    if run.error is not None and run.state in unfinished.FAILED_STATES:
        message += f" Its last error: {run.error}."
    resume = _RUN_FIXES.get(run.state, "Enter it again to resume it")
    if run.state == "waiting" and run.waits:
        message += f" It waits for {' or '.join(map(str, run.waits))}."
        resume = "Find out why that has not come"
    fix = f"{resume}, or if it is no longer wanted: {_cancel_command(run)}"
    return make_finding(run.scope, "warning", "overdue_run", run.key, message, fix)


def _cancel_command(run: OpenRun) -> str:
    return unfinished.command(run.scope, run.key, run.remedies[-1])
