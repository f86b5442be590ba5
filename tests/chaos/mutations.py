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


def _without_locks(kind: str) -> tuple[str, str, str]:
    """The edit after which the intent's transaction takes no lock of this kind, wherever it asks for one."""
    first_line = "effect, run = _lock("
    skip = f"tx.lock = lambda *name: {kind!r} in name or type(tx).lock(tx, *name)"
    return "_effects/conditions.py", first_line, f"{skip}\n    {first_line}"


_OPTIMISTIC = "_storage/postgres_optimistic.py"

# Both the staged tests and the checker must notice these edits.
_STORE_CLOCK = (
    "The wait for `settle` goes by the store's clock",
    "_effects/recovery.py",
    "min(waited,",
    "max(0,",
)
_FRESH_TOO_SOON = (
    "A reading is fresh again while the effect that invalidates it is not settled",
    "_state/readings.py",
    "[] if stored.invalidated_by is None",
    "[] if True",
)
_AGENT_READING_KEPT = (
    "A subject's effect does not invalidate the agent's reading",
    "_state/readings.py",
    "if (scope.id, each.key) in named",
    "if False",
)
_NEW_WORDING = (
    "An approved effect is sent in the caller's new wording",
    "_effects/recovery.py",
    "and is_known and",
    "and effect.approval is None and is_known and",
)
_UNSEEN_ARGUMENT = (
    "A tool is given an argument that the approved call left at its default",
    "integrations/_tools.py",
    "if name in options.may_vary:",
    "if name in options.may_vary and name in stored:",
)
_FALSE_SUCCESS = (
    "A run succeeds though a planned or approved effect failed",
    "_runs/endings.py",
    "effect.is_expected",
    "False",
)

