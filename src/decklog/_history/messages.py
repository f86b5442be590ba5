"""Defines the records of history, and the SQL that stores and reads them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any

from decklog._search import embedding, index
from decklog._search.embedding import Signature
from decklog._search.index import Document, Entry
from decklog._storage import Address, Listing, Row, Select, Transaction, placeholders, scopes, values, zones
from decklog._trail import events
from decklog.errors import InvalidInput

MAX_TEXT_BYTES = values.MAX_VALUE_BYTES

CONVERSATION_COLUMNS = "scope, id, messages, first_at, last_at"
_COLUMNS = "scope, id, conversation, speaker, text, at, by_model"


@dataclass(frozen=True)
class Message:
    id: str
    conversation: str
    speaker: str
    text: str
    at: datetime
    agent: str
    subject: str | None
    """This is `None` for an agent-wide message."""
    by_model: bool = field(default=False, kw_only=True)
    """Whether a model's tool logged it. Then it is the model's account of what was said, whoever the speaker is."""


@dataclass(frozen=True)
class Hit(Message):
    """A message that a search found. It was true when it was said, which is `at`."""

    score: float
    """The score orders the hits of one search, and means nothing beyond it."""
    why: tuple[str, ...]
    passage: str = ""
    """This is the part of `text` that matched, word for word: at most 600 characters, and all of a shorter text."""


@dataclass(frozen=True)
class Conversation:
    id: str
    messages: int
    first_at: datetime
    last_at: datetime
    agent: str
    subject: str | None


@dataclass(frozen=True)
class NewMessage:
    """A new message has been validated but not yet stored."""

    conversation: str
    id: str
    speaker: str
    text: str
    at: int | None
    by_model: bool = False

    def document(self) -> Document:
        return Document(self.text, self.conversation, self.speaker, self.at or 0)


def with_ellipses(hit: Hit) -> str:
    """Return the hit's passage for a person to read, with a mark on each side where the message goes on."""
    whole = hit.text.strip()
    passage = hit.passage.strip()
    return f"{'… ' * (not whole.startswith(passage))}{passage}{' …' * (not whole.endswith(passage))}"


def _read_documents(tx: Transaction, scope: Address, condition: str) -> list[tuple[int, Document]]:
    query = f"SELECT seq, text, conversation, speaker, at FROM decklog_messages WHERE scope = ? AND {condition}"
    return [(row[0], Document(*row[1:])) for row in tx.all(query, scope.id)]


def _chunks(text: str) -> list[str]:
    return embedding.chunks(text if text.strip() else "…")  # Some embedders refuse an empty text.


CORPUS = index.Corpus("history", _read_documents, _chunks)


def parse_messages(conversation: str, messages: Iterable[Mapping[str, Any]], zone: tzinfo) -> list[NewMessage]:
    values.check_name(conversation, "conversation's name")
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidInput("`messages` must be a list, such as [{'speaker': 'ana', 'text': 'Hello'}].")
    return [_parse_message(conversation, message, number, zone) for number, message in enumerate(messages, 1)]


def filter_new(tx: Transaction, scope: Address, turns: Sequence[NewMessage]) -> list[NewMessage]:
    """Drop duplicates and messages that are stored already. Pass a few hundred at most."""
    by_conversation: dict[str, dict[str, NewMessage]] = {}
    for turn in turns:
        by_conversation.setdefault(turn.conversation, {}).setdefault(turn.id, turn)
    for conversation, new in by_conversation.items():
        query = f"SELECT id FROM decklog_messages WHERE scope = ? AND conversation = ? AND id IN ({placeholders(new)})"
        for (known,) in tx.all(query, scope.id, conversation, *new):
            del new[known]
    return [turn for new in by_conversation.values() for turn in new.values()]


def append(
    tx: Transaction, scope: Address, entries: Mapping[NewMessage, Entry], signature: Signature | None
) -> list[NewMessage]:
    """Store the new messages with their prepared index entries, and return them."""
    index.lock(tx, CORPUS, scope)
    if not (new := filter_new(tx, scope, list(entries))):
        return []
    times = [tx.now if turn.at is None else turn.at for turn in new]
    newest = tx.value("SELECT MAX(seq) FROM decklog_messages WHERE scope = ?", scope.id) or 0
    tx.insert(
        f"decklog_messages ({_COLUMNS})",
        [
            (scope.id, turn.id, turn.conversation, turn.speaker, turn.text, at, int(turn.by_model) or None)
            for turn, at in zip(new, times, strict=True)
        ],
    )
    seqs = tx.all("SELECT seq FROM decklog_messages WHERE scope = ? AND seq > ? ORDER BY seq", scope.id, newest)
    added = {seq: entries[turn]._replace(at=at) for (seq,), turn, at in zip(seqs, new, times, strict=True)}
    index.add(tx, CORPUS, scope, added, signature)
    arrived = [(turn.conversation, at) for turn, at in zip(new, times, strict=True)]
    for conversation, count in extend_conversations(tx, scope, arrived).items():
        events.record(tx, scope, "history.appended", conversation, messages=count)
    scopes.register(tx, scope)
    return new


