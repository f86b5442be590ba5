"""Every operation that a caller can ask for by name, with the role that it needs and the shape of its arguments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from decklog._brief.gaps import Gap
from decklog._effects import transitions as effect_transitions
from decklog._effects.handle import Begun
from decklog._effects.options import Repeat, Token
from decklog._effects.records import Effect
from decklog._history.messages import Conversation, Hit, Message
from decklog._leases.claims import Claim, ClaimRecord
from decklog._memory import memories, notes
from decklog._memory.memories import Memory
from decklog._repetition.said import SaidEntry
from decklog._repetition.verdicts import Verdict
from decklog._runs import transitions as run_transitions
from decklog._runs.records import RunRecord
from decklog._service import documents
from decklog._service.schemas import ANY, COUNT, FLAG, MAPPING, SECONDS, TEXT, TIME, Schema, fields, list_of, one_of
from decklog._state.readings import Reading
from decklog._storage.listing import DEFAULT_LIMIT
from decklog._store.run import Run
from decklog._store.scope import Scope
from decklog._trail.alerts import Alert
from decklog._trail.events import Event
from decklog.errors import InvalidInput, NotFound

T = TypeVar("T")


@dataclass(frozen=True)
class Operation:
    name: str
    role: str
    summary: str
    arguments: Schema
    returns: Any
    """A record's class, a `list` of one, or `None`."""
    perform: Callable[..., Any]
    """Takes the scope, and then the arguments by name."""


@dataclass(frozen=True)
class HeldRun:
    """A run as a caller with its ticket has it."""

    key: str
    input: Any
    attempt: int
    fence: int
    ticket: str


@dataclass(frozen=True)
class Briefing:
    text: str
    complete: bool
    gaps: tuple[Gap, ...]


@dataclass(frozen=True)
class Count:
    count: int


def held(run: Run) -> HeldRun:
    return HeldRun(run.key, run.input, run.attempt, run.fence, run.ticket)


def _found(record: T | None, what: str) -> T:
    if record is None:
        raise NotFound(f"There is no {what} in this scope. Check the name, the agent and the subject.")
    return record


def _brief(scope: Scope, ticket: str | None = None, **arguments: Any) -> Briefing:
    brief = (scope if ticket is None else scope.runs.resume(ticket)).brief(**arguments)
    return Briefing(brief.text, brief.complete, brief.gaps)


def _begin_effect(
    scope: Scope, key: str, recover: dict[str, Any] | None = None, requires: Any = (), **arguments: Any
) -> Begun:
    readings = [
        replace(_found(scope.state.get(seen["key"]), f"state {seen['key']!r}"), version=seen["version"])
        for seen in requires
    ]
    recovery = None if recover is None else _recovery(**recover)
    begun = scope.effects.begin(key, recover=recovery, requires=readings, **arguments)
    return replace(begun, result=documents.plain(begun.result))


def _recovery(by: str, **settings: Any) -> Repeat | Token:
    if by == "repeat" and settings:
        raise InvalidInput("`recover.name` and `recover.ttl` describe a token. Leave them out, or recover by 'token'.")
    return Repeat() if by == "repeat" else Token(**settings)


def _correct(scope: Scope, kind: str = "correction", **arguments: Any) -> Memory:
    return scope.memory.remember(kind=kind, locked=True, **arguments)


_LIMIT = {**COUNT, "maximum": 10 * DEFAULT_LIMIT}
_KEY, _NAME, _ID, _TICKET, _TEXT = ({name: TEXT} for name in ("key", "name", "id", "ticket", "text"))
_SEEN = {"key": TEXT, "version": COUNT}
_NAMES = list_of(TEXT)
_KIND = one_of(memories.KINDS)
_MESSAGE = fields({"speaker": TEXT, "text": TEXT}, id=TEXT, at=TIME)
_SAYING = {"key": TEXT, "channel": TEXT}

