"""The command that prints a brief."""

import click

from decklog._cli import render
from decklog._cli.invocation import Invocation, command


@command("brief")
@click.argument("task")
@click.option("--budget", type=int, default=2000, show_default=True, metavar="TOKENS", help="The most to print.")
@click.option("--run", metavar="KEY", help="Include this run's notes and what it has done.")
def brief(call: Invocation, task: str, budget: int, run: str | None) -> None:
    """Print what the agent should know for a task."""
    made = call.scope(call.open()).brief(task, budget=budget, run=run)
    if call.json:
        render.as_json({"text": made.text, "complete": made.complete, "gaps": made.gaps})
        return
    render.paragraph(made.text)
    if not made.complete:
        kinds = ", ".join(sorted({gap.kind for gap in made.gaps}))
        render.line(f"decklog: This brief has gaps ({kinds}). --json lists them all.", err=True)
