"""Telling each file's source by its shape, and reading it."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from decklog._importing.sources import chatgpt, claude_ai, claude_code, mcp_memory, mem0, records
from decklog._importing.sources.files import File, Unreadable
from decklog._importing.sources.records import Damaged, Item, Notice, Record, Skipped
from decklog._importing.sources.streams import Stream
from decklog.errors import InvalidInput

KNOWN = (
    "decklog reads exports of ChatGPT, Claude.ai, mem0 and decklog, logs of Claude Code, and the file of the MCP "
    "memory server."
)

_READERS = (
    (claude_ai.recognises, claude_ai.read),
    (chatgpt.recognises, chatgpt.read),
    (mcp_memory.recognises, mcp_memory.read),
    (mem0.recognises, mem0.read),
)
_HEAD = 2**16
_RECORDS_TRIED = 1000  # A log may begin with records that say nothing of their source, but not with this many.
# Tells a damaged part of an export from an attachment that never was JSON.
_TELLTALE = re.compile(r'"(mapping|current_node|chat_messages|conversations_memory|parentUuid|entityType)"\s*:')


def is_own_export(file: File) -> bool:
    """Whether decklog itself wrote the file."""
    try:
        first = next(iter(Stream(file)), None) if _head(file).startswith("{") else None
    except Damaged:
        return False
    return isinstance(first, dict) and "decklog" in first


def is_known(file: File) -> bool:
    """Whether it comes from a known source. A file that the user named is refused if it does not."""
    stream, head = Stream(file), ""
    try:
        if not (head := _head(file)).startswith(("[", "{")):
            cause = "it is not JSON or a zip" if head else "it is empty"
        elif _first_known(stream) is not None or (file.alone and not any(True for _ in stream)):
            return True
        else:
            cause = "no record in it has a known shape"
    except Damaged as fault:
        if file.alone or isinstance(fault, Unreadable) or _TELLTALE.search(head):
            raise _refusal(file, stream, fault) from None
        return False
    if file.alone:
        raise InvalidInput(f"Cannot import {file.name}: {cause}. {KNOWN}")
    return False


def items(files: Sequence[File], advance: Callable[[int], None]) -> Iterator[Item]:
    """All that these known files hold. `advance` is told how many bytes have been read, now and then."""
    before = 0
    for file in files:
        stream, told = Stream(file), 0
        try:
            for item in _items(stream):
                if stream.position - told > _HEAD:
                    advance(before + min(told := stream.position, file.size))
                yield item
        except Damaged as fault:
            raise _refusal(file, stream, fault) from None
        if stream.mended:
            yield records.MENDED
        if stream.half_written:
            yield Skipped("half-written last line")
            yield Notice(
                f"The last line of {file.name} (line {stream.half_written:,}) is half written, and is left out."
            )
        advance(before := before + file.size)


def _items(stream: Stream) -> Iterator[Item]:
    if (first := _first_known(stream)) is not None and claude_code.recognises(first):
        yield from claude_code.read(lambda: _records(stream))
        return
    from_mem0 = 0
    for record in _records(stream):
        read = next((read for recognises, read in _READERS if recognises(record)), None)
        from_mem0 += read is mem0.read
        yield from read(record) if read else [Skipped(records.UNKNOWN)]
    if from_mem0 == mem0.DEFAULT_PAGE:
        yield Notice(f"mem0's get_all stops at {from_mem0} memories unless told otherwise, so there may be more.")


def _records(stream: Stream) -> Iterator[Record]:
    for value in stream:
        if not isinstance(value, dict | None):
            raise Damaged(f"it has {records.quoted(value)}, where an object belongs")
        yield value or {}


def _first_known(stream: Stream) -> Record | None:
    tests = [claude_code.recognises, *(recognises for recognises, _ in _READERS)]
    candidates = (value for value in islice(stream, _RECORDS_TRIED) if isinstance(value, dict))
    return next((record for record in candidates if any(test(record) for test in tests)), None)


def _head(file: File) -> str:
    with file.text() as text:
        try:
            return text.read(_HEAD).lstrip()
        except UnicodeError:  # An image or a sound, whose first bytes looked like UTF-16 or UTF-32.
            return "\0"


def _refusal(file: File, stream: Stream, fault: Damaged) -> InvalidInput:
    place = "" if isinstance(fault, Unreadable) else f" at {stream.place}"
    return InvalidInput(f"Cannot import {file.name}{place}: {fault}. Mend the file or export it again.")
