"""The commands that write and read what an agent knows."""

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, reason_option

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
def remember(
    call: Invocation, text: str, kind: str, key: str | None, ttl: float | None, source: str | None, about: str | None
) -> None:
    """Store a memory."""
    scope = call.scope(call.open(create=True))
    _confirm(call, scope, scope.memory.remember(text, kind=kind, key=key, about=about, ttl=ttl, source=source))


@command("correct")
@click.argument("text")
@_key_option
@click.option("--all-subjects", is_flag=True, help="Correct the agent for every subject.")
@reason_option
def correct(call: Invocation, text: str, key: str | None, all_subjects: bool, reason: str | None) -> None:
    """Store a correction that the agent cannot overrule.

    Say whom it is for: one existing --subject, or --all-subjects.
    """
    if all_subjects == (call.subject is not None):
        raise decklog.InvalidInput("Say whom the correction is for: pass either --subject NAME or --all-subjects.")
    store = call.open(create=all_subjects)
    scope = call.scope_to_decide_in(store)
    known = store.agent(scope.agent_name).subjects()
    if not all_subjects and scope.subject_name not in known:
        from difflib import get_close_matches

        by_spelling = {name.casefold(): name for name in known}
        close = get_close_matches(str(scope.subject_name).casefold(), by_spelling, n=1)
        advice = f"Did you mean {by_spelling[close[0]]!r}?" if close else "Check --agent and --subject."
        raise decklog.NotFound(f"Agent {scope.agent_name!r} has no subject {scope.subject_name!r}. {advice}")
    _confirm(call, scope, scope.memory.remember(text, kind="correction", key=key, locked=True, reason=reason))


@command("recall")
@click.argument("query")
@click.option("--limit", type=int, default=10, show_default=True, metavar="N", help="The most to show.")
def recall(call: Invocation, query: str, limit: int) -> None:
    """Find memories, best match first."""
    found = call.scope(call.open()).memory.recall(query, limit=limit)
    if call.json:
        render.as_json({"memories": found, "omitted": found.omitted})
    elif found:
        render.table(["ID", "KIND", "KEY", "TEXT"], [(each.id, _kind(each), each.key, each.text) for each in found])
        render.left_out(found.omitted)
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
    call.answer({"memories": retired}, f"Memories retired in {label(scope)}: {len(retired)}.")


def _confirm(call: Invocation, scope: decklog.Scope, memory: decklog.Memory) -> None:
    call.answer(memory, f"Stored {_kind(memory)} {memory.id} in {label(scope)}.")


def _kind(memory: decklog.Memory) -> str:
    return memory.kind if memory.trusted else f"{memory.kind} (untrusted)"
