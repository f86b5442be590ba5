"""The command that prints a brief, or those that a run was given."""

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command


@command("brief")
@click.argument("task", required=False)
@click.option("--budget", type=int, default=2000, show_default=True, metavar="TOKENS", help="The most to print.")
@click.option(
    "--needs", multiple=True, metavar="KEY", help="A state or memory key that the task depends on. Repeatable."
)
@click.option("--run", metavar="KEY", help="Include this run's notes and what it has done.")
@click.option("--told", is_flag=True, help="Instead of a new brief, print those that --run was given.")
def brief(call: Invocation, task: str | None, budget: int, needs: tuple[str, ...], run: str | None, told: bool) -> None:
    """Print what the agent should know for a task."""
    if told and run is not None and task is None:
        _print_past_briefs(call, run)
        return
    if told or task is None:
        raise click.UsageError("Give either a TASK, or --told with --run KEY.")
    result = call.scope(call.open()).brief(task, budget=budget, needs=needs, run=run)
    if call.json:
        render.print_json({"text": result.text, "complete": result.complete, "gaps": result.gaps})
        return
    render.paragraph(result.text)
    if not result.complete:
        kinds = ", ".join(sorted({gap.kind for gap in result.gaps}))
        render.warn(f"This brief has gaps ({kinds}). --json lists them all.")


def _print_past_briefs(call: Invocation, run: str) -> None:
    scope = call.scope(call.open())
    if scope.runs.get(run) is None:
        raise decklog.NotFound(f"There is no run {run!r}. Check the key, the agent and the subject.")
    found = scope.runs.briefs(run)
    if call.json:
        render.print_json(
            {"briefs": [{**render.public_fields(past), "gaps_omitted": past.gaps.omitted} for past in found]}
        )
        return
    if not found:
        render.line(f"Run {run} has not asked for a brief.")
    for past in found:
        count = len(past.gaps) + past.gaps.omitted
        click.secho(f"Attempt {past.attempt} at {render.timestamp(past.at)}. Gaps: {count:,}", bold=True)
        for gap in past.gaps:
            render.line(f"  {gap.kind} {gap.about}")
        render.paragraph("Its text was erased with a memory that it showed.\n\n" if past.text is None else past.text)
