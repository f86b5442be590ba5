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


@command("export", agent_help="Only this agent and its subjects.")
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
