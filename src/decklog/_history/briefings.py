"""Stores what the adapters have added to a dialogue with a model, so that each later request can repeat it exactly."""

from collections.abc import Sequence
from typing import NamedTuple

from decklog._storage import Address, Transaction, batches, scopes


class Briefing(NamedTuple):
    id: str
    dialogue: str
    """The id of the briefing that opened the dialogue, and is in its system prompt."""
    anchor: str
    """A hash of the messages up to the one that it stands beside. An opening has a hash of the dialogue's name."""
    leads: int
    """Whether it comes before that message."""
    conversation: str
    run: str | None
    text: str
    """What the model is sent. It is empty if there was nothing new to say."""
    brief: str
    """The whole brief at that time, with which the next one is compared."""
    shown: str
    """The memories that the model has been shown and still takes for true, as JSON from each id to its scope's."""


_COLUMNS = ", ".join(Briefing._fields)


def find_opening(
    tx: Transaction, scope: Address, anchor: str, conversation: str | None, run: str | None, *, or_latest: bool
) -> Briefing | None:
    """Dialogues with no name may begin alike. Prefer the one of this conversation, and then the one of this run."""
    query = f"SELECT {_COLUMNS} FROM decklog_briefings WHERE scope = ? AND anchor = ?"
    for column, wanted in (("conversation", conversation), ("run", run), ("anchor", anchor if or_latest else None)):
        if wanted and (row := tx.one(f"{query} AND {column} = ? ORDER BY seq DESC LIMIT 1", scope.id, anchor, wanted)):
            return Briefing(*row)
    return None


def find_updates(tx: Transaction, scope: Address, dialogue: str, anchors: Sequence[str]) -> list[Briefing]:
    """Return the dialogue's briefings that stand beside these messages, in order. Only the last has its brief."""
    place = {anchor: number for number, anchor in enumerate(anchors)}
    columns = _COLUMNS.replace("brief, shown", "'', ''")
    found: list[Briefing] = []
    for batch in batches.in_batches(anchors):
        where = f"scope = ? AND anchor IN ({batches.placeholders(batch)}) AND dialogue = ?"
        rows = tx.all(f"SELECT seq, {columns} FROM decklog_briefings WHERE {where}", scope.id, *batch, dialogue)
        found += sorted((Briefing(*row[1:]) for row in sorted(rows)), key=lambda each: place[each.anchor])
    whole = f"SELECT {_COLUMNS} FROM decklog_briefings WHERE scope = ? AND id = ?"
    return [*found[:-1], *(Briefing(*row) for last in found[-1:] for row in tx.all(whole, scope.id, last.id))]


def add(tx: Transaction, scope: Address, briefing: Briefing) -> None:
    tx.insert(
        f"decklog_briefings (scope, at, {_COLUMNS})",
        [(scope.id, tx.now, *briefing)],
        "ON CONFLICT (scope, id) DO NOTHING",
    )
    scopes.register(tx, scope)


def delete_beside(tx: Transaction, scope: Address, dialogue: str, anchor: str) -> None:
    query = "DELETE FROM decklog_briefings WHERE scope = ? AND anchor = ? AND dialogue = ?"
    tx.execute(query, scope.id, anchor, dialogue)


def delete(tx: Transaction, scope: Address, dialogues: Sequence[str]) -> None:
    """Delete whole dialogues, since each briefing builds on those before it. The next request is briefed afresh."""
    query = f"DELETE FROM decklog_briefings WHERE scope = ? AND dialogue IN ({batches.placeholders(dialogues)})"
    tx.execute(query, scope.id, *dialogues)
