"""What a caller passes to an effect. Each option is declared and documented here, and its value is checked."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from decklog._effects.arguments import Tolerance
from decklog._leases import leases
from decklog._leases.leases import LeaseRequest
from decklog._limits import ledger
from decklog._limits.room import SpendingRun
from decklog._state.readings import Reading
from decklog._storage import Address, Duration, Transaction, values
from decklog.errors import InvalidInput

if TYPE_CHECKING:  # An effect that says nothing loads none of the repetition guard.
    from decklog._repetition.said import Say

ErrorClasses: TypeAlias = tuple[type[BaseException], ...]


@dataclass(kw_only=True)
class Options:
    """The options that `effect`, `once` and `effects.begin` share. Their signatures are made from these fields."""

    args: Mapping[str, Any] | None = None
    """The function's arguments, as JSON values.

    A later call with others raises `ArgumentsChanged`, unless the effect is planned, dropped, failed, rejected or
    denied, or a probe shows that it did not happen.
    """
    may_vary: Iterable[str] = ()
    """The arguments that a model may reword. They are stored, but not compared.

    What was approved, or sent under a token, is what is sent. An argument that the approver did not see is left out.
    """
    recover: "Recovery | None" = None
    """How an unknown effect may be settled without a person: a `Token`, a `Probe` or `Repeat()`."""
    approval: bool = False
    """Whether a person must approve these arguments first.

    Runs that ask for the same approval all wait for it. Once it has been asked for, it is needed even by a call without
    this option, and even after a drop.
    """
    after: Iterable[str] = ()
    """The keys of effects that must be done before this one starts.

    The call raises `Refused` if one is not done, and `NotFound` if one has no record. Like every condition, this is
    checked with the intent, after any saved result or rejection has been answered. Only an approval and a limit make
    the run wait, so a run that swallows another condition's error can still succeed. `run.plan` prevents that.
    """
    undoes: str | None = None
    """The key of a done effect that this one reverses. From then on, nothing can come `after` that one.

    That holds from the undo's first intent, even if the undo fails, and even after an erasure. Calling the original
    again still returns its saved result. The undo is `Refused` while an effect that came `after` the original is
    started, accepted or unknown, but not if that one is done.

    An effect has one undo. Another key is `Refused` while that one is under way or done, and may replace one that has
    failed or was rejected.
    """
    spends: Mapping[str, int] | None = None
    """The whole units that it takes from each of these limits. Without room, the call raises `OverLimit`.

    It takes from all of them or from none, and may name up to 20. An amount above the whole limit is `Refused`, and an
    unknown name raises `NotFound`, both before anyone is asked for approval. If that happens to an effect that was
    already waiting for room under a worker, it stays `planned`.
    """
    requires: Iterable[Reading] = ()
    """Readings of state that must still hold.

    One that has changed or gone stale raises `StaleState`. A subject may also require an agent-wide reading.
    """
    invalidates: Iterable[str] = ()
    """The keys of state that stay stale until the effect is settled.

    Whatever is set or observed meanwhile is stale too. A subject's effect also invalidates an agent-wide reading of
    that key if it requires it. An effect's own invalidation does not block its recovery.
    """
    holds: str | None = None
    """A claim that the effect keeps until it is settled, even if its process dies.

    This is refused inside a block of the same claim, since the effect would lock out its own recovery.
    """
    says: "str | Say | None" = None
    """A text that is reserved with the intent. If its point has been made, the call raises `Repeated`.

    The text is freed if the effect fails, and kept while it is unknown.
    """
    reason: str | None = None
    """Why the agent acts, for the trail."""

    def __post_init__(self) -> None:
        self.encoded_args = encode_args(self.args)
        self.may_vary = values.check_names(self.may_vary, "may_vary")
        if not (self.recover is None or isinstance(self.recover, Recovery)):
            raise InvalidInput("`recover` must be decklog.Token(...), decklog.Probe(...) or decklog.Repeat(), or None.")
        if isinstance(self.recover, Token) and self.recover.name in (self.args or ()):
            name = self.recover.name
            raise InvalidInput(f"`args` has {name!r}, which is where the token goes. Leave it out of `args`.")
        values.check_flag(self.approval, "approval")
        self.after = values.check_names(self.after, "after")
        if self.undoes is not None:
            values.check_name(self.undoes, "key in `undoes`")
        self.amounts = ledger.check_spends(self.spends)
        self.requires = _readings(self.requires)
        self.invalidates = values.check_names(self.invalidates, "invalidates")
        if self.holds is not None:
            values.check_name(self.holds, "claim's name")
        self.say = None if self.says is None else _say(self.says)
        values.check_reason(self.reason)


@dataclass(kw_only=True)
class EffectOptions(Options):
    """The options of an effect whose function decklog calls."""

    safe_errors: type[BaseException] | Iterable[type[BaseException]] = ()
    """The exceptions which prove that nothing happened, and so allow another attempt.

    Never list a time-out. Arguments that the function cannot take are safe without being listed, since it never ran.
    decklog's own `InvalidInput` is safe only if you list a decklog class, and not by way of `ValueError`.

    What a signal's handler raises is never safe. decklog cannot recognise such an error if your function catches it and
    raises another, or if the handler has been uninstalled and has deleted its arguments.
    """
    final_errors: type[BaseException] | Iterable[type[BaseException]] = ()
    """The exceptions which prove that nothing happened, and that asking again will not help. They raise `Rejected`.

    The rejection holds for those arguments, even after others have succeeded, until `resolve(happened=False)` lifts it.
    It does not keep a run from succeeding. If an earlier attempt is still in doubt, the effect stays unknown instead,
    your error propagates, and an alert is raised.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.safe_classes = _exception_classes(self.safe_errors, "safe_errors", "CardDeclined")
        self.final_classes = _exception_classes(self.final_errors, "final_errors", "AccountClosed")


