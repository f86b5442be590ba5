"""Puts a memory in its slot, which its key or else its text names. A slot has one live version, and a history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from decklog._memory import memories, recall, requests, summaries, wording
from decklog._memory.memories import MODEL_SOURCE, NEVER, TABLE, MemoryRow
from decklog._search import index
from decklog._search.embedding import Embedded
from decklog._storage import Address, Transaction, scopes, values
from decklog._trail import events
from decklog.errors import NotFound, Refused

_AGENT_NAMES = ("agent", "assistant", "model")


@dataclass(frozen=True)
class NewMemory:
    """Holds the validated arguments of a write."""

    text: str
    kind: str
    key: str | None = None
    about: str | None = None
    source: str | None = None
    run: str | None = None
    trusted: bool = True
    locked: bool = False
    at: int | None = None
    """`None` means now, and supersedes every other version whatever its date."""
    ttl: int | None = None
    embedded: Embedded | None = None
    replaces: tuple[str, ...] = ()
    """It becomes the next version of the memories with these ids, each of which must still be in force."""
    retires: tuple[str, ...] = ()
    """It retires the memories with these ids if they are still in use, and is linked to them."""
    due: int | None = None
    until: int | None = None
    """It expires at this time, which must lie ahead."""
    by_model: bool = False
    holds_rules: bool = False
    """Whether this model's changes to the standing rules, and its todos, wait for a person."""
    origin: str | None = None
    drawn_from: tuple[str, ...] = ()
    ties: Sequence[Sequence[str]] = ()


class Stored(NamedTuple):
    memory: MemoryRow
    is_new: bool = False
    ended: Sequence[MemoryRow] = ()


def of(memory: MemoryRow) -> tuple[str, str]:
    """Return the memory's trusted slot, and the quarantine slot where it replaces and shadows nothing."""
    return _name_slots(memory.scope, memory)


def _name_slots(scope: Address, memory: MemoryRow | NewMemory) -> tuple[str, str]:
    if memory.key is not None:
        identity = ["key", memory.key]
    elif memory.kind == "summary" and memory.run is not None:
        identity = ["run", scope.id, memory.run]
    else:
        identity = ["text", memory.kind, memory.text]
    believer = ["belief", memory.source or ""] if memory.kind == "belief" else []
    slot = values.digest(*identity, memory.about or "", *believer)
    return slot, values.digest(slot, memory.text)


def prefetch(tx: Transaction, scope: Address, request: NewMemory) -> None:
    """Have the next query also read all that `store` needs for a new summary."""
    memories.prefetch_slots(tx, scope, *_name_slots(scope, request))
    _prefetch_for_saving(tx, scope, request)


def _prefetch_for_saving(tx: Transaction, scope: Address, request: NewMemory) -> None:
    index.prefetch_header(tx, recall.CORPUS, scope)
    if request.kind == "summary":
        summaries.prefetch_expiry(tx, scope)


def store(tx: Transaction, scope: Address, request: NewMemory, reason: str | None) -> Stored:
    """Put the memory in its slot. A lock refuses before anything changes."""
    new = build_row(tx, scope, request)
    variants = wording.find_variants(tx, new)
    if known := next((each for each in sorted(variants, key=_vouched_first) if each.trusted or not new.trusted), None):
        new = build_row(tx, scope, replace(request, text=known.text))
    trusted_slot, quarantine_slot = of(new)
    _prefetch_for_saving(tx, scope, request)
    found = memories.live_in_slots(tx, scope, trusted_slot, quarantine_slot)
    current, quarantined = find_in(found, scope, trusted_slot), find_in(found, scope, quarantine_slot)
    if not request.trusted:
        if current is not None and current.expires_at > tx.now and current.text == new.text:
            return Stored(current)
        current, quarantined = quarantined, None
    elif not request.locked and (lock := find_lock(found, tx.now)) is not None:
        if lock.text != new.text:
            raise locked_error(lock)
        return Stored(lock)

    is_late = request.at is not None and request.at < _last_confirmed_at(tx, new, current)
    if current is not None and current.expires_at > tx.now and (current.text, current.kind) == (new.text, new.kind):
        _count_saying(current, new, request)
        return Stored(_confirm(tx, current, new, is_late, reason))
    if is_late:
        return Stored(_backdate(tx, new, reason))
    if current is not None and current.kind == new.kind == "mention":
        new.days = _count_days(current, new)
        if _is_self_mention(new):
            new.confirmed_at = current.confirmed_at
    claims = [each for each in variants if new.trusted and not each.trusted and each.scope == scope]
    for claim in claims or filter(None, [quarantined]):
        end(tx, claim, "replaced", new.since, reason, new.id)
    ended = [current] if current is not None and current.is_in_force(tx.now) else []
    replace_current(tx, current, new, reason)
    scopes.register(tx, scope)
    recall.add(tx, new, request.embedded)
    record_event(tx, new, "memory.remembered", reason, new.run)
    return Stored(new, True, ended)


