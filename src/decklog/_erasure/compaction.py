"""Clears deleted data out of SQLite's files and this process's cached indexes."""

from collections.abc import Iterator
from contextlib import contextmanager

from decklog import _log
from decklog._core import Core
from decklog.errors import NotFound, Refused

_OBSTACLE_MESSAGES = {
    "reader": (
        "What was deleted stays in the files of %s while another reader has them open. End that read, then run: "
        "decklog prune --compact"
    ),
    "size": (
        "Fragments of what was erased may stay in unused parts of %s, which is too large to rewrite without holding "
        "up other writers. At a quiet time, run: decklog prune --compact"
    ),
}


def compact(core: Core) -> None:
    """Rewrite a SQLite file without its deleted data, however long other writers must wait."""
    if obstacle := core.database.purge_files(at_any_size=True):
        raise Refused(_OBSTACLE_MESSAGES[obstacle] % core.database.location)


@contextmanager
def clearing_traces(core: Core) -> Iterator[None]:
    """Clear the files and cached indexes once the erasure inside the block has finished."""
    try:
        yield
    except NotFound:  # This may be the retry of an erasure that a reader kept from finishing.
        _clear_traces(core)
        raise
    _clear_traces(core)


def _clear_traces(core: Core) -> None:
    core.search.drop_cached_indexes()
    if obstacle := core.database.purge_files():
        _log.warn(_OBSTACLE_MESSAGES[obstacle], core.database.location)
