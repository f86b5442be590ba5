"""The command that lists schedules, and pauses, resumes or removes one."""

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, reason_option


@command("schedules", agent_help="The agent. A list covers all unless given.")
@click.argument("action", type=click.Choice(["list", "pause", "resume", "remove"]), default="list")
@click.argument("name", required=False)
@reason_option
def schedules(call: Invocation, action: str, name: str | None, reason: str | None) -> None:
    """List schedules, or pause, resume or remove one.

    A pause outlasts a restart, and its ticks are not made up. `remove NAME` is for a task that is gone: a worker that
    still has it stores the schedule again when it starts.
    """
    if call.subject is not None:
        raise decklog.InvalidInput("A schedule belongs to an agent, with all its subjects. Leave out --subject.")
    if action == "list" and (name, reason) == (None, None):
        _list(call)
        return
    if action == "list" or name is None:
        raise click.UsageError("Write `schedules`, or `schedules pause|resume|remove NAME`.")
    scope = call.scope_for_decision(call.open())
    named = f"Schedule {name!r} of {label(scope)}"
    if action == "remove":
        scope.schedules.remove(name, reason)
        sentence = f"{named} is removed. A worker that still has its task stores it again when it starts."
        call.output({"name": name, "status": "removed"}, sentence)
        return
    changed = (scope.schedules.pause if action == "pause" else scope.schedules.resume)(name, reason)
    if changed.next_tick is None:
        call.output(changed, f"{named} is paused. Runs that it has made already go on.")
    else:
        call.output(changed, f"{named} ticks next at {render.timestamp(changed.next_tick)}.")


def _list(call: Invocation) -> None:
    store = call.open()
    agents = [scope for scope in store.scopes() if scope.subject_name is None and call.covers(scope._address)]
    found = [(agent.agent_name, schedule) for agent in agents for schedule in agent.schedules.all()]
    if call.json:
        listed = [{"agent": agent, **render.public_fields(schedule)} for agent, schedule in found]
        render.print_json({"schedules": listed, "omitted": 0})
    elif found:
        rows = [
            (agent, each.name, each.cron, each.zone, _state(each), each.last_tick, each.next_tick)
            for agent, each in found
        ]
        render.table(["AGENT", "SCHEDULE", "CRON", "ZONE", "STATE", "LAST TICK", "NEXT TICK"], rows, store._core.zone)
    else:
        render.line("No schedules found. A worker stores those of its tasks when it starts.", err=True)


def _state(schedule: decklog.Schedule) -> str:
    return "paused" if schedule.paused else "overdue" if schedule.overdue else "active"
