"""Makes, holds or refuses each change of a batch, and marks the batch as settled, all in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from decklog._consolidation import answers, backlog
from decklog._consolidation.answers import Proposal
from decklog._consolidation.backlog import MEMORY_CHARACTERS, Item
from decklog._history import messages
from decklog._memory import memories, origins, recall, replacing, requests, slots, wording
from decklog._memory.changes import Consolidation, MemoryChange
from decklog._memory.memories import NEVER, STANDING_KINDS, TABLE, Memory, MemoryRow
from decklog._memory.origins import Origin
from decklog._memory.slots import NewMemory
from decklog._search import index
from decklog._storage import Address, Transaction, values
from decklog._trail import events
from decklog.errors import Refused

MAX_SHARE, ALWAYS_ALLOWED = 0.5, 5
"""A batch waits for a person if it would end more than this share of the scope's memories, and more than this many.
One move or change of job can rightly end a third of a small scope."""

_REASON = "consolidation"
_SAME_SITTING = 3600 * values.SECOND  # What an agent notes during a conversation is no newer than that conversation.


class _Overtaken(Refused):
    """What the change rests on was changed or erased while the model was thinking."""


@dataclass(frozen=True)
class _Checked:
    """A proposal with the rows that it concerns, as they were before any change of its batch."""

    proposal: Proposal
    source: MemoryRow | None
    """This is `None` if the source is a message."""
    said_at: int
    targets: Sequence[MemoryRow]
    hold: str | None = None
    """This says why it must wait for a person."""


def lock(tx: Transaction, scope: Address) -> None:
    """Keep out writers and erasers of all that a model can be shown. A subject is always locked before its agent."""
    index.lock(tx, messages.CORPUS, scope)
    for owner in scope.lineage:
        recall.lock_memories(tx, owner)


def settle(
    tx: Transaction,
    scope: Address,
    batch: Sequence[Item],
    known: Sequence[Item],
    proposals: Sequence[Proposal],
    *,
    is_dry_run: bool,
) -> Consolidation:
    lock(tx, scope)
    report = Consolidation()
    present = [item for item in batch if backlog.is_unchanged(tx, item)]
    # A dry run has not settled the earlier parts of a long message.
    if not is_dry_run and not all(backlog.is_next(tx, item) for item in present):
        report.refused.extend(_describe(each, "Another consolidation has settled this batch.") for each in proposals)
        return report
    shown = [item.record for item in (*batch, *known) if isinstance(item.record, Memory)]
    claims = {wording.fold(memory.text) for memory in shown if not memory.trusted}
    checked, to_ask_again = [], []
    for proposal in proposals:
        try:
            change = _check(tx, scope, proposal)
            checked.append(replace(change, hold=_why_it_waits(change, claims)))
        except Refused as refusal:
            report.refused.append(_describe(proposal, str(refusal)))
            if isinstance(refusal, _Overtaken):
                to_ask_again.append(proposal.source)
    excess = _describe_excess(tx, scope, checked)
    for change in checked:
        _apply(tx, scope, replace(change, hold=change.hold or excess), shown, report)
    for item in present:
        if item not in to_ask_again:
            backlog.mark_settled(tx, item)
    if present:
        made, waiting = len(report.made), len(report.waiting)
        events.record(tx, scope, "memory.consolidated", None, read=len(present), made=made, waiting=waiting)
    return report


def _check(tx: Transaction, scope: Address, proposal: Proposal) -> _Checked:
    record = proposal.source.record
    if not backlog.is_unchanged(tx, proposal.source):
        raise _Overtaken("The source of the quote was changed or erased while the model was thinking.")
    source = TABLE.get(tx, Address(record.agent, record.subject), record.id) if isinstance(record, Memory) else None
    said_at = min(tx.now, values.parse_timestamp(record.at, "at") if source is None else source.confirmed_at)
    targets = []
    for shown in proposal.targets:
        target = TABLE.get(tx, scope, shown.id)
        if target is None or not target.is_in_force(tx.now) or target.text != shown.text:
            raise _Overtaken(f"Memory {shown.id} was changed or erased while the model was thinking.")
        if slots.find_lock(memories.live_in_slots(tx, scope, target.slot), tx.now) is not None:
            raise Refused(f"Memory {target.id} is locked.")
        if source is None and _is_newer(target, said_at):
            raise Refused(f"Memory {target.id} is newer than the quoted message.")
        targets.append(target)
    if proposal.text is not None and proposal.until is not None and proposal.until <= tx.now:
        raise Refused("It held only until a day that has passed.")
    return _Checked(proposal, source, said_at, targets)


def _is_newer(memory: MemoryRow, said_at: int) -> bool:
    return memory.confirmed_at > said_at + _SAME_SITTING


def _why_it_waits(change: _Checked, claims: set[str]) -> str | None:
    proposal, source, targets = change.proposal, change.source, change.targets
    kind = None if proposal.text is None else proposal.kind
    # A model could otherwise vouch for a claim by copying it, or merging it, under any trusted quote.
    takes_up_claim = proposal.text is not None and (
        wording.fold(proposal.text) in claims or (source is not None and not all(each.trusted for each in targets))
    )
    if takes_up_claim or not answers.is_trusted(proposal.source.record):
        return "It is drawn from an untrusted memory, or from messages that a model logged."
    if kind in STANDING_KINDS or any(each.kind in STANDING_KINDS for each in targets):
        return "It changes the standing rules."
    if kind == "todo":
        return "A todo is in every brief, as a rule is."
    if source is not None and source.is_by_model and not all(each.is_by_model for each in targets):
        return "It would end what a person wrote, on the word of a memory that a model wrote."
    if any(_is_newer(each, change.said_at) for each in targets):
        return "It would end a memory that is newer than the quoted one."
    if any(len(each.text) > MEMORY_CHARACTERS for each in targets):
        return "It would end a memory of which the model saw only the beginning."
    return None


def _describe_excess(tx: Transaction, scope: Address, changes: Sequence[_Checked]) -> str | None:
    ended = len({target.id for change in changes if change.hold is None for target in change.targets})
    if ended <= ALWAYS_ALLOWED:
        return None
    in_force = "scope = ? AND ended_at IS NULL AND expires_at > ? AND kind <> 'summary'"
    total = tx.value(f"SELECT COUNT(*) FROM decklog_memories WHERE {in_force}", scope.id, tx.now)
    return f"Its batch would end {ended:,} of the scope's {total:,} memories." if ended > MAX_SHARE * total else None


def _apply(tx: Transaction, scope: Address, change: _Checked, shown: Sequence[Memory], report: Consolidation) -> None:
    proposal, hold = change.proposal, change.hold
    memory = None if proposal.text is None else _store(tx, scope, change, proposal.text, shown)
    if memory is not None and (memory.status != "live" or memory.scope != scope):
        reason = "The text is older than a version that has ended, or is locked for the whole agent."
        report.refused.append(_describe(proposal, reason))
        return
    # They are read again, since an earlier change of the batch may have ended some.
    rows = (TABLE.get(tx, scope, each.id) for each in change.targets if memory is None or each.id != memory.id)
    targets = [row for row in rows if row is not None and row.is_in_force(tx.now)]
    until = proposal.until if proposal.until is not None and proposal.until > tx.now else None
    expiring = [] if until is None else targets if memory is None else [memory]
    expiring = [each for each in expiring if each.expires_at != until and not each.locked]
    for each in expiring:
        requests.add(tx, each, "expire", until=until)
    if memory is not None:
        _replace(tx, targets, memory, is_held=hold is not None)
    elif until is None:
        _retire(tx, targets, is_held=hold is not None)
    if memory is not None and memory.trusted and not targets:
        hold = None  # It was known already, so there is nothing for a person to decide.
    if expiring:
        hold = hold or "It changes when a stored memory expires."
    (report.made if hold is None else report.waiting).append(_describe(proposal, hold, memory))


def _store(tx: Transaction, scope: Address, change: _Checked, text: str, shown: Sequence[Memory]) -> MemoryRow:
    """Return the memory that holds the text. One that is there already keeps its own origin and expiry."""
    new = _build(scope, change, text)
    folded = wording.fold(text)
    twins = (
        TABLE.get(tx, scope, each.id) for each in shown if (each.kind, wording.fold(each.text)) == (new.kind, folded)
    )
    for twin in (*twins, *wording.find_variants(tx, slots.build_row(tx, scope, new))):
        if twin is not None and twin.scope == scope and twin.is_in_force(tx.now) and (twin.trusted or not new.trusted):
            if new.trusted and change.source is None and not twin.locked:  # A person has said it again.
                again = NewMemory(twin.text, twin.kind, twin.key, twin.about, twin.source, at=new.at, by_model=True)
                if slots.find_lock(memories.live_in_slots(tx, scope, twin.slot), tx.now) is None:
                    return slots.store(tx, scope, again, _REASON).memory
            return twin
    memory, is_new, _ = slots.store(tx, scope, new, _REASON)
    if is_new:  # It is dated by its source, but was not known until now.
        memory.since = tx.now
        TABLE.save(tx, memory)
    return memory


def _build(scope: Address, change: _Checked, text: str) -> NewMemory:
    proposal, source, record = change.proposal, change.source, change.proposal.source.record
    said_at = values.to_datetime(change.said_at)
    new = NewMemory(
        text,
        proposal.kind,
        trusted=change.hold is None,
        at=change.said_at,
        until=proposal.until,
        due=proposal.due,
        by_model=True,
    )
    if isinstance(record, messages.Message):
        return replace(
            new,
            source=record.speaker if new.kind == "belief" else None,
            origin=origins.encode(Origin(proposal.quote, said_at, record.conversation, record.id, record.speaker)),
            drawn_from=tuple(origins.history_reference(scope, record.conversation, each) for each in (None, record.id)),
        )
    assert source is not None
    return replace(
        new,
        about=source.about,
        source=source.source if new.kind == "belief" else None,
        until=new.until or (None if source.expires_at == NEVER else source.expires_at),
        due=new.due or (source.due_at if new.kind == "todo" else None),
        origin=origins.encode(Origin(proposal.quote, said_at, memory=source.id)),
        drawn_from=(*source.drawn_from, source.id),
    )


def _replace(tx: Transaction, targets: Sequence[MemoryRow], successor: MemoryRow, *, is_held: bool) -> None:
    if is_held:
        for target in targets:
            requests.add(tx, target, "replace", successor=successor.id)
        return
    # It takes a key only with the very slot that it frees, or it could displace a memory that no check has seen.
    keyed = next((each for each in targets if each.key is not None), None)
    heir = keyed and replace(successor, key=keyed.key, about=successor.about or keyed.about)
    may_give_key = keyed is not None and heir is not None and slots.of(heir)[0] == keyed.slot and not successor.locked
    replacing.supersede(tx, targets, successor, _REASON, may_give_key=may_give_key)


def _retire(tx: Transaction, targets: Sequence[MemoryRow], *, is_held: bool) -> None:
    for target in targets:
        if is_held:
            requests.add(tx, target, "retire")
        else:
            slots.end(tx, target, "retired", max(tx.now, target.since), _REASON)


def _describe(proposal: Proposal, reason: str | None, memory: MemoryRow | None = None) -> MemoryChange:
    ids = tuple(target.id for target in proposal.targets)
    return MemoryChange(proposal.text, proposal.quote, ids, None if memory is None else memory.record(), reason)
