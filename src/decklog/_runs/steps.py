"""Steps: saved results of work that is safe to repeat."""

from dataclasses import dataclass

from decklog._runs.records import RunRow
from decklog._storage import Address, Listing, Select, Transaction
from decklog._trail import events


@dataclass(frozen=True)
class Step:
    key: str
    at: int
    opening: str
    """The first characters of its result, as JSON."""


def saved_result(tx: Transaction, run: RunRow, key: str, args_digest: str) -> str | None:
    """The result as JSON, if the step has been done with these arguments."""
    query = "SELECT result FROM decklog_steps WHERE scope = ? AND run = ? AND key = ? AND args_digest = ?"
    result: str | None = tx.value(query, run.scope.id, run.key, key, args_digest)
    return result


def save(tx: Transaction, run: RunRow, key: str, args_digest: str, result: str) -> str:
    """Store the result and return it, or the one that a racing thread stored first, so that all see the same."""
    if (earlier := saved_result(tx, run, key, args_digest)) is not None:
        return earlier
    tx.insert(
        "decklog_steps (scope, run, key, args_digest, at, result)",
        [(run.scope.id, run.key, key, args_digest, tx.now, result)],
        "ON CONFLICT (scope, run, key) DO UPDATE "
        "SET args_digest = excluded.args_digest, at = excluded.at, result = excluded.result",
    )
    events.record(tx, run.scope, "step.done", key, run=run.key)
    run.note_progress(tx)
    return result


def latest_steps(tx: Transaction, scope: Address, run: str, limit: int, length: int) -> Listing[Step]:
    """The run's last steps, with the first `length` characters of results that may run to megabytes."""
    steps = Select(f"key, at, substr(result, 1, {length})", "decklog_steps")
    return steps.equal("scope", scope.id).equal("run", run).newest(tx, lambda row: Step(*row), limit)


def first_step(tx: Transaction, scope: Address, run: str) -> Step | None:
    steps = Select("key, at, ''", "decklog_steps").equal("scope", scope.id).equal("run", run)
    return next((Step(*row) for row in steps.oldest(tx, 1)), None)
