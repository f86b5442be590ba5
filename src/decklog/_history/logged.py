"""Stores the messages that a model logs, in conversations that a model began.

A model cannot be trusted to give each message a steady id, so what it sends again is recognised by its words.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from decklog._core import Core
from decklog._history import handle, messages
from decklog._history.messages import CORPUS, Message, NewMessage
from decklog._search import index
from decklog._storage import Address, Transaction, placeholders, values
from decklog.errors import InvalidInput, Refused

MAX_MESSAGES, MAX_CHARACTERS = 500, 1_000_000  # One call is one transaction, which then takes well under a second.

_COMPARED_MESSAGES = 2 * MAX_MESSAGES
_SHORT_REPLY = 20  # People do say "yes" or "thank you" twice, but seldom anything with more characters than this.


def log(core: Core, scope: Address, conversation: str, given: Sequence[Mapping[str, Any]]) -> int:
    """Append the messages that the conversation does not have yet, all or none, and return how many those were."""
    turns = [replace(turn, by_model=True) for turn in messages.parse_messages(conversation, given, core.zone)]
    if len(turns) > MAX_MESSAGES or sum(len(turn.text) for turn in turns) > MAX_CHARACTERS:
        raise InvalidInput(
            f"One call logs at most {MAX_MESSAGES} messages and {MAX_CHARACTERS:,} characters, so nothing was stored. "
            "Send them in parts."
        )
    if not (new := core.database.read(lambda tx: _not_yet_logged(tx, scope, conversation, turns))):
        return 0
    entries, signature = handle.prepare_entries(core, new)

    def write(tx: Transaction) -> int:
        index.lock(tx, CORPUS, scope)
        still_new = {turn: entries[turn] for turn in _not_yet_logged(tx, scope, conversation, turns) if turn in entries}
        stored = messages.append(tx, scope, still_new, signature)
        tx.execute("UPDATE decklog_conversations SET by_model = 1 WHERE scope = ? AND id = ?", scope.id, conversation)
        return len(stored)

    return core.database.write(write, repeatable=True)


def _not_yet_logged(tx: Transaction, scope: Address, conversation: str, turns: list[NewMessage]) -> list[NewMessage]:
    # A subject's conversation would hide an agent-wide one of the same name, so every visible scope counts.
    owners = list(scope.visible)
    query = f"SELECT scope, by_model FROM decklog_conversations WHERE scope IN ({placeholders(owners)}) AND id = ?"
    begun_by_model: dict[str, int | None] = dict(tx.all(query, *owners, conversation))
    if not all(begun_by_model.values()):
        raise Refused(
            f"Conversation {conversation!r} was not begun by a model, so a model cannot add to it. Nothing was stored. "
            "Log these messages under a new name."
        )
    earlier = messages.read(tx, scope, conversation, _COMPARED_MESSAGES) if scope.id in begun_by_model else []
    return turns[_count_logged(earlier, turns) :]


def _count_logged(earlier: Sequence[Message], turns: Sequence[NewMessage]) -> int:
    """Count the first turns that are stored: all if they repeat an earlier call, or those that the log ends with."""
    may_be_said_again = sum(len(turn.text) for turn in turns) <= _SHORT_REPLY
    for start in range(max(0, len(earlier) - len(turns)) if may_be_said_again else 0, len(earlier)):
        if all(map(_is_same, earlier[start:], turns)):
            return min(len(turns), len(earlier) - start)
    return 0


def _is_same(stored: Message, turn: NewMessage) -> bool:
    is_same_time = turn.at is None or values.to_datetime(turn.at) == stored.at
    return (stored.speaker, stored.text) == (turn.speaker, turn.text) and is_same_time
