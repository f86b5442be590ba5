"""The command that audits a store, with an exit code for monitoring."""

import sys

import click

import decklog
from decklog._audit import auditor
from decklog._cli import render
from decklog._cli.invocation import Invocation, command
from decklog._learning import adapters

_COLOURS = {"critical": "red", "warning": "yellow"}


@command("audit", agent_help="Only this agent and its subjects.")
@click.option("--success-within", type=float, metavar="SECONDS", help="Expect a run to have succeeded in this time.")
@click.option(
    "--overdue-after",
    type=float,
    metavar="SECONDS",
    help="Work that is queued, paused or failed for this long needs a person.  [default: 3 days]",
)
def audit(call: Invocation, **thresholds: float | None) -> None:
    """Report what has gone wrong or been left lying.

    It covers the whole store, unless narrowed by --agent or --subject. It exits with 1 if something needs a person.

    Runs and failed effects are overdue after three days, even if they fail again meanwhile. Effects that are planned,
    approved or accepted are overdue after two. Where a scope can have thousands of one kind of finding, 20 are listed
    and the rest are counted. --json gives `healthy` and the `findings`, the gravest first, each with its severity,
    kind, agent, subject, about, message and fix.

    With --success-within, each agent must have had a run succeed in that time. So must each scope that had work, which
    means a run that has failed since its last success or has been open all that time.

    Among facts it compares only a scope's latest 200, by their words, so `review` may find more. Indexes are checked
    against this command's own model. If the agent passes another embedder, run it with DECKLOG_MODEL=off.
    """
    store = call.open()
    scopes = [scope._address for scope in store.scopes() if call.covers(scope._address)]
    orphans = store._core.database.read(lambda tx: adapters.list_orphans(tx, call.agent, call.subject))
    if not scopes and not orphans and call.is_narrowed:  # A mistyped monitor must not stay green.
        raise decklog.NotFound("No scope matches, so nothing was audited. Check --agent and --subject.")
    found = auditor.audit(store._core, scopes, orphans=orphans, **thresholds)
    urgent = sum(finding.needs_person for finding in found)
    if call.json:
        listed = [{**render.public_fields(finding), "fix": call.with_store(finding.fix)} for finding in found]
        render.print_json({"healthy": not urgent, "findings": listed})
    else:
        for finding in found:
            click.secho(f"{finding.severity:10}", fg=_COLOURS.get(finding.severity), nl=False)
            render.line(f"{finding.kind}  {'/'.join(filter(None, [finding.agent, finding.subject]))}")
            render.line(f"  {finding.message}")
            render.line(f"  {call.with_store(finding.fix)}")
        render.line(f"Findings that need a person: {urgent:,}." if urgent else "Nothing needs a person.")
    sys.exit(1 if urgent else 0)
