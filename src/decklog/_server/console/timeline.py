"""Laying out a run's trail as a chart: one lane for who held it, and one for each step and effect."""

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate, pairwise

from decklog._server.console.model.work import Story
from decklog._trail.events import Event

_ENDINGS = {
    "run.succeeded": "success",
    "run.failed": "failed",
    "run.waiting": "waiting",
    "run.cancelled": "cancelled",
    "run.interrupted": "lost",
    "run.released": "lost",
}
_LASTING = ("planned", "awaiting_approval", "approved", "started", "accepted", "unknown")
_BY_OTHERS = ("effect.approved", "effect.denied", "effect.acknowledged")
_MARGIN = 1.5  # Per cent of the width on each side, so that a mark at either end is whole.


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
    """An event, with what the events before it make of it."""

    event: Event
    is_takeover: bool = False
    gap: Bar | None = None
    """The time with no worker that is told of before this event."""


@dataclass(frozen=True)
class Chart:
    lanes: list[Lane]
    """The first is the run's own."""
    gaps: list[Bar]
    entries: list[Entry]
    began: datetime
    ended: datetime
    is_open: bool
    """It ends at the present."""


class _Axis:
    """Places moments, by number. A pause takes room by its logarithm, or a night's wait would flatten all the work."""

    def __init__(self, moments: list[datetime]) -> None:
        self._moments = moments
        rooms = (1 + math.log1p(max(0, (later - first).total_seconds())) / 2 for first, later in pairwise(moments))
        offsets = [0.0, *accumulate(rooms)]
        self._places = [_MARGIN + (100 - 2 * _MARGIN) * offset / (offsets[-1] or 1) for offset in offsets]
        self.last = len(moments) - 1

    def bar(self, state: str, first: int, last: int) -> Bar:
        x, end = self._places[first], self._places[last]
        return Bar(state, round(x, 2), round(end - x, 2), self._moments[last] - self._moments[first])

    def mark(self, state: str, moment: int) -> Mark:
        return Mark(state, round(self._places[moment], 2), self._moments[moment])


def draw(story: Story) -> Chart | None:
    if not story.events.items:
        return None
    events = _with_briefs(story)
    is_open = story.is_latest and not _is_over(story)
    moments = [event.at for event in events] + [story.now] * is_open
    axis = _Axis(moments)
    own, entries = _holders(story, events, axis)
    gaps = [bar for bar in own.bars if bar.state != "held"]
    return Chart([own, *_work(story, events, axis)], gaps, entries, moments[0], moments[-1], is_open)


def _with_briefs(story: Story) -> list[Event]:
    """The trail has no event for a brief, so each is put in after the start of its attempt, by its time."""
    events = list(story.events.items)
    for brief in story.briefs:
        if brief.at < events[0].at or (brief.at > events[-1].at and not story.is_latest):
            continue
        begun = (
            n + 1 for n, each in enumerate(events) if (each.kind, _attempt(each)) == ("run.started", brief.attempt)
        )
        place = next(begun, 0)
        while place < len(events) and events[place].at < brief.at:
            place += 1
        gaps = len(brief.gaps) + brief.gaps.omitted
        events.insert(place, Event(brief.at, "", "brief.given", None, brief.run, None, {"gaps": gaps}))
    return events


def _holders(story: Story, events: list[Event], axis: _Axis) -> tuple[Lane, list[Entry]]:
    """A lost worker's bar ends at its last sign of life, since the loss is recorded only when someone notices."""
    lane, entries = Lane("run"), [Entry(event) for event in events]
    state, since, last_sign = _state_after(story.before), 0, 0

    def close(at: int) -> Bar:
        lane.bars.append(axis.bar(state, since, at))
        return lane.bars[-1]

    for moment, event in enumerate(events):
        if event.kind == "run.started":
            entries[moment].is_takeover = state == "lost"
            if moment > since:
                entries[since + 1 if state == "lost" else moment].gap = close(moment)
            lane.marks.append(axis.mark("takeover" if state == "lost" else "entered", moment))
            state, since, last_sign = "held", moment, moment
        elif ending := _ENDINGS.get(event.kind):
            end = last_sign if ending == "lost" and state == "held" else moment
            if end > since:
                close(end)
            lane.marks.append(axis.mark(ending, end))
            state, since = _state_after(event), end
        elif _is_by_worker(event):
            last_sign = moment
    if state == "held" and story.is_latest and story.run.holder is None:  # Lost, and nobody has noticed yet.
        close(last_sign)
        lane.marks.append(axis.mark("lost", last_sign))
        state, since = "lost", last_sign
    if since < axis.last and not _is_over(story):
        close(axis.last)
    return lane, entries


def _work(story: Story, events: list[Event], axis: _Axis) -> list[Lane]:
    lanes: dict[tuple[str, str | None], Lane] = {}
    lasting: dict[str | None, tuple[str, int]] = {}
    for moment, event in enumerate(events):
        family, _, state = event.kind.partition(".")
        if family not in ("step", "effect", "brief") or state in ("late_outcome", "acknowledged"):
            continue
        lane = lanes.setdefault((family, event.key), Lane(family, event.key))
        if family == "effect":
            if before := lasting.pop(event.key, None):
                was = "unknown" if event.detail.get("cause") == "holder_lost" else before[0]
                lane.bars.append(axis.bar(was, before[1], moment))
            if state in _LASTING:
                lasting[event.key] = state, moment
        else:
            state = "gaps" if event.detail.get("gaps") else family
        lane.marks.append(axis.mark(state, moment))
    for key, (state, since) in lasting.items():
        # Its worker may have been lost unnoticed, and what another run has settled is in that run's trail.
        present = story.effects.get(key or "") if story.is_latest else state
        if present in _LASTING:
            lanes["effect", key].bars.append(axis.bar(present, since, axis.last))
    return list(lanes.values())


def _is_over(story: Story) -> bool:
    return story.is_latest and story.run.status in ("success", "cancelled")


def _state_after(event: Event | None) -> str:
    if event is not None and event.kind == "run.started":
        return "held"
    return "lost" if event is not None and _ENDINGS[event.kind] == "lost" else "idle"


def _is_by_worker(event: Event) -> bool:
    by_another = event.kind in _BY_OTHERS or event.detail.get("by") == "person"
    return not by_another and event.detail.get("cause") != "holder_lost"


def _attempt(event: Event) -> object:
    return event.detail.get("attempt")
