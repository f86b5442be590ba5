"""Adds and removes decklog's hooks and MCP server in Claude Code's settings, and leaves the rest unchanged."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from decklog._hook import events, names
from decklog._hook.json_files import JsonFile
from decklog.errors import Refused

_SERVER = "decklog"
_APPROVED = "enabledMcpjsonServers"  # Claude Code asks before it starts a server that is not in this list.
_SERVER_WORDS = [*names.MODULE, "mcp", "--no-log"]  # The hook records the conversation, so the model need not.


class Outcome(NamedTuple):
    changed: bool
    with_server: bool


def install(path: Path, options: list[str], servers_path: Path, subject: str, *, with_server: bool) -> Outcome:
    """Add the hooks, in place of any earlier ones of ours. Both files are read before either is written.

    A server that came with earlier hooks gets the new options too, so that the two stay on one memory. `subject` is
    the hook's own for this repository, which the server must be told.
    """
    settings = JsonFile(path, _check_settings)
    # Claude Code has its own PATH, so the path is absolute.
    _set_hooks(settings.content, shlex.join([sys.executable, *names.MODULE, "hook", *options]))
    servers = JsonFile(servers_path, _check_servers) if with_server else _with_our_server(settings, servers_path)
    if servers is None:
        return Outcome(settings.save(), False)
    _set_server(servers, options if "--subject" in options[::2] else [*options, "--subject", subject])
    if _SERVER not in (approved := settings.content.setdefault(_APPROVED, [])):
        approved.append(_SERVER)
    return Outcome(any([settings.save(), servers.save()]), True)


def uninstall(path: Path, servers_path: Path) -> Outcome:
    settings = JsonFile(path, _check_settings)
    _set_hooks(settings.content, None)
    if (servers := _with_our_server(settings, servers_path)) is None:
        return Outcome(settings.save(), False)
    del servers.content["mcpServers"][_SERVER]
    settings.content[_APPROVED].remove(_SERVER)
    if not settings.content[_APPROVED]:
        del settings.content[_APPROVED]
    return Outcome(any([servers.save(), settings.save()]), True)


def _set_hooks(settings: dict[str, Any], command: str | None) -> None:
    hooks = settings.get("hooks", {})
    emptied = [event for event, groups in hooks.items() if _remove_ours(groups) and not groups]
    if command is not None:
        settings["hooks"] = hooks
        for event in names.EVENTS:
            matcher = {"matcher": "|".join(names.TOOLS)} if event == "PostToolUse" else {}
            ours = {"type": "command", "command": command, "timeout": events.TIMEOUT}
            hooks.setdefault(event, []).append({**matcher, "hooks": [ours]})
    for event in emptied:
        if not hooks[event]:
            del hooks[event]
    if emptied and not hooks:
        del settings["hooks"]


def _remove_ours(groups: list[dict[str, Any]]) -> bool:
    """A group that also has someone else's hooks keeps those."""
    affected = [group for group in groups if any(map(_is_our_hook, group.get("hooks", [])))]
    for group in affected:
        group["hooks"] = [hook for hook in group["hooks"] if not _is_our_hook(hook)]
        if not group["hooks"]:
            groups[:] = [other for other in groups if other is not group]
    return bool(affected)


def _is_our_hook(hook: object) -> bool:
    """Whether it runs `decklog hook` and nothing else."""
    if not (isinstance(hook, dict) and isinstance(command := hook.get("command"), str)):
        return False
    try:
        program, *words = shlex.split(command)
    except ValueError:
        return False
    prefix = ["hook"] if os.path.basename(program) == "decklog" else [*names.MODULE, "hook"]
    return words[: len(prefix)] == prefix and events.parse_options(words[len(prefix) :]) is not None


def _with_our_server(settings: JsonFile, path: Path) -> JsonFile | None:
    """Open the file of servers, if it has one that was installed with these settings."""
    if _SERVER not in settings.content.get(_APPROVED, []):
        return None
    servers = JsonFile(path, _check_servers)
    return servers if _is_our_server(servers.content.get("mcpServers", {}).get(_SERVER)) else None


def _is_our_server(server: object) -> bool:
    words = server.get("args") if isinstance(server, dict) else None
    return isinstance(words, list) and words[: len(_SERVER_WORDS)] == _SERVER_WORDS


def _set_server(servers: JsonFile, options: list[str]) -> None:
    """Whatever the user has added to our entry stays, such as `--hold-rules`."""
    server = servers.content.setdefault("mcpServers", {}).setdefault(_SERVER, {"args": _SERVER_WORDS})
    if not _is_our_server(server):
        raise Refused(
            f"{servers.path} has a server of your own called {_SERVER!r}, so nothing was changed. Remove it, and to "
            "keep its memory, pass its --store, --agent and --subject to this command."
        )
    added, rest = [], iter(server["args"][len(_SERVER_WORDS) :])
    for word in rest:
        if word in events.OPTIONS:
            next(rest, None)
        elif str(word).partition("=")[0] not in events.OPTIONS:
            added.append(word)
    server.update(command=sys.executable, args=[*_SERVER_WORDS, *options, *added])


def _check_settings(settings: dict[str, Any]) -> None:
    if not isinstance(hooks := settings.get("hooks", {}), dict):
        raise ValueError("`hooks` must be a JSON object")
    if not isinstance(settings.get(_APPROVED, []), list):
        raise ValueError(f"`{_APPROVED}` must be a list")
    for event, groups in hooks.items():
        if not isinstance(groups, list) or not all(
            isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
        ):
            raise ValueError(f"`hooks.{event}` must be a list of objects, each with a list of `hooks`")


def _check_servers(servers: dict[str, Any]) -> None:
    if not isinstance(servers.get("mcpServers", {}), dict):
        raise ValueError("`mcpServers` must be a JSON object")
