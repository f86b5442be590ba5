"""The order of effects: one that comes `after` another, and one that `undoes` another.

Both lock the earlier effect, so of a follower and an undo that race, one sees that the other has started.
"""

from decklog._effects import records
from decklog._effects.options import Intent
from decklog._effects.records import EffectRow
from decklog._storage import Transaction
from decklog._trail import events
from decklog.errors import NotFound, Refused

_FOLLOWING = (
    f"SELECT {records.TABLE.columns} FROM decklog_effects "
    "WHERE scope = ? AND follows IS NOT NULL AND status IN ('started', 'unknown', 'accepted')"
)


def lock_earlier(tx: Transaction, intent: Intent) -> list[EffectRow]:
    """Lock the effects that this one names. Raise if it can never start, so that nobody is asked to approve it."""
    options = intent.options
    keys = sorted({*options.after, *filter(None, [options.undoes])})
    for key in keys:
        tx.lock(intent.scope.id, "effect", key)
    found = []
    for key in keys:
        if (earlier := records.TABLE.get(tx, intent.scope, key)) is None:
            problem = f"{_opening(intent, key)} does not exist in {intent.scope}"
            raise NotFound(f"{problem}. Check the key{'' if key == options.undoes else ', or do that one first'}.")
        if key != options.undoes and earlier.undone_by is not None:
            by = f" by {earlier.undone_by!r}" if earlier.undone_by else ""
            raise Refused(f"{_opening(intent, key)} is undone or being undone{by}. Nothing may follow it any more.")
        found.append(earlier)
    return found


def require_order(tx: Transaction, intent: Intent, named: list[EffectRow]) -> None:
    for earlier in named:
        if earlier.status != "done":
            advice = (
                "Only one that is done can be undone"
                if earlier.key == intent.options.undoes
                else "Finish that one first"
            )
            raise Refused(f"{_opening(intent, earlier.key)} is {earlier.status_at(tx.now)}. {advice}.")
        if earlier.key == intent.options.undoes:
            _require_undoable(tx, intent, earlier)


def record_order(tx: Transaction, effect: EffectRow, intent: Intent, named: list[EffectRow]) -> None:
    """Note what an effect that is starting follows, and what it undoes."""
    in_doubt = effect.follows if effect.status == "unknown" else []
    effect.follows = sorted({*in_doubt, *intent.options.after} - {intent.options.undoes or ""})
    for original in named:
        if original.key == intent.options.undoes and original.undone_by != effect.key:
            original.undone_by = effect.key
            records.TABLE.save(tx, original)
            events.record(tx, effect.scope, "effect.undoing", original.key, run=effect.run, by=effect.key)


def record_forgotten_undo(tx: Transaction, effect: EffectRow, intent: Intent) -> None:
    """A restore has lost the link of an undo that a probe or a person has since found, and only the call knows it."""
    if intent.options.undoes is None:
        return
    original = records.lock(tx, intent.scope, intent.options.undoes)
    is_free = original.undone_by != records.ERASED_UNDO and not _other_undo(tx, intent, original)
    record_order(tx, effect, intent, [original] if is_free and original.status != records.NEW else [])


def _other_undo(tx: Transaction, intent: Intent, original: EffectRow) -> EffectRow | None:
    """Return another undo of the original, if one is under way or done."""
    if original.undone_by is None or original.undone_by == intent.key:
        return None
    other = records.TABLE.get(tx, intent.scope, original.undone_by)
    return other if other is not None and other.status in (*records.UNDER_WAY, "done") else None


def _require_undoable(tx: Transaction, intent: Intent, original: EffectRow) -> None:
    opening = _opening(intent, original.key)
    if original.undone_by == records.ERASED_UNDO:
        raise Refused(f"{opening} had an undo before it was erased. Check the outside system, and finish that by hand.")
    if other := _other_undo(tx, intent, original):
        raise Refused(f"{opening} already has the undo {other.key!r}, and that is {other.status_at(tx.now)}.")
    for follower in (records.TABLE.build(intent.scope, row) for row in tx.all(_FOLLOWING, intent.scope.id)):
        if original.key in follower.follows and follower.key != intent.key:
            raise Refused(
                f"{opening} {follower.key!r} came after, and that is {follower.status_at(tx.now)}. Try again once it "
                "is settled."
            )


def _opening(intent: Intent, key: str) -> str:
    return f"Effect {intent.key!r} {'undoes' if key == intent.options.undoes else 'must come after'} {key!r}, which"
