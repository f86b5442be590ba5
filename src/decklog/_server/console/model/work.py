"""Runs across scopes, and the story of one."""

from dataclasses import dataclass
from datetime import datetime

from decklog._brief import past_briefs
from decklog._brief.past_briefs import PastBrief
from decklog._effects import records as effect_records
from decklog._leases import leases
from decklog._runs import records as run_records
from decklog._runs import transitions as run_transitions
from decklog._runs.records import RunRecord
from decklog._server.console.model import cases
from decklog._server.console.model.viewer import Page, Viewer, newest, without
from decklog._storage import values
from decklog._storage.database import Row, Transaction
from decklog._storage.listing import Listing, Select
from decklog._storage.scopes import Address
from decklog._trail.events import Event
from decklog.errors import NotFound

EVENTS_SHOWN = 150

_EVENT_COLUMNS = "seq, at, actor, kind, key, run, reason, detail"
_OPENING = 160  # Characters of a step's result.
_HANDOVERS = [f"run.{how}" for how in "started succeeded failed waiting interrupted released cancelled".split()]


@dataclass(frozen=True)
class Story:
    """A run, and one stretch of its trail."""

    run: RunRecord
    events: Page[Event]
    """Oldest first. The next page has earlier ones."""
    before: Event | None
    """The last time before this stretch that the run was entered or left."""
    is_latest: bool
    effects: dict[str, str]
    """The present status of each effect in this stretch."""
    steps: dict[str, str]
    """How the result of each step in this stretch begins, as JSON."""
    briefs: Listing[PastBrief]
    now: datetime


def listed(viewer: Viewer, status: str | None, prefix: str | None, start: int) -> Page[tuple[Address, RunRecord]]:
    """The runs in view, newest first, without input or result. `failed` includes those with side effects."""
    if status is not None:
        values.choice(status, "status", run_transitions.TRANSITIONS)

    def read(tx: Transaction) -> Page[tuple[Address, RunRecord]]:
        def record(row: Row) -> tuple[Address, RunRecord]:
            scope = Address(*row[:2])
            return scope, run_records.to_record(tx, run_records.TABLE.build(scope, row[2:]))

        is_open = status not in (None, "success", "cancelled")
        columns = f"seq, agent, subject, {without(run_records.TABLE.columns, ('input', 'result'))}"
        found = viewer.across(columns, run_records.TABLE.name, few=is_open).starting("key", prefix)
        if is_open:
            found.where(run_records.IS_OPEN)
        if status == "in_progress":
            found.where(f"seq IN ({_held(tx, viewer)})")
        elif status == "failed":
            found.among("status", ["failed", "in_progress"]).where(f"seq NOT IN ({_held(tx, viewer)})")
        else:
            found.equal("status", status)
        return newest(tx, found, start).map(record)

    return viewer.read(read)


def story(viewer: Viewer, key: str, start: int) -> Story:
    scope = viewer.address
    values.name(key, "run's key")

    def trail() -> Select:
        return Select(_EVENT_COLUMNS, "decklog_events").equal("scope", scope.id).equal("run", key)

    def read(tx: Transaction) -> Story:
        if (run := run_records.get(tx, scope, key)) is None:
            raise NotFound(f"There is no run {key!r} in {scope}. It may have been erased or pruned.")
        page = newest(tx, trail(), start, EVENTS_SHOWN).map(_event)
        page.items.reverse()
        earlier = newest(tx, trail().among("kind", _HANDOVERS), page.next, 1).items if page.next else []
        return Story(
            run=run,
            events=page,
            before=next(map(_event, earlier), None),
            is_latest=not start,
            effects=_statuses(tx, scope, _keys(page.items, "effect.")),
            steps=_openings(tx, scope, key, _keys(page.items, "step.")),
            briefs=past_briefs.list_briefs(tx, scope, key),
            now=values.to_datetime(tx.now),
        )

    return viewer.read(read)


def _held(tx: Transaction, viewer: Viewer) -> str:
    """The numbers of the runs that have a live holder, as SQL. No row is numbered 0."""
    found = (
        viewer.across("seq, agent, subject, key", run_records.TABLE.name)
        .where(run_records.IS_OPEN)
        .equal("status", "in_progress")
    )
    live = [
        seq
        for seq, agent, subject, key in found.newest(tx, tuple, None)
        if leases.read(tx, Address(agent, subject), "run", key).is_live(tx.now)
    ]
    return ", ".join(map(str, [0, *live]))


def _event(row: Row) -> Event:
    at, actor, kind, key, run, reason, detail = row
    return Event(values.to_datetime(at), actor, kind, key, run, reason, values.from_json(detail) or {})


def _keys(events: list[Event], family: str) -> list[str]:
    return list({event.key for event in events if event.key is not None and event.kind.startswith(family)})


def _statuses(tx: Transaction, scope: Address, keys: list[str]) -> dict[str, str]:
    found = Select(without(effect_records.TABLE.columns, cases.LARGE), effect_records.TABLE.name).equal(
        "scope", scope.id
    )
    stored = found.among("key", keys).newest(tx, lambda row: effect_records.TABLE.build(scope, row), None)
    return {effect.key: effect.status_at(tx.now) for effect in stored}


def _openings(tx: Transaction, scope: Address, run: str, keys: list[str]) -> dict[str, str]:
    found = Select(f"key, substr(result, 1, {_OPENING + 1})", "decklog_steps").equal("scope", scope.id)
    rows = found.equal("run", run).among("key", keys).newest(tx, tuple, None)
    return {key: values.excerpt(result, _OPENING) for key, result in rows}
