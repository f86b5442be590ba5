"""Erasing and pruning in an open store, down to its files and the indexes that this process has cached."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from decklog import _log
from decklog._core import Core
from decklog._erasure import copies, item_erasure, pruning, scope_erasure
from decklog._memory.memories import Selector
from decklog._storage import scopes, values
from decklog._storage.scopes import Address
from decklog.errors import NotFound, Refused

_LEFT_IN_FILES = {
    "reader": (
        "What was deleted stays in the files of %s while another reader has them open. End that read, then run: "
        "decklog prune --compact"
    ),
    "size": (
        "Fragments of what was erased may stay in unused parts of %s, which is too large to rewrite without holding "
        "up other writers. At a quiet time, run: decklog prune --compact"
    ),
}


def erase_scope(core: Core, address: Address, *, forget_effects: bool, force: bool, reason: str | None) -> None:
    forgetting, forced = values.flag(forget_effects, "forget_effects"), values.flag(force, "force")
    wish = scope_erasure.Erasure(Address(address.agent, address.subject), forgetting, forced, values.reason(reason))
    with _without_trace(core):
        scope_erasure.erase(core.database, wish)


def erase_memory(core: Core, address: Address, named: Selector, reason: str | None) -> int:
    with _without_trace(core):
        return item_erasure.memory(core.database, address, named, reason)


def erase_history(core: Core, address: Address, conversation: str, message_id: str | None, reason: str | None) -> int:
    with _without_trace(core):
        return item_erasure.history(core.database, address, conversation, message_id, reason)


def prune(
    core: Core, address: Address, ages: Mapping[str, int], *, dry_run: bool, reason: str | None
) -> dict[str, int]:
    """Prune the scope and all below it. `ages` gives the retention of each kind to be pruned."""
    why = values.reason(reason)
    family = copies.family(core.database, address)
    counts = pruning.prune(core.database, family, ages, dry_run=dry_run, reason=why)
    return {kind: counts[kind] for kind in ages}


def compact(core: Core) -> None:
    """Rewrite a SQLite file with nothing but what is stored, however long other writers must wait."""
    if obstacle := core.database.clear_files(at_any_size=True):
        raise Refused(_LEFT_IN_FILES[obstacle] % core.database.location)


def has_been_used(core: Core, address: Address) -> bool:
    """Whether the scope, or one below it, holds anything or did until it was erased."""
    return bool(core.database.read(lambda tx: scopes.covered_scopes(tx, [address])))


@contextmanager
def _without_trace(core: Core) -> Iterator[None]:
    try:
        yield
    except NotFound:  # It may be the second try at an erasure that a reader kept from finishing.
        _clear(core)
        raise
    _clear(core)


def _clear(core: Core) -> None:
    core.search.drop_cached_indexes()
    if obstacle := core.database.clear_files():
        _log.warn(_LEFT_IN_FILES[obstacle], core.database.location)
