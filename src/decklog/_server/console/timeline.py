"""Lays out a run's trail as a swimlane chart of its holders, steps and effects."""

import math
from dataclasses import dataclass, field, replace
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
    "run.released": "ousted",
}
_SILENT_ENDINGS = ("lost", "ousted")
_OPEN_STATES = ("planned", "awaiting_approval", "approved", "started", "accepted", "unknown")
_BY_OTHERS = ("effect.approved", "effect.denied", "effect.acknowledged", "signal.received")
_AT_ONCE = timedelta(seconds=1)  # Events this close came from one call.
_MARGIN_PERCENT = 1.5  # This keeps the marks at both ends whole.


@dataclass(frozen=True)
class Bar:
    state: str
    """In the run's lane this is `held`, `idle`, `lost` while its holder is silent, or `unsure` if it may have been."""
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
    """The run had no worker, or no sign of its worker, for this time up to the event."""


@dataclass(frozen=True)
class Chart:
    lanes: list[Lane]
    gaps: list[Bar]
    entries: list[Entry]
    began: datetime
    ended: datetime
    ends_now: bool
    silence: Bar | None
    """Its worker has been silent for this time up to now, and nothing has recorded the loss yet."""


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
    events = _with_renewals(detail, _with_briefs(detail))
    ends_now = detail.is_latest and not _is_over(detail)
    moments = [event.at for event in events] + [detail.now] * ends_now
    axis = _Axis(moments)
    run_lane, entries, last_signs = _run_lane(detail, events, axis)
    gaps = [bar for bar in run_lane.bars if bar.state != "held"]
    silence = run_lane.bars[-1] if _is_lost_unnoticed(detail) and run_lane.bars else None
    lanes = [run_lane, *_work_lanes(detail, events, axis, last_signs)]
    return Chart(lanes, gaps, entries, moments[0], moments[-1], ends_now, silence)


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


def _with_renewals(detail: RunDetail, events: list[Event]) -> list[Event]:
    """Insert the last renewal of each holder that was lost or ousted, since the trail has no events for renewals."""
    found: list[Event] = []

    def insert(at: datetime) -> None:
        place = len(found)
        while place and found[place - 1].at > at and found[place - 1].kind != "run.started":
            place -= 1
        if not place or found[place - 1].at < at or not _may_be_by_worker(found[place - 1]):
            found.insert(place, Event(at, "", "run.renewed", None, detail.run.key, None, {}))

    for event in events:
        if "since_renewal" in event.detail and _ENDINGS.get(event.kind) in _SILENT_ENDINGS:
            insert(event.at - timedelta(seconds=event.detail["since_renewal"]))
        found.append(event)
    if _is_lost_unnoticed(detail) and detail.state.renewed_at is not None:
        insert(detail.state.renewed_at)
    return found


def _run_lane(detail: RunDetail, events: list[Event], axis: _Axis) -> tuple[Lane, list[Entry], list[int]]:
    """A silence runs from a holder's last sign of life until it is ousted or found gone. Then the run has no worker.

    The numbers that are returned are the moments at which silences begin.
    """
    lane, last_signs = Lane("run"), []
    entries = [Entry(replace(event, detail=_without(event.detail, "since_renewal"))) for event in events]
    before = detail.previous_holder_change
    holder = before.actor if before is not None and before.kind == "run.started" else None
    is_orphaned = before is not None and _ENDINGS.get(before.kind) in _SILENT_ENDINGS
    since = last_seen = 0

    def close(state: str, at: int) -> Bar | None:
        nonlocal since
        if at <= since:
            return None
        lane.bars.append(axis.bar(state, since, at))
        since = at
        return lane.bars[-1] if lane.bars[-1].length >= _AT_ONCE else None

    for moment, event in enumerate(events):
        ending = _ENDINGS.get(event.kind)
        if event.kind == "run.started":
            entries[moment].is_takeover, entries[moment].gap = is_orphaned, close("idle", moment)
            lane.marks.append(axis.mark("takeover" if is_orphaned else "entered", moment))
            holder, is_orphaned, last_seen = event.actor, False, moment
        elif ending in _SILENT_ENDINGS and holder is not None:
            close("held", last_seen)
            last_signs.append(last_seen)
            lane.marks.append(axis.mark(ending, last_seen if ending == "lost" else moment))
            # The first release did not store the last renewal, so its worker may have been alive all that time.
            silence = close("lost" if "since_renewal" in event.detail else "unsure", _end_of_call(events, moment))
            entries[_start_of_call(events, moment)].gap = silence
            holder, is_orphaned = None, True
        elif ending is not None:
            close("idle" if holder is None else "held", moment)
            lane.marks.append(axis.mark(ending, moment))
            holder, is_orphaned = None, False
        elif event.actor in (holder, "") and _may_be_by_worker(event):
            last_seen = moment
    if holder is not None and detail.is_latest and detail.run.holder is None:
        close("held", last_seen)
        last_signs.append(last_seen)
        lane.marks.append(axis.mark("lost", last_seen))
        close("lost", axis.last)
    elif not _is_over(detail):
        close("idle" if holder is None else "held", axis.last)
    return lane, entries, last_signs


def _start_of_call(events: list[Event], moment: int) -> int:
    """The call that ends an attempt without its holder first records that the effects under way are unknown."""
    while moment and events[moment - 1].detail.get("cause") == "holder_lost" and _are_at_once(events, moment - 1):
        moment -= 1
    return moment


def _end_of_call(events: list[Event], moment: int) -> int:
    """The worker that finds a holder gone takes over in the same call."""
    is_taken = moment + 1 < len(events) and events[moment + 1].kind == "run.started"
    return moment + (is_taken and _are_at_once(events, moment))


def _are_at_once(events: list[Event], first: int) -> bool:
    return events[first + 1].at - events[first].at < _AT_ONCE


def _work_lanes(detail: RunDetail, events: list[Event], axis: _Axis, last_signs: list[int]) -> list[Lane]:
    def bars(state: str, then: str, first: int, last: int) -> list[Bar]:
        """An effect whose worker was lost was under way for as long as that worker showed signs of life."""
        lost = next((sign for sign in last_signs if first <= sign <= last), first) if state == "started" else first
        return [axis.bar(state, first, lost)] * (lost > first) + [axis.bar(then, lost, last)]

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
                lane.bars += bars(before[0], was, before[1], moment)
            if state in _OPEN_STATES:
                open_since[event.key] = state, moment
        else:
            state = "gaps" if event.detail.get("gaps") else family
        lane.marks.append(axis.mark(state, moment))
    for key, (state, since) in open_since.items():
        # Its worker may have been lost unnoticed, and what another run has settled is in that run's trail.
        present = detail.effect_statuses.get(key or "") if detail.is_latest else state
        if present in _OPEN_STATES:
            lanes["effect", key].bars += bars(state, present, since, axis.last)
    return list(lanes.values())


def _is_over(detail: RunDetail) -> bool:
    return detail.is_latest and detail.run.status in ("success", "cancelled")


def _is_lost_unnoticed(detail: RunDetail) -> bool:
    return detail.is_latest and detail.run.holder is None and detail.state.renewed_at is not None


def _may_be_by_worker(event: Event) -> bool:
    by_another = event.kind in _BY_OTHERS or event.detail.get("by") == "person"
    return not by_another and event.detail.get("cause") != "holder_lost"


def _without(detail: dict[str, object], name: str) -> dict[str, object]:
    return {key: value for key, value in detail.items() if key != name}
