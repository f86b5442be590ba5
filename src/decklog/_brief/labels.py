"""Words what a brief says of a memory or a note besides its text: its kind, who said it, and its dates."""

from dataclasses import dataclass
from datetime import date, datetime, tzinfo

from decklog._brief.layout import format_age, quote
from decklog._memory import due_dates
from decklog._memory.memories import MODEL_SOURCE, STANDING_KINDS, Memory
from decklog._memory.notes import Note
from decklog._storage import values, zones

_DAYS_OF_NOTICE = 3
_MAX_FILES, _PATH_LENGTH = 3, 200


@dataclass(frozen=True)
class Labels:
    """Dates are days of the store's zone. Counting in whole days keeps a text the same all day, for prompt caches."""

    agent: str
    zone: tzinfo
    now: datetime

    def of_memory(self, memory: Memory) -> str:
        words = [f"locked {memory.kind}" if memory.locked else memory.kind]
        if memory.agent != self.agent:
            words.insert(0, f"agent {quote(memory.agent)} has its own")
        if memory.key is not None:
            words.append(quote(memory.key))
        if memory.about is not None:
            words.append(f"about {quote(memory.about)}")
        if memory.source is not None and not (memory.by_model and memory.source == MODEL_SOURCE):
            words.append(f"{'held by' if memory.kind == 'belief' else 'from'} {quote(memory.source)}")
        if memory.by_model:
            words.append("written by a model" if len(words) > 1 else "by a model")
        return f"{' '.join(words)} ({', '.join(self._dates(memory))}){_changed_files(memory)}"

    def of_note(self, note: Note) -> str:
        words = ["todo" if note.kind == "todo" else "note", *([] if note.key is None else [quote(note.key)])]
        details = [] if note.due is None else [self._due(values.to_datetime(note.due))]
        if note.ttl is not None:
            details.append(self._until(values.to_datetime(note.expires_at)))
        return " ".join(words + ["by a model"] * note.by_model + [f"({', '.join(details)})"] * bool(details))

    def is_pressing(self, due: datetime | None) -> bool:
        """Whether a promise with this date belongs in every brief."""
        return due is None or self._days_since(due) >= -_DAYS_OF_NOTICE

    def _dates(self, memory: Memory) -> list[str]:
        """A standing rule has no age, so that it reads the same on every day."""
        dates, last_at = [str(self._day(memory.at))], memory.last_at or memory.at
        if memory.times > 1:
            dates.append(f"said {memory.times} times")
            dates += [f"last on {self._day(last_at)}"] * (self._day(last_at) != self._day(memory.at))
        if memory.kind not in (*STANDING_KINDS, "todo") and (days := self._days_since(last_at)) > 0:
            dates.append(format_age(0, days * values.DAY))
        if memory.due is not None:
            dates.append(self._due(memory.due))
        if memory.expires_at is not None and memory.kind != "summary":
            dates.append(self._until(memory.expires_at))
        return dates

    def _due(self, due: datetime) -> str:
        when = due_dates.spell(due, self.zone)
        if due_dates.is_overdue(due, self.now, self.zone):
            return f"overdue since {when}"
        return f"due {({0: 'today, ', -1: 'tomorrow, '}).get(self._days_since(due), '')}{when}"

    def _until(self, expires_at: datetime) -> str:
        return f"until {self._day(expires_at)}"

    def _day(self, moment: datetime) -> date:
        return zones.local_time(moment, self.zone).date()

    def _days_since(self, moment: datetime) -> int:
        return (self._day(self.now) - self._day(moment)).days


def _changed_files(memory: Memory) -> str:
    marks = [
        f"{quote(path, _PATH_LENGTH)} {'is gone' if path in memory.gone else 'has changed'}"
        for path in memory.changed[:_MAX_FILES]
    ]
    more = f", and {len(memory.changed) - len(marks)} more" * (len(memory.changed) > len(marks))
    # Anyone who can edit a file must not be able to make a rule about it sound lapsed.
    lead = "since it was said" if memory.kind in STANDING_KINDS else "may be out of date"
    return f" [{lead}: {', '.join(marks)}{more}]" if marks else ""
