"""Turns the name of a time zone into the zone."""

from typing import TYPE_CHECKING

from decklog._storage import values
from decklog.errors import InvalidInput

if TYPE_CHECKING:  # Most processes name no zone, and never load the module.
    from zoneinfo import ZoneInfo

_MAX_NAME_CHARACTERS = 100  # The longest real name has about 40.


def parse_zone(name: object, what: str = "`zone`") -> "ZoneInfo":
    """Return the zone with this IANA name. `what` tells the reader of an error where the name was given."""
    from zoneinfo import ZoneInfo

    if isinstance(name, ZoneInfo):
        return name
    if isinstance(name, str) and len(name) <= _MAX_NAME_CHARACTERS:
        try:
            return ZoneInfo(name)
        except (LookupError, ValueError, OSError):
            pass
    raise InvalidInput(f"{what} is {values.excerpt(repr(name), 60)}, which is not a known time zone. {_advice(name)}")


def _advice(name: object) -> str:
    import difflib
    from zoneinfo import available_timezones

    known = sorted(available_timezones())
    if not known:
        return "This machine has no time zone database. Install one with: pip install tzdata"
    spellings = {spelling.lower(): zone for zone in known for spelling in (zone, zone.rpartition("/")[2])}
    typed = name[:_MAX_NAME_CHARACTERS].strip().lower().replace(" ", "_") if isinstance(name, str) else ""
    # An offset gets no suggestion, since the sign in a name such as Etc/GMT+9 is the reverse of the usual one.
    close = [] if any(map(str.isdigit, typed)) else difflib.get_close_matches(typed, spellings, n=1, cutoff=0.8)
    suggestion = f"Did you mean {spellings[close[0]]!r}? " if close else ""
    return f"{suggestion}Use an IANA name, such as 'Europe/Berlin', 'Asia/Tokyo' or 'UTC'."
