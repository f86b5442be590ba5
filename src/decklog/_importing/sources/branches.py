"""Picks the branch of a conversation that was last in use. Each edit or retry starts a branch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from decklog._importing.sources import records
from decklog._importing.sources.records import Item, Skipped

Node = TypeVar("Node")


@dataclass(frozen=True)
class VisibleMessage:
    id: str | None
    speaker: str
    text: str
    at: datetime | None


def path_from_root(leaf: Node | None, parent: Callable[[Node], Node | None]) -> list[Node]:
    """A cycle of parents is followed only once."""
    path: dict[Node, None] = {}
    while leaf is not None and leaf not in path:
        path[leaf] = None
        leaf = parent(leaf)
    return list(reversed(path))


def latest_node(times: Iterable[tuple[Node, datetime | None]]) -> Node | None:
    """The last node wins a tie."""
    ranked = [(at.timestamp() if at else 0, position, node) for position, (node, at) in enumerate(times)]
    return max(ranked)[2] if ranked else None


def conversation_items(
    given_id: str | None, title: object, started_at: datetime | None, branch: Sequence[VisibleMessage | Skipped]
) -> Iterator[Item]:
    """A message without a time takes that of the one before."""
    yield from (entry for entry in branch if isinstance(entry, Skipped))
    if not (visible := [entry for entry in branch if isinstance(entry, VisibleMessage)]):
        yield Skipped(records.EMPTY)
        return
    name = given_id or records.content_id(records.to_name(title), started_at, visible[0].at, visible[0].text)
    at, seen = started_at, set()
    for position, message in enumerate(visible):
        at = message.at or at
        message_id = message.id or records.content_id(position, message.speaker, message.text)
        if message_id in seen:
            yield Skipped(records.REPEATED)
        else:
            seen.add(message_id)
            yield from records.split_message(name, message_id, message.speaker, message.text, at)