_OF_THE_JOBS = [
    Mutation(1, "An absence counts with no wait for `settle`", "_effects/recovery.py", "Sleep(", "Sleep(0 * "),
    Mutation(
        1, "An absence counts while an attempt is not over", "_effects/recovery.py", "request.wait is None", "False"
    ),
    Mutation(
        1,
        "An absence counts though the effect has changed",
        "_effects/recovery.py",
        "if effect.version !=",
        "if False and effect.version !=",
    ),
    Mutation(1, *_STORE_CLOCK),
    Mutation(
        2,
        "An expired lease ends an attempt",
        "_effects/records.py",
        "self.holder.is_dead_with_commands()",
        "(self.holder.is_dead_with_commands() or self.expires_at <= now)",
    ),
    Mutation(
        3, "A person may write off an attempt that is not over", "_effects/decisions.py", "not worker_stopped", "False"
    ),
    Mutation(3, "A person's word counts for any version", "_effects/records.py", "version != effect.version", "False"),
    Mutation(
        4,
        "A safe error clears an earlier doubt",
        "_effects/transitions.py",
        "and effect.attempts_in_doubt else",
        "and False else",
    ),
    Mutation(
        4,
        "What a signal's handler raises can be a safe error",
        "_effects/attempt.py",
        "not exceptions.is_interruption(error)",
        "not isinstance(error, KeyboardInterrupt)",
    ),
    Mutation(
        5,
        "An earlier attempt's failure counts",
        "_effects/transitions.py",
        "attempt is not effect.attempts[-1]",
        "False",
    ),
    Mutation(5, "An attempt may report twice", "_effects/transitions.py", "attempt.outcome is None", "True"),
    Mutation(6, "A commit in doubt counts as made", "_storage/postgres.py", "tx.commit():", "tx.commit() and False:"),
    Mutation(
        5,
        "An outcome is stored over a row that has changed since it was assumed",
        _OPTIMISTIC,
        "conditions.append(_is_unchanged(lookup, has_value))",
        "conditions.append(f'({_is_unchanged(lookup, has_value)} OR TRUE)')",
    ),
    Mutation(6, "A write overtakes an interrupted message", "_storage/postgres.py", "time.sleep(left)", "pass"),
    Mutation(
        6,
        "A commit is sent on a connection that has hung up",
        "_storage/postgres_session.py",
        "not self._incoming.poll(0)",
        "True",
    ),
    Mutation(
        7,
        "A row that is assumed absent is not looked for",
        _OPTIMISTIC,
        'WHERE {lookup.where})")',
        'WHERE {lookup.where} AND FALSE)")',
    ),
    Mutation(7, "Assumed values are not compared", _OPTIMISTIC, "[same_values, ", "[f'({same_values} OR TRUE)', "),
    Mutation(7, "Columns that are assumed empty are not checked", _OPTIMISTIC, ') = 0"', ') >= 0"'),
    Mutation(7, "An assumed time may lie ahead", _OPTIMISTIC, "[self._server_time, ", "[0, "),
    Mutation(7, "An assumed time is valid for ever", _OPTIMISTIC, "+ VALID_FOR]", "* 2]"),
    Mutation(
        7,
        "The other writes are made though an assumption is wrong",
        _OPTIMISTIC,
        "(str(_only_if(sql, _HAVE_HELD)), params)",
        "(sql, params)",
    ),
    Mutation(7, "A wrong assumption counts as a commit", _OPTIMISTIC, ".ntuples == 1", ".ntuples >= 0"),
    Mutation(7, "The intent does not lock its run", *_without_locks("run")),
    Mutation(7, "The intent does not lock its readings", *_without_locks("state")),
    Mutation(7, *_FRESH_TOO_SOON),
    Mutation(7, *_AGENT_READING_KEPT),
    Mutation(
        7,
        "An observation that spans the end of an effect is fresh",
        "_state/readings.py",
        "> began.invalidations",
        "< 0",
    ),
    Mutation(7, "Reservations are not serialised", "_repetition/said.py", "index.lock(tx, CORPUS, scope)", "pass"),
    Mutation(8, *_NEW_WORDING),
    Mutation(8, *_UNSEEN_ARGUMENT),
    Mutation(
        8,
        "An erasure hands out a version again",
        "_storage/tombstones.py",
        "erasure[0] if erasure",
        "0 if erasure",
    ),
    Mutation(9, *_FALSE_SUCCESS),
    Mutation(
        9,
        "An approval does not bind a run as a plan does",
        "_effects/records.py",
        "self.planned or",
        "self.planned or False and",
    ),
    Mutation("approval", *_NEW_WORDING, "which nobody had approved"),
    Mutation("approval", *_UNSEEN_ARGUMENT, "which nobody had approved"),
    Mutation(
        "status",
        "A failed effect is not unfinished work",
        "_runs/unfinished.py",
        "AND {OPEN_EFFECTS}",
        "AND {OPEN_EFFECTS} AND status <> 'failed'",
        "is failed, but `status` does not show it",
    ),
    Mutation(
        "status",
        "A queued run is not unfinished work",
        "_runs/unfinished.py",
        'state != "running"',
        'state not in ("running", "queued")',
        "is pending, but `status` does not show it",
    ),
    Mutation("budget", *_FRESH_TOO_SOON, "was overdrawn"),
    Mutation("budget", *_AGENT_READING_KEPT, "was overdrawn"),
    Mutation("success", *_FALSE_SUCCESS, "was planned or approved and not done"),
    Mutation("clock", *_STORE_CLOCK, "was acted on twice"),
    Mutation(
        "restore",
        "A token depends on arguments that may vary",
        "_effects/arguments.py",
        "tolerance == EXACT",
        "True",
        "was acted on twice",
    ),
    Mutation(
        "restore",
        "A probe with `always` is not asked first",
        "_effects/conditions.py",
        "probe.always",
        "False",
        "was acted on twice",
    ),
    Mutation(
        "interrupt",
        "An attempt is not concluded after a KeyboardInterrupt",
        "_effects/attempt.py",
        "except BaseException as error:\n            self._conclude(error)\n            raise\n        finally:",
        "except Exception as error:\n            self._conclude(error)\n            raise\n        finally:\n"
        "            if self.must_store_outcome and isinstance(__import__('sys').exception(), KeyboardInterrupt):\n"
        "                raise",
        "a worker hung after interrupts (KeyboardInterrupt",
    ),
]

