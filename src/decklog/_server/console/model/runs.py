"""Lists runs across scopes, and loads one run's trail."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from decklog._brief import past_briefs
from decklog._brief.past_briefs import PastBrief
from decklog._effects import records as effect_records
from decklog._leases import leases
from decklog._runs import records as run_records, transitions as run_transitions
from decklog._runs.records import RunRecord
from decklog._server.console.model import effects, run_state
from decklog._server.console.model.viewer import Page, Viewer, newest_page, omit_columns
from decklog._storage import Address, Listing, Row, Select, Transaction, values
from decklog._trail.events import EVENT_COLUMNS, Event, to_event
from decklog.errors import NotFound

EVENTS_SHOWN = 150

_PREVIEW_CHARACTERS = 160
_HOLDER_CHANGES = [f"run.{how}" for how in "started succeeded failed waiting interrupted released cancelled".split()]


@dataclass(frozen=True)
class RunDetail:
    """A run and one page of its events, oldest first. The next page has earlier events."""

    run: RunRecord
    state: run_state.RunState
    events: Page[Event]
    previous_holder_change: Event | None
    is_latest: bool
    effect_statuses: dict[str, str]
    step_results: dict[str, str]
    briefs: Listing[PastBrief]
    now: datetime


def list_runs(
    tx: Transaction, viewer: Viewer, status: str | None, prefix: str | None, start: int
) -> Page[tuple[Address, RunRecord]]:
    """Inputs and results are left out. `failed` includes runs that failed with side effects."""
    if status is not None:
        values.check_choice(status, "status", run_transitions.TRANSITIONS)

    def record(row: Row) -> tuple[Address, RunRecord]:
        scope = Address(*row[:2])
        return scope, run_records.to_record(tx, run_records.TABLE.build(scope, row[2:]))

    is_open = status not in (None, "success", "cancelled")
    columns = f"seq, s.agent, subject, {omit_columns(run_records.TABLE.columns, ('input', 'result'))}"
    found = viewer.select_in_view(columns, run_records.TABLE.name, per_scope=is_open).starting_with("key", prefix)
    if is_open:
        found.where(run_records.IS_OPEN)
    if status == "in_progress":
        found.where(f"seq IN ({_held_runs_sql(tx, viewer)})")
    elif status == "failed":
        found.among("status", ["failed", "in_progress"]).where(f"seq NOT IN ({_held_runs_sql(tx, viewer)})")
    else:
        found.equal("status", status)
    return newest_page(tx, found, start).map(record)


def load_detail(tx: Transaction, viewer: Viewer, key: str, start: int) -> RunDetail:
    scope = viewer.address
    values.check_name(key, "run's key")

    def trail() -> Select:
        return Select(f"seq, {EVENT_COLUMNS}", "decklog_events").equal("scope", scope.id).equal("run", key)

    if (run := run_records.get(tx, scope, key)) is None:
        raise NotFound(f"There is no run {key!r} in {scope}. It may have been erased or pruned.")
    page = newest_page(tx, trail(), start, EVENTS_SHOWN).map(partial(to_event, scope))
    page.items.reverse()
    earlier = (
        newest_page(tx, trail().among("kind", _HOLDER_CHANGES), page.next_start, 1).items if page.next_start else []
    )
    return RunDetail(
        run=run,
        state=run_state.get(tx, scope, key),
        events=page,
        previous_holder_change=to_event(scope, earlier[0]) if earlier else None,
        is_latest=not start,
        effect_statuses=_statuses(tx, scope, _keys(page.items, "effect.")),
        step_results=_result_previews(tx, scope, key, _keys(page.items, "step.")),
        briefs=past_briefs.list_briefs(tx, scope, key),
        now=values.to_datetime(tx.now),
    )


def _held_runs_sql(tx: Transaction, viewer: Viewer) -> str:
    """Return the `seq` of each run with a live holder, as SQL. The 0 matches nothing."""
    found = viewer.select_in_view("seq, s.agent, subject, key", run_records.TABLE.name)
    found.where(run_records.IS_OPEN).equal("status", "in_progress")
    live = [
        seq
        for seq, agent, subject, key in found.newest(tx, tuple, None)
        if leases.read(tx, Address(agent, subject), "run", key).is_live(tx.now)
    ]
    return ", ".join(map(str, [0, *live]))


def _keys(events: list[Event], family: str) -> list[str]:
    return list({event.key for event in events if event.key is not None and event.kind.startswith(family)})


def _statuses(tx: Transaction, scope: Address, keys: list[str]) -> dict[str, str]:
    table = effect_records.TABLE
    found = Select(omit_columns(table.columns, effects.LARGE_COLUMNS), f"{table.name} t").equal("scope", scope.id)
    stored = found.among("key", keys).newest(tx, lambda row: table.build(scope, row), None)
    return {effect.key: effect.status_at(tx.now) for effect in stored}


def _result_previews(tx: Transaction, scope: Address, run: str, keys: list[str]) -> dict[str, str]:
    found = Select(f"key, substr(result, 1, {_PREVIEW_CHARACTERS + 1})", "decklog_steps").equal("scope", scope.id)
    rows = found.equal("run", run).among("key", keys).newest(tx, tuple, None)
    return {key: values.excerpt(result, _PREVIEW_CHARACTERS) for key, result in rows}
