"""Records a session in history, with the ids that an import of its transcript would give.

The transcript lags, so an event's text is stored provisionally until the transcript has it.

If Claude Code is killed before then, a later import stores those last words a second time.
"""

import json
import os
from collections.abc import Iterable, Iterator

from decklog._hook.masking import mask
from decklog._importing import forks
from decklog._importing.sources import claude_code, records
from decklog._service import conversations
from decklog._storage import values
from decklog._store.scope import Scope

_PROVISIONAL_PREFIX = "early:"
_RECENT_MESSAGES = 50  # The transcript lags by only one or two messages.
_CHUNK_BYTES = 4 * 1024 * 1024  # Reading in chunks bounds the memory that a long backlog needs.


def record_new_messages(scope: Scope, session: str, transcript: str | None, speaker: str, text: str) -> None:
    """Store the transcript's new messages, and this event's `text` if they lack it. Secrets are masked."""
    text = mask(text)
    recent = scope.history.read(session, limit=_RECENT_MESSAGES)
    provisional = [message for message in recent if message.id.startswith(_PROVISIONAL_PREFIX)]
    confirmed = [message for message in recent if not message.id.startswith(_PROVISIONAL_PREFIX)]
    known = {message.id for message in confirmed}
    last = [(message.speaker, message.text) for message in recent[-1:]]
    header = json.dumps({"sessionId": session}).encode()  # Some lines do not name their session.
    for lines in _read_chunks(transcript, confirmed[-1].id if confirmed else None):
        unknown = _masked(each for each in claude_code.read_messages([header, *lines]) if each.id not in known)
        if not (new := list(forks.without_copies(scope._core.database, scope._address, unknown))):
            continue
        conversations.append_messages(scope, new)
        arrived = [old for old in provisional if any(_matches(old.speaker, old.text, m.speaker, m.text) for m in new)]
        conversations.delete_messages(scope, session, [message.id for message in arrived])
        last = [(new[-1].speaker, new[-1].text)]
    if text.strip() and not any(_matches(speaker, text, *stored) for stored in last):
        message = conversations.ChatMessage(_PROVISIONAL_PREFIX + values.new_id(), speaker, text)
        conversations.record_chat(scope, session, [message])


def user_text(prompt: str) -> str:
    """Return what the transcript will keep of a prompt: no command, and nothing that Claude Code added."""
    if prompt.startswith("/"):
        return ""
    parsed = claude_code.read(lambda: [{"type": "user", "message": {"content": prompt}}])
    return "".join(item.text for item in parsed if isinstance(item, records.Message))


def _masked(messages: Iterable[records.Message]) -> Iterator[records.Message]:
    """A mask can be longer than its secret, so a message at the limit of size is split again."""
    for each in messages:
        parts = records.split_message(each.conversation, each.id, each.speaker, mask(each.text), each.at)
        yield from (part for part in parts if isinstance(part, records.Message))


def _matches(speaker: str, text: str, stored_speaker: str, stored: str) -> bool:
    """Compare endings, since an event has only the last part of a reply."""
    return speaker == stored_speaker and "".join(stored.split()).endswith("".join(text.split()))


def _read_chunks(path: str | None, last_id: str | None) -> Iterator[list[bytes]]:
    """Yield the lines from the first that names `last_id`, or else all. A new session has no file yet."""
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
