"""The conversations that the console lists, and the ratings of their replies."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from decklog._history import messages, ratings
from decklog._history.messages import Conversation, Message
from decklog._history.ratings import Rating
from decklog._server.console.model.viewer import PAGE_SIZE, Page, Viewer
from decklog._storage import Address, Transaction, values

_OPENING_READ, _OPENING_SHOWN = 1000, 140
_GENERATED = re.compile(r"[0-9a-f-]{16,}|(?=\w*\d\w*\d)\w{20,}|^\d+$", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Listed:
    conversation: Conversation
    first_line: str

    @property
    def title(self) -> str:
        """A name that a program made up tells a person less than the first line does."""
        name = self.conversation.id
        return self.first_line if self.first_line and _GENERATED.search(name) else name


def latest(tx: Transaction, viewer: Viewer, start: int) -> Page[Listed]:
    """List the conversations by the date on which each last went on, the latest first."""
    found = messages.latest_conversations(tx, viewer.address, PAGE_SIZE, start, _OPENING_READ)
    listed = [Listed(conversation, _first_line(opening)) for conversation, opening in found]
    return Page(listed, found.omitted, start + PAGE_SIZE if found.omitted else None)


def get(tx: Transaction, scope: Address, name: str) -> Listed | None:
    """Return one of the scope's own conversations."""
    query = f"SELECT {messages.CONVERSATION_COLUMNS} FROM decklog_conversations WHERE scope = ? AND id = ?"
    if (row := tx.one(query, scope.id, name)) is None:
        return None
    opening = f"SELECT SUBSTR(text, 1, {_OPENING_READ}) FROM decklog_messages WHERE scope = ? AND conversation = ?"
    text = tx.value(f"{opening} ORDER BY seq LIMIT 1", scope.id, name)
    return Listed(messages.to_conversation(scope, row), _first_line(text or ""))


def _first_line(text: str) -> str:
    return values.excerpt(text.strip().partition("\n")[0].strip(), _OPENING_SHOWN)


def fingerprint(rating: Rating | None) -> str:
    return values.digest(*map(str, rating or ()))


def rateable(tx: Transaction, viewer: Viewer, shown: Sequence[Message]) -> dict[str, Rating | None]:
    """Map each of a conversation's messages that the viewer may rate to the rating that it has."""
    if not shown or not viewer.caller.can_access(shown[0].agent, shown[0].subject):
        return {}
    owner = Address(shown[0].agent, shown[0].subject)
    replies = [message.id for message in shown if ratings.role_of(message.speaker, owner) == "assistant"]
    return dict.fromkeys(replies) | ratings.of_messages(tx, owner, shown[0].conversation, replies)
