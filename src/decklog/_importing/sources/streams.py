"""The records of a JSON or JSON Lines file, one at a time, whatever the size of the file."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

import ijson  # type: ignore[import-untyped]

from decklog._importing.sources.files import File
from decklog._importing.sources.records import Damaged
from decklog._storage.values import excerpt

# Of one conversation or line. Claude Code puts a PDF of up to 32 MB in one line, as base64.
MAX_RECORD_CHARACTERS = 64 * 10**6
MAX_RECORD_VALUES = 3 * 10**6
MAX_DEPTH = 500  # Tool arguments nest a few dozen levels. Python's own parser gives up near 1,000.

_WRAPPERS = ("conversations", "results", "memories", "entities", "relations")
_FIRST_LINE = 4 * 10**6  # A longer one is taken for a whole document, and streamed.
_LONGEST_TOKEN = 12  # Of those that can be cut so as to be invalid, such as an escaped surrogate pair.
_PIECE, _LARGEST_PIECE = 2**16, 2**21
# In order: an escape that the next piece may finish, an escaped backslash, a surrogate pair, and half of one.
_ESCAPE = re.compile(
    r"\\(?:(?P<open>.{0,10}\Z)|\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_DIGITS = re.compile("[0-9][0-9]{99}")
_TOO_LARGE = f"one record has more than {MAX_RECORD_CHARACTERS:,} characters or {MAX_RECORD_VALUES:,} values"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_NOT_TEXT = "it has bytes that are not UTF-8"

_Event: TypeAlias = tuple[str, Any]


class Stream:
    """Iterates over the items of a file's outer list, or of a list such as `conversations`, or over its objects."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._line = self._record = 0
        self._record_characters = self._record_events = 0
        self.position = 0
        """About how many bytes have been read."""
        self.half_written: int | None = None
        """The number of the last line, if it was left out as unfinished."""
        self.mended = False

    @property
    def place(self) -> str:
        line = f"line {max(self._line, 1):,}"
        return f"{line}, record {self._record:,}" if self._record else line

    def __iter__(self) -> Iterator[object]:
        with self._file.text() as text:
            has_lines = _begins_with_a_whole_object(text)
        self._line = self._record = self._record_characters = self._record_events = self.position = 0
        with self._file.text() as text:
            yield from self._lines(text) if has_lines else self._document(self._events(text))

    def _lines(self, text: IO[str]) -> Iterator[object]:
        while line := text.readline(MAX_RECORD_CHARACTERS + 1):
            self._line += 1
            self.position += len(line)
            if _is_too_large(line):
                raise Damaged(_TOO_LARGE)
            if line.isspace():
                continue
            try:
                value = _parsed(line)
            except Damaged:
                if not _is_unfinished(line) or _has_more(text):
                    raise
                self.half_written = self._line
                return
            yield from _unwrapped(value)

    def _document(self, events: Iterator[_Event]) -> Iterator[object]:
        for event, value in events:
            if event == "start_array":
                yield from self._items(events)
            elif event == "start_map":
                yield from self._object(events)
            else:
                yield value

    def _object(self, events: Iterator[_Event]) -> Iterator[object]:
        record, wraps = {}, False
        while (entry := next(events))[0] == "map_key":
            first = next(events)
            if entry[1] in _WRAPPERS and first[0] == "start_array":
                wraps = True
                yield from self._items(events)
            else:
                record[entry[1]] = _built(first, events)
        self._record_characters = self._record_events = 0
        if not wraps:
            yield record

    def _items(self, events: Iterator[_Event]) -> Iterator[object]:
        while (first := next(events))[0] != "end_array":
            self._record += 1
            yield _built(first, events)
            self._record_characters = self._record_events = 0

    def _events(self, text: IO[str]) -> Iterator[_Event]:
        # Not `ijson.items`: it has no bound on a record, and its paths take room by the square of the depth.
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        size, held, fault = _PIECE, "", None
        self._line = 1
        while True:
            piece = text.readline(size)
            self.position += len(piece)
            self._record_characters += len(piece)
            if self._record_characters > MAX_RECORD_CHARACTERS or self._record_events > 2 * MAX_RECORD_VALUES:
                raise Damaged(_TOO_LARGE)
            ready, held = self._without_halves(held + (piece or "\n"))
            try:
                if ready:
                    parser.send(_without_long_numbers(ready).encode())
                if not piece:
                    parser.close()
            except UnicodeError:
                fault = _NOT_TEXT
            except (ijson.JSONError, ArithmeticError) as error:
                fault = _cause(error) if piece else "the file ends too early"
            # The parser reads an unfinished string again with each piece, so a long one gets larger pieces.
            size = _PIECE if events else min(2 * size, _LARGEST_PIECE)
            self._record_events += len(events)
            yield from events
            events.clear()
            if fault:
                raise Damaged(fault)
            if not piece:
                return
            self._line += piece.endswith("\n")

    def _without_halves(self, piece: str) -> tuple[str, str]:
        """What can be parsed now, and what must wait. Exports hold emoji cut in half, on which ijson fails."""
        held = ""

        def mend(found: re.Match[str]) -> str:
            nonlocal held
            if found["open"] is not None:
                held = found[0]
                return ""
            self.mended |= bool(found["half"])
            return r"\ufffd" if found["half"] else found[0]

        return _ESCAPE.sub(mend, piece), held


