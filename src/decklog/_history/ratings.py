"""Stores a person's word on the agent's replies, and reads the rated replies as lessons to train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, NotRequired, TypedDict

from decklog._history.messages import CORPUS
from decklog._search import index
from decklog._storage import Address, Transaction, batches, placeholders, values
from decklog._trail import events
from decklog.errors import InvalidInput, NotFound

CONTEXT_MESSAGES = 20

IS_UNRATED = (
    "NOT EXISTS (SELECT 1 FROM decklog_rated_messages r WHERE r.scope = decklog_messages.scope "
    "AND r.conversation = decklog_messages.conversation AND r.message = decklog_messages.id)"
)
"""This selects the messages that no rating needs."""


class Turn(TypedDict):
    """A message as chat templates, trainers and hosted fine-tuning take it."""

    role: str
    content: str
    weight: NotRequired[int]
    """This is 0 on an earlier reply that was rated bad, which a trainer must not imitate."""


@dataclass(frozen=True)
class Lesson:
    id: str
    messages: list[Turn]
    """The last one is the reply to learn."""
    rated_at: int


class Rating(NamedTuple):
    id: str
    good: bool
    better: str | None
    at: datetime


class _Said(NamedTuple):
    role: str
    text: str
    is_bad: bool


def rate(tx: Transaction, scope: Address, conversation: str, message_id: str, good: bool, better: str | None) -> None:
    """Store the rating, in place of any earlier one of that reply."""
    index.lock(tx, CORPUS, scope)  # Whoever deletes messages takes this lock too.
    in_conversation = "FROM decklog_messages WHERE scope = ? AND conversation = ?"
    reply = tx.one(f"SELECT seq, speaker {in_conversation} AND id = ?", scope.id, conversation, message_id)
    if reply is None:
        raise NotFound(
            f"There is no message {message_id!r} in conversation {conversation!r} in {scope}, so nothing was rated. "
            "Check the agent and the subject: a scope rates only its own."
        )
    seq, speaker = reply
    if role_of(speaker, scope) != "assistant":
        raise InvalidInput(
            f"Message {message_id!r} was said by {speaker!r}, and only the agent's replies can be rated. Name a "
            f"message whose speaker is 'assistant', 'agent' or {scope.agent!r}."
        )
    query = "SELECT id, good, better FROM decklog_ratings WHERE scope = ? AND conversation = ? AND message = ?"
    if earlier := tx.one(query, scope.id, conversation, message_id):
        rating_id = earlier[0]
        if (bool(earlier[1]), earlier[2]) == (good, better):
            return
        update = "UPDATE decklog_ratings SET good = ?, better = ?, at = ? WHERE scope = ? AND id = ?"
        tx.execute(update, int(good), better, tx.now, scope.id, rating_id)
    else:
        rating_id = values.new_id()
        tx.insert(
            "decklog_ratings (scope, id, conversation, message, good, better, at)",
            [(scope.id, rating_id, conversation, message_id, int(good), better, tx.now)],
        )
        query = f"SELECT id {in_conversation} AND seq <= ? ORDER BY seq DESC LIMIT {CONTEXT_MESSAGES + 1}"
        needed = {each for (each,) in tx.all(query, scope.id, conversation, seq)}
        [(first, opener)] = tx.all(f"SELECT id, speaker {in_conversation} ORDER BY seq LIMIT 1", scope.id, conversation)
        if role_of(opener, scope) == "system":
            needed.add(first)
        tx.insert(
            "decklog_rated_messages (scope, rating, conversation, message)",
            [(scope.id, rating_id, conversation, each) for each in sorted(needed)],
        )
    events.record(tx, scope, "history.rated", rating_id, good=good, corrected=better is not None)


def withdraw(tx: Transaction, scope: Address, rating_id: str) -> None:
    index.lock(tx, CORPUS, scope)
    delete(tx, scope, [rating_id])
    events.record(tx, scope, "history.unrated", rating_id)


def of_messages(tx: Transaction, scope: Address, conversation: str, message_ids: Sequence[str]) -> dict[str, Rating]:
    """Map each of these messages that has been rated to its rating."""
    query = (
        "SELECT message, id, good, better, at FROM decklog_ratings "
        f"WHERE scope = ? AND conversation = ? AND message IN ({placeholders(message_ids)})"
    )
    rows = tx.all(query, scope.id, conversation, *message_ids)
    return {
        message: Rating(name, bool(good), better, values.to_datetime(at)) for message, name, good, better, at in rows
    }


def role_of(speaker: str, scope: Address) -> str:
    """Whoever is neither the agent nor its instructions counts as the user, and so does a tool."""
    from decklog._search.turns import ASSISTANTS

    name = speaker.strip().casefold()
    if name in ("system", "developer"):
        return "system"
    return "assistant" if name in ASSISTANTS - {"tool"} or name == scope.agent.casefold() else "user"


def read_lessons(tx: Transaction, scope: Address) -> tuple[list[Lesson], int]:
    """Return the scope's own lessons, the first rated first, and the number of ratings that teach nothing."""
    query = "SELECT id, conversation, message, good, better, at FROM decklog_ratings WHERE scope = ? ORDER BY seq"
    rated = tx.all(query, scope.id)
    bad = {(conversation, message) for _, conversation, message, good, *_ in rated if not good}
    rows = tx.all(
        "SELECT r.rating, m.conversation, m.id, m.speaker, m.text FROM decklog_rated_messages r "
        "JOIN decklog_messages m ON m.scope = r.scope AND m.conversation = r.conversation AND m.id = r.message "
        "WHERE r.scope = ? ORDER BY r.rating, m.seq",
        scope.id,
    )
    said = {
        rating_id: {row[2]: _Said(role_of(row[3], scope), row[4], (row[1], row[2]) in bad) for row in group}
        for rating_id, group in groupby(rows, itemgetter(0))
    }
    lessons = []
    for rating_id, _, message, good, better, at in rated:
        before = said.get(rating_id, {})
        if (reply := before.pop(message, None)) is None:  # A restore or an erasure is under way.
            continue
        answer = better or (reply.text if good else "")
        if answer.strip() and (prompt := _to_prompt(list(before.values()))):
            lessons.append(Lesson(rating_id, [*prompt, Turn(role="assistant", content=answer)], at))
    return lessons, len(rated) - len(lessons)


