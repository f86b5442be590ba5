"""Lists the files at a path, and opens them as text."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from decklog._importing.sources.records import MalformedInput
from decklog.errors import InvalidInput, NotFound

READ_ERRORS = (OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error)
_TOOLS_FOLDERS = (".git", "node_modules", "site-packages", "__pycache__", "__MACOSX")


@dataclass(frozen=True)
class File:
    name: str
    size: int
    open: Callable[[], IO[bytes]]
    modified: float = 0

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """Undecodable bytes come through as surrogates, so that a reader can locate them."""
        try:
            with self.open() as raw:
                encoding = json.detect_encoding(raw.read(4))
                raw.seek(0)
                yield io.TextIOWrapper(raw, encoding, errors="surrogateescape")
        except READ_ERRORS as error:
            raise UnreadableFile(describe_error(error)) from None


class UnreadableFile(MalformedInput):
    """The bytes cannot be read, so the file's format is unknown."""


def describe_error(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or "it ends too early"


def list_path(path: Path) -> list[File]:
    """Return the file itself, or the files in the folder and below it."""
    try:
        if path.is_dir():
            return [_disk_file(each) for each in sorted(_walk(path)) if each.is_file()]
        found = _disk_file(path)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"There is no file or folder {path}. Check the path.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {error.filename or path}: {error.strerror}. Check its permissions.") from None
    if not path.is_file():
        raise InvalidInput(f"{path} is a pipe or a device, and an import reads twice. Save it to a file first.")
    return [found]


def _disk_file(path: Path) -> File:
    status = path.stat()
    return File(str(path), status.st_size, lambda: path.open("rb"), status.st_mtime)


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if name not in _TOOLS_FOLDERS]
        yield from (Path(parent, name) for name in names)