@dataclass(kw_only=True)
class TicketOptions(Options):
    """The options of an effect whose caller acts itself, and reports back with a ticket."""

    run: str | None = None
    """The ticket of the run in which it acts."""
    claims: Iterable[str] = ()
    """The tickets of the claims under which it acts."""
    lease: Duration = leases.TICKET_LEASE_SECONDS
    """How long it may go without `renew` or `finish` before the effect is unknown."""

    def __post_init__(self) -> None:
        if isinstance(self.claims, str):
            raise InvalidInput("`claims` must be a list of tickets. Write claims=[claim.ticket].")
        super().__post_init__()


@dataclass(frozen=True)
class Repeat:
    """A duplicate is better than a loss, as when paging someone: an unknown effect is sent again, on the record."""

    _label = "repeat"  # How an attempt records the recovery that it was started with.


@dataclass(frozen=True)
class Token:
    """The callee removes duplicates: it gets a stable token as the argument `name`, and remembers it for `ttl`.

    An unknown effect is sent again only if its first attempt had the token, and within `ttl` of that attempt.
    `new_after_failure` is for a callee that replays a refusal under its token: each safe error then leads to a new one.
    A restore from backup forgets those errors, so the effect goes out under its first token again, and not under the
    one that succeeded. If the callee has forgotten that first refusal, it acts twice.

    The token is derived from the store, the scope, the key and the arguments that may not vary. Callees refuse a token
    that comes back with another request, so a retry within `ttl` sends the first wording of `may_vary` again. If that
    wording was refused, `drop` the effect, and the next call's is sent.
    """

    name: str = "idempotency_key"
    ttl: Duration = 86_400
    _: KW_ONLY
    new_after_failure: bool = False

    def __post_init__(self) -> None:
        values.check_flag(self.new_after_failure, "new_after_failure")
        values.check_name(self.name, "token's argument name")
        values.parse_duration(self.ttl, "ttl")

    @property
    def _label(self) -> str:
        return f"token:{self.name}"


@dataclass(frozen=True)
class Probe:
    """Ask the outside world: `fn(**args)` returns `Happened`, `Absent`, `Pending` or `Failed`.

    `settle` is the longest that a request can take to show there after its sender has gone. `poll(handle)` is asked
    instead once there is a handle. `over_after` vouches that no attempt goes on that long after its lease expired;
    without it, an effect that is absent after its worker was lost on another host needs a person. `always` asks
    before the first attempt too, so that an effect which a restore from backup has forgotten is found, not repeated.

    The probe is asked about the stored arguments, and changed ones are taken only once those are provably absent. Any
    other answer, or an exception, raises `NeedsReview`. So does `Absent` or `Failed` while an earlier attempt may still
    act. `settle` is measured on the host's monotonic clock, so a worker on another host waits all of it again.

    With `always`, the probe is asked before any condition or approval, and `Absent` or `Failed` lets a first attempt go
    ahead at once. If it gives no answer, nothing is sent, and the effect is unknown until a later call gets one.
    """

    fn: Callable[..., Any]
    _: KW_ONLY
    settle: Duration = 5
    poll: Callable[[Any], Any] | None = None
    over_after: Duration | None = None
    always: bool = False

    _label = "probe"

    def __post_init__(self) -> None:
        if not callable(self.fn) or not (self.poll is None or callable(self.poll)):
            raise InvalidInput("A probe and its `poll` must be functions. Pass the function itself, not its result.")
        values.check_flag(self.always, "always")
        values.parse_duration(self.settle, "settle", zero=True)
        if self.over_after is not None:
            values.parse_duration(self.over_after, "over_after", zero=True)


