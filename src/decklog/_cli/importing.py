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

_SOURCES = """\
ChatGPT: name the export's zip or folder, the privacy portal's zip of zips, or one conversations*.json. The branch that
was last in use comes in, without hidden messages, reasoning, tool calls, images, citations, or chats that are marked
"do not remember".

Claude.ai: name the zips, their folder, the manifest beside them, or conversations.json. The branch that was last in use
comes in, without thinking, tool calls, attachments, projects or design chats. Each paragraph or bullet of memory
becomes a fact. Nothing is downloaded: a warning tells of a zip that the manifest lists and you did not give.

Claude Code: name a log, or a folder such as ~/.claude/projects. Each session becomes a conversation, without rewound
turns, tool calls, bare commands, reminders, summaries or subagents. What a fork shares with its original is stored
once.

mem0: name the result of get_all as JSON, or all its pages. Each memory that has not expired becomes a fact, without its
metadata, run_id or relations, and a later version retires the earlier one. Its agent_id and user_id are its scope, and
--agent and --subject only fill in for one that it lacks.

The MCP reference memory server: name its memory.jsonl. Each observation and each relation becomes a fact about its
entity. As with Claude.ai, these have no ids, so a reworded one is added beside the old.

From all of these, a conversation keeps its id but not its title, and its speakers are user and assistant. A message
that is stored stays, even if its branch is later abandoned. Facts are trusted, and are dated by their last change if
the file has one. Their source is mem0:ID, claude.ai, claude.ai project ID or mcp-memory. A message without a time takes
that of the one before, or of its conversation.

Markdown: in a folder, at any depth, it reads MEMORY.md, CLAUDE.md, CLAUDE.local.md and AGENTS.md in any letter case,
and notes that are named for a day, such as 2026-03-01.md. A name such as 2026-03-01-title.md counts at the top, or in a
folder such as memory, notes, daily or journal. It passes over installed packages, nested repositories, zips, hidden
folders other than .claude, and notes that lie deep in a folder of exports or logs. Each list item, paragraph or table
row becomes a fact that begins with its headings. A blank or unreadable note retires nothing. While an item is in its
note the store keeps a hash of it, which is how an erased one stays out.

A decklog export: it is read only if you name it, and goes into its own scopes. A store with no effects takes on the
exported store's id, so its effects get the same idempotency tokens. Where both have a record under one key, the store's
stays, and --json counts it as differing. But an effect is done if either side has done it, and else unknown if the file
has an attempt in doubt that the store never saw. Of two live memories a locked one stays, or else the newer. A lease
takes the higher fence, and a conversation's other messages follow the store's.

A byte-order mark, UTF-16, CRLF and blank lines are read as usual. A time without a zone is in UTC, and a date that
reads two ways, such as 01/02/2026, is refused. An unreadable note or zip inside a folder or zip is left out with a
warning, as is a log's half-written last line. With a warning, too, a message over 4 MiB or a memory over 64 KiB is
stored in parts, and a NUL as U+FFFD. An id or a name over 512 bytes is cut, with a hash added.

Files are streamed, and may have any size within these limits:

\b
  One conversation or line  64 million characters, 3 million values, 500 levels deep
  A Markdown note           2 MB, 20,000 lines, about 50,000 items, lists 29 deep
  Zips in a zip             3 deep, and 200 in all; each is copied to a temporary file
  A zip, unpacked           50 GB, and above 50 MB also 500 times its packed size

A zip must use Deflate, and have no password.
"""


@command("import", epilog=_SOURCES)
@click.argument("file", metavar="FILE...", nargs=-1, required=True)
@click.option("--no-embed", is_flag=True, help="Do not run the model. `decklog reindex` embeds later.")
def import_(call: Invocation, file: tuple[str, ...], no_embed: bool) -> None:
    """Bring in conversations and memories.

    Each FILE is a file, a folder or a zip from ChatGPT, Claude.ai, Claude Code, mem0, the MCP memory server or `decklog
    export`. All of it is checked before any is stored. Importing it again adds only what is new.

    A folder's MEMORY.md, CLAUDE.md, AGENTS.md and daily notes become trusted facts. Importing those again also replaces
    the items that were edited, and retires those that were removed.

    --json counts the conversations, messages and memories that were added, and those that were embedded. It also has
    the warnings, the scopes that were used, and in `skipped` a count for each reason.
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
