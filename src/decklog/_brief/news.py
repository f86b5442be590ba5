"""Writes the section of a brief on what has changed since the last run, or since this one saved its plan."""

from collections.abc import Iterator, Sequence

from decklog._brief.layout import Line, Rank, Section, quote
from decklog._memory import memories
from decklog._memory.memories import STANDING_KINDS, Memory
from decklog._runs.records import RunRow
from decklog._runs.unfinished import LastSuccess
from decklog._storage import Address, Transaction, values

_MAX_KEYS = 8  # This limit is for each visible scope. The agent can recall the values.
_EVENTS_READ = 1000


class News:
    def __init__(
        self,
        tx: Transaction,
        scope: Address,
        run: RunRow | None,
        success: LastSuccess | None,
        saved_work: Sequence[tuple[int, str]],
    ) -> None:
        self._tx = tx
        self._scope = Address(scope.agent, scope.subject)
        self._saved_work = saved_work
        self._since: int | None = None
        self._last_run = self._state_since = None
        self._when = "this run began"
        if run is not None and run.attempts > 1:
            self._since = self._state_since = run.created_at
        elif success is not None:
            # That run may have missed what others wrote while it ran. Its own writes are not news.
            self._since, self._state_since, self._last_run = success.started_at, success.finished_at, success.key
            self._when = "the last run"
        self.replaced, self._retired = self._changed_memories()

    def filter_new(self, standing: Sequence[Memory]) -> list[Memory]:
        """Return the rules that are newer than the last run, or than work that this run saved."""
        return [memory for memory in standing if self._is_new(memory) or self._work_saved_before(memory)]

    def lines(self, new: Sequence[Memory], needs: Sequence[str]) -> Iterator[Line]:
        if outdated := dict.fromkeys(work for memory in new for work in self._work_saved_before(memory)):
            what = "correction" if any(m.kind == "correction" and self._work_saved_before(m) for m in new) else "rule"
            text = (
                f"A {what} marked [new] came after this run saved {' and '.join(outdated)}. "
                "Check that work against it before going on."
            )
            yield Line(Section.NEWS, Rank.OUTDATED_PLAN, text)
        elif new:
            yield Line(Section.NEWS, Rank.CONTEXT, f"What is marked [new] has come since {self._when}.")
        replaced = [new for _, new in self.replaced]
        for verb, found in (("has a new value", replaced), ("no longer holds", self._retired)):
            if found:
                keys = ", ".join(dict.fromkeys(f"{memory.kind} {quote(str(memory.key))}" for memory in found))
                yield Line(Section.NEWS, Rank.CONTEXT, f"Since {self._when}, each of these {verb}: {keys}", shows=found)
        if keys := ", ".join(map(quote, self._changed_state(needs))):
            yield Line(Section.NEWS, Rank.CONTEXT, f"Since {self._when}, this state has changed: {keys}")

    def _is_new(self, memory: Memory) -> bool:
        is_own = memory.run is not None and (memory.run, memory.subject) == (self._last_run, self._scope.subject)
        return self._since is not None and values.parse_timestamp(memory.at, "at") > self._since and not is_own

    def _work_saved_before(self, memory: Memory) -> list[str]:
        return [work for at, work in self._saved_work if at < values.parse_timestamp(memory.at, "at")]

    def _changed_memories(self) -> tuple[list[tuple[Memory, Memory]], list[Memory]]:
        """Return recently replaced facts, each with its successor, and recently retired memories."""
        if self._since is None:
            return [], []
        query = (
            "SELECT seq FROM decklog_memories WHERE scope = ? AND key IS NOT NULL AND ended_at IS NOT NULL "
            "AND COALESCE(ended_at, expires_at) BETWEEN ? AND ? AND expires_at > ? AND trusted = 1 "
            f"AND kind IN (?, ?, ?, 'fact') ORDER BY COALESCE(ended_at, expires_at) DESC LIMIT {_MAX_KEYS}"
        )
        tx, replaced, retired = self._tx, [], []
        for owner in self._scope.lineage:
            seqs = [seq for (seq,) in tx.all(query, owner.id, self._since + 1, tx.now, tx.now, *STANDING_KINDS)]
            for old in memories.by_seq(tx, self._scope, seqs):
                under_key = memories.list_memories(tx, self._scope, key=old.key, limit=None)
                current = [memory for memory in under_key if memory.trusted and memory.about == old.about]
                if not current and old.status == "retired":
                    retired.append(old)
                replaced += [(old, new) for new in current if new.kind == "fact" and self._is_new(new)]
        return replaced, retired

    def _changed_state(self, needs: Sequence[str]) -> list[str]:
        """Return the needed keys whose state has changed, judging by the latest events."""
        if self._state_since is None or not needs:
            return []
        query = (
            "SELECT key FROM (SELECT kind, key, at FROM decklog_events WHERE scope = ? ORDER BY seq DESC "
            f"LIMIT {_EVENTS_READ}) latest WHERE kind = 'state.changed' AND at > ?"
        )
        changed = {key for (key,) in self._tx.all(query, self._scope.id, self._state_since)}
        return [key for key in needs if key in changed]