_OF_THE_DESK = [
    Mutation(
        "ending",
        "A run is given up with no alert",
        "_runs/transitions.py",
        'alerts.raise_alert(tx, run.scope, "gave_up", run.key, message)',
        "pass",
        "with no gave_up alert",
    ),
    Mutation(
        "ending",
        "A worker does not notice a lost holder",
        "_worker/watch.py",
        "transitions.fail_if_abandoned(tx, run, lease)",
        "pass",
        "and did not end as",
    ),
    Mutation(
        "wake-up",
        "An attempt that is ending does not look for its signal",
        "_runs/endings.py",
        "any(timers.has_signal(",
        "any(False and timers.has_signal(",
        "was not woken from its wait for signal",
    ),
    Mutation(
        "wake-up",
        "A decision wakes nobody",
        "_effects/transitions.py",
        "wakeups.wake_waiters(tx, effect.scope, effect.key)",
        "pass",
        "was not woken from its wait for approval",
    ),
    Mutation(
        "wake-up",
        "A limit that is raised wakes nobody",
        "_limits/handle.py",
        "ledger.request_review(tx, scope, [name])",
        "pass",
        "was not woken from its wait for room",
    ),
    Mutation(
        "wait",
        "An effect starts after a swallowed `Waiting`",
        "_effects/conditions.py",
        "run.refuse_if_waiting(effect.key)",
        "pass",
        "came before the end of its sleep",
    ),
    Mutation(
        "wait",
        "A signal counts after its deadline",
        "_waits/timers.py",
        "signal[0] <= timer.until",
        "True",
        "acted on a signal that came after its deadline",
    ),
    Mutation(
        "rejection",
        "A rejected effect is sent again",
        "_effects/conditions.py",
        "in effect.rejections:",
        "in []:",
        "was sent again after it was rejected",
    ),
    Mutation(
        "tick",
        "Each worker that comes to a tick makes a run of its own",
        "_schedules/ticks.py",
        """ or row.stored_row != seen.stored_row:
        return False
    for scope in targets:
        transitions.create(tx, scope, f"{row.name}:{tick.label}",""",
        """:
        return False
    for scope in targets:
        transitions.create(tx, scope, f"{row.name}:{tick.label}:{tx.actor}",""",
        "one tick made two runs",
    ),
    Mutation(
        "tick",
        "A tick starts while another has a holder",
        "_runs/dispatch.py",
        "due.other_tick_held(tx, run):",
        "False:",
        "had holders at once",
    ),
    Mutation(
        "limit",
        "A subject's own limit hides its agent's",
        "_limits/room.py",
        "found += limits",
        "found += limits[:1]",
        "exceeded the limit on the credit of the agent",
    ),
    Mutation(
        "limit",
        "What is unknown is given back",
        "_effects/transitions.py",
        'is_spent=status in (*records.UNDER_WAY, "done")',
        'is_spent=status in ("started", "done")',
        "exceeded the limit on",
    ),
    Mutation(
        "undo",
        "An effect follows one that was undone",
        "_effects/ordering.py",
        "and earlier.undone_by is not None",
        "and False",
        "had undone",
    ),
    Mutation(
        "undo",
        "An undo starts while a follower is in doubt",
        "_effects/ordering.py",
        "original.key in follower.follows",
        "False",
        "had undone",
    ),
    Mutation(
        "undo",
        "An effect is undone twice",
        "_effects/ordering.py",
        "original.undone_by is None or original.undone_by == intent.key",
        "True",
        "had undone",
    ),
]

MUTATIONS = [*_OF_THE_JOBS, *_OF_THE_DESK]
DESK_RULES = {mutation.rule for mutation in _OF_THE_DESK}