Recovery: TypeAlias = Repeat | Token | Probe


@dataclass(frozen=True)
class Happened:
    """A probe's answer: the effect took place, with this result."""

    result: Any = None


@dataclass(frozen=True)
class Absent:
    """A probe's answer: the outside world has no trace of the effect."""


@dataclass(frozen=True)
class Pending:
    """An effect's result, or a probe's answer: the operation was accepted and is under way, known by `handle`.

    The effect is then `accepted`, and its run waits. Each later call asks the probe, or raises `NeedsReview` if there
    is none. A worker asks after a second at first, then after a quarter of the time so far, and at least hourly.
    """

    handle: Any = None


@dataclass(frozen=True)
class Failed:
    """A probe's answer: the operation is over and did not take effect."""

    reason: str = ""


@dataclass(frozen=True)
class ProbeFinding:
    """A probe's answer as it can be stored. `value` is the result or the handle as JSON, or else the reason."""

    answer: Literal["happened", "absent", "pending", "failed", "unclear"]
    value: str | None = None


class OwningRun(SpendingRun, Protocol):
    """What an effect needs of the run that calls it. Runs are built on effects, so that is all that effects know."""

    reason: str | None

    @property
    def is_under_worker(self) -> bool: ...

    def refuse_if_waiting(self, effect: str) -> None: ...

    def note_wait(self, tx: Transaction, effect: str) -> None: ...

    def note_progress(self, tx: Transaction) -> None: ...


LockRun: TypeAlias = Callable[[Transaction, Address, str], OwningRun]
"""Locks the run that a ticket is for, and raises unless that ticket still holds it."""


class Intent(NamedTuple):
    """One call of an effect: its options, with who makes it and under which leases."""

    store_id: str
    scope: Address
    key: str
    options: Options
    args: str
    tolerance: Tolerance
    lease_request: LeaseRequest
    run_ticket: str | None
    lock_run: LockRun
    claim_tickets: tuple[tuple[Address, str], ...]
    preflight_finding: tuple[int, ProbeFinding] | None = None
    """What a probe that is always asked has said, with the version of the effect that it was asked about."""

    @property
    def is_plain(self) -> bool:
        """Whether nothing decides on it but its own record and its run."""
        given = self.options
        is_ordered = given.after or given.undoes
        shares = given.amounts or given.requires or given.invalidates or given.holds or given.say or self.claim_tickets
        return not (is_ordered or shares or given.approval)


def encode_args(args: object) -> str:
    if args is None:
        return "{}"
    if not isinstance(args, (dict, Mapping)) or not all(isinstance(name, str) for name in args):
        raise InvalidInput("`args` must map argument names to values, such as args={'order': 4711}.")
    return values.to_json(dict(args), "value of `args`")


def _exception_classes(given: object, option: str, example: str) -> ErrorClasses:
    if given == ():
        return ()
    classes: tuple[Any, ...] = tuple(given) if isinstance(given, Iterable) else (given,)
    if classes and not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in classes):
        raise InvalidInput(f"`{option}` must list exception classes, such as {option}=[{example}].")
    return classes


def _readings(given: object) -> tuple[Reading, ...]:
    if given == ():
        return ()
    required = tuple(given) if isinstance(given, Iterable) else None
    if required is None or not all(isinstance(reading, Reading) for reading in required):
        raise InvalidInput("`requires` must list readings, as state.get, state.set and state.observe return them.")
    return required


def _say(says: "str | Say") -> "Say":
    from decklog._repetition.said import Say

    if not isinstance(says, str | Say):
        raise InvalidInput(f"`says` must be a text or decklog.Say(text, ...), not {type(says).__name__}.")
    return Say(says) if isinstance(says, str) else says
