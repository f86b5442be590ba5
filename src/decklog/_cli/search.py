"""The commands that search history and rebuild the search indexes."""

from typing import Any

import click

from decklog._cli import render
from decklog._cli.invocation import Invocation, command, limit_option, note_on_unknown_agent, zone_option
from decklog._history.messages import with_ellipses
from decklog._storage import zones


@command("search")
@click.argument("query")
@limit_option(10)
@click.option("--speaker", metavar="NAME", help="Only what this speaker said.")
@click.option("--since", metavar="TIME", help="Only from this time on, as in 2026-03-01 or 2026-03-01T09:30Z.")
@click.option("--until", metavar="TIME", help="Only up to this time, or to the end of this day.")
@zone_option
@click.option(
    "--no-abstain",
    "abstain",
    flag_value=False,
    default=True,
    help="Show the nearest messages even if none is relevant.",
)
def search(call: Invocation, query: str, zone: str | None, **options: Any) -> None:
    """Find messages in the history, best match first.

    Of a long message it shows the part that matched. --json has the whole text too.
    """
    store = call.open(zone=zone)
    hits = call.scope(store).history.search(query, **options)
    if call.json:
        render.print_json({"hits": hits, "omitted": hits.omitted})
        return
    for hit in hits:
        at = zones.local_time(hit.at, store._core.zone)
        when = at.isoformat(" ", "seconds") if at.utcoffset() else render.timestamp(at)
        render.line(f"{when}  {hit.conversation}  {hit.id}  ({'; '.join(hit.why)})")
        render.line(f"  {hit.speaker}: {' '.join(with_ellipses(hit).split())}")
    if not hits:
        render.line(f"No message matches.{note_on_unknown_agent(store, call.scope(store).agent_name)}", err=True)


@command("reindex", agent_help="Only this agent, with its subjects.  [default: the whole store]")
def reindex(call: Invocation) -> None:
    """Build the search indexes again, after a change of model or release.

    The store stays in use meanwhile. If this is interrupted, run it again.
    """
    from rich.console import Console
    from rich.progress import Progress

    store = call.open()
    scopes = [scope._address for scope in store.scopes() if call.agent in (None, scope.agent_name)]
    if call.subject is not None:
        scopes = [call.scope(store)._address]
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task, done = progress.add_task("Indexing", total=None), 0
        for count in store._core.search.reindex(scopes):
            done += count
            progress.update(task, description=f"Indexing and embedding: {done:,} items so far")
    call.output({"scopes": len(scopes)}, f"Scopes indexed again: {len(scopes):,}.")
