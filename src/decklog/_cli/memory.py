"""The commands that store, find, retire and restore memories."""

from typing import Any

import click

import decklog
from decklog._brief import fit
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, limit_option, reason_option, zone_option
from decklog._memory import checks, decisions, writes
from decklog._storage import Listing, values

_key_option = click.option("--key", metavar="KEY", help="Replaces what is stored under this key, keeping its history.")
replaces_option = click.option(
    "--replaces", metavar="ID", multiple=True, help="End this memory in its favour. It may be repeated."
)


@command("remember")
@click.argument("text")
@click.option(
    "--kind",
    default="fact",
    show_default=True,
    metavar="KIND",
    help="rule, correction, preference, fact, belief, mention, todo or summary.",
)
@_key_option
@click.option("--ttl", type=float, metavar="SECONDS", help="Forget it after this long.")
@click.option("--until", metavar="DATE", help="Forget it after this day or time, as in 2027-03-01.")
@click.option("--due", metavar="DATE", help="When a todo is due.")
@replaces_option
@click.option("--source", metavar="NAME", help="Who or what said so.")
@click.option("--about", metavar="NAME", help="Whom or what it is about.")
@click.option(
    "--path",
    "paths",
    metavar="FILE",
    multiple=True,
    help="Mark it once this file has changed. It may be repeated.  [default: the files that TEXT names]",
)
@zone_option
@reason_option
def remember(call: Invocation, text: str, zone: str | None, reason: str | None, **options: Any) -> None:
    """Store a memory."""
    if None not in (options["ttl"], options["until"]):
        raise decklog.InvalidInput("Say when it expires: pass either --ttl or --until, not both.")
    if options["due"] is not None and options["kind"] != "todo":
        raise decklog.InvalidInput("Only a todo has a due date. Pass --kind todo, or leave --due out.")
    scope = call.scope(call.open(create=not options["replaces"], zone=zone))
    new = checks.new_memory(scope._core.zone, text, **options | {"paths": options["paths"] or None})
    written = writes.embed_and_write(scope._core, scope._address, new, values.check_reason(reason))
    memory = written.memory
    _print_stored(call, scope, memory)
    fit.warn_if_too_long(memory.kind, memory.text, memory.key, memory.about, memory.source)
    if memory.paths:
        render.line(f"It is tied to {', '.join(map(repr, memory.paths))}.", err=True)
    for earlier in written.replaced:
        render.line(f"It replaces {earlier.kind} {earlier.id}: {values.excerpt(earlier.text)}", err=True)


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
    scope = call.scope(call.open())
    _print_list(call, scope, scope.memory.recall(query, limit=limit), "No memory matches.")


@command("related")
@click.argument("text")
@limit_option(3)
def related(call: Invocation, text: str, limit: int) -> None:
    """List the memories nearest to a text, however far, such as those that it might replace."""
    scope = call.scope(call.open())
    _print_list(call, scope, scope.memory.related(text, limit=limit), "Nothing is remembered here.")


@command("retire")
@click.option("--key", metavar="KEY", help="Every memory with this key.")
@click.option("--id", "ids", metavar="ID", multiple=True, help="One memory. It may be given up to 2,000 times.")
@reason_option
def retire(call: Invocation, key: str | None, ids: tuple[str, ...], reason: str | None) -> None:
    """Take a memory out of use. Its history stays."""
    if (key is None) == (not ids):
        raise decklog.InvalidInput("Say what to retire: pass either --key KEY or --id ID.")
    scope = call.scope(call.open())
    if ids:
        retired = decisions.retire(scope._core, scope._address, ids, reason)
    else:
        retired = scope.memory.retire(key=key, reason=reason)
    call.output({"memories": retired}, f"Memories retired in {label(scope)}: {len(retired)}.")


@command("restore")
@click.argument("memory_id", metavar="ID")
@reason_option
def restore(call: Invocation, memory_id: str, reason: str | None) -> None:
    """Bring back a memory that was replaced or retired."""
    scope = call.scope_for_decision(call.open())
    memory = scope.memory.restore(memory_id, reason=reason)
    call.output(memory, f"Restored {_kind_label(memory)} {memory.id} in {label(scope)}.")


def describe_origin(origin: "decklog.Origin") -> str:
    said = f"{origin.speaker}, in message {origin.message!r} of conversation {origin.conversation!r}"
    return f"drawn from {said if origin.memory is None else f'memory {origin.memory}'}: {origin.quote!r}"


def _print_list(call: Invocation, scope: decklog.Scope, found: Listing[decklog.Memory], if_empty: str) -> None:
    if call.json:
        render.print_json({"memories": found, "omitted": found.omitted})
    elif found:
        rows = [
            (each.id, _kind_label(each), each.key, each.times, each.due, "model" if each.by_model else None, each.text)
            for each in found
        ]
        render.table(["ID", "KIND", "KEY", "TIMES", "DUE", "BY", "TEXT"], rows, scope._core.zone)
        for each in found:
            if each.origin is not None:
                render.line(f"{each.id} is {describe_origin(each.origin)}")
        render.note_omitted(found.omitted)
    else:
        render.line(if_empty, err=True)


def _print_stored(call: Invocation, scope: decklog.Scope, memory: decklog.Memory) -> None:
    call.output(memory, f"Stored {_kind_label(memory)} {memory.id} in {label(scope)}.")


def _kind_label(memory: decklog.Memory) -> str:
    marks = ["untrusted"] * (not memory.trusted) + render.changed_files(memory)
    return f"{memory.kind} ({', '.join(marks)})" if marks else memory.kind