def _to_prompt(before: Sequence[_Said]) -> list[Turn]:
    """Many chat templates insist on instructions first, and then turns that alternate from user to user."""
    before = [each for each in before if each.text.strip()]
    dialogue = [each for each in before if each.role != "system"]
    asked = [position for position, each in enumerate(dialogue) if each.role == "user"]
    ordered = [each for each in before if each.role == "system"] + (dialogue[asked[0] : asked[-1] + 1] if asked else [])
    prompt = []
    for role, group in groupby(ordered, lambda each: each.role):
        parts = list(group)
        prompt.append(Turn(role=role, content="\n\n".join(each.text for each in parts)))
        if any(each.is_bad for each in parts):
            prompt[-1]["weight"] = 0
    return prompt


def delete_with_messages(tx: Transaction, scope: Address, deleted: Sequence[tuple[str, str]]) -> None:
    """Delete the ratings that rest on these messages, each given by its conversation and id.

    A lesson without its question would teach something else, and its better reply may quote that question.
    """
    if tx.one("SELECT 1 FROM decklog_ratings WHERE scope = ? LIMIT 1", scope.id) is None:
        return
    found: set[str] = set()
    for conversation, group in groupby(sorted(deleted), itemgetter(0)):
        for batch in batches.in_batches(message_id for _, message_id in group):
            condition = f"scope = ? AND conversation = ? AND message IN ({placeholders(batch)})"
            for source in ("rating FROM decklog_rated_messages", "id FROM decklog_ratings"):
                rows = tx.all(f"SELECT {source} WHERE {condition}", scope.id, conversation, *batch)
                found.update(rating_id for (rating_id,) in rows)
    delete(tx, scope, sorted(found))


def delete(tx: Transaction, scope: Address, rating_ids: Sequence[str]) -> None:
    for batch in batches.in_batches(rating_ids):
        marks = placeholders(batch)
        tx.execute(f"DELETE FROM decklog_rated_messages WHERE scope = ? AND rating IN ({marks})", scope.id, *batch)
        tx.execute(f"DELETE FROM decklog_ratings WHERE scope = ? AND id IN ({marks})", scope.id, *batch)
