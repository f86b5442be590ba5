"""Every error that decklog raises. Each has a stable `code`, and a message that says what to do next."""

from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from datetime import datetime


class DecklogError(Exception):
    """The root of all of decklog's errors. Its message is for an operator; show a model its `problem` instead."""

    code: ClassVar[str] = "error"
    problem: str
    """What happened, and what the caller can do about it. It holds no command."""
    command: str | None
    """The command line with which an operator can settle it, if there is one."""

    def __init__(self, *args: object, advice: str = "An operator can run", command: str | None = None) -> None:
        """`advice` is the sentence that leads up to the command. Like the command, it is only for an operator."""
        super().__init__(*args)
        self.problem = Exception.__str__(self)
        self.command = command
        if command is not None:
            self.args = (f"{self.problem} {advice}: {command}",)


class InvalidInput(DecklogError, ValueError):
    """An argument cannot be used as it is.

    A name or key may have 512 bytes of UTF-8, and must not be blank or hold a NUL. A reason may have 16 KiB. A JSON
    value may have 4 MiB and be nested 100 deep, with no NaN or lone surrogate.
    """

    code = "invalid_input"


class NotFound(DecklogError):
    """What the call names is not there."""

    code = "not_found"


class Refused(DecklogError):
    """The call makes sense, but the stored state does not allow it."""

    code = "refused"


class StoreUnavailable(DecklogError):
    """The database cannot be reached, read or written.

    It is raised after 30 seconds of waiting for a connection or other writers, or 5 seconds of trying to reconnect. A
    PostgreSQL server that is connected but silent gets 32 seconds for a write and 2 minutes for a read. The next call
    tries again.
    """

    code = "store_unavailable"


class CommitInDoubt(StoreUnavailable):
    """The database did not confirm a commit, so the change may or may not be stored."""

    code = "commit_in_doubt"


class Busy(DecklogError):
    """A live worker, named by `holder`, has this run, claim or effect."""

    code = "busy"

    def __init__(self, message: str, *, holder: str = "", **remedy: Any) -> None:
        super().__init__(message, **remedy)
        self.holder = holder


class AlreadyDone(DecklogError):
    """The run has succeeded. `result` is what it assigned to `run.result`."""

    code = "already_done"

    def __init__(self, message: str, *, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class NeedsReview(DecklogError):
    """An effect may or may not have happened, and only a person can say which."""

    code = "needs_review"


class Cancelled(DecklogError):
    """The run was stopped on request."""

    code = "cancelled"


class LeaseLost(DecklogError):
    """This worker no longer holds its run or claim, and must stop."""

    code = "lease_lost"


class Unfinished(DecklogError):
    """A run's block ended cleanly while one of its effects was planned, started or unknown.

    It is also raised if an effect that was planned or approved has failed, and was not dropped.
    """

    code = "unfinished"


class Looping(DecklogError):
    """A query keeps getting the same `answer`, with no progress between."""

    code = "looping"

    def __init__(self, message: str, *, answer: Any = None) -> None:
        super().__init__(message)
        self.answer = answer


class ArgumentsChanged(DecklogError):
    """The key was sent, or put up for approval, with `stored` arguments that differ from the `given` ones."""

    code = "arguments_changed"

    def __init__(self, message: str, *, stored: Any = None, given: Any = None) -> None:
        super().__init__(message)
        self.stored = stored
        self.given = given


class EffectFailed(DecklogError):
    """A probe found that the effect failed, for `reason`. It is safe to try again."""

    code = "effect_failed"

    def __init__(self, message: str, *, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class ApprovalPending(DecklogError):
    """The effect waits for a person's approval."""

    code = "approval_pending"


class Denied(DecklogError):
    """A person refused the effect with these arguments, for `reason`."""

    code = "denied"

    def __init__(self, message: str, *, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason


class Rejected(DecklogError):
    """The effect raised one of its `final_errors` with these arguments, as `reason` says. It did not happen."""

    code = "rejected"

    def __init__(self, message: str, *, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class OverLimit(DecklogError):
    """A limit has no room for the effect before `retry_at`. It was not started, and its run waits for room."""

    code = "over_limit"

    def __init__(self, message: str, *, retry_at: "datetime | None" = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class Waiting(DecklogError):
    """The run waits for a time or a signal, at most `until` then. This attempt starts no new effect."""

    code = "waiting"

    def __init__(self, message: str, *, until: "datetime | None" = None) -> None:
        super().__init__(message)
        self.until = until


class TimedOut(DecklogError):
    """The signal that the run waited for did not come by its deadline."""

    code = "timed_out"


class Repeated(DecklogError):
    """The point has been made already. `verdict` has the earlier texts."""

    code = "repeated"

    def __init__(self, message: str, *, verdict: Any = None) -> None:
        super().__init__(message)
        self.verdict = verdict


class StaleState(DecklogError):
    """A reading that an effect requires has changed or gone stale."""

    code = "stale_state"


class VersionConflict(DecklogError):
    """The record has changed since the caller read it."""

    code = "version_conflict"
