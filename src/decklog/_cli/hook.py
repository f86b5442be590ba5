"""The command that runs and installs Claude Code's hook."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import click

import decklog
from decklog._cli.invocation import Invocation, command
from decklog._hook import events, project, settings
from decklog._storage.database import without_password


@command("hook")
@click.argument("action", type=click.Choice(["install", "uninstall"]), required=False)
@click.option(
    "--settings",
    "path",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The settings to change.  [default: .claude/settings.local.json in this repository]",
)
@click.option("--mcp", is_flag=True, help="Also add the MCP server to this repository's .mcp.json, on the same memory.")
def hook(call: Invocation, action: str | None, path: Path | None, mcp: bool) -> None:
    """Serve as a hook of Claude Code, or install that hook.

    Alone, it acts on the event on standard input: it gives the brief and the hand-over, records the conversation and
    notices changed files. The subject is the repository's path, unless --subject names another. `install` adds the hook
    to the settings, with the options given here, and `uninstall` takes it out, with its MCP server.

    SessionStart gives the brief and the hand-over, in at most 10,000 characters, and SubagentStart gives the brief.
    UserPromptSubmit tells what has changed, and brings up to three of the latest 5,000 memories, each once in a
    session. They are matched by words and not by meaning. PostToolUse notes Claude's tasks, and up to 10,000 files that
    it has read or edited, to tell it when they change. Stop, PreCompact and SessionEnd record the conversation, under
    ids by which an import of the same transcript adds nothing.

    The hand-over lists up to 20 files, 8 commits and 8 tasks, and compares up to 2,000 uncommitted files. Each worktree
    has its own visits, of which the latest 10 are kept. They are erased with their conversations, and are not exported.
    Without git, it compares the folder's files. If git fails or takes over 4 seconds, it compares only instruction
    files such as CLAUDE.md. Git writes and fetches nothing, and runs no program that a repository's configuration
    names.

    It never answers a permission prompt. On an error it exits with 1, which Claude Code shows and passes over. It waits
    12 seconds for a locked store. `install` replaces only its own entries, changes nothing if a file cannot be parsed,
    and refuses a --store with a password.
    """
    if action is None:
        if path is not None or mcp:
            raise click.UsageError("--settings and --mcp go with `install` or `uninstall`.")
        sys.exit(events.respond(call.store, call.agent, call.subject))
    location = project.locate(os.getcwd())
    path = (path or Path(location.worktree, ".claude", "settings.local.json")).expanduser().absolute()
    servers = Path(location.worktree, ".mcp.json")
    if action == "uninstall":
        changed, with_server = settings.uninstall(path, servers)
        also = f", and the MCP server from {servers}" * with_server
        sentence = f"Removed the hooks from {path}{also}." if changed else f"{path} has no hooks of decklog."
    else:
        if mcp and find_spec("mcp") is None:
            raise decklog.Refused("--mcp needs the server's packages. Install its extra: pip install '.[server]'")
        options, subject = _checked_options(call), project.subject_of(location)
        changed, with_server = settings.install(path, options, servers, subject, with_server=mcp)
        also = f", and the MCP server to {servers}" * with_server
        added = f"Added the hooks to {path}{also}. They apply to new sessions."
        sentence = added if changed else f"{path} has the hooks."
    call.output({"settings": str(path), "changed": changed, "mcp": str(servers) if with_server else None}, sentence)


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
