"""Lists and counts the effects in view."""

from dataclasses import dataclass

from decklog._effects import records, transitions
from decklog._effects.records import Effect, EffectRow
from decklog._runs import unfinished
from decklog._server.console.model import effects, lists
from decklog._server.console.model.lists import Criteria
from decklog._server.console.model.viewer import Page, Viewer, omit_columns
from decklog._storage import Address, Transaction, values

WENT_WRONG = ("failed", "rejected", "unknown")
STATUSES = (*transitions.STATUSES, "undone", "went_wrong", "overdue")

_NOT_DONE = "status <> 'done'"  # The index of open effects is used only if its condition is repeated.


@dataclass(frozen=True)
class ListedEffect:
    scope: Address
    effect: Effect
    spends: dict[str, int]
    undo_status: str | None
    """The status of the effect that set out to undo this one, if any did."""


def list_effects(tx: Transaction, viewer: Viewer, criteria: Criteria, start: int) -> Page[ListedEffect]:
    found = lists.matching(tx, viewer, records.TABLE.name, "updated_at", criteria)
    status = criteria.status and values.check_choice(criteria.status, "status", STATUSES)
    if status == "undone":
        found.where("undone_by IS NOT NULL")
    elif status == "overdue":
        found.where(lists.among(overdue(tx, viewer)))
    elif status == "done":
        found.equal("status", status)
    elif status:
        found.where(_NOT_DONE).among(status_now(tx, viewer), WENT_WRONG if status == "went_wrong" else [status])
    page = lists.load_page(tx, records.TABLE, found, start, ("result", "handle"))
    return page.map(lambda row: ListedEffect(row.scope, records.to_effect(row, tx.now), row.spends, _undo(tx, row)))


def status_now(tx: Transaction, viewer: Viewer) -> str:
    """Return SQL for an effect's status as it reads now, once its holder or its approval may have gone."""
    read = {seq: row.status_at(tx.now) for seq, row in _stored_as(tx, viewer, list(records.ALSO_STORED_AS.values()))}
    cases = [
        f"WHEN {lists.among(seq for seq in read if read[seq] == status)} THEN '{status}'"
        for status in records.ALSO_STORED_AS
    ]
    return f"CASE {' '.join(cases)} ELSE status END"


def overdue(tx: Transaction, viewer: Viewer) -> list[int]:
    """List the `seq` of each effect that nothing has carried forward for so long that the audit warns of it."""
    held = {(lease.scope, lease.name) for _, lease in lists.held_leases(tx, viewer, "run") if lease.is_live(tx.now)}
    may_be_overdue = [state for state, rule in unfinished.EFFECT_STATES.items() if rule.overdue_after]
    found = (
        (seq, unfinished.open_effect(row, tx.now, attended=(row.scope, row.run) in held))
        for seq, row in _stored_as(tx, viewer, may_be_overdue)
    )
    return [seq for seq, effect in found if effect.is_unattended and effect.is_overdue(tx.now, None)]


def _stored_as(tx: Transaction, viewer: Viewer, statuses: list[str]) -> list[tuple[int, EffectRow]]:
    columns = f"seq, agent, subject, {omit_columns(records.TABLE.columns, effects.LARGE_COLUMNS)}"
    found = viewer.select_in_view(columns, records.TABLE.name).where(_NOT_DONE).among("status", statuses)
    return found.newest(tx, lambda row: (row[0], records.TABLE.build(Address(*row[1:3]), row[3:])), None)


def _undo(tx: Transaction, effect: EffectRow) -> str | None:
    if effect.undone_by is None:
        return None
    undo = records.TABLE.get(tx, effect.scope, effect.undone_by)
    return "erased" if undo is None else undo.status_at(tx.now)
