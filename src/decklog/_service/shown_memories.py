"""Turns memories into the short records that a model's tools answer with."""

from typing import Any

from decklog._memory.memories import Memory
from decklog._memory.origins import Origin
from decklog._service import days
from decklog._store.scope import Scope

# These are in characters. A list or an aside holds several memories that were not asked for by name.
WHOLE, IN_LIST, ASIDE = 8000, 500, 300


def show(scope: Scope, memory: Memory, length: int) -> dict[str, Any]:
    """Leave out every field that has its usual value."""
    zone, is_repeated = scope._core.zone, memory.times > 1
    marks = {
        "characters_cut": max(0, len(memory.text) - length),
        "key": memory.key,
        "about": memory.about,
        "source": memory.source,
        "by_model": memory.by_model,
        "locked": memory.locked,
        "untrusted": not memory.trusted,
        "shared": (memory.agent, memory.subject) != (scope._address.agent, scope._address.subject),
        "times": is_repeated and memory.times,
        "last_at": is_repeated and memory.last_at and days.day(memory.last_at, zone),
        "due": memory.due and days.deadline(memory.due, zone),
        "until": memory.expires_at and days.deadline(memory.expires_at, zone),
        "files_changed_since": [path for path in memory.changed if path not in memory.gone],
        "files_gone": list(memory.gone),
        "status": memory.status != "live" and memory.status,
        "replaced_by": memory.replaced_by,
        "origin": memory.origin and length > ASIDE and _show_origin(memory.origin, length),
    }
    always = {"id": memory.id, "text": memory.text[:length], "kind": memory.kind, "at": days.day(memory.at, zone)}
    return always | {name: mark for name, mark in marks.items() if mark}


def _show_origin(origin: Origin, length: int) -> dict[str, str]:
    place = {"conversation": origin.conversation, "message": origin.message, "memory": origin.memory}
    return {"quote": origin.quote[:length]} | {name: value for name, value in place.items() if value}
