"""The command that exports a store as JSON Lines."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import click

import decklog
from decklog._cli.invocation import Invocation, command
from decklog._core import Core
from decklog._export import exporter


@command("export", agent_help="Only this agent and its subjects.")
@click.argument("file")
def export(call: Invocation, file: str) -> None:
    """Write one snapshot of the store to FILE, for `decklog import`.

    It covers the whole store, unless narrowed by --agent or --subject. FILE is JSON Lines, and only its owner may read
    it. Give - for standard output.
    """
    core = call.open()._core
    if file == "-":
        exporter.export(core, sys.stdout.buffer, agent=call.agent, subject=call.subject)
        return
    with output_file(core, file) as out:
        counts = exporter.export(core, out, agent=call.agent, subject=call.subject)
    call.output({"file": file, **counts}, f"Exported {counts['records']:,} records to {file}.")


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
