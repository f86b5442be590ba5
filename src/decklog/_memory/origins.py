"""Says where a memory that consolidation wrote was drawn from."""

import json
from dataclasses import dataclass
from datetime import datetime

from decklog._storage import Address, values


@dataclass(frozen=True)
class Origin:
    """The message or memory that a memory was drawn from. It shows where a claim comes from, not that it is true."""

    quote: str
    """These words stand in the source. They stay when the source is pruned."""
    at: datetime
    """This is when they were said."""
    conversation: str | None = None
    message: str | None = None
    """With `conversation`, this is the id that `history.read` takes as `around`."""
    speaker: str | None = None
    memory: str | None = None
    """This is the id of the source, if that is a memory."""


def encode(origin: Origin) -> str:
    named = {
        "conversation": origin.conversation,
        "message": origin.message,
        "speaker": origin.speaker,
        "memory": origin.memory,
    }
    return json.dumps({"quote": origin.quote, "at": origin.at.isoformat(), **named}, ensure_ascii=False)


def decode(encoded: str) -> Origin:
    """Raises `ValueError`, `TypeError` or `KeyError` for what `encode` cannot have written."""
    stored = json.loads(encoded)
    names = (stored[field] for field in ("conversation", "message", "speaker", "memory"))
    return Origin(
        values.check_text(stored["quote"], "quote", limit=values.MAX_VALUE_BYTES),
        values.to_datetime(values.parse_timestamp(stored["at"], "at")),
        *(None if name is None else values.check_name(name, "name") for name in names),
    )


def history_reference(scope: Address, conversation: str, message_id: str | None = None) -> str:
    """Name a conversation or a message for `drawn_from`, where a memory goes by its id."""
    return values.digest(scope.id, conversation, message_id or "")
