"""Detects each file's format by its shape, and passes its records to that format's module."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from decklog._importing.sources import chatgpt, claude_ai, claude_code, mcp_memory, mem0, records
from decklog._importing.sources.files import File, UnreadableFile
from decklog._importing.sources.records import Item, MalformedInput, Notice, Record, Skipped
from decklog._importing.sources.streams import RecordStream
from decklog.errors import InvalidInput

SUPPORTED_FORMATS = (
    "decklog reads exports of ChatGPT, Claude.ai, mem0 and decklog, logs of Claude Code, the file of the MCP "
    "memory server, and Markdown: MEMORY.md, CLAUDE.md, AGENTS.md and daily notes, outside a zip."
)
NO_RECORDS = "it has no records"

# Each has `recognises(record)` and `read(record)`, and the first match wins.
_FORMATS = (claude_ai, chatgpt, mcp_memory, mem0)
_HEAD_LENGTH = 2**16
_RECORDS_TRIED = 1000  # A log may begin with unrecognisable records, but not this many.
# These keys tell a damaged export file from an attachment that never was JSON.
_EXPORT_KEYS = re.compile(r'"(mapping|current_node|chat_messages|conversations_memory|parentUuid|entityType)"\s*:')


def first_record(file: File) -> Record:
    """Return the object that the file begins with, or else an empty one."""
    try:
        first = next(iter(RecordStream(file)), None) if _read_head(file).startswith("{") else None
    except MalformedInput:
        return {}
    return first if isinstance(first, dict) else {}


def why_unknown(file: File, *, strict: bool) -> str | None:
    """Return `None` if the format is known. Damage raises `InvalidInput` in an export, or if `strict` in any JSON."""
    stream, head = RecordStream(file), ""
    try:
        if not (head := _read_head(file)).startswith(("[", "{")):
            return "it is not JSON or a zip" if head else "it is empty"
        if _first_known_record(stream) is not None:
            return None
        return "no record in it has a known shape" if any(True for _ in stream) else NO_RECORDS
    except MalformedInput as error:
        if strict or isinstance(error, UnreadableFile) or _EXPORT_KEYS.search(head):
            raise _import_error(file, stream, error) from None
        return str(error)


def in_reading_order(files: Sequence[File]) -> list[File]:
    """Put Claude Code's logs last and the oldest first, so that what a fork shares goes to the original session."""

    def order(file: File) -> tuple[float, ...]:
        with suppress(MalformedInput):  # The check of the whole file reports it.
            if claude_code.recognises(_first_known_record(stream := RecordStream(file)) or {}):
                return (*claude_code.fork_order(_read_records(stream)), file.modified)
        return ()

    return sorted(files, key=order) if len(files) > 1 else list(files)


def read_items(files: Sequence[File], on_progress: Callable[[int], None]) -> Iterator[Item]:
    """Yield the items of known files, and periodically pass the bytes read to `on_progress`."""
    bytes_done, pages = 0, mem0.Pages()
    for file in files:
        stream, reported = RecordStream(file), 0
        try:
            for item in _read_stream(stream, pages):
                if stream.position - reported > _HEAD_LENGTH:
                    on_progress(bytes_done + min(reported := stream.position, file.size))
                yield item
        except MalformedInput as error:
            raise _import_error(file, stream, error) from None
        if stream.repaired:
            yield records.REPAIRED
        if stream.truncated_line:
            yield Skipped("half-written last line")
            yield Notice(
                f"The last line of {file.name} (line {stream.truncated_line:,}) is half written, and is left out."
            )
        on_progress(bytes_done := bytes_done + file.size)
    yield from pages.notices()


def _read_stream(stream: RecordStream, pages: mem0.Pages) -> Iterator[Item]:
    if (first := _first_known_record(stream)) is not None and claude_code.recognises(first):
        yield from claude_code.read(lambda: _read_records(stream))
        return
    from_mem0: set[int] = set()
    for record in _read_records(stream):
        source = next((source for source in _FORMATS if source.recognises(record)), None)
        if source is mem0:
            from_mem0.add(hash(repr(record.get("id") or record)))
        yield from source.read(record) if source else [Skipped(records.UNKNOWN)]
    if from_mem0:
        pages.add(stream.envelope, from_mem0)


def _read_records(stream: RecordStream) -> Iterator[Record]:
    for value in stream:
        if not isinstance(value, dict | None):
            raise MalformedInput(f"it has {records.describe(value)}, where an object belongs")
        yield value or {}


def _first_known_record(stream: RecordStream) -> Record | None:
    sources = (claude_code, *_FORMATS)
    candidates = (value for value in islice(stream, _RECORDS_TRIED) if isinstance(value, dict))
    return next((record for record in candidates if any(source.recognises(record) for source in sources)), None)


def _read_head(file: File) -> str:
    with file.text() as text:
        try:
            return text.read(_HEAD_LENGTH).lstrip()
        except UnicodeError:  # A binary file's first bytes can resemble UTF-16 or UTF-32.
            return "\0"


def _import_error(file: File, stream: RecordStream, error: MalformedInput) -> InvalidInput:
    location = "" if isinstance(error, UnreadableFile) else f" at {stream.location}"
    return InvalidInput(f"Cannot import {file.name}{location}: {error}. Mend the file or export it again.")
