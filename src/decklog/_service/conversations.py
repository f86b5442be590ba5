"""Stores the messages of a framework or hook in history, and a framework's session items beside them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from decklog._erasure import deleting
from decklog._history import sessions
from decklog._importing.sources import records
from decklog._storage import Transaction, batches, values
from decklog._store.run import Run
from decklog._store.scope import Scope

T = TypeVar("T")


class ChatMessage(NamedTuple):
    id: str
    speaker: str
    text: str


def record_chat(scope: Scope, conversation: object, messages: Iterable[ChatMessage]) -> None:
    """Add messages to history. Invalid text and names are repaired, never refused."""
    name = records.to_name(str(conversation)) or "default"
    parts = (
        part
        for message in messages
        if message.text.strip()
        for part in records.split_message(
            name, records.to_name(message.id) or values.new_id(), message.speaker, message.text, None
        )
    )
    append_messages(scope, [part for part in parts if isinstance(part, records.Message)])


def append_messages(scope: Scope, messages: Iterable[records.Message]) -> None:
    by_conversation: dict[str, list[dict[str, Any]]] = {}
    for each in messages:
        fields = {"id": each.id, "speaker": each.speaker, "text": each.text, "at": each.at}
        by_conversation.setdefault(each.conversation, []).append(fields)
    for conversation, batch in by_conversation.items():
        scope.history.append(conversation, batch)


def delete_messages(scope: Scope, conversation: str, ids: Sequence[str]) -> None:
    """Delete messages. Unlike an erasure, it leaves their quotations and the store's files alone."""
    if ids:
        scope._core.database.write(lambda tx: _delete_messages(tx, scope, conversation, ids), repeatable=True)


class SessionItems:
    """`run` is the worker's run that uses the session, whose task starts from the top in each attempt."""

    def __init__(self, scope: Scope, conversation: str, run: Run | None = None) -> None:
        self._run = run
        self._scope = scope
        self._database = scope._core.database
        self._name = (scope._address, values.check_name(conversation, "session's id"))

    def add(self, items: Sequence[Any], to_message: Callable[[Any], ChatMessage | None]) -> None:
        encoded = [values.to_json(item, "session's item") for item in items]
        messages = [to_message(item) for item in items]
        record_chat(self._scope, self._name[1], filter(None, messages))
        stored = [
            sessions.Item(text, message.id if message else None, message is not None and message.speaker == "user")
            for text, message in zip(encoded, messages, strict=True)
        ]
        # What is added inside a step stays, since a later attempt skips the step.
        run = None if self._run is None or (self._run._calls and self._run._calls.is_any) else self._run
        key, attempt = (run.key, run.attempt) if run else (None, None)
        if stored:
            self._write(lambda tx: sessions.append(tx, *self._name, stored, key, attempt))

    def last(self, limit: int | None) -> list[Any]:
        most = None if limit is None else values.check_count(limit, "limit")
        in_transaction = self._write if self._run and self._run.attempt > 1 else self._database.read
        return [values.from_json(item) for item in in_transaction(lambda tx: sessions.read(tx, *self._name, most))]

    def pop(self) -> Any:
        def take(tx: Transaction) -> str | None:
            item, message = sessions.pop(tx, *self._name) or (None, None)
            if message is not None:
                _delete_messages(tx, self._scope, self._name[1], [message])
            return item

        return values.from_json(self._write(take))

    def clear(self) -> None:
        self._database.write(lambda tx: sessions.clear(tx, *self._name), repeatable=True)

    def _write(self, work: Callable[[Transaction], T]) -> T:
        if (run := self._run) is None:
            return self._database.write(work)

        def after_rolling_back(tx: Transaction, _: object) -> T:
            if run.attempt > 1:
                sessions.roll_back(tx, *self._name, run.key, run.attempt)
            return work(tx)

        return run._as_holder(after_rolling_back, repeatable=False)


def _delete_messages(tx: Transaction, scope: Scope, conversation: str, ids: Sequence[str]) -> None:
    deleting.delete_messages(
        tx, scope._address, f"conversation = ? AND id IN ({batches.placeholders(ids)})", conversation, *ids
    )
