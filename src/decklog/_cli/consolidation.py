"""The command that consolidates memory with the user's own model."""

import sys
from functools import partial

import click

import decklog
from decklog._cli import llm_command, render
from decklog._cli.invocation import Invocation, command, label, zone_option
from decklog._cli.progress import progress_bars
from decklog._runtime import flows
from decklog._storage import Address, scopes, values

_MAX_FAILED_SCOPES = 10  # By then it is the command that is at fault, and each try may take the whole time-out.


@command("consolidate")
@click.option(
    "--llm-command",
    "line",
    metavar="CMD",
    required=True,
    help="A shell command that reads a prompt on standard input, and prints the model's answer.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(max=86_400),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="How long one answer may take.",
)
@click.option("--dry-run", is_flag=True, help="Ask the model and show what would change, but store nothing.")
@zone_option
def consolidate(call: Invocation, line: str, timeout: float, dry_run: bool, zone: str | None) -> None:
    """Draw facts from new conversations, and tidy up new memories, with your own model.

    It goes through an agent and each of its subjects, or through one --subject. A change counts only with a quote that
    stands in its source. Changes to the rules wait for `decklog review`. It exits with 1 if an answer was unreadable,
    or the command failed.

    A subject that fails does not stop the others, until ten have failed.
    """
    from decklog._consolidation.consolidator import Consolidator

    values.check_text(line, "command in --llm-command", limit=values.MAX_VALUE_BYTES)
    values.parse_duration(timeout, "--timeout")
    store = call.open(zone=zone)
    root = call.scope(store)
    if not (family := store._core.database.read(lambda tx: scopes.list_family(tx, root._address))):
        render.warn(f"Nothing is stored in {label(root)}. Check --agent and --subject.")
    llm = partial(llm_command.ask, line, timeout)
    reports: dict[Address, decklog.Consolidation] = {}
    failed: list[Address] = []
    try:
        with progress_bars() as progress:
            for scope in family:
                consolidator = Consolidator(store._core, scope, llm, dry_run=dry_run)
                reports[scope] = consolidator.report
                try:
                    flows.drive(consolidator.run(partial(progress, "Consolidating")))
                except (decklog.Refused, decklog.TimedOut) as failure:  # A filter may object to one subject's text.
                    render.warn(f"{scope} was not finished. {failure}")
                    if len(failed := [*failed, scope]) == _MAX_FAILED_SCOPES:
                        raise
    finally:
        if not call.json:
            _print_changes(reports)
    totals = {
        name: [each for report in reports.values() for each in getattr(report, name)]
        for name in ("made", "waiting", "refused", "unreadable")
    }
    counts = f"{len(totals['made']):,} made, {len(totals['waiting']):,} waiting, {len(totals['refused']):,} refused"
    heading = "Dry run, so nothing was stored. Changes" if dry_run else "Changes"
    call.output({"dry_run": dry_run, **totals}, f"{heading} in {label(root)}: {counts}.")
    if totals["waiting"] and not dry_run:
        render.line(f"To decide on what waits: {call.scoped_command(root._address, 'review')}", err=True)
    if totals["unreadable"] or failed:
        sys.exit(1)


def _print_changes(reports: dict[Address, "decklog.Consolidation"]) -> None:
    for scope, report in reports.items():
        for outcome, changes in (("Made", report.made), ("Waiting", report.waiting), ("Refused", report.refused)):
            for change in changes:
                render.line(f"{outcome} in {scope}: {change.text or '(no new text)'}")
                details = {"ends": ", ".join(change.replaces), "quote": change.quote, "why": change.reason}
                for name, detail in details.items():
                    if detail:
                        render.line(f"  {name}: {detail}")
