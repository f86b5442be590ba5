"""The commands that store, recall and review memories."""

import sys
from typing import Any

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, limit_option, reason_option
from decklog._memory.review import confirm_memory, due_for_review

_key_option = click.option("--key", metavar="KEY", help="Replaces what is stored under this key, keeping its history.")


@command("remember")
@click.argument("text")
@click.option(
    "--kind",
    default="fact",
    show_default=True,
    metavar="KIND",
    help="rule, correction, preference, fact, belief, mention or summary.",
)
@_key_option
@click.option("--ttl", type=float, metavar="SECONDS", help="Forget it after this long.")
@click.option("--source", metavar="NAME", help="Who or what said so.")
@click.option("--about", metavar="NAME", help="Whom or what it is about.")
def remember(call: Invocation, text: str, **options: Any) -> None:
    """Store a memory."""
    scope = call.scope(call.open(create=True))
    _print_stored(call, scope, scope.memory.remember(text, **options))


@command("correct")
@click.argument("text")
@_key_option
@click.option("--all-subjects", is_flag=True, help="Correct the agent for every subject.")
@reason_option
def correct(call: Invocation, text: str, all_subjects: bool, **options: Any) -> None:
    """Store a correction that the agent cannot overrule.

    Say whom it is for: one existing --subject, or --all-subjects.
    """
    if all_subjects == (call.subject is not None):
        raise decklog.InvalidInput("Say whom the correction is for: pass either --subject NAME or --all-subjects.")
    store = call.open(create=all_subjects)
    scope = call.scope_for_decision(store)
    known = store.agent(scope.agent_name).subjects()
    if not all_subjects and scope.subject_name not in known:
        from difflib import get_close_matches

        by_spelling = {name.casefold(): name for name in known}
        close = get_close_matches(str(scope.subject_name).casefold(), by_spelling, n=1)
        advice = f"Did you mean {by_spelling[close[0]]!r}?" if close else "Check --agent and --subject."
        raise decklog.NotFound(f"Agent {scope.agent_name!r} has no subject {scope.subject_name!r}. {advice}")
    _print_stored(call, scope, scope.memory.remember(text, kind="correction", locked=True, **options))


@command("recall")
@click.argument("query")
@limit_option(10)
def recall(call: Invocation, query: str, limit: int) -> None:
    """Find memories, best match first."""
    found = call.scope(call.open()).memory.recall(query, limit=limit)
    if call.json:
        render.print_json({"memories": found, "omitted": found.omitted})
    elif found:
        render.table(
            ["ID", "KIND", "KEY", "TEXT"], [(each.id, _kind_label(each), each.key, each.text) for each in found]
        )
        render.note_omitted(found.omitted)
    else:
        render.line("No memory matches.", err=True)


@command("retire")
@click.option("--key", metavar="KEY", help="Every memory with this key.")
@click.option("--id", "memory_id", metavar="ID", help="One memory.")
@reason_option
def retire(call: Invocation, key: str | None, memory_id: str | None, reason: str | None) -> None:
    """Take a memory out of use. Its history stays."""
    if (key is None) == (memory_id is None):
        raise decklog.InvalidInput("Say what to retire: pass either --key KEY or --id ID.")
    scope = call.scope(call.open())
    retired = scope.memory.retire(key=key, id=memory_id, reason=reason)
    call.output({"memories": retired}, f"Memories retired in {label(scope)}: {len(retired)}.")


@command("review")
@limit_option(100)
@reason_option
def review(call: Invocation, limit: int, reason: str | None) -> None:
    """Accept, keep or retire the untrusted memories and old facts of an agent and its subjects.

    Without a terminal, or with --json, it only lists them.
    """
    store = call.open()
    due = due_for_review(store._core, call.scope(store)._address, limit)
    if call.json:
        render.print_json({"memories": due, "omitted": due.omitted})
        return
    if not due and not due.omitted:
        render.line("No memory is due for review.", err=True)
    elif sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        for number, memory in enumerate(due, 1):
            if not _review_one(store, memory, f"{number} of {len(due)}", reason):
                break
    else:
        rows = [(each.id, each.subject, _due_as(each), each.at, each.key, each.text) for each in due]
        render.table(["ID", "SUBJECT", "DUE AS", "SAID", "KEY", "TEXT"], rows)
    render.note_omitted(due.omitted)


def _review_one(store: decklog.Store, memory: decklog.Memory, position: str, reason: str | None) -> bool:
    """Ask about one memory, and return whether to continue."""
    agent = store.agent(memory.agent)
    scope = agent if memory.subject is None else agent.subject(memory.subject)
    details = {"subject": memory.subject, "key": memory.key, "about": memory.about, "source": memory.source}
    facts = [f"said {render.timestamp(memory.at)}", *(f"{name} {value!r}" for name, value in details.items() if value)]
    render.line()
    render.line(f"{position}: {_due_as(memory)}, {', '.join(facts)}")
    render.line(f"  {memory.text}")
    if not memory.trusted and memory.key is not None:
        for current in scope.memory.versions(memory.key):
            if current.status == "live" and current.about == memory.about:
                render.line(f"  The value now: {current.text}")
    approval = "keep" if memory.trusted else "accept"
    words = [approval, "retire", "skip", "quit"]
    answers = click.Choice([*words, *(word[0] for word in words)], case_sensitive=False)
    question = ", ".join(f"[{word[0]}]{word[1:]}" for word in words)
    answer = click.prompt(question, type=answers, default="skip", show_choices=False)[0]
    try:
        if answer == "a":
            scope.memory.accept(memory.id, reason=reason)
        elif answer == "k":
            confirm_memory(store._core, memory, reason)
        elif answer == "r":
            scope.memory.retire(id=memory.id, reason=reason)
    except (decklog.Refused, decklog.NotFound) as refusal:
        render.warn(str(refusal))
    return bool(answer != "q")


def _due_as(memory: decklog.Memory) -> str:
    return "old fact" if memory.trusted else f"untrusted {memory.kind}"


def _print_stored(call: Invocation, scope: decklog.Scope, memory: decklog.Memory) -> None:
    call.output(memory, f"Stored {_kind_label(memory)} {memory.id} in {label(scope)}.")


def _kind_label(memory: decklog.Memory) -> str:
    return memory.kind if memory.trusted else f"{memory.kind} (untrusted)"
