"""Reads Claude Code's logs, where each JSON line names its parent. The hook loads this, so it imports little."""

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from decklog._importing.sources import records, times
from decklog._importing.sources.branches import VisibleMessage
from decklog._importing.sources.records import Item, MalformedInput, Message, Record, Skipped, field, keyword

_SPEAKERS = ("user", "assistant")
_HIDDEN_FLAGS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
# A `user` line that begins this way was written by the program.
_GENERATED_PREFIXES = (
    *("<command-", "<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>", "<task-notification>"),
    *("<ide_opened_file>", "<ide_selection>", "<user-prompt-submit-hook>", "[Request interrupted by user"),
)
_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_COMMAND_NAME = re.compile(r"<command-name>\s*/?([^<\s]{1,200})\s*</command-name>")
_NONE = -1  # `hash` never returns it.
_ABANDONED, _ACTIVE, _REPEATED = range(3)


def recognises(record: Record) -> bool:
    markers = record.keys() & {"sessionId", "parentUuid", "leafUuid", "snapshot"}
    return "type" in record and bool(markers or (keyword(record, "type") in _SPEAKERS and "message" in record))


def fork_order(head: Iterable[Record]) -> tuple[bool, float]:
    """Return a key, from a log's first lines, that sorts a session before its forks as far as those lines tell."""
    began = None
    for record in head:
        began = began or times.parse_time(record.get("timestamp"))
        if keyword(record, "type") in _SPEAKERS:
            return "forkedFrom" in record, began.timestamp() if began else 0
    return False, 0


def read_messages(lines: Iterable[str | bytes]) -> list[Message]:
    """Return the user's and assistant's messages, with the ids that an import gives them.

    Unreadable lines are skipped, since a transcript may be partial or still being written.
    """
    readable = []
    for line in lines:
        with suppress(ValueError, RecursionError, MalformedInput):
            if isinstance(record := json.loads(line), dict):
                _Tree([record])  # Both calls raise on a malformed line.
                _parse_message(_unqueued(record))
                readable.append(record)
    return [item for item in read(lambda: readable) if isinstance(item, Message)]


def read(lines: Callable[[], Iterable[Record]]) -> Iterator[Item]:
    """Read the lines twice, since the active branch shows only at the end and a log may not fit in memory."""
    statuses = _Tree(lines()).statuses()
    pending: dict[str, tuple[object, list[VisibleMessage]]] = {}  # A session's last reply may continue in later lines.
    for status, (session, record) in zip(statuses, _with_session_ids(lines()), strict=False):  # The log may have grown.
        entry = Skipped(records.REPEATED) if status == _REPEATED else _parse_message(record)
        if isinstance(entry, Skipped) or status == _ABANDONED:
            yield entry if isinstance(entry, Skipped) else Skipped(records.OFF_BRANCH)
            continue
        reply = _reply_id(record)
        if session in pending and (reply is None or pending[session][0] != reply):
            yield from _join_parts(session, pending.pop(session)[1])
        if reply is None:
            yield from _join_parts(session, [entry])
        else:
            pending.setdefault(session, (reply, []))[1].append(entry)
    for session, (_, parts) in pending.items():
        yield from _join_parts(session, parts)


class _Tree:
    """This links a log's lines by hashes of their ids, which take a third of the memory."""

    def __init__(self, lines: Iterable[Record]) -> None:
        self._positions: dict[int, int] = {}
        self._parents, self._previous, self._replies = array("q"), array("q"), array("q")
        self._statuses = bytearray()
        self._leaves: dict[str, int] = {}
        self._queued: list[tuple[int, str, int]] = []
        for session, record in _with_session_ids(lines):
            self._add(session, record)

    def statuses(self) -> bytearray:
        for position in self._leaves.values():
            while position != _NONE and self._statuses[position] != _ACTIVE:
                self._statuses[position] = _ACTIVE
                # A line that names no known parent follows the one before it.
                position = self._positions.get(self._parents[position], self._previous[position])
        # Parallel tool calls fork a reply, and all of it was shown.
        forked = set(self._replies_with_status(_ABANDONED)).intersection(self._replies_with_status(_ACTIVE)) - {_NONE}
        for position, reply in enumerate(self._replies):
            if reply in forked and self._statuses[position] == _ABANDONED:
                self._statuses[position] = _ACTIVE
        # A queued prompt may be the newest line, or stand beside the chain. Then it goes with the line before it.
        parents = set(self._parents) if self._queued else set()
        for position, session, name in self._queued:
            before = self._previous[position]
            is_loose = position > self._leaves.get(session, _NONE) or name not in parents
            if is_loose and (before == _NONE or self._statuses[before] == _ACTIVE):
                self._statuses[position] = _ACTIVE
        return self._statuses

    def _replies_with_status(self, wanted: int) -> Iterator[int]:
        return (reply for reply, status in zip(self._replies, self._statuses, strict=True) if status == wanted)

    def _add(self, session: str, record: Record) -> None:
        position, uuid = len(self._statuses), records.to_name(record.get("uuid"))
        parent = records.to_name(record.get("parentUuid") or record.get("logicalParentUuid"))
        repeated = uuid is not None and self._positions.setdefault(hash((session, uuid)), position) != position
        self._statuses.append(_REPEATED if repeated else _ABANDONED)
        self._parents.append(hash((session, parent)))
        self._previous.append(self._leaves.get(session, _NONE))
        self._replies.append(_NONE if (reply := _reply_id(record)) is None else hash((session, reply)))
        if keyword(record, "type") in _SPEAKERS and not repeated and not records.flag(record, "isSidechain"):
            if _is_queued_prompt(record):
                self._queued.append((position, session, _NONE if uuid is None else hash((session, uuid))))
            else:
                self._leaves[session] = position


