"""The summary of a run that gave none of its own: what it did, by key."""

from decklog._runs.records import RunRow
from decklog._storage import Address, Transaction

_KEYS_NAMED = 12  # This is enough to recognise the work, and keeps a summary to a few lines of a brief.
_PARTS = {
    "Effects done": "FROM decklog_effects WHERE scope = ? AND run = ? AND status = 'done'",
    "Effects not done": "FROM decklog_effects WHERE scope = ? AND run = ? AND status <> 'done'",
    "Steps": "FROM decklog_steps WHERE scope = ? AND run = ?",
}
# "+" keeps the database from preferring an index that gives the order to one that finds the rows.
_LATEST_KEYS = [f"SELECT key {part} ORDER BY +seq DESC LIMIT {_KEYS_NAMED}" for part in _PARTS.values()]


def prefetch(tx: Transaction, scope: Address, run: str) -> None:
    """This reads all that the run has done, so a run that may pause many times must not ask for it each time."""
    for query in _LATEST_KEYS:
        tx.prefetch(query, scope.id, run)


def describe(tx: Transaction, run: RunRow) -> str | None:
    """A task that did nothing has none, or a nightly one would hide the summary of the day's work."""
    of_run = (run.scope.id, run.key)
    found = tx.together([(query, *of_run) for query in _LATEST_KEYS])
    sentences = [f"Run {run.key} succeeded."]
    for (title, part), latest in zip(_PARTS.items(), found, strict=True):
        if latest:
            omitted = tx.value(f"SELECT COUNT(*) {part}", *of_run) - _KEYS_NAMED if len(latest) == _KEYS_NAMED else 0
            keys = ", ".join(key for (key,) in reversed(latest))
            sentences.append(f"{title}: {keys}{f' and {omitted} earlier' if omitted else ''}.")
    return None if run.is_under_worker and len(sentences) == 1 else " ".join(sentences)
