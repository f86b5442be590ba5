"""A model's tool for a run that it holds by a ticket."""

from typing import Any

from decklog._service import days
from decklog._service.schemas import FLAG, NUMBER, TEXT, check_action, described, fields, one_of
from decklog._service.toolbox import Tool
from decklog._storage import values, zones
from decklog._store.run import Run
from decklog._store.scope import Scope
from decklog._waits import timers
from decklog.errors import InvalidInput, Waiting

# For each action, these are the arguments that it needs, and those that it may have.
_ARGUMENTS: dict[str, tuple[list[str], list[str]]] = {
    "begin": (["key"], []),
    "note": (["ticket", "text"], ["keep"]),
    "finish": (["ticket"], ["text"]),
    "pause": (["ticket"], ["text"]),
    "fail": (["ticket", "text"], []),
    "sleep": (["ticket", "name"], ["seconds", "until"]),
    "wait_for": (["ticket", "name"], ["seconds"]),
}
_ACTION_FOR_WAIT = {"sleep": "sleep", "signal": "wait_for"}


def _run(scope: Scope, action: str, **given: Any) -> dict[str, Any]:
    if not given.get("keep"):
        given.pop("keep", None)
    needed, optional = _ARGUMENTS[action]
    check_action(action, given, *needed, optional=optional)
    if action == "begin":
        return _begin(scope, given["key"])
    if action in ("sleep", "wait_for"):
        return _wait(scope, action, **given)
    ticket, text = given["ticket"], given.get("text")
    if action == "note":
        _resume(scope, ticket).note(given["text"], keep="keep" in given)
        return {"status": "in_progress"}
    if action == "pause":
        _resume(scope, ticket).pause(text)
    elif action == "finish" and text is not None:
        _resume(scope, ticket).summarize(text)
    ended = scope.runs.finish(
        ticket, result=text if action == "finish" else None, error=text if action == "fail" else None
    )
    return {"status": ended.status}


def _begin(scope: Scope, key: str) -> dict[str, Any]:
    before = scope.runs.get(key)  # Entering clears its waits, and the model that goes on may know nothing of them.
    run = scope.runs.begin(key)
    steps = [
        f"It was waiting: call {_ACTION_FOR_WAIT[wait.kind]} with the name {wait.name!r} again before you go on."
        for wait in (before.waits if before else ())
        if wait.kind in _ACTION_FOR_WAIT
    ]
    then = " ".join(["Call brief with this ticket.", *steps])
    return {"ticket": run.ticket, "attempt": run.attempt, "input": run.input, "next": then}


def _wait(
    scope: Scope, action: str, ticket: str, name: str, seconds: float | None = None, until: str | None = None
) -> dict[str, Any]:
    """If the run must wait, its attempt ends here, or its ticket would lapse and count as a failure."""
    zone = scope._core.zone
    if seconds is not None and until is not None:
        raise InvalidInput("A sleep takes `seconds` or `until`, and not both. Leave one out.")
    run = _resume(scope, ticket)
    try:
        if action == "wait_for":
            return {"status": "in_progress", "value": run.wait_for(name, timeout=seconds)}
        if until is not None:
            run.sleep(
                name, until=values.to_datetime(zones.first_moment(days.parse(until, "until", zone), "until", zone))
            )
        elif seconds is not None or _has_slept(scope, run, name):
            run.sleep(name, seconds or 0)
        else:
            raise InvalidInput(f"Sleep {name!r} has not begun, so it needs `seconds` or `until`. Add one.")
    except Waiting as waiting:
        return {
            "status": scope.runs.finish(ticket).status,
            **({} if waiting.until is None else {"until": days.minute(waiting.until, zone)}),
            "next": "This ticket has ended, and the job is not done. End your turn. Later, begin the run again and "
            "repeat this call.",
        }
    return {"status": "in_progress", "next": "The sleep is over. Go on."}


def _has_slept(scope: Scope, run: Run, name: str) -> bool:
    values.check_name(name, "sleep's name")
    return scope._core.database.read(lambda tx: timers.has_sleep(tx, scope._address, run.key, name))


def _resume(scope: Scope, ticket: str) -> Run:
    run = scope.runs.resume(ticket)
    run._is_held_by_model = True
    return run


RUN = Tool(
    "run",
    "Track a job that must survive interruptions and be done once. begin (key) starts or resumes it, and gives the "
    "ticket that the rest need, which lapses after ten minutes unused. note (text) saves progress. sleep (name, "
    "seconds or until) and wait_for (name of a signal, seconds at most) say whether to go on. End with finish (text: "
    "a summary for the next run), pause or fail (text).",
    fields(
        {"action": one_of(_ARGUMENTS)},
        key=described(TEXT, "The same on every try, such as triage:2026-03-01."),
        ticket=TEXT,
        text=TEXT,
        keep=described(FLAG, "Remember the note if the run succeeds."),
        name=TEXT,
        seconds=NUMBER,
        until=TEXT,
    ),
    _run,
    writes=True,
)
