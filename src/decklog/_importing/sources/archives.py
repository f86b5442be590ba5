"""Opens zips, and zips in zips, within limits of depth and size. No member is written to disk under its name."""

import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from functools import partial
from typing import IO

from decklog._importing.sources.files import READ_ERRORS, File, describe_error
from decklog.errors import InvalidInput

MAX_UNPACKED_BYTES = 50 * 10**9  # The largest exports, with their images, are a few gigabytes.
MAX_RATIO = 500  # Conversations deflate about tenfold, and filler a thousandfold.
MAX_DEPTH = 3  # OpenAI's export is two deep, and its owner may zip it once more.
MAX_INNER_ZIPS = 200  # Each may hold a file open, and macOS allows a process 256.
_HARMLESS_BYTES = 50 * 10**6
_UNPACK_IT = "If you trust it, unpack it and import the folder."


def is_zip(file: File) -> bool:
    try:
        with file.open() as raw:
            return raw.read(4) in (b"PK\3\4", b"PK\5\6")
    except READ_ERRORS:  # Reading it as text will report this.
        return False


class Unpacker:
    """Opens one zip on disk and the zips in it. They share one allowance, so that nesting cannot multiply it."""

    def __init__(self, outermost: File) -> None:
        self._outermost = outermost
        self._unpacked = self._inner_zips = 0

    def members(self, file: File, depth: int, stack: ExitStack) -> list[File]:
        """List a zip that lies within `depth` others. Its members can be read until the stack is closed."""
        self._inner_zips += depth > 0
        if depth >= MAX_DEPTH:
            raise InvalidInput(f"{file.name} is nested too deeply. The limit is {MAX_DEPTH} zips deep. {_UNPACK_IT}")
        if self._inner_zips > MAX_INNER_ZIPS:
            raise InvalidInput(f"{self._outermost.name} holds more than {MAX_INNER_ZIPS} zips. {_UNPACK_IT}")
        try:
            raw = stack.enter_context(file.open())
            source = _copy(raw, stack) if depth else raw
        except READ_ERRORS as error:
            raise InvalidInput(f"Cannot unpack {file.name}: {describe_error(error)}. {_UNPACK_IT}") from None
        try:
            archive = stack.enter_context(zipfile.ZipFile(source))
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
            raise InvalidInput(
                f"{file.name} is a zip whose directory is cut off or damaged. Download it again."
            ) from None
        members = sorted((each for each in archive.infolist() if not each.is_dir()), key=lambda each: each.filename)
        # `zipfile` reads no more of a member than it declares, so the declared sizes can be relied on.
        unpacked = self._unpacked + sum(member.file_size for member in members)
        _check_size(self._outermost.name, self._outermost.size, unpacked)
        for member in members:
            _check_member(f"{file.name}/{member.filename}", member)
        self._unpacked = unpacked
        return [File(f"{file.name}/{each.filename}", each.file_size, partial(archive.open, each)) for each in members]


def _copy(packed: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Reading a zip takes many seeks, and each one in a packed file would unpack that from its start."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(packed, copy)
    return copy


def _check_member(name: str, member: zipfile.ZipInfo) -> None:
    _check_size(name, member.compress_size, member.file_size)
    # The other methods are unpacked with unbounded memory.
    if member.flag_bits & 0x61 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InvalidInput(
            f"{name} is encrypted, or packed by a method other than deflate. Unpack the zip and import the folder."
        )


def _check_size(name: str, packed: int, unpacked: int) -> None:
    if unpacked > min(MAX_UNPACKED_BYTES, max(_HARMLESS_BYTES, MAX_RATIO * packed)):
        raise InvalidInput(
            f"{name} would unpack from {packed:,} to {unpacked:,} bytes. The limit is {MAX_RATIO} times the packed "
            f"size, and {MAX_UNPACKED_BYTES // 10**9} GB. {_UNPACK_IT}"
        )
