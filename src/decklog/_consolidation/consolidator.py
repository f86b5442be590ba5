"""Goes through what is new in a scope, batch by batch. No transaction is open while the model thinks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from decklog import _log
from decklog._consolidation import answers, backlog, prompt, settling
from decklog._consolidation.backlog import Item
from decklog._core import Core
from decklog._memory.changes import Consolidation
from decklog._runtime import flows
from decklog._runtime.flows import Call, Flow
from decklog._storage import Address, Transaction, values
from decklog.errors import InvalidInput, Refused, StoreUnavailable

_MAX_UNREADABLE_IN_A_ROW = 3  # A model that cannot answer in JSON is not paid to read a whole history.


class _RolledBack(Exception):
    """Ends the transaction of a dry run, which has taken every step of a real one."""

    def __init__(self, report: Consolidation) -> None:
        self.report = report


class Consolidator:
    def __init__(self, core: Core, scope: Address, llm: Callable[[str], object], *, dry_run: bool) -> None:
        flows.check_callable(llm, "`llm`")
        self._core = core
        self._scope = Address(scope.agent, scope.subject)  # Nothing is drawn from a sibling, which erases by itself.
        self._llm = llm
        self._dry_run = values.check_flag(dry_run, "dry_run")
        self.report = Consolidation()
        """This holds what has been done so far, even after an error."""

    def run(self, progress: Callable[[int, int], None] = lambda done, total: None) -> Flow[Consolidation]:
        """What arrives meanwhile is left for the next time. `progress` is told how many rows have had their turn."""
        database = self._core.database
        entries = database.read(lambda tx: backlog.list_new(tx, self._scope))
        done = in_a_row = 0
        for planned in backlog.split_into_batches(database, self._scope, entries):
            progress(done, len(entries))
            done += sum(item.end is None for item in planned)
            if not (batch := database.read(partial(self._still_new, planned))):
                continue
            try:
                yield from self._consolidate(batch)
                in_a_row = 0
            except answers.Unreadable as problem:
                self.report.unreadable.append(str(problem))
                _log.warn("A batch of %s was left to be asked again. %s", self._scope, problem)
                if (in_a_row := in_a_row + 1) == _MAX_UNREADABLE_IN_A_ROW:
                    break
        return self.report

    def _still_new(self, planned: Sequence[Item], tx: Transaction) -> list[Item]:
        present = (item for item in planned if backlog.is_unchanged(tx, item))
        return [item for item in present if self._dry_run or backlog.is_next(tx, item)]

    def _consolidate(self, batch: Sequence[Item]) -> Flow[None]:
        core, scope = self._core, self._scope
        known = prompt.find_related(core, scope, batch)
        now = values.to_datetime(core.database.read(lambda tx: tx.now))
        question = prompt.write(scope, batch, known, now, core.zone)
        try:
            changes = answers.read((yield Call(self._llm, args=(question,))))
        except Exception:
            if not self._dry_run:
                with suppress(StoreUnavailable):  # The model's failure is the one to report.
                    core.database.write(partial(self._mark_unanswered, batch), synced=False)
            raise
        proposals = []
        for change in changes:
            try:
                proposals.append(answers.check(change, scope, [*batch, *known], core.zone))
            except (InvalidInput, Refused) as refusal:
                self.report.refused.append(answers.as_refused(change, str(refusal)))

        def settle(tx: Transaction) -> Consolidation:
            report = settling.settle(tx, scope, batch, known, proposals, is_dry_run=self._dry_run)
            if self._dry_run:
                raise _RolledBack(report)
            return report

        try:
            settled = core.database.write(settle)
        except _RolledBack as rehearsal:
            settled = rehearsal.report
        self.report.made.extend(settled.made)
        self.report.waiting.extend(settled.waiting)
        self.report.refused.extend(settled.refused)

    def _mark_unanswered(self, batch: Sequence[Item], tx: Transaction) -> None:
        settling.lock(tx, self._scope)
        for item in batch:
            backlog.mark_unanswered(tx, item)