def _without_long_numbers(piece: str) -> str:
    """ijson crashes on thousands of digits. An escape among them changes no string, and makes a number an error."""
    return _DIGITS.sub(lambda found: f"{found[0][:-1]}\\u003{found[0][-1]}", piece)


def _built(first: _Event, events: Iterator[_Event]) -> object:
    """The value that begins with this event."""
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
                    raise Damaged(_TOO_DEEP)
    return inner


def _begins_with_a_whole_object(text: IO[str]) -> bool:
    head = text.read(_PIECE).lstrip()
    if not head.startswith("{"):
        return False
    line = head.partition("\n")[0] if "\n" in head else head + text.readline(_FIRST_LINE)
    try:
        return isinstance(_parsed(line), dict)
    except Damaged:
        return False


def _is_too_large(line: str) -> bool:
    if len(line) > MAX_RECORD_CHARACTERS:
        return True
    return len(line) > MAX_RECORD_VALUES and sum(map(line.count, ",[{")) > MAX_RECORD_VALUES


def _parsed(line: str) -> object:
    try:
        if not line.isascii():
            line.encode()
        return json.loads(line.removeprefix("\ufeff"))  # Logs joined end to end keep their byte-order marks.
    except UnicodeError:
        raise Damaged(_NOT_TEXT) from None
    except json.JSONDecodeError as error:
        raise Damaged(f"it is not JSON at column {error.pos + 1} ({error.msg.removesuffix(' at')})") from None
    except ValueError:
        raise Damaged("a number has too many digits") from None
    except RecursionError:
        raise Damaged(_TOO_DEEP) from None


def _is_unfinished(line: str) -> bool:
    """Whether it is the beginning of an object, as opposed to a whole one with a mistake in it."""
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
    return any(not piece.isspace() for piece in iter(lambda: text.read(_PIECE), ""))


def _unwrapped(value: object) -> list[object]:
    if isinstance(value, dict) and "type" not in value:
        lists = [inner for key, inner in value.items() if key in _WRAPPERS and isinstance(inner, list)]
        return [item for inner in lists for item in inner] if lists else [value]
    return value if isinstance(value, list) else [value]


def _cause(error: Exception) -> str:
    if not isinstance(error, ijson.JSONError):
        return "a number is out of range"
    said = error.args[0]
    cause, _, rest = (said.decode(errors="replace") if isinstance(said, bytes) else str(said)).partition("\n")
    near = excerpt(rest.partition("\n")[0].strip(), 70)
    return f"it is not JSON ({cause.rstrip('.')})" + (f" near {near!r}" if near else "")
