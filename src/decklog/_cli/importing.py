"""The command that imports conversations and memories."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import DEFAULT_AGENT, Invocation, command
from decklog._cli.progress import progress_bars
from decklog._storage import Address, values

if TYPE_CHECKING:
    from decklog._importing.importer import ImportReport

_MAX_SCOPES_SHOWN = 5


@command("import")
@click.argument("file", metavar="FILE...", nargs=-1, required=True)
@click.option("--no-embed", is_flag=True, help="Do not run the model. `decklog reindex` embeds later.")
def import_(call: Invocation, file: tuple[str, ...], no_embed: bool) -> None:
    """Bring in conversations and memories.

    Each FILE is a file, a folder or a zip from ChatGPT, Claude.ai, Claude Code, mem0, the MCP memory server or `decklog
    export`. All of it is checked before any is stored. Importing it again adds only what is new.

    A folder's MEMORY.md, CLAUDE.md, AGENTS.md and daily notes become trusted facts. Importing those again also replaces
    the items that were edited, and retires those that were removed.
    """
    from decklog._importing import importer

    if not all(file):  # An unset shell variable would otherwise import the working directory.
        raise decklog.InvalidInput("FILE is blank. Name a file, a folder or a zip.")
    scope = Address(
        DEFAULT_AGENT if call.agent is None else values.check_name(call.agent, "agent's name"),
        None if call.subject is None else values.check_name(call.subject, "subject's name"),
    )
    with progress_bars() as progress:
        report = importer.import_paths(
            [Path(each) for each in file],
            lambda: call.open(create=True)._core,
            scope,
            named=call.is_narrowed,
            embed=not no_embed,
            progress=progress,
        )
    for warning in report.warnings:
        render.warn(call.with_store(warning))
    if call.json:
        where = [{"agent": each.agent, "subject": each.subject} for each in report.scopes]
        details = {"embedded": report.embedded, "skipped": dict(report.skipped), "warnings": report.warnings}
        render.print_json({**report.added, **details, "scopes": where})
    else:
        _print_report(report)


def _print_report(report: "ImportReport") -> None:
    nouns = {"conversations": "conversation", "messages": "message", "memories": "memory"}
    # A restore counts a dozen more kinds of record, which only `--json` lists.
    counts = [f"{report.added[many]:,} {one if report.added[many] == 1 else many}" for many, one in nouns.items()]
    names = [str(scope) for scope in report.scopes]
    if len(names) > _MAX_SCOPES_SHOWN:
        names = [f"{len(names):,} scopes"]
    render.line(f"Added {', '.join(counts[:-1])} and {counts[-1]}{' to ' if names else ''}{', '.join(names)}.")
    if report.added["replaced"] or report.added["retired"]:
        render.line(
            f"Replaced {report.added['replaced']:,} and retired {report.added['retired']:,}, as the notes changed."
        )
    if records := report.added["records"]:
        render.line(f"Records of all kinds restored: {records:,}.")
    if report.skipped:
        render.table(["SKIPPED", "WHY"], [(f"{count:,}", why) for why, count in report.skipped.most_common()])
