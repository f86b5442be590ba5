"""The ways in which a caller lets an unknown effect be settled without a person, and what a probe can answer."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from decklog._storage import values
from decklog._storage.values import Duration
from decklog.errors import InvalidInput


@dataclass(frozen=True)
class Repeat:
    """A duplicate is better than a loss, as when paging someone: an unknown effect is sent again, on the record."""


@dataclass(frozen=True)
class Token:
    """The callee removes duplicates: it gets a stable token as the argument `name`, and remembers it for `ttl`.

    An unknown effect is sent again only if its first attempt had the token, and within `ttl` of that attempt.
    `new_after_failure` is for a callee that replays a refusal under its token: each safe error then leads to a new
    one. A restore from backup forgets that count, so the token that finally succeeded may not be the one sent again.
    """

    name: str = "idempotency_key"
    ttl: Duration = 86_400
    _: KW_ONLY
    new_after_failure: bool = False

    def __post_init__(self) -> None:
        values.flag(self.new_after_failure, "new_after_failure")
        values.name(self.name, "token's argument name")
        values.duration(self.ttl, "ttl")


@dataclass(frozen=True)
class Probe:
    """Ask the outside world: `fn(**args)` returns `Happened`, `Absent`, `Pending` or `Failed`.

    `settle` is the longest that a request can take to show there after its sender has gone. `poll(handle)` is asked
    instead once there is a handle. `over_after` vouches that no attempt goes on that long after its lease expired;
    without it, an effect that is absent after its worker was lost on another host needs a person. `always` asks
    before the first attempt too, so that an effect which a restore from backup has forgotten is found, not repeated.
    """

    fn: Callable[..., Any]
    _: KW_ONLY
    settle: Duration = 5
    poll: Callable[[Any], Any] | None = None
    over_after: Duration | None = None
    always: bool = False

    def __post_init__(self) -> None:
        if not callable(self.fn) or not (self.poll is None or callable(self.poll)):
            raise InvalidInput("A probe and its `poll` must be functions. Pass the function itself, not its result.")
        values.flag(self.always, "always")
        values.duration(self.settle, "settle", zero=True)
        if self.over_after is not None:
            values.duration(self.over_after, "over_after", zero=True)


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
    """An effect's result, or a probe's answer: the operation was accepted and is under way, known by `handle`."""

    handle: Any = None


@dataclass(frozen=True)
class Failed:
    """A probe's answer: the operation is over and did not take effect."""

    reason: str = ""


@dataclass(frozen=True)
class Finding:
    """A probe's answer as it can be stored. `value` is the result or the handle as JSON, or else the reason."""

    answer: Literal["happened", "absent", "pending", "failed", "unclear"]
    value: str | None = None