# fmt: off
_READING = [
    Operation("brief", "read", "What the agent should know for a task, and what is wrong with that picture",
        fields({"task": TEXT}, budget=COUNT, needs=_NAMES, run=TEXT), Briefing, _brief),
    Operation("memory.recall", "read", "The memories that match a query, best first",
        fields({"query": TEXT}, limit=_LIMIT), list[Memory], lambda s, **a: s.memory.recall(**a)),
    Operation("memory.all", "read", "The memories in force",
        fields(kind=_KIND, as_of=TIME, limit=_LIMIT), list[Memory], lambda s, **a: s.memory.all(**a)),
    Operation("memory.versions", "read", "The values that a key has had, oldest first",
        fields(_KEY, limit=_LIMIT), list[Memory], lambda s, **a: s.memory.versions(**a)),
    Operation("history.search", "read", "The messages most likely to answer a query",
        fields({"query": TEXT}, limit=_LIMIT, abstain=FLAG, speaker=TEXT, since=TIME, until=TIME),
        list[Hit], lambda s, **a: s.history.search(**a)),
    Operation("history.read", "read", "A conversation's messages, or those around one of them",
        fields({"conversation": TEXT}, around=TEXT, context=_LIMIT, limit=_LIMIT),
        list[Message], lambda s, **a: s.history.read(**a)),
    Operation("history.conversations", "read", "The conversations",
        fields(limit=_LIMIT), list[Conversation], lambda s, **a: s.history.conversations(**a)),
    Operation("said.check", "read", "Whether this point has been made already",
        fields(_TEXT, **_SAYING, within=SECONDS), Verdict, lambda s, **a: s.said.check(**a)),
    Operation("said.all", "read", "What has been said",
        fields(channel=TEXT, limit=_LIMIT), list[SaidEntry], lambda s, **a: s.said.all(**a)),
    Operation("state.get", "read", "The value under a key, stale or not",
        fields(_KEY), Reading, lambda s, key: _found(s.state.get(key), f"state {key!r}")),
    Operation("state.all", "read", "The state",
        fields(prefix=TEXT, limit=_LIMIT), list[Reading], lambda s, **a: s.state.all(**a)),
    Operation("runs.get", "read", "One run",
        fields(_KEY), RunRecord, lambda s, key: _found(s.runs.get(key), f"run {key!r}")),
    Operation("runs.all", "read", "The runs",
        fields(status=one_of(run_transitions.STATUSES), prefix=TEXT, limit=_LIMIT),
        list[RunRecord], lambda s, **a: s.runs.all(**a)),
    Operation("effects.get", "read", "One effect",
        fields(_KEY), Effect, lambda s, key: _found(s.effects.get(key), f"effect {key!r}")),
    Operation("effects.all", "read", "The effects",
        fields(status=one_of(effect_transitions.STATUSES), prefix=TEXT, run=TEXT, limit=_LIMIT),
        list[Effect], lambda s, **a: s.effects.all(**a)),
    Operation("claims.all", "read", "The claims that are held",
        fields(limit=_LIMIT), list[ClaimRecord], lambda s, **a: s.claims.all(**a)),
    Operation("alerts.all", "read", "The alerts that are not settled",
        fields(limit=_LIMIT), list[Alert], lambda s, **a: s.alerts(**a)),
    Operation("events.all", "read", "The trail",
        fields(run=TEXT, key=TEXT, limit=_LIMIT), list[Event], lambda s, **a: s.events(**a)),
]

