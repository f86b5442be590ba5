"""The command that runs and installs Claude Code's hook."""

import os
import sys
from pathlib import Path

import click

import decklog
from decklog._cli.invocation import Invocation, command, without_password
from decklog._hook import events, repository, settings


@command("hook")
@click.argument("action", type=click.Choice(["install", "uninstall"]), required=False)
@click.option(
    "--settings",
    "path",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The settings to change.  [default: .claude/settings.local.json in this repository]",
)
def hook(call: Invocation, action: str | None, path: Path | None) -> None:
    """Serve as a hook of Claude Code, or install that hook.

    Alone, it acts on the event on standard input: it gives the brief, records the conversation and notices changed
    files. The subject is the repository's path, unless --subject names another. `install` adds the hook to the
    settings, with the options given here, and `uninstall` takes it out.
    """
    if action is None:
        if path is not None:
            raise click.UsageError("--settings goes with `install` or `uninstall`.")
        sys.exit(events.respond(call.store, call.agent, call.subject))
    path = path or Path(repository.locate(os.getcwd()).worktree, ".claude", "settings.local.json")
    path = path.expanduser().absolute()
    if action == "uninstall":
        changed = settings.uninstall(path)
        sentence = f"Removed the hooks from {path}." if changed else f"{path} has no hooks of decklog."
    else:
        changed = settings.install(path, _checked_options(call))
        sentence = f"Added the hooks to {path}. They apply to new sessions." if changed else f"{path} has the hooks."
    call.output({"settings": str(path), "changed": changed}, sentence)


def _checked_options(call: Invocation) -> list[str]:
    """Return the options to install, after checking that they open a store and scope."""
    store = call.store
    if store is not None and "://" not in store:
        store = os.path.abspath(store)
    elif store is not None and without_password(store) != store:
        raise decklog.InvalidInput(
            "The store's URL has a password, which would be written to the settings. Leave out --store, and set "
            "DECKLOG_URL where Claude Code starts."
        )
    call.scope(call.open(create=True))
    given = zip(events.OPTIONS, (store, call.agent, call.subject), strict=True)
    return [word for option, value in given if value is not None for word in (option, value)]
