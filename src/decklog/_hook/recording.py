"""Recording a session in history, under the names and ids that an import of its transcript would give.

The transcript lags the conversation. So the words in an event are stored at once, and give way to the transcript's.
"""

import json
import os
from collections.abc import Iterator

from decklog._importing.sources import claude_code, records
from decklog._service import conversations
from decklog._storage import values
from decklog._store.scope import Scope

_EARLY = "early:"
_RECENT = 50  # Messages. The transcript lags by one or two.
_CHUNK_BYTES = 4 * 1024 * 1024  # Read and stored at a time, so that a long backlog needs no more memory.


def deliver_pending(scope: Scope, session: str, transcript: str | None, speaker: str, words: str) -> None:
    """Store what the transcript has gained, and the `words` of this event if it does not have them yet."""
    recent = scope.history.read(session, limit=_RECENT)
    waiting = [message for message in recent if message.id.startswith(_EARLY)]
    settled = [message for message in recent if not message.id.startswith(_EARLY)]
    known = {message.id for message in settled}
    last = [(message.speaker, message.text) for message in recent[-1:]]
    opening = json.dumps({"sessionId": session}).encode()  # For lines that do not name their session.
    for lines in _chunks(transcript, settled[-1].id if settled else None):
        if not (new := [message for message in claude_code.messages([opening, *lines]) if message.id not in known]):
            continue
        conversations.append(scope, new)
        arrived = [one for one in waiting if any(_same(one.speaker, one.text, m.speaker, m.text) for m in new)]
        conversations.withdraw(scope, session, [message.id for message in arrived])
        last = [(new[-1].speaker, new[-1].text)]
    if words.strip() and not any(_same(speaker, words, *stored) for stored in last):
        conversations.record(scope, session, [conversations.ChatMessage(_EARLY + values.new_id(), speaker, words)])


def last_request(scope: Scope, session: str) -> str | None:
    recent = scope.history.read(session, limit=_RECENT)
    return next((message.text for message in reversed(recent) if message.speaker == "user"), None)


def users_words(prompt: str) -> str:
    """What the transcript will keep of a prompt: no command, and nothing that the program wrote."""
    if prompt.startswith("/"):
        return ""
    said = claude_code.read(lambda: [{"type": "user", "message": {"content": prompt}}])
    return "".join(item.text for item in said if isinstance(item, records.Message))


def _same(speaker: str, words: str, stored_speaker: str, stored: str) -> bool:
    """An event has only the end of a reply that came in parts."""
    return speaker == stored_speaker and "".join(stored.split()).endswith("".join(words.split()))


def _chunks(path: str | None, last_id: str | None) -> Iterator[list[bytes]]:
    """The lines from the first that names `last_id`, or all if none does. A new session has no file yet."""
    if not path or not os.path.isfile(path := os.path.expanduser(path)):
        return
    with open(path, "rb") as file:
        start = 0
        if last_id is not None:
            mark = f'"{last_id}"'.encode()
            start = next((file.tell() - len(line) for line in file if mark in line), 0)
        file.seek(start)
        while lines := file.readlines(_CHUNK_BYTES):
            yield lines
