"""Edits to the source, each of which takes out a rule or a clause of one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mutation:
    rule: int | str
    """The number of a rule in the guarantees, which has staged tests, or the name of one that the checker judges."""
    fault: str
    file: str
    old: str
    new: str
    finding: str = ""
    """What the checker must say. A run that fails for another reason has not noticed."""

    def apply(self, source: str) -> str:
        if source.count(self.old) != 1:
            raise LookupError(f"{self.file} no longer has {self.old!r} exactly once. Bring this mutation up to date.")
        return source.replace(self.old, self.new)


MUTATIONS = [
    Mutation(
        1,
        "An absence counts with no wait for `settle`",
        "_handles/protocol.py",
        "yield Sleep(asked.wait / values.SECOND)",
        "pass",
    ),
    Mutation(
        1, "An absence counts while an attempt is not over", "_work/outcomes.py", "if asked.wait is None:", "if False:"
    ),
    Mutation(
        1,
        "An absence counts though the effect has changed",
        "_work/outcomes.py",
        "if effect.version != asked.version:",
        "if False:",
    ),
    Mutation(
        2,
        "An expired lease ends an attempt",
        "_work/attempts.py",
        "and self.holder.is_gone():",
        "and (self.holder.is_gone() or self.expires_at <= now):",
    ),
    Mutation(
        3,
        "A person may write off an attempt that is not over",
        "_work/outcomes.py",
        "if acting and not worker_stopped:",
        "if False:",
    ),
    Mutation(
        3,
        "A person's word counts for any version",
        "_work/effects.py",
        "if version is not None and version != effect.version and",
        "if False and",
    ),
    Mutation(
        4,
        "A safe error clears an earlier doubt",
        "_work/outcomes.py",
        'if said.outcome == "failed" and effect.attempts_in_doubt else',
        "if False else",
    ),
    Mutation(
        5,
        "An earlier attempt's failure counts",
        "_work/outcomes.py",
        "if attempt is not effect.attempts[-1] or effect.status",
        "if effect.status",
    ),
    Mutation(5, "An attempt may report twice", "_work/outcomes.py", "if attempt.outcome is None or (", "if True or ("),
    Mutation(
        6,
        "A commit in doubt counts as made",
        "_storage/postgres.py",
        "(doubt := tx.commit()):",
        "(doubt := tx.commit()) and False:",
    ),
    Mutation(
        7,
        "The intent does not lock its run",
        "_work/runs.py",
        "key = leases.name_on(ticket)\n    run, lease = lock(tx, scope, key)",
        'key = leases.name_on(ticket)\n    run, lease = TABLE.get(tx, scope, key), leases.read(tx, scope, "run", key)',
    ),
    Mutation(
        7,
        "The intent does not lock its readings",
        "_work/readings.py",
        "stored = _lock(tx, reading._scope, reading.key)",
        "tx.lock = lambda *name: None\n    stored = _lock(tx, reading._scope, reading.key)\n    del tx.lock",
    ),
    Mutation(7, "Reservations are not serialised", "_memory/said.py", "index.lock(tx, CORPUS, scope)", "pass"),
    Mutation(
        "approval",
        "An approved effect is sent in the caller's new wording",
        "_work/intents.py",
        "is_known = effect.status in approvals.OPEN or effect.is_approved(tx.now)",
        "is_known = False",
        "which nobody had approved",
    ),
    Mutation(
        "approval",
        "A tool is given an argument that the approved call left at its default",
        "integrations/_tools.py",
        "if name in options.reworded:\n                        sent[name]",
        "if name in options.reworded and name in stored:\n                        sent[name]",
        "which nobody had approved",
    ),
    Mutation(
        "status",
        "A failed effect is not unfinished work",
        "_work/unfinished.py",
        "for row in tx.all(query, scope.id)]",
        "for row in tx.all(query + \" AND status <> 'failed'\", scope.id)]",
        "is failed, but `status` does not show it",
    ),
    Mutation(
        "status",
        "A queued run is not unfinished work",
        "_work/unfinished.py",
        'for state in states if state != "running"]',
        'for state in states if state not in ("running", "queued")]',
        "is pending, but `status` does not show it",
    ),
    Mutation(
        "budget",
        "A reading is fresh again while the effect that invalidates it is not settled",
        "_work/readings.py",
        "marks = [] if stored.invalidated_by is None else",
        "marks = [] if True else",
        "was overdrawn",
    ),
    Mutation(
        "budget",
        "A subject's effect does not invalidate the agent's reading",
        "_work/readings.py",
        "for each in required if (scope.id, each.key) in named}",
        "for each in required if False}",
        "was overdrawn",
    ),
    Mutation(
        "success",
        "A run succeeds though a planned or approved effect failed",
        "_work/runs.py",
        '(effect.status == "failed" and effect.is_promised)',
        "False",
        "was planned or approved and not done",
    ),
    Mutation(
        "clock",
        "The wait for `settle` goes by the store's clock",
        "_work/intents.py",
        "min(waited, tx.now - max(known, default=0))",
        "tx.now - max(known, default=0)",
        "was acted on twice",
    ),
    Mutation(
        "restore",
        "A token depends on arguments that may vary",
        "_work/arguments.py",
        "if tolerance == EXACT:",
        "if True:",
        "was acted on twice",
    ),
    Mutation(
        "restore",
        "A probe with `always` is not asked first",
        "_work/intents.py",
        "and intent.recover.always:",
        "and False:",
        "was acted on twice",
    ),
    Mutation(
        "interrupt",
        "An attempt is not concluded after a KeyboardInterrupt",
        "_handles/protocol.py",
        "except BaseException as error:\n            self._conclude(error)\n            raise\n"
        "        finally:\n            self._caller_left = True\n            self._conclude(None)",
        "except Exception as error:\n            self._conclude(error)\n            raise\n"
        "        finally:\n            if not self.owes_outcome:\n                self._conclude(None)",
        "a worker hung after interrupts",
    ),
]