_WORKING = [
    Operation("memory.remember", "agent", "Store a memory, replacing the one with the same key",
        fields(_TEXT, kind=_KIND, key=TEXT, about=TEXT, ttl=SECONDS, source=TEXT, trusted=FLAG, at=TIME, reason=TEXT),
        Memory, lambda s, **a: s.memory.remember(**a)),
    Operation("history.append", "agent", "Add messages to a conversation, and count those that were new",
        fields({"conversation": TEXT, "messages": list_of(_MESSAGE)}),
        Count, lambda s, **a: Count(s.history.append(**a))),
    Operation("said.reserve", "agent", "Check a point and record it in one step, or refuse it as a repeat",
        fields(_TEXT, **_SAYING, within=SECONDS, block=one_of(["repeat", "similar"])),
        SaidEntry, lambda s, **a: s.said.reserve(**a)),
    Operation("said.record", "agent", "Record a point without checking it",
        fields(_TEXT, **_SAYING), SaidEntry, lambda s, **a: s.said.record(**a)),
    Operation("said.release", "agent", "Take back a point that was not made after all",
        fields(_ID, reason=TEXT), None, lambda s, **a: s.said.release(**a)),
    Operation("state.set", "agent", "Store a value",
        fields({"key": TEXT, "value": ANY}, fresh_for=SECONDS, if_version=COUNT),
        Reading, lambda s, **a: s.state.set(**a)),
    Operation("runs.create", "agent", "Queue a run",
        fields(_KEY, input=ANY, reason=TEXT), RunRecord, lambda s, **a: s.runs.create(**a)),
    Operation("runs.begin", "agent", "Start or resume a run, and get its ticket",
        fields(_KEY, lease=SECONDS, allow_unknown=FLAG, reason=TEXT), HeldRun, lambda s, **a: held(s.runs.begin(**a))),
    Operation("runs.renew", "agent", "Renew a run's lease",
        fields(_TICKET), HeldRun, lambda s, ticket: held(s.runs.resume(ticket))),
    Operation("runs.brief", "agent", "The brief of a run that is held",
        fields({"ticket": TEXT, "task": TEXT}, budget=COUNT, needs=_NAMES), Briefing, _brief),
    Operation("runs.note", "agent", "Write to the run's own layer of memory",
        fields({**_TICKET, **_TEXT}, kind=one_of(notes.KINDS), key=TEXT, keep=FLAG, trusted=FLAG),
        None, lambda s, ticket, **a: s.runs.resume(ticket).note(**a)),
    Operation("runs.summarize", "agent", "Say what the next run should be told",
        fields({**_TICKET, **_TEXT}), None, lambda s, ticket, text: s.runs.resume(ticket).summarize(text)),
    Operation("runs.plan", "agent", "Record intended effects, as keys with their args",
        fields({**_TICKET, "effects": MAPPING}, reason=TEXT),
        None, lambda s, ticket, **a: s.runs.resume(ticket).plan(**a)),
    Operation("runs.drop", "agent", "Take back an effect that is planned or failed, or its request for approval",
        fields({**_TICKET, **_KEY, "reason": TEXT}), None, lambda s, ticket, **a: s.runs.resume(ticket).drop(**a)),
    Operation("runs.pause", "agent", "Leave the run waiting when it is finished",
        fields(_TICKET, reason=TEXT), None, lambda s, ticket, **a: s.runs.resume(ticket).pause(**a)),
    Operation("runs.finish", "agent", "End the attempt at a run",
        fields(_TICKET, result=ANY, error=TEXT), RunRecord, lambda s, **a: s.runs.finish(**a)),
    Operation("effects.begin", "agent", "Record the intent. If `go` is true, act once with `args`, then finish",
        fields(_KEY, args=MAPPING, may_vary=_NAMES, approval=FLAG, after=_NAMES, requires=list_of(fields(_SEEN)),
            recover=fields({"by": one_of(["repeat", "token"])}, name=TEXT, ttl=SECONDS), invalidates=_NAMES,
            holds=TEXT, says=TEXT, reason=TEXT, run=TEXT, claims=_NAMES, lease=SECONDS),
        Begun, _begin_effect),
    Operation("effects.renew", "agent", "Say that an attempt is still under way",
        fields(_TICKET), None, lambda s, ticket: s.effects.renew(ticket)),
    Operation("effects.finish", "agent", "Report how an attempt ended. It may be late, and may be repeated",
        fields(_TICKET, outcome=one_of(["done", "failed", "unknown", "accepted"]), result=ANY, error=TEXT),
        Effect, lambda s, **a: s.effects.finish(**a)),
    Operation("claims.begin", "agent", "Take a claim, and get its ticket",
        fields(_NAME, lease=SECONDS), Claim, lambda s, **a: s.claims.begin(**a)),
    Operation("claims.renew", "agent", "Renew a claim",
        fields(_TICKET), Claim, lambda s, ticket: s.claims.renew(ticket)),
    Operation("claims.finish", "agent", "Let go of a claim",
        fields(_TICKET), None, lambda s, ticket: s.claims.finish(ticket)),
]