def build_row(tx: Transaction, scope: Address, request: NewMemory) -> MemoryRow:
    at = tx.now if request.at is None else request.at
    memory = MemoryRow(
        scope,
        id=values.new_id(),
        slot="",
        kind=request.kind,
        key=request.key,
        about=request.about,
        source=request.source,
        run=request.run,
        trusted=request.trusted,
        locked=request.locked,
        at=at,
        confirmed_at=at,
        days=1,
        since=at,
        expires_at=request.until or (NEVER if request.ttl is None else min(at + request.ttl, memories.MAX_TIMESTAMP)),
        ended_at=None,
        status="live",
        text=request.text,
        by_model=int(request.by_model),
        due_at=request.due,
        origin=request.origin,
        drawn_from=list(request.drawn_from),
        ties=list(request.ties),
    )
    memory.wording = wording.digest_of(memory)
    trusted_slot, quarantine_slot = of(memory)
    memory.slot = trusted_slot if request.trusted else quarantine_slot
    return memory


def find_in(found: list[MemoryRow], scope: Address, slot: str) -> MemoryRow | None:
    return next((memory for memory in found if memory.scope == scope and memory.slot == slot), None)


def find_lock(found: list[MemoryRow], now: int) -> MemoryRow | None:
    locks = [memory for memory in found if memory.locked and memory.expires_at > now]
    return min(locks, key=lambda lock: lock.scope.subject is None, default=None)


def _vouched_first(memory: MemoryRow) -> tuple[bool, bool]:
    return not memory.locked, not memory.trusted


def _count_saying(current: MemoryRow, new: MemoryRow, request: NewMemory) -> None:
    """A write with the very date of an earlier one is a retry of it. So is a model's that only adds `replaces`."""
    last_at = current.last_said_at
    if request.at not in (current.at, last_at) and not (request.by_model and request.replaces):
        current.times, current.last_at = (current.times or 1) + 1, max(last_at, new.at)


def _last_confirmed_at(tx: Transaction, new: MemoryRow, current: MemoryRow | None) -> int:
    if current is not None:
        return current.confirmed_at
    query = "SELECT MAX(confirmed_at) FROM decklog_memories WHERE scope = ? AND slot = ? AND ended_at IS NOT NULL"
    latest: int | None = tx.value(query, new.scope.id, new.slot)
    return new.at if latest is None else latest


