"""The summary of a run that gave none of its own: what it did, by key."""

from decklog._runs.records import RunRow
from decklog._storage import Listing, Select, Transaction

_KEYS_NAMED = 12  # This is enough to recognise the work, and keeps a summary to a few lines of a brief.


def describe(tx: Transaction, run: RunRow) -> str:
    def keys_in(table: str) -> Select:
        return Select("key", table).equal("scope", run.scope.id).equal("run", run.key)

    parts = {
        "Effects done": keys_in("decklog_effects").where("status = 'done'"),
        "Effects not done": keys_in("decklog_effects").where("status <> 'done'"),
        "Steps": keys_in("decklog_steps"),
    }
    sentences = [f"Run {run.key} succeeded."]
    for title, selection in parts.items():
        if keys := selection.newest(tx, lambda row: str(row[0]), _KEYS_NAMED):
            sentences.append(f"{title}: {_named(keys)}.")
    return " ".join(sentences)


def _named(keys: Listing[str]) -> str:
    return ", ".join(keys) + (f" and {keys.omitted} earlier" if keys.omitted else "")