def extend_conversations(tx: Transaction, scope: Address, arrived: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Update the totals from each new message's conversation and time, and return the counts added."""

    def extreme(column: str, comparison: str) -> str:
        new, old = f"excluded.{column}", f"decklog_conversations.{column}"
        return f"{column} = CASE WHEN {new} {comparison} {old} THEN {new} ELSE {old} END"

    times: dict[str, list[int]] = {}
    for conversation, at in arrived:
        times.setdefault(conversation, []).append(at)
    tx.insert(
        "decklog_conversations (scope, id, messages, first_at, last_at)",
        [(scope.id, conversation, len(each), min(each), max(each)) for conversation, each in times.items()],
        "ON CONFLICT (scope, id) DO UPDATE SET messages = decklog_conversations.messages + excluded.messages, "
        f"{extreme('first_at', '<')}, {extreme('last_at', '>')}",
    )
    return {conversation: len(each) for conversation, each in times.items()}


def by_seq(tx: Transaction, scope: Address, seqs: Sequence[int]) -> dict[int, Message]:
    """Messages that the scope cannot read are left out."""
    rows = tx.all(f"SELECT seq, {_COLUMNS} FROM decklog_messages WHERE seq IN ({index.sql_list(seqs)})")
    return {row[0]: _message(scope, row[1:]) for row in rows if row[1] in scope.visible}


def read(tx: Transaction, scope: Address, conversation: str, limit: int | None) -> Listing[Message]:
    """Read the end of the conversation from the first visible scope that has it."""
    for owner in scope.visible:
        found = _select_conversation(owner, conversation).newest(tx, lambda row: _message(scope, row), limit)
        if found or found.omitted:
            return found
    return Listing()


def read_around(tx: Transaction, scope: Address, conversation: str, message_id: str, context: int) -> Listing[Message]:
    for owner in scope.visible:
        query = "SELECT seq FROM decklog_messages WHERE scope = ? AND conversation = ? AND id = ?"
        if (seq := tx.value(query, owner, conversation, message_id)) is not None:
            query = f"SELECT {_COLUMNS} FROM decklog_messages WHERE scope = ? AND conversation = ? AND seq < ?"
            before = tx.all(f"{query} ORDER BY seq DESC LIMIT ?", owner, conversation, seq, context)
            after = _select_conversation(owner, conversation).where("seq >= ?", seq).oldest(tx, context + 1)
            rows = before[::-1] + after
            total = tx.value(
                "SELECT messages FROM decklog_conversations WHERE scope = ? AND id = ?", owner, conversation
            )
            return Listing((_message(scope, row) for row in rows), total - len(rows))
    return Listing()


def conversations(tx: Transaction, scope: Address, limit: int | None) -> Listing[Conversation]:
    found = Select(CONVERSATION_COLUMNS, "decklog_conversations").among("scope", list(scope.visible))
    return found.newest(tx, lambda row: to_conversation(scope, row), limit)


def latest_conversations(
    tx: Transaction, scope: Address, limit: int, offset: int, length: int
) -> Listing[tuple[Conversation, str]]:
    """List those that went on last first, each with the first `length` characters of its first message."""
    owners = list(scope.visible)
    visible = f"FROM decklog_conversations WHERE scope IN ({placeholders(owners)})"
    opening = (
        f"SELECT SUBSTR(text, 1, {length:d}) FROM decklog_messages m WHERE m.scope = c.scope AND m.conversation = c.id "
        "ORDER BY m.seq LIMIT 1"
    )
    page = f"SELECT seq, {CONVERSATION_COLUMNS} {visible} ORDER BY last_at DESC, seq DESC LIMIT ? OFFSET ?"
    query = f"SELECT {CONVERSATION_COLUMNS}, ({opening}) FROM ({page}) c ORDER BY last_at DESC, seq DESC"
    rows = tx.all(query, *owners, limit, offset)
    omitted = max(0, tx.value(f"SELECT COUNT(*) {visible}", *owners) - offset - len(rows))
    return Listing(((to_conversation(scope, row[:-1]), row[-1] or "") for row in rows), omitted)


def to_conversation(reader: Address, row: Row) -> Conversation:
    scope_id, name, count, first, last = row
    owner = reader.visible[scope_id]
    return Conversation(name, count, values.to_datetime(first), values.to_datetime(last), owner.agent, owner.subject)


def _parse_message(conversation: str, message: object, number: int, zone: tzinfo) -> NewMessage:
    if not isinstance(message, Mapping) or "speaker" not in message or "text" not in message:
        raise InvalidInput(f"Message {number} must be a mapping with `speaker` and `text`. `id` and `at` are optional.")
    message_id, at = message.get("id"), message.get("at")
    return NewMessage(
        conversation,
        values.new_id() if message_id is None else values.check_name(message_id, f"id of message {number}"),
        values.check_name(message["speaker"], f"speaker of message {number}"),
        _check_text(message["text"], f"text of message {number}"),
        None if at is None else zones.first_moment(at, f"messages[{number - 1}].at", zone),
    )


def _check_text(text: object, what: str) -> str:
    """A message may be blank, as one is that held only a picture."""
    is_blank = isinstance(text, str) and not text.strip() and len(text.encode()) <= MAX_TEXT_BYTES
    return str(text) if is_blank else values.check_text(text, what, limit=MAX_TEXT_BYTES)


def _select_conversation(owner: str, conversation: str) -> Select:
    return Select(_COLUMNS, "decklog_messages").equal("scope", owner).equal("conversation", conversation)


def _message(reader: Address, row: Row) -> Message:
    owner, message_id, conversation, speaker, text, at, by_model = row
    address = reader.visible[owner]
    said_at = values.to_datetime(at)
    return Message(
        message_id, conversation, speaker, text, said_at, address.agent, address.subject, by_model=bool(by_model)
    )
