"""The operations of the REST API. Each one gets a route, its validation and its entry in the OpenAPI document."""

from dataclasses import replace
from typing import Any

from decklog import Repeat, Scope, Token
from decklog._effects import transitions as effect_transitions
from decklog._memory import memories, notes
from decklog._runs import transitions as run_transitions
from decklog._server.binding import Operation, not_found
from decklog._server.validation import Amounts, Count, Limit, Seconds, Time, list_of, object_of, one_of
from decklog.errors import InvalidInput

_KIND = one_of(memories.KINDS)
_MESSAGES = list_of(object_of({"speaker": str, "text": str, "id": str, "at": Time}, required=["speaker", "text"]))
_READINGS = list_of(object_of({"key": str, "version": Count}, required=["key", "version"]))
_RECOVERY = object_of({"by": one_of(["repeat", "token"]), "name": str, "ttl": Seconds}, required=["by"])


def _effect_options(scope: Scope, arguments: dict[str, Any]) -> dict[str, Any]:
    readings = []
    for required in arguments.get("requires", ()):
        if (reading := scope.state.get(required["key"])) is None:
            raise not_found("state", required["key"])
        readings.append(replace(reading, version=required["version"]))
    recovery = _recovery(**arguments["recover"]) if "recover" in arguments else None
    return {**arguments, "requires": readings, "recover": recovery}


def _recovery(by: str, **settings: Any) -> Repeat | Token:
    if by == "repeat" and settings:
        raise InvalidInput("`recover.name` and `recover.ttl` describe a token. Leave them out, or recover by 'token'.")
    return Repeat() if by == "repeat" else Token(**settings)


def _without_files(scope: Scope, arguments: dict[str, Any]) -> dict[str, Any]:
    """A caller must not learn which files the server has by naming them."""
    return {**arguments, "paths": ()}


def _locked_correction(scope: Scope, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"kind": "correction", **_without_files(scope, arguments), "locked": True}


