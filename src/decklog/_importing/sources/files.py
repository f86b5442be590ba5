"""The files behind a path: itself, those in a folder, or the members of a zip, which is never unpacked to disk."""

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

from decklog._importing.sources.records import Damaged
from decklog.errors import InvalidInput, NotFound

MAX_UNPACKED_BYTES = 50 * 10**9  # The largest exports, with their images, are a few gigabytes.
MAX_RATIO = 500  # Conversations deflate about tenfold, and filler a thousandfold.
_HARMLESS_BYTES = 50 * 10**6


@dataclass(frozen=True)
class File:
    name: str
    size: int
    open: Callable[[], IO[bytes]]
    alone: bool = False
    """Whether the user named this very file."""

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """Bytes that cannot be decoded come through as surrogates, so that a reader can say where they are."""
        try:
            with self.open() as raw:
                encoding = json.detect_encoding(raw.read(4))
                raw.seek(0)
                yield io.TextIOWrapper(raw, encoding, errors="surrogateescape")
        except (OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error) as error:
            raise Unreadable(getattr(error, "strerror", None) or str(error) or "it ends too early") from None


class Unreadable(Damaged):
    """The bytes themselves cannot be had, so there is no telling what the file is."""


@contextmanager
def behind(path: Path) -> Iterator[list[File]]:
    try:
        if path.is_dir():
            found, archive = _in_folder(path), None
        else:
            found, archive = [_on_disk(path, alone=True)], _archive(path)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"There is no file or folder {path}. Check the path.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {error.filename or path}: {error.strerror}. Check its permissions.") from None
    if archive is None:
        yield found
    else:
        with archive:
            yield _in_archive(path, archive)


def _on_disk(path: Path, *, alone: bool = False) -> File:
    return File(str(path), path.stat().st_size, lambda: path.open("rb"), alone)


def _in_folder(folder: Path) -> list[File]:
    def fail(error: OSError) -> None:
        raise error

    paths = (Path(parent, name) for parent, _, names in os.walk(folder, onerror=fail) for name in names)
    return [_on_disk(path) for path in sorted(paths) if path.is_file()]


def _archive(path: Path) -> zipfile.ZipFile | None:
    if not path.is_file():
        raise InvalidInput(f"{path} is a pipe or a device, and an import reads twice. Save it to a file first.")
    with path.open("rb") as file:
        if file.read(4) not in (b"PK\3\4", b"PK\5\6"):
            return None
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise InvalidInput(f"{path} is a zip whose directory is cut off or damaged. Download it again.") from None


def _in_archive(path: Path, archive: zipfile.ZipFile) -> list[File]:
    members = sorted((each for each in archive.infolist() if not each.is_dir()), key=lambda each: each.filename)
    # `zipfile` reads no more of a member than it declares, so the declared sizes can be relied on.
    sizes = [(str(path), sum(each.file_size for each in members), path.stat().st_size)]
    sizes += [(f"{path}/{each.filename}", each.file_size, each.compress_size) for each in members]
    for name, unpacked, packed in sizes:
        if unpacked > min(MAX_UNPACKED_BYTES, max(_HARMLESS_BYTES, MAX_RATIO * packed)):
            raise InvalidInput(
                f"{name} would unpack from {packed:,} to {unpacked:,} bytes. The limit is {MAX_RATIO} times the packed "
                f"size, and {MAX_UNPACKED_BYTES // 10**9} GB. If you trust it, unpack it and import the folder."
            )
    for each in members:
        # The other methods are unpacked with no bound on memory.
        if each.flag_bits & 0x61 or each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidInput(
                f"{path}/{each.filename} is encrypted, or packed by a method other than deflate. Unpack the zip and "
                "import the folder."
            )
    return [File(f"{path}/{each.filename}", each.file_size, partial(archive.open, each)) for each in members]
