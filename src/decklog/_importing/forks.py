"""Keeps a forked session of Claude Code from being stored twice. A fork's log begins with a copy of the original's."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby

from decklog._importing.sources.records import Message
from decklog._storage import Address, Database, Transaction, batches, placeholders, values

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def without_copies(database: Database, scope: Address, messages: Iterable[Message]) -> Iterator[Message]:
    """Leave out the messages that the scope holds in another conversation."""
    for _, session in groupby(messages, lambda message: message.conversation):
        for batch in batches.in_batches(session):
            copies = database.read(partial(_find_copies, scope, batch))
            yield from (message for message in batch if message.id not in copies)


def _find_copies(scope: Address, batch: list[Message], tx: Transaction) -> set[str]:
    """Messages have no index by id alone, so this asks only the conversations that went on at the time."""
    by_id = {message.id: message for message in batch}
    times = {message.id: values.parse_timestamp(message.at, "at") for message in batch if message.at}
    others, span = "SELECT id FROM decklog_conversations WHERE scope = ? AND id <> ?", []
    if times:
        others, span = f"{others} AND last_at >= ? AND first_at <= ?", [min(times.values()), max(times.values())]
    query = (
        f"SELECT id, at, text FROM decklog_messages WHERE scope = ? AND conversation IN ({others}) "
        f"AND id IN ({placeholders(by_id)})"
    )
    # An id alone proves nothing, since other programs count their lines. But a fork may give a copy a new time, and
    # the hook may have masked the text, so any two of these three signs will do.
    return {
        name
        for name, at, text in tx.all(query, scope.id, scope.id, batch[0].conversation, *span, *by_id)
        if bool(_UUID.fullmatch(name)) + (at == times.get(name)) + (text == by_id[name].text) >= 2
    }
