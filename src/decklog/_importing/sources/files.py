"""Lists the files at a path, which is a file, a folder or a zip. Nothing is unpacked to disk."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from decklog._importing.sources.records import MalformedInput
from decklog.errors import InvalidInput, NotFound

MAX_UNPACKED_BYTES = 50 * 10**9  # The largest exports, with their images, are a few gigabytes.
MAX_RATIO = 500  # Conversations deflate about tenfold, and filler a thousandfold.
_HARMLESS_BYTES = 50 * 10**6


@dataclass(frozen=True)
class File:
    name: str
    size: int
    open: Callable[[], IO[bytes]]
    named_by_user: bool = False

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """Undecodable bytes come through as surrogates, so that a reader can locate them."""
        try:
            with self.open() as raw:
                encoding = json.detect_encoding(raw.read(4))
                raw.seek(0)
                yield io.TextIOWrapper(raw, encoding, errors="surrogateescape")
        except (OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error) as error:
            raise UnreadableFile(getattr(error, "strerror", None) or str(error) or "it ends too early") from None


class UnreadableFile(MalformedInput):
    """The bytes cannot be read, so the file's format is unknown."""


@contextmanager
def open_path(path: Path) -> Iterator[list[File]]:
    try:
        if path.is_dir():
            found, archive = _list_folder(path), None
        else:
            found, archive = [_disk_file(path, named_by_user=True)], _open_zip(path)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"There is no file or folder {path}. Check the path.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {error.filename or path}: {error.strerror}. Check its permissions.") from None
    if archive is None:
        yield found
    else:
        with archive:
            yield _list_zip(path, archive)


def _disk_file(path: Path, *, named_by_user: bool = False) -> File:
    return File(str(path), path.stat().st_size, lambda: path.open("rb"), named_by_user)


def _list_folder(folder: Path) -> list[File]:
    def fail(error: OSError) -> None:
        raise error

    paths = (Path(parent, name) for parent, _, names in os.walk(folder, onerror=fail) for name in names)
    return [_disk_file(path) for path in sorted(paths) if path.is_file()]


def _open_zip(path: Path) -> zipfile.ZipFile | None:
    if not path.is_file():
        raise InvalidInput(f"{path} is a pipe or a device, and an import reads twice. Save it to a file first.")
    with path.open("rb") as file:
        if file.read(4) not in (b"PK\3\4", b"PK\5\6"):
            return None
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise InvalidInput(f"{path} is a zip whose directory is cut off or damaged. Download it again.") from None


def _list_zip(path: Path, archive: zipfile.ZipFile) -> list[File]:
    members = sorted(
        (member for member in archive.infolist() if not member.is_dir()), key=lambda member: member.filename
    )
    # `zipfile` reads no more of a member than it declares, so the declared sizes can be relied on.
    sizes = [(str(path), sum(member.file_size for member in members), path.stat().st_size)]
    sizes += [(f"{path}/{member.filename}", member.file_size, member.compress_size) for member in members]
    for name, unpacked, packed in sizes:
        if unpacked > min(MAX_UNPACKED_BYTES, max(_HARMLESS_BYTES, MAX_RATIO * packed)):
            raise InvalidInput(
                f"{name} would unpack from {packed:,} to {unpacked:,} bytes. The limit is {MAX_RATIO} times the packed "
                f"size, and {MAX_UNPACKED_BYTES // 10**9} GB. If you trust it, unpack it and import the folder."
            )
    for member in members:
        # The other methods are unpacked with unbounded memory.
        if member.flag_bits & 0x61 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidInput(
                f"{path}/{member.filename} is encrypted, or packed by a method other than deflate. Unpack the zip and "
                "import the folder."
            )
    return [File(f"{path}/{member.filename}", member.file_size, partial(archive.open, member)) for member in members]
