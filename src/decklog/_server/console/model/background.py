"""Finds what lies behind an effect: the brief that its run was given, and the conversation that led to it."""

from dataclasses import dataclass

from decklog._effects.records import Effect
from decklog._storage import Address, Transaction, placeholders, values

_NAMES_TRIED = 20
_BRIEFINGS_READ = 200  # They have no index by run.


@dataclass(frozen=True)
class Background:
    has_brief: bool
    conversation: str | None
    message: str | None
    """The id of its last message before the effect was first recorded."""
    is_named: bool
    """If neither the run nor the effect names a conversation, it is only the scope's latest at that time."""


def find(tx: Transaction, scope: Address, effect: Effect) -> Background:
    run, at = effect.run or "", values.parse_timestamp(effect.created_at, "effect's time")
    has_brief = tx.one("SELECT 1 FROM decklog_briefs WHERE scope = ? AND run = ? LIMIT 1", scope.id, run) is not None
    names = _possible_names(tx, scope, effect)
    query = f"SELECT id FROM decklog_conversations WHERE scope = ? AND id IN ({placeholders(names)})"
    existing = {name for (name,) in tx.all(query, scope.id, *names)}
    named = next((name for name in names if name in existing), None)
    query = "SELECT conversation, id FROM decklog_messages WHERE scope = ? AND at <= ?{} ORDER BY seq DESC LIMIT 1"
    if named is None:
        conversation, message = tx.one(query.format(""), scope.id, at) or (None, None)
    else:
        conversation, message = tx.one(query.format(" AND conversation = ?"), scope.id, at, named) or (named, None)
    return Background(has_brief, conversation, message, named is not None)


def _possible_names(tx: Transaction, scope: Address, effect: Effect) -> list[str]:
    """What an adapter recorded comes first, then the run's key, its input, and the effect's arguments."""
    run = effect.run or ""
    recorded = tx.all(
        "SELECT conversation FROM decklog_replies WHERE scope = ? AND run = ? AND conversation IS NOT NULL UNION "
        "SELECT conversation FROM decklog_briefings WHERE run = ? AND seq IN "
        f"(SELECT seq FROM decklog_briefings WHERE scope = ? ORDER BY seq DESC LIMIT {_BRIEFINGS_READ})",
        *(scope.id, run, run, scope.id),
    )
    given = values.from_json(tx.value("SELECT input FROM decklog_runs WHERE scope = ? AND key = ?", scope.id, run))
    found = [*(name for (name,) in recorded), run, run.partition(":")[2]]
    found += [*(given.values() if isinstance(given, dict) else [given]), *(effect.args or {}).values(), effect.key]
    texts = (each for each in found if isinstance(each, str) and 0 < len(each) <= values.MAX_NAME_BYTES)
    return [text for text in texts if text.isprintable()][:_NAMES_TRIED] or [""]
