"""Checks the arguments of a write, for the library and for a model's tools alike."""

from dataclasses import replace
from datetime import tzinfo

from decklog._memory import memories
from decklog._memory.slots import NewMemory
from decklog._storage import values, zones
from decklog._tracking import ties as file_ties
from decklog.errors import InvalidInput

_MAX_REPLACED = 200


def new_memory(
    zone: tzinfo,
    text: object,
    *,
    kind: object,
    key: object = None,
    about: object = None,
    ttl: object = None,
    source: object = None,
    trusted: object = True,
    locked: object = False,
    at: object = None,
    due: object = None,
    until: object = None,
    replaces: object = (),
    paths: object = (),
) -> NewMemory:
    """A bare date is a day in `zone`: a todo is due as it begins, and a memory holds `until` it has ended.

    With `paths=None`, it is tied to the files that its text names.
    """
    new = NewMemory(
        text=values.check_text(text, "memory's text", limit=memories.MAX_TEXT_BYTES),
        kind=values.check_choice(kind, "kind of memory", memories.KINDS),
        key=None if key is None else values.check_name(key, "memory's key"),
        about=None if about is None else values.check_name(about, "name in `about`"),
        source=None if source is None else values.check_name(source, "source"),
        trusted=values.check_flag(trusted, "trusted"),
        locked=values.check_flag(locked, "locked"),
        at=None if at is None else values.parse_timestamp(at, "at"),
        ttl=None if ttl is None else values.parse_duration(ttl, "ttl"),
        due=parse_due(due, kind, zone),
        until=None if until is None else zones.last_moment(until, "until", zone),
        replaces=memory_ids(replaces),
    )
    if new.locked and not new.trusted:
        raise InvalidInput("A memory cannot be both locked and untrusted. Lock only what the operator vouches for.")
    if paths is None and new.kind != "summary":  # A summary tells of the past, which no edit changes.
        ties = file_ties.to_files_named_in(new.text)
    else:
        ties = file_ties.to_paths(() if paths is None else paths)
    return replace(new, ties=ties) if ties else new


def parse_due(due: object, kind: object, zone: tzinfo) -> int | None:
    if due is not None and kind != "todo":
        raise InvalidInput(f"Only a todo has a `due` date, and this is a {kind}. Pass kind='todo', or leave `due` out.")
    return None if due is None else zones.first_moment(due, "due", zone)


def memory_ids(given: object) -> tuple[str, ...]:
    ids = tuple(dict.fromkeys(values.check_names([given] if isinstance(given, str) else given or (), "replaces")))
    if len(ids) > _MAX_REPLACED:
        raise InvalidInput(f"`replaces` names {len(ids):,} memories. Name at most {_MAX_REPLACED} at a time.")
    return ids
