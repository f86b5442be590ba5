"""Edits a JSON file of the user's, keeping its indentation, links and permissions. A damaged one is left alone."""

import copy
import json
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from decklog.errors import Refused


class JsonFile:
    """Change `content`, and then `save`. `check_shape` raises `ValueError` for an object that cannot be edited."""

    def __init__(self, path: Path, check_shape: Callable[[dict[str, Any]], None]) -> None:
        self.path = path
        try:
            if path.exists() and not path.is_file():
                raise ValueError("it is not a file")
            self._text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
            self._before = json.loads(self._text.rstrip() or "{}", object_pairs_hook=_reject_duplicates)
            if not isinstance(self._before, dict):
                raise ValueError("it must be a JSON object")
            check_shape(self._before)
            self.content: dict[str, Any] = copy.deepcopy(self._before)
        except (OSError, ValueError, RecursionError) as error:
            raise Refused(f"{path} cannot be read as settings ({error}), and was left alone. Mend it first.") from None

    def save(self) -> bool:
        """Return whether the file changed."""
        if self.content == self._before:
            return False
        indent = found[1] if (found := re.search(r'\n([ \t]+)"', self._text)) else "  "
        ending = "\n" if self._text.endswith("\n") or not self._text else ""
        _write_atomically(self.path, json.dumps(self.content, indent=indent, ensure_ascii=False) + ending)
        return True


def _reject_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has a name twice, and one value would be lost")
    return found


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
