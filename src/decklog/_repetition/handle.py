"""`scope.said` checks, reserves and records what an agent says."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from decklog._core import Core
from decklog._repetition import said
from decklog._repetition.said import SaidEntry, Say
from decklog._repetition.verdicts import Verdict
from decklog._runtime import flows
from decklog._runtime.flows import Flow
from decklog._storage import DEFAULT_LIMIT, Address, Duration, Listing, Transaction, values
from decklog.errors import Refused

if TYPE_CHECKING:  # It loads NumPy.
    from decklog._repetition.guard import Guard


class Said:
    """What this scope has said. No other scope's texts count, not even the agent-wide ones."""

    def __init__(
        self, core: Core, scope: Address, status_if_unsettled: Callable[[Transaction, Address, str], str | None]
    ) -> None:
        """`status_if_unsettled` gives the status of an effect that is under way or unknown."""
        self._core = core
        self._status_if_unsettled = status_if_unsettled
        self._scope = scope

    @flows.blocking
    def check(
        self, text: str, *, key: str | None = None, channel: str | None = None, within: Duration | None = None
    ) -> Flow[Verdict]:
        """Tell whether the text is `new`, `similar` to an earlier one, or a `repeat`. It records nothing.

        With `key`, only keys are compared. `channel` and `within` narrow what counts, but a dismissal always counts.
        At every level, `nearest` has the closest earlier texts, whether they count or not.

        The text may have 256 KiB. Two texts that differ by one content word in one place are at most `similar`, even if
        it is a synonym or a typing slip. Amid other rewording, a changed word or an added detail can pass for a repeat,
        unless it is a number, a unit, a capitalised name, code or a common opposite. Where your code knows the
        difference, use a key. Whom a greeting names does not count. Outside English it knows few negations, and no
        opposites.

        The store's `judge` is asked about the three closest entries at most, with the earlier text first. It can raise
        a text to `repeat` or lower it to `similar`, but cannot clear a near copy. It must give 0.95 to block a text
        with other numbers or swapped roles, and about 0.8 for one changed word. It runs on a thread of its own. If it
        raises, returns no number from 0 to 1, or takes over 15 seconds, the check goes on without it and is `degraded`.
        """
        return (yield from self._guard(Say(text, key=key, channel=channel, within=within)).check())

    @flows.blocking
    def reserve(
        self,
        text: str,
        *,
        key: str | None = None,
        channel: str | None = None,
        within: Duration | None = None,
        block: str = "repeat",
    ) -> Flow[SaidEntry]:
        """Check and record as one step, or raise `Repeated`. Of workers that make one point at once, one gets it.

        `block="similar"` holds back similar texts too. If the text is not sent after all, `release` the entry.

        A loose rewording is at most `similar`, so by default two of those both pass. No lock is held while a model
        runs.
        """
        from decklog._repetition.guard import NotPrepared

        guard = self._guard(Say(text, key=key, channel=channel, within=within, block=block))
        while True:
            yield from guard.prepare()
            with suppress(NotPrepared):
                return self._core.database.write(guard.reserve, repeatable=True)

    def record(self, text: str, *, key: str | None = None, channel: str | None = None) -> SaidEntry:
        """Note that the text was said, without checking it."""
        draft = self._guard(Say(text, key=key, channel=channel)).draft

        def store(tx: Transaction) -> SaidEntry:
            said.lock(tx, self._scope)
            return said.get(tx, self._scope, draft.id) or said.add(tx, self._scope, draft, "recorded")

        return self._core.database.write(store, repeatable=True)

    def all(self, *, channel: str | None = None, limit: int | None = DEFAULT_LIMIT) -> Listing[SaidEntry]:
        """Return the newest `limit` entries, oldest first."""
        if channel is not None:
            values.check_name(channel, "channel's name")
        return self._core.database.read(lambda tx: said.list_entries(tx, self._scope, channel, limit))

    def release(self, id: str, *, reason: str | None = None) -> None:
        """Forget an entry, so that its point may be made. Refused if it is dismissed, or its effect is not settled."""
        values.check_name(id, "entry's id")
        why = values.check_reason(reason)

        def forget(tx: Transaction) -> None:
            entry = said.get_for_update(tx, self._scope, id)
            if entry.effect is not None and (status := self._status_if_unsettled(tx, self._scope, entry.effect)):
                raise Refused(
                    f"Entry {id} belongs to effect {entry.effect!r}, which is {status}, so it may have been said. "
                    "Settle the effect: if it did not happen, that frees the entry."
                )
            said.release(tx, self._scope, entry, why)

        self._core.database.write(forget)

    def dismiss(self, id: str, reason: str) -> SaidEntry:
        """Block an entry's point for good, in every channel and window. Later verdicts give the reason."""
        values.check_name(id, "entry's id")
        values.check_text(reason, "reason", limit=values.MAX_REASON_BYTES)
        return self._core.database.write(lambda tx: said.dismiss(tx, self._scope, id, reason), repeatable=True)

    def _guard(self, say: Say) -> "Guard":
        from decklog._repetition.guard import Guard

        return Guard(self._core, self._scope, say)