# fmt: off
OPERATIONS = {operation.name: operation for operation in [
    Operation("brief", "read", "What the agent should know for a task, and what is wrong with that picture",
        method="scope.brief"),
    Operation("memory.recall", "read", "The memories that match a query, best first"),
    Operation("memory.related", "read", "The memories nearest to a text, however far they are"),
    Operation("memory.all", "read", "The memories in force", kind=_KIND),
    Operation("memory.versions", "read", "The values that a key has had, oldest first"),
    Operation("history.search", "read", "The messages most likely to answer a query"),
    Operation("history.read", "read", "A conversation's messages, or those around one of them", context=Limit),
    Operation("history.conversations", "read", "The conversations"),
    Operation("said.check", "read", "Whether this point has been made already"),
    Operation("said.all", "read", "What has been said"),
    Operation("state.get", "read", "The value under a key, stale or not"),
    Operation("state.all", "read", "The state"),
    Operation("runs.get", "read", "One run"),
    Operation("runs.all", "read", "The runs", status=one_of(run_transitions.STATUSES)),
    Operation("effects.get", "read", "One effect"),
    Operation("effects.all", "read", "The effects", status=one_of(effect_transitions.STATUSES)),
    Operation("claims.all", "read", "The claims that are held"),
    Operation("limits.get", "read", "One limit, with the room that it has left"),
    Operation("limits.all", "read", "The limits that apply"),
    Operation("schedules.get", "read", "One schedule"),
    Operation("schedules.all", "read", "The schedules"),
    Operation("alerts.all", "read", "The alerts that are not settled", method="scope.alerts"),
    Operation("events.all", "read", "The trail", method="scope.events"),

    Operation("runs.signal", "signal", "Give a run what it waits for. A repeat changes nothing"),

    Operation("memory.remember", "agent", "Store a memory, in place of its key's. `replaces` needs an operator",
        hide="locked paths", for_operators="replaces", convert=_without_files, kind=_KIND),
    Operation("history.append", "agent", "Add messages to a conversation, and count those that were new",
        messages=_MESSAGES),
    Operation("said.reserve", "agent", "Check a point and record it in one step, or refuse it as a repeat",
        block=one_of(["repeat", "similar"])),
    Operation("said.record", "agent", "Record a point without checking it"),
    Operation("said.release", "agent", "Take back a point that was not made after all"),
    Operation("state.set", "agent", "Store a value"),
    Operation("runs.create", "agent", "Queue a run"),
    Operation("runs.begin", "agent", "Start or resume a run, and get its ticket", hide="wait"),
    Operation("runs.renew", "agent", "Renew a run's lease", method="runs.resume"),
    Operation("runs.brief", "agent", "The brief of a run that is held", method="run.brief"),
    Operation("runs.note", "agent", "Write to the run's own layer of memory",
        method="run.note", kind=one_of(notes.KINDS)),
    Operation("runs.summarize", "agent", "Say what the next run should be told", method="run.summarize"),
    Operation("runs.plan", "agent", "Record intended effects, as keys with their args", method="run.plan"),
    Operation("runs.drop", "agent", "Take back an effect that is planned or failed, or its request for approval",
        method="run.drop"),
    Operation("runs.pause", "agent", "Leave the run waiting when it is finished", method="run.pause"),
    Operation("runs.sleep", "agent", "Go on once the time has passed. On the error `waiting`, finish the run",
        method="run.sleep"),
    Operation("runs.wait_for", "agent", "Get a signal's value. On the error `waiting`, finish the run",
        method="run.wait_for"),
    Operation("runs.finish", "agent", "End the attempt at a run"),
    Operation("effects.begin", "agent", "Record the intent. If `go` is true, act once with `args`, then finish",
        first="key args may_vary approval after requires",
        convert=_effect_options, requires=_READINGS, recover=_RECOVERY, says=str, spends=Amounts),
    Operation("effects.renew", "agent", "Say that an attempt is still under way"),
    Operation("effects.finish", "agent", "Report how an attempt ended. It may be late, and may be repeated"),
    Operation("claims.begin", "agent", "Take a claim, and get its ticket", hide="wait"),
    Operation("claims.renew", "agent", "Renew a claim"),
    Operation("claims.finish", "agent", "Let go of a claim"),

    Operation("effects.approve", "operator", "Allow an effect, with the arguments that it has at this version"),
    Operation("effects.deny", "operator", "Refuse an effect", first="key version"),
    Operation("effects.drop", "operator", "Give up an effect that is planned or failed, or waits for approval",
        first="key version"),
    Operation("effects.resolve", "operator", "Say whether an effect happened", first="key version"),
    Operation("runs.cancel", "operator", "Stop a run"),
    Operation("runs.reopen", "operator", "Let a run that was finished, cancelled or given up be entered again"),
    Operation("runs.release", "operator", "Oust the holder of a run"),
    Operation("claims.release", "operator", "Free a claim, whoever holds it"),
    Operation("limits.set", "operator", "Allow effects to spend `amount` whole units in any span of `per`"),
    Operation("limits.remove", "operator", "Remove the scope's own limit"),
    Operation("schedules.pause", "operator", "Make no more ticks, even after a restart"),
    Operation("schedules.resume", "operator", "Go on with the next tick to come"),
    Operation("schedules.remove", "operator", "Forget the schedule of a task that is gone"),
    Operation("memory.accept", "operator", "Vouch for an untrusted memory"),
    Operation("memory.correct", "operator", "Store a locked memory, which no agent can replace",
        method="memory.remember", hide="ttl trusted locked at paths", convert=_locked_correction, kind=_KIND),
    Operation("memory.retire", "operator", "Take memories out of use, by key or id, even if locked"),
    Operation("memory.restore", "operator", "Bring back a memory that was replaced or retired"),
    Operation("memory.erase", "operator", "Remove a memory, or all its versions, by key or id"),
    Operation("history.rate", "operator", "Say whether a reply of the agent was good, or what would have been better"),
    Operation("history.erase", "operator", "Remove a conversation, or one message of it"),
    Operation("said.dismiss", "operator", "Block a point for good"),
    Operation("scope.erase", "operator", "Remove the scope and all below it, with their tokens"),
]}
# fmt: on
