"""Loads one run with its trail."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from decklog._brief import past_briefs
from decklog._brief.past_briefs import PastBrief
from decklog._effects import records as effect_records
from decklog._runs import records as run_records
from decklog._runs.records import RunRecord
from decklog._server.console.model import effects, run_state
from decklog._server.console.model.viewer import Page, Viewer, newest_page, omit_columns
from decklog._storage import Address, Listing, Select, Transaction, values
from decklog._trail.events import EVENT_COLUMNS, Event, to_event

EVENTS_SHOWN = 150

_PREVIEW_CHARACTERS = 160
_SIGNALS_SHOWN = 10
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
    blocked_by: list[str]
    """No worker takes a failed run until a person has settled these effects."""
    signals: list[tuple[str, datetime]]
    """The names of the last signals that it was sent, each with the time."""


def load_detail(tx: Transaction, viewer: Viewer, key: str, start: int) -> RunDetail:
    scope = viewer.address
    state = run_state.get(tx, scope, key)

    def trail() -> Select:
        return Select(f"seq, {EVENT_COLUMNS}", "decklog_events").equal("scope", scope.id).equal("run", key)

    page = newest_page(tx, trail(), start, EVENTS_SHOWN).map(partial(to_event, scope))
    page.items.reverse()
    earlier = (
        newest_page(tx, trail().among("kind", _HOLDER_CHANGES), page.next_start, 1).items if page.next_start else []
    )
    is_blocked = state.run.status == "failed_with_side_effects"
    signals = Select("name, at", "decklog_signals").equal("scope", scope.id).equal("run", key)
    return RunDetail(
        run=state.run,
        state=state,
        events=page,
        previous_holder_change=to_event(scope, earlier[0]) if earlier else None,
        is_latest=not start,
        effect_statuses=_statuses(tx, scope, _keys(page.items, "effect.")),
        step_results=_result_previews(tx, scope, key, _keys(page.items, "step.")),
        briefs=past_briefs.list_briefs(tx, scope, key),
        now=values.to_datetime(tx.now),
        blocked_by=[effect.key for effect in run_records.effects_needing_review(tx, state.row)] if is_blocked else [],
        signals=signals.newest(tx, lambda row: (row[0], values.to_datetime(row[1])), _SIGNALS_SHOWN),
    )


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
