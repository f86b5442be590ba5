"""The commands that erase data on request and prune it by age."""

import sys
from collections.abc import Callable

import click

import decklog
from decklog._cli import render
from decklog._cli.invocation import Invocation, command, label, reason_option
from decklog._erasure import compaction, pruning, scope_erasure
from decklog._learning import adapters
from decklog._storage import values

_EXPIRED_DAYS = 30.0  # This lets `as_of` look back into last month.
_RETENTIONS = {
    "expired": "Memories that expired this long ago.",
    "replaced": "Versions that were replaced or retired this long ago.",
    "mentions": "Mentions last raised this long ago.",
    "ratings": "Ratings given this long ago. Until then, their replies and what led to them are kept.",
    "history": "Messages this old.",
    "runs": "Runs that succeeded or were cancelled this long ago, with their steps, notes and briefs.",
    "trail": "Events this old.",
}


@command("erase")
@click.option("--key", metavar="KEY", help="Only the memory with this key, in all its versions.")
@click.option("--id", "item_id", metavar="ID", help="Only this memory, or with --conversation this message.")
@click.option("--about", metavar="NAME", help="With --key, only what is about this person or thing.")
@click.option("--versions", is_flag=True, help="With --id or --key, also what replaced it and what it replaced.")
@click.option("--conversation", metavar="NAME", help="Only this conversation.")
@click.option("--force", is_flag=True, help="Erase the scope even while an effect is open or unknown.")
@click.option("--forget-effects", is_flag=True, help="Also forget which effects were done, so they can run again.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@reason_option
def erase(
    call: Invocation,
    key: str | None,
    item_id: str | None,
    about: str | None,
    versions: bool,
    conversation: str | None,
    force: bool,
    forget_effects: bool,
    yes: bool,
    reason: str | None,
) -> None:
    """Erase a subject or an agent, or one memory or conversation, for good.

    An agent goes with all its subjects. Done effects stay done, unless --forget-effects.

    On SQLite it ends by rewriting the file, unless another reader has it open or over 32 MiB remain. It then warns, and
    `decklog prune --compact` finishes the job. Backups, exports, PostgreSQL's log and trained weights are out of its
    reach.
    """
    whole_scope = (key, item_id, conversation) == (None, None, None)
    if key is not None and (item_id, conversation) != (None, None):
        raise decklog.InvalidInput("--key names a memory by itself. Leave out --id and --conversation.")
    if about is not None and key is None:
        raise decklog.InvalidInput("--about narrows an erasure by key, so nothing was erased. Pass --key with it.")
    if versions and (whole_scope or conversation is not None):
        raise decklog.InvalidInput("--versions applies to a memory, so nothing was erased. Name one by --id or --key.")
    if not whole_scope and (force or forget_effects):
        raise decklog.InvalidInput("--force and --forget-effects apply to a whole scope. Leave them out.")
    if whole_scope and not call.is_narrowed:
        raise decklog.InvalidInput("Say what to erase: pass --subject, --agent, --key, --id or --conversation.")
    store = call.open()
    scope = call.scope(store)
    what = _describe_target(scope, key, item_id, conversation, about)
    if versions:
        what = f"every version of {what}"
    if whole_scope and not scope_erasure.has_been_used(store._core, scope._address):
        raise decklog.NotFound(
            f"Nothing is stored in {label(scope)}, so nothing was erased. Check --agent and --subject."
        )
    if whole_scope and (open_runs := scope_erasure.count_unfinished_runs(store._core, scope._address)):
        what += f", with {open_runs:,} unfinished run{'s' * (open_runs > 1)} that will now never go on"
    if not yes:
        confirm_erasure(what)
    if conversation is not None:
        counts = {"messages": scope.history.erase(conversation, item_id, reason=reason)}
    elif not whole_scope:
        counts = {"memories": scope.memory.erase(key=key, id=item_id, about=about, versions=versions, reason=reason)}
    else:
        counts = {}
        scope.erase(forget_effects=forget_effects, force=force, reason=reason)
    record: dict[str, object] = {"agent": scope.agent_name, "subject": scope.subject_name, "erased": True, **counts}
    if holding := adapters.holding_erased(store._core, scope._address):  # The erasure has warned of each.
        record["adapters"] = [adapter.folder for adapter in holding]
    call.output(record, f"Erased {what}.")


def _retention_options(function: Callable[..., None]) -> Callable[..., None]:
    for kind, what in reversed(_RETENTIONS.items()):
        function = click.option(f"--{kind}", type=click.FloatRange(0, 36_500), metavar="DAYS", help=what)(function)
    return function


@command("prune")
@_retention_options
@click.option("--compact", is_flag=True, help="Then rewrite a SQLite file to its smallest. Writers wait meanwhile.")
@click.option("--dry-run", is_flag=True, help="Only count what would go.")
@reason_option
def prune(call: Invocation, compact: bool, dry_run: bool, reason: str | None, **days: float | None) -> None:
    """Delete what is older than its kind's retention, in an agent and its subjects.

    A kind without a retention is kept. With no option, it is --expired 30. Effects are never pruned, and a pruned run
    still counts as finished.

    A pruned run has no result. A run with an effect in doubt is kept, as is a locked mention, and an old value for as
    long as an earlier summary might repeat it. --expired also takes summaries that are past their week, and --history a
    framework's saved replies and briefs.
    """
    given = {kind: age for kind in _RETENTIONS if (age := days[kind]) is not None}
    if not given and not compact:
        given = {"expired": _EXPIRED_DAYS}
    ages = {kind: values.parse_duration(age * 86_400, f"--{kind}", zero=True) for kind, age in given.items()}
    store = call.open()
    scope = call.scope(store)
    if ages and not scope_erasure.has_been_used(store._core, scope._address):
        render.warn(f"Nothing is stored in {label(scope)}. Check --agent and --subject.")
    counts = pruning.prune(store._core, scope._address, ages, dry_run=dry_run, reason=reason)
    if compact and not dry_run:
        compaction.compact(store._core)
    listed = ", ".join(f"{kind} {count:,}" for kind, count in counts.items())
    sentences = [f"{'Would prune' if dry_run else 'Pruned'} in {label(scope)}: {listed}."] if counts else []
    if compact:
        sentences.append("Would compact the store." if dry_run else "Compacted the store.")
    call.output({"dry_run": dry_run, **counts}, " ".join(sentences))


def _describe_target(
    scope: decklog.Scope, key: str | None, item_id: str | None, conversation: str | None, about: str | None
) -> str:
    if conversation is not None:
        part = "" if item_id is None else f"message {item_id!r} of "
        return f"{part}conversation {conversation!r} in {label(scope)}"
    if (key, item_id) != (None, None):
        narrowed = "" if about is None else f" about {about!r}"
        return f"memory {item_id if key is None else key!r}{narrowed} in {label(scope)}"
    return f"all of {label(scope)}{' and its subjects' if scope.subject_name is None else ''}"


def confirm_erasure(what: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise decklog.Refused(f"Erasing {what} cannot be undone, and there is no terminal to ask on. Pass --yes.")
    if not click.confirm(render.escape(f"Erase {what}? This cannot be undone."), err=True):
        raise decklog.Refused("Nothing was erased. Answer y, or pass --yes.")
