"""A conversation is a tree, since an edit or a retry starts a branch. Only the branch last in use is imported."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from decklog._importing.sources import records
from decklog._importing.sources.records import Item, Skipped

Node = TypeVar("Node")


@dataclass(frozen=True)
class Spoken:
    """A visible message, with no more than its source says of it."""

    id: str | None
    speaker: str
    text: str
    at: datetime | None


def upwards(leaf: Node | None, parent: Callable[[Node], Node | None]) -> list[Node]:
    """The nodes from the root to the leaf. Parents that form a circle are followed round once."""
    path: dict[Node, None] = {}
    while leaf is not None and leaf not in path:
        path[leaf] = None
        leaf = parent(leaf)
    return list(reversed(path))


def latest(times: Iterable[tuple[Node, datetime | None]]) -> Node | None:
    """The node with the latest time, and of equals the last."""
    ranked = [(at.timestamp() if at else 0, place, node) for place, (node, at) in enumerate(times)]
    return max(ranked)[2] if ranked else None


def conversation(
    given_id: str | None, title: object, began: datetime | None, branch: Sequence[Spoken | Skipped]
) -> Iterator[Item]:
    """The items of one branch. A message without a time takes that of the one before."""
    yield from (entry for entry in branch if isinstance(entry, Skipped))
    if not (spoken := [entry for entry in branch if isinstance(entry, Spoken)]):
        yield Skipped(records.EMPTY)
        return
    name = given_id or records.content_id(records.name(title), began, spoken[0].at, spoken[0].text)
    at, seen = began, set()
    for place, said in enumerate(spoken):
        at = said.at or at
        message_id = said.id or records.content_id(place, said.speaker, said.text)
        if message_id in seen:
            yield Skipped(records.REPEATED)
        else:
            seen.add(message_id)
            yield from records.message(name, message_id, said.speaker, said.text, at)
