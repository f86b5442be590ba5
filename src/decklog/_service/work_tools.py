"""A model's tools for state, claims and effects, which it is offered together with that for runs."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from decklog._effects.records import OutcomeKind
from decklog._service.key_templates import KeyTemplate
from decklog._service.run_tool import RUN
from decklog._service.schemas import ANY, COUNT, MAPPING, NUMBER, TEXT, check_action, described, fields, one_of
from decklog._service.serialization import serialize
from decklog._service.toolbox import Tool
from decklog._store.scope import Scope
from decklog.errors import InvalidInput, Refused

_NEXT_STEP = {"done": "Do not repeat it.", "failed": "Call begin_effect before any other try."}
_DO_NOT_RETRY = "Do not try it again, by this or any other route. Tell the user that it is not settled."


def work_tools(effects: Mapping[KeyTemplate, bool]) -> list[Tool]:
    """With no template declared, there are no tools for effects."""
    return [_STATE, RUN, _CLAIM, *([_begin_effect_tool(effects), _FINISH_EFFECT] if effects else [])]


def _state(scope: Scope, key: str, **change: Any) -> dict[str, Any]:
    if change and "value" not in change:
        raise InvalidInput("`fresh_for` and `if_version` go with a new `value`. Add one, or leave them out to read.")
    reading = scope.state.set(key, **change) if change else scope.state.get(key)
    return {"found": False} if reading is None else {"found": True, **serialize(reading)}


def _claim(scope: Scope, action: str, **given: str) -> dict[str, Any]:
    check_action(action, given, "name" if action == "take" else "ticket")
    if action == "release":
        scope.claims.finish(given["ticket"])
        return {"held": False}
    claim = scope.claims.begin(given["name"]) if action == "take" else scope.claims.renew(given["ticket"])
    return {"held": True, "ticket": claim.ticket}


def _begin_effect(
    effects: Mapping[KeyTemplate, bool],
    scope: Scope,
    effect: str,
    args: dict[str, Any],
    run: str | None = None,
    claim: str | None = None,
    reason: str | None = None,
) -> dict[str, Any]:
    template = next(template for template in effects if template.text == effect)
    key = template.fill(args)
    begun = scope.effects.begin(
        key,
        args=args,
        may_vary=template.whole,
        approval=effects[template],
        run=run,
        claims=[] if claim is None else [claim],
        reason=reason,
    )
    if begun.go:
        then = "Do it now, once, with exactly these args. Then call finish_effect."
        return {"go": True, "key": key, "ticket": begun.ticket, "args": begun.args, "next": then}
    return {"go": False, "key": key, "result": serialize(begun.result), "next": "Already done. Do not repeat it."}


def _finish_effect(scope: Scope, ticket: str, outcome: OutcomeKind, **report: Any) -> dict[str, Any]:
    effect = scope.effects.finish(ticket, outcome=outcome, **report)
    if outcome == "done" and effect.status != "done":
        raise Refused(
            f"This ticket has been reported before, so effect {effect.key!r} is still on record as {effect.status}. "
            "Do not begin it again. Tell the user that it has happened, and that a person must put that on record."
        )
    return {"key": effect.key, "status": effect.status, "next": _NEXT_STEP.get(effect.status, _DO_NOT_RETRY)}


def _begin_effect_tool(effects: Mapping[KeyTemplate, bool]) -> Tool:
    return Tool(
        "begin_effect",
        "Call this before any of the listed actions on the outside world, so that none is done twice. Act only if "
        "the answer has go: true, and then call finish_effect. On an error, do not act.",
        fields(
            {
                "effect": one_of(template.text for template in effects),
                "args": described(MAPPING, "The action's arguments, including each {field} of the effect, as ids."),
            },
            run=described(TEXT, "The ticket of your run."),
            claim=described(TEXT, "The ticket of a claim that must still be yours."),
            reason=described(TEXT, "Why, for the person who reviews it."),
        ),
        partial(_begin_effect, effects),
        writes=True,
    )


_STATE = Tool(
    "state",
    "Read the current value under a key, or with `value`, set it. Check a stale value at its source before you rely "
    "on it.",
    fields(
        {"key": TEXT},
        value=described(ANY, "Leave it out to read."),
        fresh_for=described(NUMBER, "Seconds until it is stale."),
        if_version=described(COUNT, "Set it only if it still has this version; 0 if it must not exist."),
    ),
    _state,
    writes="value",
)

_CLAIM = Tool(
    "claim",
    "Keep other agents off something while you work on it. take (name) gives a ticket for ten minutes; renew or "
    "release (ticket).",
    fields({"action": one_of(["take", "renew", "release"])}, name=TEXT, ticket=TEXT),
    _claim,
    writes=True,
)

_FINISH_EFFECT = Tool(
    "finish_effect",
    "Report how an action from begin_effect ended. Say failed only if it certainly did not happen; after a time-out "
    "or any doubt, say unknown.",
    fields(
        {"ticket": TEXT, "outcome": one_of(["done", "failed", "unknown"])},
        result=described(ANY, "If done: what came back, such as an id."),
        error=described(TEXT, "If not: what went wrong."),
    ),
    _finish_effect,
    writes=True,
)
