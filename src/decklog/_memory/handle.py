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
    """The memory of a scope. A subject also reads the agent-wide memory, but changes only its own.

    Of an agent-wide memory and a subject's under one key, the subject's wins, unless the agent-wide one is locked. A
    scope's own keys also win over those of a sibling in `reads`, whose rules are not its standing rules.

    A model's tools gain no power over what people wrote. Where they would end or shorten a person's memory by its id,
    or erase any memory, that becomes a request in `decklog review`. They may replace a value by its bare key, unless
    that is locked. A write that would displace a person's memory by choosing an `about` or a `source` is held as
    untrusted.
    """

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

        The text may have 64 KiB, and `key`, `about` and `source` 512 bytes each. Saying it again counts in `times`, and
        sets its expiry anew. Without a key, texts are the same if they differ only in case, spacing, quotes, Unicode
        form or a last full stop. `kind` is one of these:

        - `rule`, `correction` and `preference` are the standing rules, which every brief has.
        - `fact` is shown when it matches the task.
        - `belief` is kept for each key and `source`, so that people may disagree. `about` says whom it concerns.
        - `mention` leaves briefs three weeks after it was last raised, though `recall` still finds it. Raising it on a
          second day makes that twelve weeks, and on a third, half a year. A run's note does not count as raising it,
          nor does a `source` that is the agent's name, `agent`, `assistant` or `model`.
        - `todo` is in every brief until it is retired: from three days before `due`, or always if it has none. A bare
          date is a day in the store's time zone.
        - `summary` lasts a week, except that the latest stays.

        With an `at` older than the current value's, it joins the history instead, and comes back with the status
        `replaced`. A write without `at` always counts as the newest. `ttl` counts from `at`, and an expired memory is
        absent from every read but an `as_of` from its lifetime.

        `replaces` ends up to 200 memories by their ids, whatever their keys, and a text with no key takes theirs.
        Nothing changes if one is unknown, ended, locked or of another scope. Of two writers that replace one memory at
        once, the second gets `VersionConflict`.

        Raises `Refused` if it would replace or shadow a locked memory without being `locked` itself. A lock covers its
        key under every `about`. With `trusted=False` it replaces nothing, and stays out of briefs and `versions` until
        it is accepted.

        `paths` ties it to up to 50 files. Once one has changed, it is marked until it is said again, kept in a review,
        replaced or retired. A file is known by its place in its git repository, and is checked in the reader's own
        worktree. Outside git it is known by its full path, and counts as gone on a machine that has no copy.

        By default, inside a repository, it is tied to up to 10 files that its text names by their path from the working
        folder or the root. A name with no dot or slash needs backticks, unless it is like Makefile. `paths=[]` turns
        that off. `decklog serve` and the frameworks' tools never do it.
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
        """The memories in force that match the query, best first. Check `.trusted` before acting on one.

        A memory is also found by its key, its `about` and its believer, and the first believer that the query names
        comes first. Each memory must be a match by itself, and one shared common word is not enough.
        """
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

        It reads the oldest first, in batches of 40 items or 12,000 characters, each with up to 60 related memories. The
        model sees the first 2,000 characters of a memory, and only the two ends of a long reply by the agent. Summaries
        and its own earlier changes are never new.

        The prompt asks for `{"changes": [{"text", "kind", "replaces", "quote", "until"}]}`, in which only `text` and
        `quote` are needed, a null `text` retires, and a text without `kind` takes that of what it replaces. An answer
        may have 200 changes, with texts of up to 2,000 characters. In a dry run, later batches do not see the changes
        of earlier ones.

        A change is refused in these cases:

        - Its quote is not word for word in what was shown, has only stop words, or is under ten bytes and not in its
          text.
        - It quotes only the agent, or it quotes a memory that a model's tool wrote and replaces nothing.
        - It ends a locked memory, another scope's, or one that was said over an hour after the quoted message.
        - Its source or target changed while the model was thinking. The source then stays new.

        It waits for a person, in `decklog review`, in these cases:

        - It is drawn from an untrusted memory, or from messages that a model logged.
        - It adds or ends a rule, correction or preference, or adds a todo.
        - It ends a memory on the word of an older one, or a person's on the word of a model's.
        - It ends a memory that was too long to be shown whole.
        - Its batch would end more than half of the scope's memories, and more than five.

        An order that the model files as a fact is no standing rule, but a brief quotes it when it matches the task.

        An unreadable answer leaves its batch to the next call, and three in a row end this one. A batch that has failed
        twice goes to the back of the queue, in smaller parts. Of two calls at once, both may pay for a batch, and one
        answer counts.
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

        An id also takes any version with the same text, key and `about`. Keyless memories that were corrected in the
        first release's console are not linked as versions, so erase each by its id.

        These copies are deleted, in the scope and its subjects: notes with the same text or key, memories made from
        such notes or drawn from it by consolidation, the reasons for its changes, and a framework's briefs and saved
        replies that showed or quoted it. A past brief that showed it loses its text.

        Elsewhere a quotation becomes `[erased]`. In a note or summary, so does a sentence with all the words of a
        trusted memory. In a reason, denial, dismissal, error, alert or past brief, only the text itself counts, word
        for word or cut short after 24 characters or more. A denial or dismissal stays in force. So that a coincidence
        does not count:

        - A phrase of up to three plain words counts there only between quotation marks, if the memory is untrusted or
          its words are as common as "refund approved". A name in a trusted memory always counts.
        - A reason that was given before an untrusted memory arrived is never changed, since anyone can plant one.
        - A memory as bare as "no" is not looked for anywhere.

        A retelling in other words stays. So do an effect's arguments and result, a run's input, a step's result, state,
        the entries of `said`, a memory that was remembered separately, and the message that this one was drawn from.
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