def _confirm(tx: Transaction, current: MemoryRow, new: MemoryRow, is_late: bool, reason: str | None) -> MemoryRow:
    """Repeating a memory makes no new version, but can lock it, and sets its expiry and its due date anew."""
    before = current.locked, current.expires_at, current.due_at
    current.locked = current.locked or new.locked
    may_change = current.is_by_model or not new.is_by_model
    if current.is_by_model and not new.is_by_model:  # A person has now said it too, which puts it beyond a model.
        current.by_model = 0
        current.source = new.source if current.source == MODEL_SOURCE and current.kind != "belief" else current.source
    if not is_late and not _is_self_mention(new):
        current.days, current.confirmed_at = _count_days(current, new), new.at
    if not is_late:
        current.renew_ties(new.ties)
    if not is_late and may_change:
        current.due_at = current.due_at if new.due_at is None else new.due_at
        # A model that says something again has seldom been told that it now holds for ever.
        if new.expires_at != NEVER if new.is_by_model else not _is_self_mention(new):
            current.expires_at = new.expires_at
            summaries.set_expiry(tx, current)
    TABLE.save(tx, current)
    if (current.locked, current.expires_at, current.due_at) != before:
        record_event(tx, current, "memory.confirmed", reason, new.run)
    return current


def _is_self_mention(new: MemoryRow) -> bool:
    """A mention that the agent itself brings up shows nobody's interest."""
    return new.kind == "mention" and (new.run is not None or new.source in (new.scope.agent, *_AGENT_NAMES))


def _count_days(current: MemoryRow, new: MemoryRow) -> int:
    # One conversation that runs past midnight is one day.
    another_day = new.at // values.DAY > current.confirmed_at // values.DAY and new.at - current.at > values.DAY // 2
    return current.days + (new.kind == "mention" and another_day and not _is_self_mention(new))


def replace_current(tx: Transaction, current: MemoryRow | None, new: MemoryRow, reason: str | None) -> None:
    if current is not None:
        end(tx, current, "replaced", new.since, reason, new.id)
    summaries.set_expiry(tx, new)
    _end_overlapping(tx, new)
    TABLE.save(tx, new)


def _backdate(tx: Transaction, late: MemoryRow, reason: str | None) -> MemoryRow:
    """Insert a memory that arrived after a newer one into the history of its slot."""
    history = memories.select_where(tx, late.scope, "slot = ? AND ended_at IS NOT NULL", late.slot)
    history += memories.select_where(tx, late.scope, "slot = ? AND ended_at IS NULL", late.slot)
    for version in history:
        if version.text == late.text and version.at <= late.at <= version.confirmed_at:
            return version
    # If it falls between two confirmations of another value, it was never in force.
    overruled = any(version.since <= late.at < version.confirmed_at for version in history)
    late.status, late.ended_at = "replaced", late.at
    if not overruled:
        late.ended_at = min((version.since for version in history if version.since > late.at), default=late.at)
        _end_overlapping(tx, late)
    TABLE.save(tx, late)
    record_event(tx, late, "memory.backdated", reason, late.run)
    return late


def _end_overlapping(tx: Transaction, memory: MemoryRow) -> None:
    """End earlier versions where this one begins, so that none overlap."""
    tx.execute(
        "UPDATE decklog_memories SET ended_at = ? WHERE scope = ? AND slot = ? AND ended_at > ? AND since < ?",
        *(memory.since, memory.scope.id, memory.slot, memory.since, memory.ended_at or NEVER),
    )


def end(
    tx: Transaction, memory: MemoryRow, status: str, at: int, reason: str | None, successor: str | None = None
) -> None:
    memory.status, memory.ended_at, memory.replaced_by = status, at, successor
    TABLE.save(tx, memory)
    requests.drop_for(tx, memory.scope, [memory.id], keep_erasures=True)
    recall.remove(tx, memory)
    record_event(tx, memory, f"memory.{status}", reason)


def record_event(tx: Transaction, memory: MemoryRow, event: str, reason: str | None, run: str | None = None) -> None:
    events.record(tx, memory.scope, event, memory.id, run=run, reason=reason, locked=memory.locked)


def locked_error(lock: MemoryRow) -> Refused:
    name = lock.id if lock.key is None else repr(lock.key)
    return Refused(
        f"Memory {name} is locked in {lock.scope}, so only another locked write can replace or shadow it. Follow it, "
        "or ask the operator to change it."
    )


def not_found_error(scope: Address, name: str) -> NotFound:
    return NotFound(
        f"There is no memory with {name} in {scope}. Check the agent and the subject: a scope changes only its own."
    )
