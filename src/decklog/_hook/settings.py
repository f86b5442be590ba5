"""Adds and removes decklog's hooks in a settings file of Claude Code, and leaves the rest unchanged."""

import copy
import json
import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from decklog._hook import events
from decklog.errors import Refused


def install(path: Path, options: list[str]) -> bool:
    """Add the hooks, in place of any earlier ones of ours, and return whether the file changed."""
    # Claude Code has its own PATH, so the path is absolute. -P stops a project's modules from shadowing ours.
    command = shlex.join([sys.executable, "-P", "-m", "decklog", "hook", *options])
    return _edit(path, command)


def uninstall(path: Path) -> bool:
    return _edit(path, None)


def _edit(path: Path, command: str | None) -> bool:
    text, before = _read(path)
    settings = copy.deepcopy(before)
    hooks = settings.get("hooks", {})
    emptied = [event for event, groups in hooks.items() if _remove_ours(groups) and not groups]
    if command is not None:
        settings["hooks"] = hooks
        for event in events.EVENTS:
            matcher = {"matcher": "|".join(events.FILE_TOOLS)} if event == "PostToolUse" else {}
            ours = {"type": "command", "command": command, "timeout": events.TIMEOUT}
            hooks.setdefault(event, []).append({**matcher, "hooks": [ours]})
    for event in emptied:
        if not hooks[event]:
            del hooks[event]
    if emptied and not hooks:
        del settings["hooks"]
    if settings == before:
        return False
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    ending = "\n" if text.endswith("\n") or not text else ""
    _write_atomically(path, json.dumps(settings, indent=indent, ensure_ascii=False) + ending)
    return True


def _remove_ours(groups: list[dict[str, Any]]) -> bool:
    """A group that also has someone else's hooks keeps those."""
    affected = [group for group in groups if any(map(_is_ours, group.get("hooks", [])))]
    for group in affected:
        group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
        if not group["hooks"]:
            groups[:] = [other for other in groups if other is not group]
    return bool(affected)


def _is_ours(hook: object) -> bool:
    """Whether it runs `decklog hook` and nothing else."""
    if not (isinstance(hook, dict) and isinstance(command := hook.get("command"), str)):
        return False
    try:
        program, *words = shlex.split(command)
    except ValueError:
        return False
    prefix = ["hook"] if os.path.basename(program) == "decklog" else ["-P", "-m", "decklog", "hook"]
    return words[: len(prefix)] == prefix and events.parse_options(words[len(prefix) :]) is not None


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        if not path.exists():
            return "", {}
        if not path.is_file():
            raise ValueError("it is not a file")
        text = path.read_text(encoding="utf-8-sig")
        settings = json.loads(text, object_pairs_hook=_reject_duplicate_keys) if text.strip() else {}
        _check_shape(settings)
    except (OSError, ValueError, RecursionError) as error:
        raise Refused(f"{path} cannot be read as settings ({error}), and was left alone. Mend it first.") from None
    return text, settings


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has a name twice, and one value would be lost")
    return found


def _check_shape(settings: object) -> None:
    if not (isinstance(settings, dict) and isinstance(hooks := settings.get("hooks", {}), dict)):
        raise ValueError("it and its `hooks` must be JSON objects")
    for event, groups in hooks.items():
        if not isinstance(groups, list) or not all(
            isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
        ):
            raise ValueError(f"`hooks.{event}` must be a list of objects, each with a list of `hooks`")


def _write_atomically(path: Path, text: str) -> None:
    """Replace the file atomically, following links and keeping its permissions, since it may hold secrets."""
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError("it is read-only")
        temporary.touch(0o600 if target.exists() else 0o666)
        with temporary.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        with suppress(OSError):
            temporary.unlink()
        raise Refused(f"{path} cannot be written ({error}), and was left alone. Check its permissions.") from None