_DECIDING = [
    Operation("effects.approve", "operator", "Allow an effect, with the arguments that it has at this version",
        fields(_SEEN, ttl=SECONDS, reason=TEXT), Effect, lambda s, **a: s.effects.approve(**a)),
    Operation("effects.deny", "operator", "Refuse an effect",
        fields(_KEY, version=COUNT, reason=TEXT), Effect, lambda s, **a: s.effects.deny(**a)),
    Operation("effects.drop", "operator", "Give up an effect that is planned or failed, or waits for approval",
        fields(_KEY, version=COUNT, reason=TEXT), Effect, lambda s, **a: s.effects.drop(**a)),
    Operation("effects.resolve", "operator", "Say whether an effect happened",
        fields({**_SEEN, "happened": FLAG}, result=ANY, worker_stopped=FLAG, reason=TEXT),
        Effect, lambda s, **a: s.effects.resolve(**a)),
    Operation("runs.cancel", "operator", "Stop a run",
        fields(_KEY, reason=TEXT), RunRecord, lambda s, **a: s.runs.cancel(**a)),
    Operation("runs.reopen", "operator", "Let a run that was finished, cancelled or given up be entered again",
        fields(_KEY, reason=TEXT), RunRecord, lambda s, **a: s.runs.reopen(**a)),
    Operation("runs.release", "operator", "Oust the holder of a run",
        fields(_KEY, reason=TEXT), RunRecord, lambda s, **a: s.runs.release(**a)),
    Operation("claims.release", "operator", "Free a claim, whoever holds it",
        fields(_NAME, reason=TEXT), None, lambda s, **a: s.claims.release(**a)),
    Operation("memory.accept", "operator", "Vouch for an untrusted memory",
        fields(_ID, reason=TEXT), Memory, lambda s, **a: s.memory.accept(**a)),
    Operation("memory.correct", "operator", "Store a locked memory, which no agent can replace",
        fields(_TEXT, kind=_KIND, key=TEXT, about=TEXT, source=TEXT, reason=TEXT), Memory, _correct),
    Operation("memory.retire", "operator", "Take memories out of use, by key or id, even if locked",
        fields(key=TEXT, id=TEXT, reason=TEXT), list[Memory], lambda s, **a: s.memory.retire(**a)),
    Operation("memory.erase", "operator", "Remove a memory, or all its versions, by key or id",
        fields(key=TEXT, id=TEXT, about=TEXT, versions=FLAG, reason=TEXT),
        Count, lambda s, **a: Count(s.memory.erase(**a))),
    Operation("history.erase", "operator", "Remove a conversation, or one message of it",
        fields({"conversation": TEXT}, id=TEXT, reason=TEXT), Count, lambda s, **a: Count(s.history.erase(**a))),
    Operation("said.dismiss", "operator", "Block a point for good",
        fields({**_ID, "reason": TEXT}), SaidEntry, lambda s, **a: s.said.dismiss(**a)),
    Operation("scope.erase", "operator", "Remove the scope and all below it, with their tokens",
        fields(forget_effects=FLAG, force=FLAG, reason=TEXT), None, lambda s, **a: s.erase(**a)),
]
# fmt: on

OPERATIONS = {operation.name: operation for operation in (*_READING, *_WORKING, *_DECIDING)}
