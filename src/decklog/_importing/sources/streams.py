"""Streams the records of a JSON or JSON Lines file of any size."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

import ijson  # type: ignore[import-untyped]

from decklog._importing.sources.files import File
from decklog._importing.sources.records import MalformedInput
from decklog._storage.values import excerpt

# A record is one conversation or line. Claude Code puts a PDF of up to 32 MB in one line, as base64.
MAX_RECORD_CHARACTERS = 64 * 10**6
MAX_RECORD_VALUES = 3 * 10**6
MAX_DEPTH = 500  # Tool arguments nest a few dozen levels. Python's own parser gives up near 1,000.

_WRAPPER_KEYS = ("conversations", "results", "memories", "entities", "relations")
_MAX_FIRST_LINE = 4 * 10**6  # A longer line is streamed as a whole document.
_LONGEST_TOKEN = 12  # An escaped surrogate pair is the longest token that truncation invalidates.
_CHUNK, _MAX_CHUNK = 2**16, 2**21
# This matches an unfinished escape, an escaped backslash, a surrogate pair, or half of one.
_ESCAPE = re.compile(
    r"\\(?:(?P<open>.{0,10}\Z)|\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_DIGITS = re.compile("[0-9][0-9]{99}")
_TOO_LARGE = f"one record has more than {MAX_RECORD_CHARACTERS:,} characters or {MAX_RECORD_VALUES:,} values"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_NOT_TEXT = "it has bytes that are not UTF-8"

_Event: TypeAlias = tuple[str, Any]


class RecordStream:
    """The records are the items of the outer list or of a list in `_WRAPPER_KEYS`, or else the file's objects."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._line = self._record = 0
        self._record_characters = self._record_events = 0
        self.position = 0
        """The position is roughly the number of bytes read."""
        self.truncated_line: int | None = None
        """If an unfinished last line was skipped, this is its number."""
        self.repaired = False
        self.envelope: dict[str, Any] = {}
        """These are the other fields of the object that holds the records, such as a page's `count`."""

    @property
    def location(self) -> str:
        line = f"line {max(self._line, 1):,}"
        return f"{line}, record {self._record:,}" if self._record else line

    def __iter__(self) -> Iterator[object]:
        with self._file.text() as text:
            has_lines = _is_json_lines(text)
        self._line = self._record = self._record_characters = self._record_events = self.position = 0
        with self._file.text() as text:
            yield from self._read_lines(text) if has_lines else self._read_document(self._parse_events(text))

    def _read_lines(self, text: IO[str]) -> Iterator[object]:
        while line := text.readline(MAX_RECORD_CHARACTERS + 1):
            self._line += 1
            self.position += len(line)
            if _is_too_large(line):
                raise MalformedInput(_TOO_LARGE)
            if line.isspace():
                continue
            try:
                value = _parse_line(line)
            except MalformedInput:
                if not _is_unfinished(line) or _has_more(text):
                    raise
                self.truncated_line = self._line
                return
            yield from self._unwrap(value)

    def _read_document(self, events: Iterator[_Event]) -> Iterator[object]:
        for event, value in events:
            if event == "start_array":
                yield from self._read_array(events)
            elif event == "start_map":
                yield from self._read_object(events)
            else:
                yield value

    def _read_object(self, events: Iterator[_Event]) -> Iterator[object]:
        record, wraps = {}, False
        while (entry := next(events))[0] == "map_key":
            first = next(events)
            if entry[1] in _WRAPPER_KEYS and first[0] == "start_array":
                wraps = True
                yield from self._read_array(events)
            else:
                record[entry[1]] = _build_value(first, events)
        self._record_characters = self._record_events = 0
        if wraps:
            self.envelope = record
        else:
            yield record

    def _unwrap(self, value: object) -> list[object]:
        if isinstance(value, dict) and "type" not in value:
            lists = {key: inner for key, inner in value.items() if key in _WRAPPER_KEYS and isinstance(inner, list)}
            if lists:
                self.envelope = {key: inner for key, inner in value.items() if key not in lists}
                return [item for inner in lists.values() for item in inner]
        return value if isinstance(value, list) else [value]

    def _read_array(self, events: Iterator[_Event]) -> Iterator[object]:
        while (first := next(events))[0] != "end_array":
            self._record += 1
            yield _build_value(first, events)
            self._record_characters = self._record_events = 0

    def _parse_events(self, text: IO[str]) -> Iterator[_Event]:
        # `ijson.items` cannot bound a record, and its memory grows quadratically with depth.
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        size, pending, cause = _CHUNK, "", None
        self._line = 1
        while True:
            chunk = text.readline(size)
            self.position += len(chunk)
            self._record_characters += len(chunk)
            if self._record_characters > MAX_RECORD_CHARACTERS or self._record_events > 2 * MAX_RECORD_VALUES:
                raise MalformedInput(_TOO_LARGE)
            ready, pending = self._repair_surrogates(pending + (chunk or "\n"))
            try:
                if ready:
                    parser.send(_break_long_numbers(ready).encode())
                if not chunk:
                    parser.close()
            except UnicodeError:
                cause = _NOT_TEXT
            except (ijson.JSONError, ArithmeticError) as error:
                cause = _describe_error(error) if chunk else "the file ends too early"
            # The parser reads an unfinished string again with each chunk, so a long one gets larger chunks.
            size = _CHUNK if events else min(2 * size, _MAX_CHUNK)
            self._record_events += len(events)
            yield from events
            events.clear()
            if cause:
                raise MalformedInput(cause)
            if not chunk:
                return
            self._line += chunk.endswith("\n")

    def _repair_surrogates(self, chunk: str) -> tuple[str, str]:
        """Repair halved emoji, on which ijson fails. Return what can be parsed now and what must wait."""
        pending = ""

        def repair(found: re.Match[str]) -> str:
            nonlocal pending
            if found["open"] is not None:
                pending = found[0]
                return ""
            self.repaired |= bool(found["half"])
            return r"\ufffd" if found["half"] else found[0]

        return _ESCAPE.sub(repair, chunk), pending


