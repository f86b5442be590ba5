"""Provides `scope.memory`, which checks a caller's arguments and opens the transactions."""

import os
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime

from decklog._core import Core
from decklog._memory import checks, memories, recall, related, summaries, writes
from decklog._memory.changes import Consolidation
from decklog._memory.memories import Memory
from decklog._runtime.flows import Flow, blocking
from decklog._search.query import check_query
from decklog._storage import DEFAULT_LIMIT, Address, Duration, Listing, Transaction, keep_last, values
from decklog.errors import InvalidInput


class Memories:
    """The memory of a scope. A subject also reads the agent-wide memory, but changes only its own."""

    def __init__(
        self,
        core: Core,
        scope: Address,
        erase: Callable[[memories.Selector, str | None], int],
        warn_if_too_long: Callable[..., None],
        consolidate: Callable[[Callable[[str], object], bool], Flow[Consolidation]],
    ) -> None:
        self._core = core
        self._erase = erase
        self._consolidate = consolidate
        self._warn_if_too_long = warn_if_too_long
        self._scope = scope

    def remember(
        self,
        text: str,
        *,
        kind: str = "fact",
        key: str | None = None,
        about: str | None = None,
        ttl: Duration | None = None,
        source: str | None = None,
        trusted: bool = True,
        locked: bool = False,
        at: datetime | str | None = None,
        due: datetime | str | None = None,
        replaces: str | Iterable[str] = (),
        paths: Iterable[str | os.PathLike[str]] | None = None,
        reason: str | None = None,
    ) -> Memory:
        """Store the text, once however often it is said. It replaces the value with the same `key` and `about`.

        With an `at` older than that value's, it joins the history instead, and comes back with the status `replaced`.
        `ttl` counts from `at`. Raises `Refused` if it would replace or shadow a locked memory without being locked.
        `replaces` ends the memories with these ids, whatever their keys, and a text with no key takes theirs. `due` is
        for a `todo`. `paths` ties it to files, so that it is marked once one has changed. By default, inside a git
        repository, it is tied to the files that its text names.
        """
        new = checks.new_memory(
            self._core.zone,
            text,
            kind=kind,
            key=key,
            about=about,
            ttl=ttl,
            source=source,
            trusted=trusted,
            locked=locked,
            at=at,
            due=due,
            replaces=replaces,
            paths=paths,
        )
        memory = writes.embed_and_write(self._core, self._scope, new, values.check_reason(reason)).memory
        self._warn_if_too_long(memory.kind, memory.text, memory.key, memory.about, memory.source)
        return memory

    def recall(self, query: str, *, limit: int = 10) -> Listing[Memory]:
        """The memories in force that match the query, best first. Check `.trusted` before acting on one."""
        from decklog._search.finder import SearchRequest

        request, limit = SearchRequest(check_query(query, "query")), values.check_count(limit, "limit")
        if not (found := self._core.search.find(recall.CORPUS, self._scope, request)):
            return Listing()
        return self._core.database.read(lambda tx: recall.best_matches(tx, self._scope, found, limit))

    def related(self, text: str, *, limit: int = 3) -> Listing[Memory]:
        """The memories in force that are nearest to the text, however far they are. Summaries are left out.

        Whether one of them says the same, says the opposite or has nothing to do with it is for the caller to judge.
        """
        return related.to_text(self._core, self._scope, check_query(text, "text"), values.check_count(limit, "limit"))

    def all(
        self, *, kind: str | None = None, as_of: datetime | str | None = None, limit: int | None = DEFAULT_LIMIT
    ) -> Listing[Memory]:
        """The memories in force, now or at `as_of`: the last `limit` to be written, oldest first."""
        kinds = memories.KINDS if kind is None else [values.check_choice(kind, "kind of memory", memories.KINDS)]
        moment = None if as_of is None else values.parse_timestamp(as_of, "as_of")

        def read(tx: Transaction) -> Listing[Memory]:
            found = memories.list_memories(tx, self._scope, kinds=kinds, as_of=moment, limit=limit)
            if moment is not None:
                return found
            return Listing(summaries.redact_outdated(tx, self._scope, found), found.omitted)

        return self._core.database.read(read)

    def versions(self, key: str, *, limit: int | None = DEFAULT_LIMIT) -> Listing[Memory]:
        """The values that the key has had, oldest first, ending with the current one. Expired ones are left out."""
        name = values.check_name(key, "memory's key")
        return keep_last(self._core.database.read(lambda tx: memories.versions(tx, self._scope, name)), limit)

    def accept(self, id: str, *, replaces: str | Iterable[str] = (), reason: str | None = None) -> Memory:
        """Vouch for an untrusted memory. It replaces the value under its key, unless that is locked or newer.

        One that is no rule takes a rule's place only if `replaces` names that rule.
        """
        name, ids, reason = (
            values.check_name(id, "memory's id"),
            checks.memory_ids(replaces),
            values.check_reason(reason),
        )
        return self._core.database.write(lambda tx: writes.accept(tx, self._scope, name, ids, reason), repeatable=True)

    def restore(self, id: str, *, reason: str | None = None) -> Memory:
        """Bring back a memory that was replaced or retired. It replaces the value of its key, if not locked."""
        name, reason = values.check_name(id, "memory's id"), values.check_reason(reason)
        return self._core.database.write(lambda tx: writes.restore(tx, self._scope, name, reason), repeatable=True)

    def retire(self, *, key: str | None = None, id: str | None = None, reason: str | None = None) -> Listing[Memory]:
        """Take one memory, or all with a key, out of use, even if locked, and return them. History stays."""
        (column, name), reason = _key_or_id("retire", key, id), values.check_reason(reason)
        return Listing(self._core.database.write(lambda tx: writes.retire(tx, self._scope, column, name, reason)))

    @blocking
    def consolidate(self, llm: Callable[[str], str | Awaitable[str]], *, dry_run: bool = False) -> Flow[Consolidation]:
        """Show `llm` the scope's own new messages and memories, and make the changes for which it has a true quote.

        `llm` turns a prompt into text. If it raises, so does this: what was settled stays, and the rest is still new.
        A change to the standing rules waits for a person. `dry_run` asks the model, and stores nothing.
        """
        return (yield from self._consolidate(llm, dry_run))

    def erase(
        self,
        *,
        key: str | None = None,
        id: str | None = None,
        about: str | None = None,
        versions: bool = False,
        reason: str | None = None,
    ) -> int:
        """Remove one memory, or every version with a key, for good, and return how many went.

        `about` narrows a key to one person or thing. `versions=True` also takes what replaced it and what it replaced.
        Its copies in notes, summaries, reasons, errors and past briefs go too. Raises `NotFound` if the scope has none.
        """
        column, name = _key_or_id("erase", key, id)
        if about is not None and key is None:
            raise InvalidInput("`about` narrows an erasure by key, so nothing was erased. With an id, leave it out.")
        topic = None if about is None else values.check_name(about, "name in `about`")
        selector = memories.Selector(column, name, topic, values.check_flag(versions, "versions"))
        return self._erase(selector, values.check_reason(reason))


def _key_or_id(verb: str, key: str | None, memory_id: str | None) -> tuple[str, str]:
    """Return the column and the value that identify the memory."""
    if (key is None) == (memory_id is None):
        raise InvalidInput(f"`{verb}` must be told what to {verb}. Pass either key= or id=, and not both.")
    column, given = ("id", memory_id) if key is None else ("key", key)
    return column, values.check_name(given, f"memory's {column}")
