"""A model's tools for changing its memory. What it may change is decided in `decklog._memory.writes`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from decklog._brief import fit
from decklog._memory import checks, memories, related, writes
from decklog._memory.memories import MODEL_SOURCE, STANDING_KINDS, TOPICAL_KINDS, Memory
from decklog._memory.writes import Written
from decklog._service import days, shown_memories
from decklog._service.schemas import FLAG, TEXT, TEXTS, described, fields, one_of
from decklog._service.toolbox import Tool
from decklog._storage import Transaction, values
from decklog._store.scope import Scope
from decklog.errors import NotFound

_HELD = "held: it takes effect once a person accepts it"


def remember_tool(hold_rules: bool, ties_files: bool) -> Tool:
    return Tool(
        "remember",
        "Keep one self-contained statement for later conversations. Write out names and dates. No secrets unless the "
        "user asks. If it makes one of the answer's `related` memories untrue, call again with `replaces`.",
        fields(
            {"text": TEXT},
            kind=described(
                one_of((*STANDING_KINDS, *TOPICAL_KINDS, "todo")),
                "Default: fact. A rule, correction or preference is in every brief: only what the user told you, and "
                "must not be missed, such as an allergy. A belief is an opinion: give its source. A mention is a "
                "passing remark, and fades. A todo is a promise, open until you forget it.",
            ),
            key=described(TEXT, "A short name, such as home-city. The same key replaces the old value."),
            replaces=described(TEXTS, "Ids of memories that this makes untrue."),
            until=described(TEXT, "The last day on which it holds, as YYYY-MM-DD. Then it vanishes."),
            due=described(TEXT, "A todo's real deadline, never an earlier reminder. Briefs show it 3 days ahead."),
            source=described(TEXT, "Who said or believes it."),
            about=described(TEXT, "Whom it concerns, if not the user."),
        ),
        partial(_remember, hold_rules, ties_files),
        writes=True,
    )


def forget_tool(hold_rules: bool) -> Tool:
    return Tool(
        "forget",
        "Take a memory out of use: the user asks you to forget it, it is no longer true, or a todo is done. If "
        "something else is true now, use remember with `replaces`.",
        fields(
            {"id": TEXT},
            erase=described(
                FLAG, "Also ask a person to erase it. Default: true, except for a todo. Say false if merely outdated."
            ),
        ),
        partial(_forget, hold_rules),
        writes=True,
    )


def _remember(
    hold_rules: bool,
    ties_files: bool,
    scope: Scope,
    text: str,
    kind: str | None = None,
    source: str = MODEL_SOURCE,
    until: str | None = None,
    due: str | None = None,
    replaces: Sequence[str] = (),
    **names: str,
) -> dict[str, Any]:
    core = scope._core
    new = checks.new_memory(
        core.zone,
        text,
        kind=kind or ("fact" if due is None else "todo"),
        source=source,
        until=days.parse(until, "until", core.zone),
        due=days.parse(due, "due", core.zone),
        replaces=replaces,
        key=names.get("key"),
        about=names.get("about"),
        paths=None if ties_files else (),
    )
    with _explaining_unknown_ids():
        written = writes.embed_and_write(
            core, scope._address, replace(new, by_model=True, holds_rules=hold_rules), None
        )
    memory, show = written.memory, partial(shown_memories.show, scope, length=shown_memories.ASIDE)
    nearest = related.to_memory(core, scope._address, memory)
    kept = {name: value for name, value in show(memory).items() if name in ("key", "times", "due", "until")}
    details = {
        "replaced": [show(each) for each in written.replaced],
        "left_to_a_person": _requests(written),
        "warning": fit.too_long_for_brief(memory.kind, memory.text, memory.key, memory.about, memory.source),
        "next": " ".join(_after_remembering(written, new.replaces, nearest)),
    }
    return {
        "id": memory.id,
        "kind": memory.kind,
        "status": "stored" if memory.trusted else _HELD,
        **kept,
        "related": [show(each) for each in nearest],
        **{name: detail for name, detail in details.items() if detail},
    }


def _after_remembering(written: Written, named: Sequence[str], nearest: Sequence[Memory]) -> Iterator[str]:
    memory = written.memory
    if written.requests:
        yield "What is left to a person stays in force until they agree. Tell the user, and do not ask again."
    elif not memory.trusted:
        yield "Tell the user that it waits for a person."
    if any(each.id not in named for each in written.replaced):
        yield "Its key has replaced another memory. If that still holds, remember it again under another key or source."
    if memory.kind not in STANDING_KINDS and any(each.kind in STANDING_KINDS for each in written.replaced):
        yield f"Unlike what it replaced, a {memory.kind} is not in every brief."
    left = {request.memory.id for request in written.requests}
    if any(each.id not in left for each in nearest):
        yield (
            "`related` are merely the nearest. If this makes one untrue, or says the same, repeat this call with its "
            "id in `replaces`. Otherwise you are done."
        )


def _forget(hold_rules: bool, scope: Scope, id: str, erase: bool | None = None) -> dict[str, Any]:
    memory_id = values.check_name(id, "memory's id")

    def withdraw(tx: Transaction) -> tuple[Written, bool]:
        found = memories.TABLE.get(tx, scope._address, memory_id)
        asks = (found is None or found.kind != "todo") if erase is None else erase
        written = writes.forget(tx, scope._address, memory_id, erase=asks, holds_rules=hold_rules)
        return written, found is not None and found.status == "live" and not found.is_in_force(tx.now)

    with _explaining_unknown_ids():
        written, has_expired = scope._core.database.write(withdraw, repeatable=True)
    status = "expired" if has_expired else written.memory.status
    return {
        "id": memory_id,
        "status": "held: it stays in force until a person agrees" if status == "live" else status,
        **({"left_to_a_person": _requests(written)} if written.requests else {}),
        "next": " ".join(_after_forgetting(written, status)),
    }


def _after_forgetting(written: Written, status: str) -> Iterator[str]:
    if status == "live":
        yield "Only a person can end this one, and has been asked to. Tell the user."
    elif status == "replaced":
        yield "It had been replaced already, and what replaced it was left alone: recall that if it must go too."
    else:
        yield "It is out of use."
    if any(request.action == "erase" for request in written.requests):
        yield "It is not erased until a person agrees, so do not say that it is. Forget any memory that repeats it."


@contextmanager
def _explaining_unknown_ids() -> Iterator[None]:
    """The library's advice is to check the agent and the subject, which a model can neither see nor choose."""
    try:
        yield
    except NotFound as error:
        raise NotFound(
            f"{error.problem.partition(' Check the agent')[0]} Nothing was changed. Take the id from recall, and not "
            "the key. A memory that is marked `shared` cannot be changed from here."
        ) from None


def _requests(written: Written) -> list[dict[str, str]]:
    return [{"action": request.action, "id": request.memory.id} for request in written.requests]
