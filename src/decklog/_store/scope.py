"""`Scope`: the handle through which an agent works, bound to one agent and at most one subject."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from decklog._core import Core
from decklog._effects import reservations
from decklog._effects.attempt import EffectCaller
from decklog._effects.handle import Effects
from decklog._leases import leases
from decklog._leases.blocks import Block
from decklog._leases.claims import Claim, Claims
from decklog._runs import transitions as run_transitions
from decklog._runtime.flows import Flow
from decklog._search.periods import When, parse_extent
from decklog._state.handle import State
from decklog._storage import DEFAULT_LIMIT, Address, Duration, Listing, Transaction, keep_last, scopes, values
from decklog._store.run import Run, Runs
from decklog._trail import alerts, events
from decklog._trail.alerts import Alert
from decklog._trail.events import Event
from decklog.errors import InvalidInput

if TYPE_CHECKING:  # Memory and briefs are loaded on first use, so that a job which only acts does not pay for them.
    from decklog._brief.brief import Brief
    from decklog._history.handle import History
    from decklog._limits.handle import Limits
    from decklog._memory.changes import Consolidation
    from decklog._memory.handle import Memories
    from decklog._memory.memories import Selector
    from decklog._repetition.handle import Said
    from decklog._schedules.handle import Schedules


class Scope(EffectCaller):
    """An agent, or one subject of it. Making the handle stores nothing."""

    def __init__(self, core: Core, address: Address, worker_run: Run | None = None) -> None:
        self._worker_run = worker_run
        self._core = core
        self._address = address
        self._lock_run = run_transitions.lock_held
        self.runs = Runs(core, address)
        self.effects = Effects(core, address, self._lock_run)
        self.claims = Claims(core, address)
        self.state = State(core, address)

    def __repr__(self) -> str:
        return f"<Scope {str(self._address)!r}>"

    @cached_property
    def limits(self) -> "Limits":
        from decklog._limits.handle import Limits

        return Limits(self._core, self._address)

    @cached_property
    def schedules(self) -> "Schedules":
        from decklog._schedules.handle import Schedules

        return Schedules(self._core, self._address)

    @cached_property
    def memory(self) -> "Memories":
        from decklog._brief import fit
        from decklog._memory.handle import Memories

        return Memories(self._core, self._address, self._erase_memory, fit.warn_if_too_long, self._consolidate)

    @cached_property
    def history(self) -> "History":
        from decklog._history.handle import History

        return History(self._core, self._address, self._erase_history)

    @cached_property
    def said(self) -> "Said":
        from decklog._repetition.handle import Said

        return Said(self._core, self._address, reservations.status_if_unsettled)

    @property
    def agent_name(self) -> str:
        return self._address.agent

    @property
    def subject_name(self) -> str | None:
        """`None` for the agent-wide scope."""
        return self._address.subject

    def subject(self, name: str) -> "Scope":
        """The scope of one customer, user, region or repository. It also reads the agent-wide memory."""
        self._require_agent_wide()
        return Scope(
            self._core, Address(self._address.agent, values.check_name(name, "subject's name"), self._address.reads)
        )

    def subjects(self, *, limit: int | None = None) -> Listing[str]:
        """The names of this agent's subjects that hold anything, in order."""
        self._require_agent_wide()
        found = self._core.database.read(lambda tx: scopes.list_scopes(tx, self._address.agent))
        return keep_last([scope.subject for scope in found if scope.subject is not None], limit)

    def run(
        self,
        key: str,
        *,
        lease: Duration = leases.DEFAULT_LEASE_SECONDS,
        wait: Duration = 0,
        allow_unknown: bool = False,
        reason: str | None = None,
    ) -> Block[Run]:
        """A block that holds the run, starting or resuming it.

        Entering raises `Busy` if another worker still has it after `wait`, `AlreadyDone`, `Cancelled`, or, unless
        `allow_unknown`, `NeedsReview`. What is stored decides how it ends, not only whether the block raised.

        Unless it is left waiting, a run fails if it has a planned, started or unknown effect, or if a planned or
        approved one has failed. A clean exit then raises `Unfinished`. After a cancel or a takeover it raises
        `Cancelled` or `LeaseLost`. An exception from the block always propagates.

        A background thread renews the `lease`, so a long step is not taken over. A holder that has died on the same
        host is replaced at once, and one that is frozen or on another host when its lease expires.

        If an interrupt comes just as the block is entered or left, the run is let go within a third of its lease. Under
        `ExitStack` or `async with` it can instead stay held until the process exits, or until `runs.release`.
        """
        return self.runs._block(self.runs._entering(key, wait, allow_unknown, reason), lease)

    def claim(self, name: str, *, lease: Duration = leases.DEFAULT_LEASE_SECONDS, wait: Duration = 0) -> Block[Claim]:
        """A block that one worker holds at a time. Effects in it do not start once the claim is lost.

        That covers effects in the same thread or task, and a clean exit then raises `LeaseLost`. Entering raises `Busy`
        if the claim is still held after `wait`. The lease is renewed and lost as a run's is.
        """
        return self.claims._block(name, lease, wait)

    def brief(self, task: str, *, budget: int = 2000, needs: Iterable[str] = (), run: str | None = None) -> "Brief":
        """What the agent should know for `task`, as `run` would be told it, without holding that run."""
        from decklog._brief import brief

        return brief.make(self._core, self._address, task, budget=budget, needs=needs, run=run)[0]

    def events(
        self,
        *,
        run: str | None = None,
        key: str | None = None,
        since: When | None = None,
        until: When | None = None,
        all_subjects: bool = False,
        limit: int | None = DEFAULT_LIMIT,
    ) -> Listing[Event]:
        """The trail: the newest `limit` changes in this scope, oldest first. `all_subjects` adds an agent's subjects.

        `since` and `until` are each a time, or a whole day such as "2026-03-01" or "yesterday".
        """
        for given in (run, key):
            if given is not None:
                values.check_name(given, "key")

        def read(tx: Transaction) -> Listing[Event]:
            extent = parse_extent(self._address, all_subjects, since, until, tx.now, self._core.zone)
            return events.list_events(tx, extent, run=run, key=key, limit=limit)

        return self._core.database.read(read)

    def alerts(self, *, limit: int | None = DEFAULT_LIMIT) -> Listing[Alert]:
        """The alerts of this scope that are not settled yet."""
        return self._core.database.read(lambda tx: alerts.list_alerts(tx, self._address, limit))

    def erase(self, *, forget_effects: bool = False, force: bool = False, reason: str | None = None) -> None:
        """Remove this scope and all below it. Hashed effect keys and fences stay, so that nothing runs again.

        With `forget_effects` they go too. While an effect is open or unknown it refuses and lists them, unless `force`.

        An effect that starts during a long erasure stops it in the same way. Queued and waiting runs go too, as do the
        scope's tokens, and holders of its runs and claims get `LeaseLost`. A run's key is then free again, even if it
        was cancelled, so first stop whatever creates runs here.

        Under the same key, a done effect afterwards returns `None` without a call, whatever its arguments. One that was
        under way or unknown raises `NeedsReview`, unless a probe finds that it happened or it has `recover=Repeat()`.
        One that needed approval needs it again, and an old version number cannot approve it.

        Even with `forget_effects`, the store keeps one `scope.erased` event with the `reason`, the amounts and times of
        what was spent under limits, and the record of each trained adapter's folder.
        """
        from decklog._erasure import scope_erasure

        scope_erasure.erase_scope(self._core, self._address, forget_effects=forget_effects, force=force, reason=reason)

    def _owner(self, key: str) -> EffectCaller | None:
        return self._worker_run or super()._owner(key)

    def _consolidate(self, llm: Callable[[str], object], dry_run: bool) -> "Flow[Consolidation]":
        from decklog._consolidation.consolidator import Consolidator

        return Consolidator(self._core, self._address, llm, dry_run=dry_run).run()

    def _erase_memory(self, selector: "Selector", reason: str | None) -> int:
        from decklog._erasure import item_erasure

        return item_erasure.erase_memory(self._core, self._address, selector, reason)

    def _erase_history(self, conversation: str, message_id: str | None, reason: str | None) -> int:
        from decklog._erasure import item_erasure

        return item_erasure.erase_history(self._core, self._address, conversation, message_id, reason)

    def _require_agent_wide(self) -> None:
        if self._address.subject is not None:
            raise InvalidInput(f"Subjects do not nest, and {self._address} is one. Start from store.agent(...).")
