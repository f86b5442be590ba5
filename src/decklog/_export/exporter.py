"""Export and restore, between an open store and a file."""

import os
from collections import Counter
from typing import BinaryIO

from decklog._core import Core
from decklog._export import restoring, writer
from decklog._storage import values
from decklog._storage.database import Transaction
from decklog.errors import InvalidInput, Refused, StoreUnavailable

_REPORTED = {
    "conversations": "conversation",
    "messages": "message",
    "memories": "memory",
    "runs": "run",
    "effects": "effect",
}


def export(core: Core, out: BinaryIO, *, agent: str | None = None, subject: str | None = None) -> dict[str, int]:
    """Write one snapshot of the store, or of one agent or subject, and count what it holds."""
    for name, what in ((agent, "agent's name"), (subject, "subject's name")):
        if name is not None:
            values.name(name, what)
    counts: Counter[str] = Counter()
    begun = False

    def write(tx: Transaction) -> None:
        nonlocal begun
        if begun:  # The transaction is being run again, on another snapshot.
            raise StoreUnavailable("The connection to the store was lost during the export. Export it again.")
        try:
            for line in writer.lines(core.database, tx, agent, subject, counts):
                begun = True
                out.write(line.encode())
            out.flush()
        except OSError as error:
            raise Refused(f"The export could not be written: {error.strerror}. Mend that, and export again.") from error

    core.database.read(write)
    return _report(counts)


def restore(core: Core, path: str | os.PathLike[str]) -> dict[str, int]:
    """Add what the store lacks of an export, indexed by its words, and count it.

    `differing` counts the records that the store already had with other content. A damaged file raises `InvalidInput`
    and changes nothing. A restore that was interrupted is finished by running it again.
    """
    corpora = {corpus.name: corpus for corpus in core.corpora()}
    try:
        with open(path, "rb") as file:
            counts = restoring.restore(core.database, file, os.fspath(path), corpora)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror or error}. Name an ordinary file.") from error
    differing = counts.pop("differing", 0)
    return {**_report(counts), "differing": differing}


def _report(counts: Counter[str]) -> dict[str, int]:
    return {**{name: counts[record] for name, record in _REPORTED.items()}, "records": counts.total()}
