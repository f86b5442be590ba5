"""The loop guard: notices a run that keeps asking what it already knows."""

from decklog._runs import records
from decklog._runs.records import RunRow
from decklog._storage import CommitThenRaise, Transaction, scopes, values
from decklog._trail import alerts, events
from decklog.errors import Looping

LIMIT = 4


def count_answer(tx: Transaction, run: RunRow, name: str, args: str, answer: str, *, poll: bool) -> None:
    """Count an answer, and raise `Looping` at the fourth with no progress between.

    Only an answer that the run has never had is progress, so a cycle of calls is caught like a single one.
    """
    digest = values.digest(name, values.canonical_json(args), values.canonical_json(answer))
    where = (run.scope.id, run.key, digest)
    if tx.one("SELECT 1 FROM decklog_answers WHERE scope = ? AND run = ? AND digest = ?", *where) is None:
        tx.insert("decklog_answers (scope, run, digest)", [where])
        run.repeats = {}
    if not poll:
        run.repeats[digest] = run.repeats.get(digest, 0) + 1
    records.TABLE.save(tx, run)
    if poll or (times := run.repeats[digest]) < LIMIT:
        return
    if times == LIMIT:
        events.record(tx, run.scope, "run.looping", run.key, run=run.key)
    stop = scopes.command_line(run.scope, "cancel", run.key)
    alerts.raise_alert(
        tx, run.scope, "loop", run.key, f"Run {run.key!r} is looping on query {name!r}. To stop it: {stop}"
    )
    message = (
        f"Query {name!r} has had the same answer {times} times with no progress between: {values.excerpt(answer)}. "
        "Asking again will not change it. Use that answer, try something else, or stop."
    )
    raise CommitThenRaise(Looping(message, answer=values.from_json(answer)))
