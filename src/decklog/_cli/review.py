"""`decklog review`: the walk through untrusted memories and old facts."""

import sys

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, reason_option
from decklog._memory import handle


@command("review")
@click.option("--limit", type=int, default=100, show_default=True, metavar="N", help="The most to show.")
@reason_option
def review(call: Invocation, limit: int, reason: str | None) -> None:
    """Accept, keep or retire the untrusted memories and old facts of an agent and its subjects.

    Without a terminal, or with --json, it only lists them.
    """
    store = call.open()
    due = handle.due_for_review(store._core, call.scope(store)._address, limit)
    if call.json:
        render.as_json({"memories": due, "omitted": due.omitted})
        return
    if not due and not due.omitted:
        render.line("No memory is due for review.", err=True)
    elif sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        for number, memory in enumerate(due, 1):
            if not _decide(store, memory, f"{number} of {len(due)}", reason):
                break
    else:
        rows = [(each.id, each.subject, _why(each), each.at, each.key, each.text) for each in due]
        render.table(["ID", "SUBJECT", "DUE AS", "SAID", "KEY", "TEXT"], rows)
    render.left_out(due.omitted)


def _decide(store: decklog.Store, memory: decklog.Memory, place: str, reason: str | None) -> bool:
    """Ask about one memory, and return whether to go on."""
    agent = store.agent(memory.agent)
    scope = agent if memory.subject is None else agent.subject(memory.subject)
    known = {"subject": memory.subject, "key": memory.key, "about": memory.about, "source": memory.source}
    facts = [f"said {render.when(memory.at)}", *(f"{name} {value!r}" for name, value in known.items() if value)]
    render.line()
    render.line(f"{place}: {_why(memory)}, {', '.join(facts)}")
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
            handle.confirm_memory(store._core, memory, reason)
        elif answer == "r":
            scope.memory.retire(id=memory.id, reason=reason)
    except (decklog.Refused, decklog.NotFound) as refusal:
        render.line(f"decklog: {refusal}", err=True)
    return bool(answer != "q")


def _why(memory: decklog.Memory) -> str:
    return "old fact" if memory.trusted else f"untrusted {memory.kind}"
