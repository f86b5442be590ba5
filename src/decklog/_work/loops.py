"""The loop guard: notices a run that keeps asking what it already knows."""

from decklog._storage import events, scopes, values
from decklog._storage.transaction import CommitThenRaise, Transaction
from decklog._work import alerts, runs
from decklog._work.runs import StoredRun
from decklog.errors import Looping

LIMIT = 4


def count_answer(tx: Transaction, run: StoredRun, name: str, args: str, answer: str, *, poll: bool) -> None:
    """Count an answer, and raise `Looping` at the fourth with no progress between.

    Only an answer that the run has never had is progress, so a cycle of calls is caught like a single one.
    """
    digest = values.digest(name, values.canonical(args), values.canonical(answer))
    where = (run.scope.id, run.key, digest)
    if tx.one("SELECT 1 FROM decklog_answers WHERE scope = ? AND run = ? AND digest = ?", *where) is None:
        tx.insert("decklog_answers (scope, run, digest)", [where])
        run.repeats = {}
    if not poll:
        run.repeats[digest] = run.repeats.get(digest, 0) + 1
    runs.TABLE.save(tx, run)
    if poll or (times := run.repeats[digest]) < LIMIT:
        return
    if times == LIMIT:
        events.record(tx, run.scope, "run.looping", run.key, run=run.key)
    stop = scopes.command(run.scope, "cancel", run.key)
    alerts.sound(tx, run.scope, "loop", run.key, f"Run {run.key!r} is looping on query {name!r}. To stop it: {stop}")
    message = (
        f"Query {name!r} has had the same answer {times} times with no progress between: {values.excerpt(answer)}. "
        "Asking again will not change it. Use that answer, try something else, or stop."
    )
    raise CommitThenRaise(Looping(message, answer=values.from_json(answer)))