def _with_session_ids(lines: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    session = None
    for record in map(_unqueued, lines):
        session = records.to_name(record.get("sessionId")) or session
        if session is None and keyword(record, "type") in _SPEAKERS:
            session = _line_id(record)
        yield session or "", record


def _is_queued_prompt(record: Record) -> bool:
    """Tell whether the user typed this while Claude worked. Tasks and other agents use the same queue."""
    if not isinstance(queued := record.get("attachment"), dict) or keyword(queued, "type") != "queued_command":
        return False
    sender = keyword(origin, "kind") if isinstance(origin := queued.get("origin"), dict) else ""
    return keyword(queued, "commandMode") in ("", "prompt") and sender in ("", "human")


def _unqueued(record: Record) -> Record:
    """Give a queued prompt the shape of any other."""
    if not _is_queued_prompt(record):
        return record
    queued = record["attachment"]
    return {
        **record,
        "type": "user",
        "message": {"content": queued.get("prompt")},
        "timestamp": record.get("timestamp") or queued.get("timestamp"),
        "isMeta": records.flag(record, "isMeta") or records.flag(queued, "isMeta"),
    }


def _line_id(record: Record) -> str:
    """A line that a fork has copied goes by the id of its original."""
    original = fork.get("messageUuid") if isinstance(fork := record.get("forkedFrom"), dict) else None
    if uuid := records.to_name(original) or records.to_name(record.get("uuid")):
        return uuid
    parent, at = records.to_name(record.get("parentUuid")), times.parse_time(record.get("timestamp"))
    return records.content_id(keyword(record, "type"), parent, at, [block.get("text") for block in _blocks(record)])


def _reply_id(record: Record) -> str | None:
    return records.to_name(field(record, "message", dict).get("id")) if keyword(record, "type") == "assistant" else None


def _blocks(record: Record) -> list[Record]:
    message = field(record, "message", dict)
    content = message.get("content")
    blocks = [content] if isinstance(content, str) else field(message, "content", list)
    found = ({"type": "text", "text": block} if isinstance(block, str) else block for block in blocks)
    return [block for block in found if isinstance(block, dict)]


def _parse_message(record: Record) -> VisibleMessage | Skipped:
    if (speaker := keyword(record, "type")) not in _SPEAKERS:
        return Skipped(records.UNKNOWN)
    if records.flag(record, "isSidechain"):
        return Skipped("message of a side chain")
    synthetic = field(record, "message", dict).get("model") == "<synthetic>"
    if synthetic or any(records.flag(record, key) for key in _HIDDEN_FLAGS):
        return Skipped(records.HIDDEN)
    blocks = _blocks(record)
    texts = [field(block, "text", str) for block in blocks if keyword(block, "type") == "text"]
    kept = map(_strip_generated_text, texts) if speaker == "user" else texts
    if text := "\n\n".join(text for text in kept if text.strip()):
        return VisibleMessage(_line_id(record), speaker, text, times.parse_time(record.get("timestamp")))
    if any(map(str.strip, texts)):
        return Skipped("command or interruption")
    kinds = " ".join(keyword(block, "type") for block in blocks)
    return Skipped(records.TOOL if "tool" in kinds else records.REASONING if "thinking" in kinds else records.NO_TEXT)


def _strip_generated_text(text: str) -> str:
    first, *others = text.split(_REMINDER)
    rest = (part.partition(_REMINDER_END)[2] if _REMINDER_END in part else _REMINDER + part for part in others)
    typed = (first + "".join(rest)).strip() if others else text
    if typed.lstrip().startswith("<command-"):
        return _typed_command(typed)
    return "" if typed.lstrip().startswith(_GENERATED_PREFIXES) else typed


def _typed_command(text: str) -> str:
    """Return a slash command as it was typed, if any words came after it."""
    head, _, rest = text.partition("<command-args>")
    words, name = rest.rpartition("</command-args>")[0].strip(), _COMMAND_NAME.search(head)
    return f"/{name[1]} {words}" if name and words else words


def _join_parts(session: str, parts: list[VisibleMessage]) -> Iterator[Item]:
    # The last line's id keeps a reply that was imported unfinished from passing for the whole.
    text = "\n\n".join(dict.fromkeys(part.text for part in parts))
    return records.split_message(session, parts[-1].id or "", parts[-1].speaker, text, parts[0].at, forkable=True)
