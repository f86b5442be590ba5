"""Reads one event and writes the response. Claude Code waits for this, so it imports very little.

It never exits with 2, which would block the user's action, or gives a permission decision, which would skip their
prompt.
"""

import json
import os
import sys
from typing import Any

from decklog._hook.names import EVENTS, TOOLS

OPTIONS = ("--store", "--agent", "--subject")
TIMEOUT = 15  # Claude Code silently kills the hook after this many seconds.

_DEADLINE = TIMEOUT - 3  # The hook gives up sooner, so that it can say why.
_AFTER_ANSWER = 2  # Once it has answered, it waits only this long to note what it has told.
_STARTS = ("SessionStart", "SubagentStart")
_MAX_EVENT_BYTES = 64 * 1024 * 1024  # An event can hold a whole file or picture.
_TEXT_FIELDS = ("hook_event_name", "session_id", "transcript_path", "cwd", "tool_name")


def parse_options(argv: list[str]) -> dict[str, str] | None:
    """Return the options of a plain `decklog hook`, or `None` if there are other arguments."""
    options, rest = {}, iter(argv)
    for word in rest:
        name, equals, value = word.partition("=")
        if name in OPTIONS and (given := value if equals else next(rest, None)) is not None:
            options[name.removeprefix("--")] = given
        elif word != "--json":
            return None
    return options


def respond(store: str | None = None, agent: str | None = None, subject: str | None = None) -> int:
    """Act on the event on standard input, and return the exit code."""
    try:
        event = _read_event()
    except (ValueError, RecursionError, OSError) as error:
        return _fail("", f"Standard input is not an event of Claude Code: {error}. For help, run: decklog hook --help")
    name = event["hook_event_name"]
    # What a subagent reads, edits or plans is unknown to the main agent.
    if name not in EVENTS or (name == "PostToolUse" and (event.get("tool_name") not in TOOLS or event.get("agent_id"))):
        return 0
    import threading

    from decklog.errors import DecklogError

    deadline = threading.Timer(_DEADLINE, _give_up, [name])
    deadline.daemon = True
    deadline.start()
    has_answered = False

    def answer(context: str) -> None:
        """Claude Code takes the answer only with code 0. If the rest fails, the same is merely told again later."""
        nonlocal deadline, has_answered
        deadline.cancel()
        _add_context(name, context)
        deadline, has_answered = threading.Timer(_AFTER_ANSWER, os._exit, [0]), True
        deadline.daemon = True
        deadline.start()

    try:
        from decklog._hook import session

        session.handle_event(event, store, agent, subject, answer)
    except Exception as error:
        known = isinstance(error, DecklogError)
        problem = str(error) if known else f"The {name} hook failed: {type(error).__name__}: {error}"
        if not has_answered:
            return _fail(name, problem)
        _complain(problem)
    finally:
        deadline.cancel()
    return 0


def _read_event() -> dict[str, Any]:
    if sys.stdin is None or sys.stdin.isatty():
        raise ValueError("nothing was piped in")
    raw = sys.stdin.buffer.read(_MAX_EVENT_BYTES + 1)
    if len(raw) > _MAX_EVENT_BYTES:
        raise ValueError(f"it is larger than {_MAX_EVENT_BYTES // 1024**2} MB")
    event = json.loads(raw.decode(errors="replace"))
    if not isinstance(event, dict) or not event.get("hook_event_name"):
        raise ValueError("it is not a JSON object with a `hook_event_name`")
    for field in _TEXT_FIELDS:
        if not isinstance(event.get(field), str | None):
            raise ValueError(f"its `{field}` is not text")
    return event


def _add_context(event: str, context: str, **more: str) -> None:
    output = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": context}, **more}
    print(json.dumps(output), flush=True)


def _complain(problem: str) -> str:
    message = "decklog: " + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in problem[:2000])
    print(message, file=sys.stderr, flush=True)
    return message


def _fail(event: str, problem: str) -> int:
    message = _complain(problem)
    if event not in _STARTS:
        return 1
    # The model must not take the lack of a brief to mean that there are no rules. Output counts only with code 0.
    warning = "decklog could not give its brief, so standing rules and memories are missing here. Tell the user."
    _add_context(event, warning, systemMessage=message)
    return 0


def _give_up(event: str) -> None:
    """A wait for the database cannot be interrupted, and the store is safe against an exit at any moment."""
    problem = f"The {event} hook gave up after {_DEADLINE} seconds. The store may be locked; check it: decklog status"
    os._exit(_fail(event, problem))
