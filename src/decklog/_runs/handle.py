"""`scope.runs`: looking at runs, queueing and stopping them, and the ways to enter and end one."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, TypeVar

from decklog._core import Core
from decklog._leases import leases
from decklog._leases.blocks import Block, HeldLease
from decklog._leases.leases import LeaseRequest
from decklog._runs import queue, records, summary, transitions
from decklog._runs.attempt import BaseRun
from decklog._runs.records import Failure, HeldRun, RunRecord
from decklog._runtime import flows
from decklog._runtime.flows import Flow
from decklog._search.periods import When, parse_extent
from decklog._storage import DEFAULT_LIMIT, Address, Duration, Listing, Transaction, values
from decklog.errors import InvalidInput, NotFound, Refused

R = TypeVar("R", bound=BaseRun)


class BaseRuns(Generic[R]):
    """The runs of one scope. `decklog._store.run` adds `briefs`, and says which class an entered run has."""

    _run_class: type[R]

    def __init__(self, core: Core, scope: Address) -> None:
        self._core = core
        self._scope = scope

    def get(self, key: str) -> RunRecord | None:
        """The run under this key, or `None`."""
        values.check_name(key, "run's key")
        return self._core.database.read(lambda tx: records.get(tx, self._scope, key))

    def all(
        self,
        *,
        status: str | None = None,
        prefix: str | None = None,
        since: When | None = None,
        until: When | None = None,
        all_subjects: bool = False,
        limit: int | None = DEFAULT_LIMIT,
    ) -> Listing[RunRecord]:
        """The newest `limit` runs that match, oldest first. With `all_subjects`, an agent's subjects count too.

        `since` and `until` go by when a run was last created, entered or left. Each is a time, or a whole day such as
        "2026-03-01" or "yesterday".
        """
        if status is not None:
            values.check_choice(status, "status", transitions.STATUSES)

        def read(tx: Transaction) -> Listing[RunRecord]:
            extent = parse_extent(self._scope, all_subjects, since, until, tx.now, self._core.zone)
            return records.list_runs(tx, extent, status=status, prefix=prefix, limit=limit)

        return self._core.database.read(read)

    def create(
        self, key: str, input: Any = None, *, not_before: datetime | str | None = None, reason: str | None = None
    ) -> RunRecord:
        """Queue work for a worker or for `next`, from `not_before` on. Creating the same run again changes nothing."""
        values.check_name(key, "run's key")
        given, why = None if input is None else values.to_json(input, "run's input"), values.check_reason(reason)
        start = None if not_before is None else values.parse_zoned_timestamp(not_before, "not_before")
        return self._core.database.write(
            lambda tx: transitions.create(tx, self._scope, key, given, why, not_before=start),
            repeatable=True,
            optimistic=True,
        )

    def signal(self, key: str, name: str, value: Any = None) -> bool:
        """Give a run the value that `run.wait_for(name)` returns, even before it asks. Return whether it was kept.

        The first signal of a name wins. A repeat, or one for a run that has ended, changes nothing. One that comes
        after the wait's deadline is kept, but counts only if `reopen` starts that wait again.

        A run that does not exist raises `NotFound`.
        """
        values.check_name(key, "run's key")
        values.check_name(name, "signal's name")
        encoded = values.result_to_json(value, "signal's value")
        return self._core.database.write(
            lambda tx: transitions.signal(tx, self._scope, key, name, encoded), repeatable=True
        )

    def next(
        self,
        *,
        prefix: str | None = None,
        max_attempts: int = 3,
        retry_after: Duration | None = None,
        lease: Duration = leases.DEFAULT_LEASE_SECONDS,
    ) -> Block[R]:
        """A block that enters the oldest run that can be entered, or raises `NotFound`.

        A run that has failed `max_attempts` times is given up, with an alert. `retry_after` is the rest before a
        failed or paused run is taken again: by default none for a failed one, and a minute for a paused one. A run
        that waits for a time, a signal or room under a limit is passed over until that has come.
        `NotFound` means only that the queue is empty: one that escapes the block comes out as `Refused`.
        """
        rest = None if retry_after is None else values.parse_duration(retry_after, "retry_after", zero=True)
        criteria = queue.QueueFilter(prefix, values.check_count(max_attempts, "max_attempts", least=1), rest)

        def take(request: LeaseRequest) -> Flow[HeldRun]:
            yield from ()
            while True:
                if held := self._core.database.write(lambda tx: queue.take_next(tx, self._scope, criteria, request)):
                    return held

        return self._block(take, lease, queued=True)

    def cancel(self, key: str, reason: str | None = None) -> RunRecord:
        """Stop a run. Once this returns, it starts nothing more; an effect under way still records its outcome.

        Its plans and approvals are void. Runs that it has created go on.
        """
        return self._decide(transitions.cancel, key, reason)

    def reopen(self, key: str, reason: str | None = None) -> RunRecord:
        """Let a run that was finished, cancelled or given up be entered again. What it has done stays done.

        A run that waits is entered again too, which lets changed code look at its waits afresh.
        """
        return self._decide(transitions.reopen, key, reason)

    def release(self, key: str, reason: str | None = None) -> RunRecord:
        """Oust a holder that has hung. Any effect that it has under way becomes unknown."""
        return self._decide(transitions.release, key, reason)

    @flows.blocking
    def begin(
        self,
        key: str,
        *,
        lease: Duration = leases.TICKET_LEASE_SECONDS,
        wait: Duration = 0,
        allow_unknown: bool = False,
        reason: str | None = None,
    ) -> Flow[R]:
        """Enter a run with no block and no heartbeat. Each call with its `ticket` renews it, until `finish`."""
        enter = self._entering(key, wait, allow_unknown, reason)
        request = leases.request_for_ticket(self._core, values.parse_duration(lease, "lease"))
        return self._run_class(self._core, (yield from enter(request)))

    def resume(self, ticket: str) -> R:
        """The run that this ticket holds, in any process, with its lease renewed."""
        held = self._core.database.write(
            lambda tx: transitions.check_held(tx, self._scope, ticket), synced=False, repeatable=True
        )
        return self._run_class(self._core, held)

    def finish(self, ticket: str, *, result: Any = None, error: str | None = None) -> RunRecord:
        """End the attempt, as leaving its block would; `error` stands for an exception. A repeat changes nothing."""
        why = values.check_reason(error)
        return self._finish(ticket, result, None if why is None else Failure(why))

    def _finish(self, ticket: str, result: Any, failure: Failure | None, held: BaseRun | None = None) -> RunRecord:
        """`held` is the attempt, if this process has made it."""
        from decklog._memory import notes

        encoded = values.result_to_json(result, "run's result")

        def end(tx: Transaction) -> RunRecord:
            if failure is None and held is not None and held.attempt == 1:
                summary.prefetch(tx, self._scope, held.key)
            blocked = {} if held is None else held._blocked
            run, succeeded = transitions.finish(tx, self._scope, ticket, encoded, failure, blocked)
            if succeeded:
                notes.promote(tx, self._scope, run.key, summary.describe(tx, run))
            return records.to_record(tx, run)

        try:
            return self._core.database.write(end, repeatable=True)
        finally:
            self._core.notifier.deliver_pending()

    def _entering(
        self, key: str, wait: Duration, allow_unknown: bool, reason: str | None
    ) -> Callable[[LeaseRequest], Flow[HeldRun]]:
        values.check_name(key, "run's key")
        values.check_flag(allow_unknown, "allow_unknown")
        values.check_reason(reason)
        timeout = values.parse_duration(wait, "wait", zero=True) / values.SECOND

        def enter(request: LeaseRequest) -> HeldRun:
            return self._core.database.write(
                lambda tx: transitions.enter(tx, self._scope, key, request, allow_unknown=allow_unknown, reason=reason),
                repeatable=True,
            )

        return lambda request: flows.retry_while_busy(lambda: enter(request), timeout)

    def _block(
        self, enter: Callable[[LeaseRequest], Flow[HeldRun]], lease: Duration, *, queued: bool = False
    ) -> Block[R]:
        length = values.parse_duration(lease, "lease")

        def take(request: LeaseRequest) -> Flow[HeldLease[R]]:
            run = self._run_class(self._core, (yield from enter(request)))
            hold = HeldLease(
                self._core, self._scope, "run", run.ticket, length, run, lambda error: self._end(run, error)
            )
            if queued:
                hold.translate = lambda error: _rename_not_found(run, error)
            return hold

        def undo(ticket: str) -> None:
            self._finish(ticket, None, Failure("its worker was interrupted while it entered the run"))

        return Block(self._core, self._scope, "run", length, take, undo)

    def _end(self, run: BaseRun, error: BaseException | None) -> None:
        run._ended = True
        if error is not None:
            self._finish(run.ticket, None, run._failure(error), run)
            return
        try:
            self._finish(run.ticket, run.result, None, run)
        except InvalidInput as refusal:  # The result was changed in place into something that is not JSON.
            self._end(run, refusal)
            raise

    def _decide(
        self, decision: Callable[[Transaction, Address, str, str | None], RunRecord], key: str, reason: str | None
    ) -> RunRecord:
        values.check_name(key, "run's key")
        values.check_reason(reason)
        return self._core.database.write(lambda tx: decision(tx, self._scope, key, reason))


def _rename_not_found(run: BaseRun, error: BaseException) -> None:
    """A loop over `runs.next` ends on `NotFound`, so one from the work itself must not reach it."""
    if isinstance(error, NotFound):
        raise Refused(f"Run {run.key!r} could not go on. {error.problem}") from error