def _break_long_numbers(chunk: str) -> str:
    """ijson crashes on thousands of digits. An escape among them changes no string, and makes a number an error."""
    return _DIGITS.sub(lambda found: f"{found[0][:-1]}\\u003{found[0][-1]}", chunk)


def _build_value(first: _Event, events: Iterator[_Event]) -> object:
    if first[0] not in ("start_map", "start_array"):
        return first[1]
    inner: Any = {} if first[0] == "start_map" else []
    outer: list[Any] = []
    key = ""
    for event, value in events:
        if event == "map_key":
            key = value
        elif event in ("end_map", "end_array"):
            if not outer:
                break
            inner = outer.pop()
        else:
            opens = event in ("start_map", "start_array")
            if opens:
                value = {} if event == "start_map" else []
            if type(inner) is dict:
                inner[key] = value
            else:
                inner.append(value)
            if opens:
                outer.append(inner)
                inner = value
                if len(outer) >= MAX_DEPTH:
                    raise MalformedInput(_TOO_DEEP)
    return inner


def _is_json_lines(text: IO[str]) -> bool:
    head = text.read(_CHUNK).lstrip()
    if not head.startswith("{"):
        return False
    line = head.partition("\n")[0] if "\n" in head else head + text.readline(_MAX_FIRST_LINE)
    try:
        return isinstance(_parse_line(line), dict)
    except MalformedInput:
        return False


def _is_too_large(line: str) -> bool:
    if len(line) > MAX_RECORD_CHARACTERS:
        return True
    return len(line) > MAX_RECORD_VALUES and sum(map(line.count, ",[{")) > MAX_RECORD_VALUES


def _parse_line(line: str) -> object:
    try:
        if not line.isascii():
            line.encode()
        return json.loads(line.removeprefix("\ufeff"))  # Logs joined end to end keep their byte-order marks.
    except UnicodeError:
        raise MalformedInput(_NOT_TEXT) from None
    except json.JSONDecodeError as error:
        raise MalformedInput(f"it is not JSON at column {error.pos + 1} ({error.msg.removesuffix(' at')})") from None
    except ValueError:
        raise MalformedInput("a number has too many digits") from None
    except RecursionError:
        raise MalformedInput(_TOO_DEEP) from None


def _is_unfinished(line: str) -> bool:
    """Tell a truncated object from a complete one with a mistake."""
    try:
        json.loads(line.rstrip())
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :]
        cut_short = error.msg.startswith("Unterminated") or (len(rest) <= _LONGEST_TOKEN and "}" not in rest)
        return cut_short and line.lstrip().startswith("{") and error.msg != "Extra data"
    except (ValueError, RecursionError):
        pass
    return False


def _has_more(text: IO[str]) -> bool:
    return any(not chunk.isspace() for chunk in iter(lambda: text.read(_CHUNK), ""))


def _describe_error(error: Exception) -> str:
    if not isinstance(error, ijson.JSONError):
        return "a number is out of range"
    message = error.args[0]
    cause, _, rest = (message.decode(errors="replace") if isinstance(message, bytes) else str(message)).partition("\n")
    near = excerpt(rest.partition("\n")[0].strip(), 70)
    return f"it is not JSON ({cause.rstrip('.')})" + (f" near {near!r}" if near else "")
