"""`scope.history` stores, reads and searches conversations."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from decklog._core import Core
from decklog._history import messages, ratings
from decklog._history.messages import CORPUS, Conversation, Hit, Message, NewMessage, parse_messages
from decklog._search import index
from decklog._search.embedding import Signature
from decklog._search.query import check_query
from decklog._storage import DEFAULT_LIMIT, Address, Listing, values, zones

_BATCH_MESSAGES, _BATCH_CHARACTERS = 500, 1_000_000  # A batch then commits in well under a second.


class History:
    """The conversations of a scope. A subject also reads the agent-wide ones, but changes only its own."""

    def __init__(self, core: Core, scope: Address, erase: Callable[[str, str | None, str | None], int]) -> None:
        self._core = core
        self._erase = erase
        self._scope = scope

    def append(self, conversation: str, messages: Iterable[Mapping[str, Any]]) -> int:
        """Add messages, each with `speaker`, `text` and optionally `id` and `at`, and return how many were new.

        All are checked first. A message whose `id` the conversation has is left as it was, so a call can be repeated.

        A text may have 4 MiB. An `at` without an offset is in UTC, and a bare date is the start of that day in the
        store's time zone. More than 500 messages are written in several transactions.

        Search ranks a chat with an assistant differently from one between people. A speaker counts as an assistant if
        it has a name such as `assistant`, `bot` or `tool` and writes at length, or if it writes several times as much
        as the others. A bot that is as brief as its user is ranked as a person is.
        """
        turns = parse_messages(conversation, messages, self._core.zone)
        return sum(map(len, store_messages(self._core, self._scope, turns)))

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        abstain: bool = True,
        speaker: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        zone: str | None = None,
    ) -> Listing[Hit]:
        """Return the best messages for the query, or none if nothing is relevant and `abstain` is set.

        A speaker or a date in the query favours messages. `speaker`, `since` and `until` rule the others out.
        A date without a time is that whole day in `zone`, which by default is the store's.

        The query is plain text of up to 1 MiB, with no operators. Its 128 rarest terms count, and the meaning of its
        first 2,000 characters. Case and accents are ignored. Dates are read in English only, as in "3 June 2025", "last
        May" or "two weeks ago". In a chat with an assistant the user's turns are favoured, unless the query asks in
        English what the assistant said. Only the scopes that this one sees affect the ranking.

        English is matched by stems, and other languages mostly by parts of words, which misses a word whose stem
        changes. Search abstains less reliably in a language whose function words it does not know. Hiragana does not
        find katakana.

        An identifier is found by its parts, and a number however it is grouped: 12500 finds 12,500.00, and 8841 finds
        INV8841. A code is not found across hyphens. With `abstain`, a query that is only a number, an identifier or a
        path gives just the texts that have it. One that is mostly a rare number gives those and the message after each.

        A process reads a scope's index on its first search there, and after that only what has changed. It keeps 128
        MiB of indexes for each open store, or more if one search needs it. After a restore from a backup it needs no
        restart.
        """
        from decklog._search.finder import SearchRequest

        days_in = self._core.zone if zone is None else zones.parse_zone(zone)
        request = SearchRequest(
            check_query(query, "query"),
            conversational=True,
            abstain=values.check_flag(abstain, "abstain"),
            speaker=None if speaker is None else values.check_name(speaker, "speaker"),
            since=None if since is None else zones.first_moment(since, "since", days_in),
            until=None if until is None else zones.last_moment(until, "until", days_in),
            zone=days_in,
        )
        count = values.check_count(limit, "limit")
        results = self._core.search.find(CORPUS, self._scope, request)
        if not (best := list(results.matches(count))):
            return Listing((), len(results))
        stored = self._core.database.read(lambda tx: messages.by_seq(tx, self._scope, [match.doc for match in best]))
        hits = [
            Hit(**vars(message), score=match.score, why=match.why, passage=results.passage(match, message.text))
            for match in best
            if (message := stored.get(match.doc)) is not None
        ]
        return Listing(hits, len(results) - len(best))

    def read(
        self, conversation: str, *, around: str | None = None, context: int = 5, limit: int | None = DEFAULT_LIMIT
    ) -> Listing[Message]:
        """Return the last `limit` messages in order, or the one whose id is `around` with `context` on each side."""
        name = values.check_name(conversation, "conversation's name")
        if around is None:
            return self._core.database.read(lambda tx: messages.read(tx, self._scope, name, limit))
        message_id, each_side = values.check_name(around, "message's id"), values.check_count(context, "context")
        return self._core.database.read(lambda tx: messages.read_around(tx, self._scope, name, message_id, each_side))

    def conversations(self, *, limit: int | None = DEFAULT_LIMIT) -> Listing[Conversation]:
        """Return the `limit` most recently begun conversations, oldest first."""
        return self._core.database.read(lambda tx: messages.conversations(tx, self._scope, limit))

    def rate(self, conversation: str, id: str, *, good: bool, better: str | None = None) -> None:
        """Record a person's word on one of the agent's replies, in place of any earlier rating of it.

        `better` is what the agent should have said. That, or else a good reply, becomes one of the scope's lessons.
        Raises `NotFound` if the scope has no such message, and `InvalidInput` if the agent did not say it.

        The agent's replies are those whose speaker is its name, or one such as `assistant`, `agent` or `bot`.
        `good=False` alone withdraws a lesson. Over REST this needs an operator, and no model's tool can do it.
        """
        name, message_id = values.check_name(conversation, "conversation's name"), values.check_name(id, "message's id")
        is_good = values.check_flag(good, "good")
        reply = None if better is None else values.check_text(better, "better reply", limit=messages.MAX_TEXT_BYTES)
        self._core.database.write(
            lambda tx: ratings.rate(tx, self._scope, name, message_id, is_good, reply), repeatable=True
        )

    def erase(self, conversation: str, id: str | None = None, *, reason: str | None = None) -> int:
        """Remove a conversation, or one message of it, for good, and return how many messages went.

        Quotations in notes, summaries and reasons go too, and so do the ratings that rest on these messages. A
        warning names each adapter that was trained on one. Raises `NotFound` if the scope has no such message.

        Also deleted are the memories that consolidation drew from it, a framework's session items of its turn, and the
        saved replies of its conversation. `memory.erase` says how quotations are found, and what stays. A message under
        16 characters is not looked for elsewhere, and a better reply in another conversation stays.

        A message that has been pruned can still be erased by its name, to take what was drawn from it.
        """
        name = values.check_name(conversation, "conversation's name")
        message_id = None if id is None else values.check_name(id, "message's id")
        return self._erase(name, message_id, values.check_reason(reason))


def store_messages(
    core: Core, scope: Address, turns: Iterable[NewMessage], *, embed: bool = True
) -> Iterator[list[NewMessage]]:
    """Store messages of any conversations, and yield the new ones of each batch."""
    for batch in _batches(turns):
        yield _store_batch(core, scope, batch, embed)


def _store_batch(core: Core, scope: Address, batch: Sequence[NewMessage], embed: bool) -> list[NewMessage]:
    if not (new := core.database.read(lambda tx: messages.filter_new(tx, scope, batch))):
        return []
    entries, signature = prepare_entries(core, new, embed=embed)
    return core.database.write(lambda tx: messages.append(tx, scope, entries, signature), repeatable=True)


def prepare_entries(
    core: Core, turns: Sequence[NewMessage], *, embed: bool = True
) -> tuple[dict[NewMessage, index.Entry], Signature | None]:
    """Analyse and embed messages, which is too slow to do inside a transaction."""
    embedded = core.search.embed(CORPUS, [turn.text for turn in turns]) if embed else None
    vectors: Sequence[bytes | None] = embedded.vectors if embedded else [None] * len(turns)
    entries = {turn: index.build_entry(turn.document(), vector) for turn, vector in zip(turns, vectors, strict=True)}
    return entries, embedded.signature if embedded else None


def _batches(turns: Iterable[NewMessage]) -> Iterator[list[NewMessage]]:
    batch: list[NewMessage] = []
    size = 0
    for turn in turns:
        batch.append(turn)
        size += len(turn.text)
        if len(batch) == _BATCH_MESSAGES or size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
