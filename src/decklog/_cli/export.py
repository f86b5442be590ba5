"""The command that exports a store as JSON Lines, or its memories as Markdown."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import click

import decklog
from decklog._cli import markdown_page
from decklog._cli.invocation import Invocation, command
from decklog._core import Core
from decklog._export import exporter

_FORMAT = """\
The file is JSON Lines in UTF-8, and a line may have up to 128 MiB:

\b
  {"decklog":2,"store":"5f0c1e7a9b2d4c6e8f0a1b3c"}
  {"record":"scope","id":"N8mW0uQx1pL3c9Zt","agent":"triage","subject":"acme"}
  {"record":"reading","scope":"N8mW0uQx1pL3c9Zt","key":"balance","value":"120",...}
  {"record":"end","records":2}

The first line gives the format and the store's id. The scopes follow, then the records kind by kind in the order in
which they were stored, and then the number of lines in between. A scope that was erased has no agent.

A record has every column of its table in the store, except seq. Times are microseconds since 1970 in UTC, and an
expires_at of 2**62 means never. Flags are 0 or 1. Values such as args, result and value are JSON inside a string, so
that their numbers stay exact. These are the kinds of record:

\b
  effect                        its key, status, args, result, attempts, token and approval
  run                           its key, status, input, result and error
  step, answer, note, brief     a run's results, loop guard, notes and past briefs
  timer, signal                 a run's sleeps and time-outs, and the signals sent to it
  effect_waiter, limit_waiter   a run that waits for an effect, or for room under a limit
  limit, spending               a limit, and the ledger of what was spent
  schedule                      a task's schedule
  lease                         the fence and holder of a run or claim
  reading                       state: its key, value, version and fresh_until
  memory                        one version: its text, kind, key, about, source and status
  request, review               a model's request about a memory, and what a person has kept
  note_item                     which memory an item of a Markdown note stands for
  conversation, message         history: each message has a speaker, at and text
  rating, rated_message         a person's word on a reply, and the messages that led to it
  adapter                       a trained adapter's folder, base and lessons, but no weights
  reply, briefing               a model's saved replies, and the briefs in its conversation
  session_item                  a framework's own item of a conversation
  said                          a text that the repetition guard holds
  tracked, fingerprint          tracked paths, and hashes of their files
  alert, event                  open alerts, and the trail
  remnant, erasure              tombstones, and which agent they belong to
"""


@command("export", agent_help="Only this agent and its subjects.", epilog=_FORMAT)
@click.argument("file")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["jsonl", "markdown"], case_sensitive=False),
    default="jsonl",
    show_default=True,
    help="markdown gives only the memories in force, as a page to read and commit.",
)
def export(call: Invocation, file: str, file_format: str) -> None:
    """Write one snapshot of the store to FILE, for `decklog import`.

    It covers the whole store, unless narrowed by --agent or --subject. Only its owner may read FILE.
    Give - for standard output.

    It leaves out the search index, which an import builds again, the server's tokens, and the hook's notes on this
    machine's working trees. A failed export leaves an earlier FILE as it was.

    A Markdown page has the trusted memories in force, except summaries, and changes only when they do. It is no backup,
    and an import skips it.
    """
    core = call.open()._core
    write, unit = (markdown_page.export, "memories") if file_format == "markdown" else (exporter.export, "records")
    if file == "-":
        write(core, sys.stdout.buffer, agent=call.agent, subject=call.subject)
        return
    with output_file(core, file) as out:
        counts = write(core, out, agent=call.agent, subject=call.subject)
    call.output({"file": file, **counts}, f"Exported {counts[unit]:,} {unit} to {file}.")


@contextmanager
def output_file(core: Core, file: str) -> Iterator[BinaryIO]:
    path = os.path.realpath(file)
    if path in [core.database.location + suffix for suffix in ("", "-wal", "-shm")]:
        raise decklog.InvalidInput(f"{file} is the store itself. Name another file.")
    try:
        with _open_atomically(file, path) as out:
            yield out
    except OSError as error:
        raise decklog.Refused(f"Cannot write {file}: {error.strerror}. Mend that, or name another file.") from error


@contextmanager
def _open_atomically(file: str, path: str) -> Iterator[BinaryIO]:
    """Write under a temporary name, so that a failed export leaves the previous file intact."""
    if os.path.exists(file) and not os.path.isfile(file):  # A pipe or a device.
        with open(file, "wb") as out:
            yield out
        return
    descriptor, temporary = tempfile.mkstemp(prefix=".decklog-export-", dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as out:
            yield out
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
