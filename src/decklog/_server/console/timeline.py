"""Lays out a run's trail as a swimlane chart of its holders, steps and effects."""

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate, pairwise

from decklog._server.console.model.runs import RunDetail
from decklog._trail.events import Event

_ENDINGS = {
    "run.succeeded": "success",
    "run.failed": "failed",
    "run.waiting": "waiting",
    "run.cancelled": "cancelled",
    "run.interrupted": "lost",
    "run.released": "lost",
}
_OPEN_STATES = ("planned", "awaiting_approval", "approved", "started", "accepted", "unknown")
_BY_OTHERS = ("effect.approved", "effect.denied", "effect.acknowledged", "signal.received")
_MARGIN_PERCENT = 1.5  # This keeps the marks at both ends whole.


@dataclass(frozen=True)
class Bar:
    state: str
    x: float
    width: float
    length: timedelta


@dataclass(frozen=True)
class Mark:
    state: str
    x: float
    at: datetime


@dataclass
class Lane:
    kind: str
    key: str | None = None
    bars: list[Bar] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)


@dataclass
class Entry:
    event: Event
    is_takeover: bool = False
    gap: Bar | None = None
    """The run had no worker for this time before the event."""


@dataclass(frozen=True)
class Chart:
    lanes: list[Lane]
    gaps: list[Bar]
    entries: list[Entry]
    began: datetime
    ended: datetime
    ends_now: bool


class _Axis:
    """Pauses are scaled logarithmically, so that a night's wait does not squash the work."""

    def __init__(self, moments: list[datetime]) -> None:
        self._moments = moments
        widths = (1 + math.log1p(max(0, (later - first).total_seconds())) / 2 for first, later in pairwise(moments))
        offsets = [0.0, *accumulate(widths)]
        self._positions = [
            _MARGIN_PERCENT + (100 - 2 * _MARGIN_PERCENT) * offset / (offsets[-1] or 1) for offset in offsets
        ]
        self.last = len(moments) - 1

    def bar(self, state: str, first: int, last: int) -> Bar:
        x, end = self._positions[first], self._positions[last]
        return Bar(state, round(x, 2), round(end - x, 2), self._moments[last] - self._moments[first])

    def mark(self, state: str, moment: int) -> Mark:
        return Mark(state, round(self._positions[moment], 2), self._moments[moment])


def draw(detail: RunDetail) -> Chart | None:
    if not detail.events.items:
        return None
    events = _with_briefs(detail)
    ends_now = detail.is_latest and not _is_over(detail)
    moments = [event.at for event in events] + [detail.now] * ends_now
    axis = _Axis(moments)
    run_lane, entries = _run_lane(detail, events, axis)
    gaps = [bar for bar in run_lane.bars if bar.state != "held"]
    return Chart([run_lane, *_work_lanes(detail, events, axis)], gaps, entries, moments[0], moments[-1], ends_now)


def _with_briefs(detail: RunDetail) -> list[Event]:
    """The trail has no events for briefs, so insert each by time after its attempt starts."""
    events = list(detail.events.items)
    for brief in detail.briefs:
        if brief.at < events[0].at or (brief.at > events[-1].at and not detail.is_latest):
            continue
        attempts = [each.detail.get("attempt") if each.kind == "run.started" else None for each in events]
        place = attempts.index(brief.attempt) + 1 if brief.attempt in attempts else 0
        while place < len(events) and events[place].at < brief.at:
            place += 1
        gaps = len(brief.gaps) + brief.gaps.omitted
        events.insert(place, Event(brief.at, "", "brief.given", None, brief.run, None, {"gaps": gaps}))
    return events


def _run_lane(detail: RunDetail, events: list[Event], axis: _Axis) -> tuple[Lane, list[Entry]]:
    """A lost worker's bar ends at its last sign of life, since the loss is recorded only when someone notices."""
    lane, entries = Lane("run"), [Entry(event) for event in events]
    state, since, last_seen = _state_after(detail.previous_holder_change), 0, 0

    def close(at: int) -> Bar:
        lane.bars.append(axis.bar(state, since, at))
        return lane.bars[-1]

    for moment, event in enumerate(events):
        if event.kind == "run.started":
            entries[moment].is_takeover = state == "lost"
            if moment > since:
                entries[since + 1 if state == "lost" else moment].gap = close(moment)
            lane.marks.append(axis.mark("takeover" if state == "lost" else "entered", moment))
            state, since, last_seen = "held", moment, moment
        elif ending := _ENDINGS.get(event.kind):
            end = last_seen if ending == "lost" and state == "held" else moment
            if end > since:
                close(end)
            lane.marks.append(axis.mark(ending, end))
            state, since = _state_after(event), end
        elif _is_by_worker(event):
            last_seen = moment
    if state == "held" and detail.is_latest and detail.run.holder is None:  # The loss is not recorded yet.
        close(last_seen)
        lane.marks.append(axis.mark("lost", last_seen))
        state, since = "lost", last_seen
    if since < axis.last and not _is_over(detail):
        close(axis.last)
    return lane, entries


def _work_lanes(detail: RunDetail, events: list[Event], axis: _Axis) -> list[Lane]:
    lanes: dict[tuple[str, str | None], Lane] = {}
    open_since: dict[str | None, tuple[str, int]] = {}
    for moment, event in enumerate(events):
        family, _, state = event.kind.partition(".")
        if family not in ("step", "effect", "brief") or state in ("late_outcome", "acknowledged"):
            continue
        lane = lanes.setdefault((family, event.key), Lane(family, event.key))
        if family == "effect":
            if before := open_since.pop(event.key, None):
                was = "unknown" if event.detail.get("cause") == "holder_lost" else before[0]
                lane.bars.append(axis.bar(was, before[1], moment))
            if state in _OPEN_STATES:
                open_since[event.key] = state, moment
        else:
            state = "gaps" if event.detail.get("gaps") else family
        lane.marks.append(axis.mark(state, moment))
    for key, (state, since) in open_since.items():
        # Its worker may have been lost unnoticed, and what another run has settled is in that run's trail.
        present = detail.effect_statuses.get(key or "") if detail.is_latest else state
        if present in _OPEN_STATES:
            lanes["effect", key].bars.append(axis.bar(present, since, axis.last))
    return list(lanes.values())


def _is_over(detail: RunDetail) -> bool:
    return detail.is_latest and detail.run.status in ("success", "cancelled")


def _state_after(event: Event | None) -> str:
    if event is not None and event.kind == "run.started":
        return "held"
    return "lost" if event is not None and _ENDINGS[event.kind] == "lost" else "idle"


def _is_by_worker(event: Event) -> bool:
    by_another = event.kind in _BY_OTHERS or event.detail.get("by") == "person"
    return not by_another and event.detail.get("cause") != "holder_lost"
