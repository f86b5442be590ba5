"""Claude Code's logs: one JSON object to a line, each naming its parent. Hooks load this, so it imports little."""

import json
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from decklog._importing.sources import records, times
from decklog._importing.sources.branches import Spoken
from decklog._importing.sources.records import Damaged, Item, Message, Record, Skipped, field, keyword

_SPEAKERS = ("user", "assistant")
_NOT_SPOKEN = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
# How the text begins when the program, not the user, wrote a `user` line.
_GENERATED = (
    *("<command-", "<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>", "<task-notification>"),
    *("<ide_opened_file>", "<ide_selection>", "<user-prompt-submit-hook>", "[Request interrupted by user"),
)
_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_NONE = -1  # `hash` never returns it.
_ABANDONED, _ACTIVE, _REPEATED = range(3)


def recognises(record: Record) -> bool:
    signs = record.keys() & {"sessionId", "parentUuid", "leafUuid", "snapshot"}
    return "type" in record and bool(signs or (keyword(record, "type") in _SPEAKERS and "message" in record))


def messages(lines: Iterable[str | bytes]) -> list[Message]:
    """What the user and the assistant said in a transcript, with the ids that an import gives it.

    Lines that cannot be read are passed over, since a transcript may be read in part, or while it is being written.
    """
    readable = []
    for line in lines:
        with suppress(ValueError, RecursionError, Damaged):
            if isinstance(record := json.loads(line), dict):
                _Tree([record])
                _entry(record)
                readable.append(record)
    return [item for item in read(lambda: readable) if isinstance(item, Message)]


def read(lines: Callable[[], Iterable[Record]]) -> Iterator[Item]:
    """Read the lines twice: which branch is active shows only at the end, and a log may not fit in memory."""
    fates = _Tree(lines()).fates()
    held: dict[str, tuple[object, list[Spoken]]] = {}  # For each session, the reply that may go on in later lines.
    for fate, (session, record) in zip(fates, _in_sessions(lines()), strict=False):  # The log may have grown.
        entry = Skipped(records.REPEATED) if fate == _REPEATED else _entry(record)
        if isinstance(entry, Skipped) or fate == _ABANDONED:
            yield entry if isinstance(entry, Skipped) else Skipped(records.OFF_BRANCH)
            continue
        reply = _reply(record)
        if session in held and (reply is None or held[session][0] != reply):
            yield from _joined(session, held.pop(session)[1])
        if reply is None:
            yield from _joined(session, [entry])
        else:
            held.setdefault(session, (reply, []))[1].append(entry)
    for session, (_, parts) in held.items():
        yield from _joined(session, parts)


class _Tree:
    """How the lines of a log are linked. It keeps hashes of ids, which take a third of the room."""

    def __init__(self, lines: Iterable[Record]) -> None:
        self._places: dict[int, int] = {}
        self._parents, self._before, self._replies = array("q"), array("q"), array("q")
        self._fates = bytearray()
        self._leaves: dict[str, int] = {}
        for session, record in _in_sessions(lines):
            self._add(session, record)

    def fates(self) -> bytearray:
        for place in self._leaves.values():
            while place != _NONE and self._fates[place] != _ACTIVE:
                self._fates[place] = _ACTIVE
                # A line that names no known parent follows the one before it.
                place = self._places.get(self._parents[place], self._before[place])
        # Parallel tool calls fork a reply, and all of it was shown.
        forked = set(self._replies_that_are(_ABANDONED)).intersection(self._replies_that_are(_ACTIVE)) - {_NONE}
        for place, reply in enumerate(self._replies):
            if reply in forked and self._fates[place] == _ABANDONED:
                self._fates[place] = _ACTIVE
        return self._fates

    def _replies_that_are(self, wanted: int) -> Iterator[int]:
        return (reply for reply, fate in zip(self._replies, self._fates, strict=True) if fate == wanted)

    def _add(self, session: str, record: Record) -> None:
        place, uuid = len(self._fates), records.name(record.get("uuid"))
        parent = records.name(record.get("parentUuid") or record.get("logicalParentUuid"))
        repeated = uuid is not None and self._places.setdefault(hash((session, uuid)), place) != place
        self._fates.append(_REPEATED if repeated else _ABANDONED)
        self._parents.append(hash((session, parent)))
        self._before.append(self._leaves.get(session, _NONE))
        self._replies.append(_NONE if (reply := _reply(record)) is None else hash((session, reply)))
        if keyword(record, "type") in _SPEAKERS and not repeated and not records.flag(record, "isSidechain"):
            self._leaves[session] = place


def _in_sessions(lines: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    session = None
    for record in lines:
        session = records.name(record.get("sessionId")) or session
        if session is None and keyword(record, "type") in _SPEAKERS:
            session = _line_id(record)
        yield session or "", record


def _line_id(record: Record) -> str:
    if uuid := records.name(record.get("uuid")):
        return uuid
    parent, at = records.name(record.get("parentUuid")), times.moment(record.get("timestamp"))
    return records.content_id(keyword(record, "type"), parent, at, [block.get("text") for block in _blocks(record)])


def _reply(record: Record) -> str | None:
    return records.name(field(record, "message", dict).get("id")) if keyword(record, "type") == "assistant" else None


def _blocks(record: Record) -> list[Record]:
    message = field(record, "message", dict)
    content = message.get("content")
    blocks = [content] if isinstance(content, str) else field(message, "content", list)
    found = ({"type": "text", "text": block} if isinstance(block, str) else block for block in blocks)
    return [block for block in found if isinstance(block, dict)]


def _entry(record: Record) -> Spoken | Skipped:
    if (speaker := keyword(record, "type")) not in _SPEAKERS:
        return Skipped(records.UNKNOWN)
    if records.flag(record, "isSidechain"):
        return Skipped("message of a side chain")
    made_up = field(record, "message", dict).get("model") == "<synthetic>"
    if made_up or any(records.flag(record, key) for key in _NOT_SPOKEN):
        return Skipped(records.HIDDEN)
    blocks = _blocks(record)
    texts = [field(block, "text", str) for block in blocks if keyword(block, "type") == "text"]
    kept = map(_users_own, texts) if speaker == "user" else texts
    if text := "\n\n".join(text for text in kept if text.strip()):
        return Spoken(_line_id(record), speaker, text, times.moment(record.get("timestamp")))
    if any(map(str.strip, texts)):
        return Skipped("command or interruption")
    kinds = " ".join(keyword(block, "type") for block in blocks)
    return Skipped(records.TOOL if "tool" in kinds else records.REASONING if "thinking" in kinds else records.NO_TEXT)


def _users_own(text: str) -> str:
    first, *others = text.split(_REMINDER)
    rest = (part.partition(_REMINDER_END)[2] if _REMINDER_END in part else _REMINDER + part for part in others)
    own = (first + "".join(rest)).strip() if others else text
    return "" if own.lstrip().startswith(_GENERATED) else own


def _joined(session: str, parts: list[Spoken]) -> Iterator[Item]:
    # With the id of its last line, a reply that was imported while unfinished is not mistaken for the whole.
    whole = replace(parts[-1], text="\n\n".join(dict.fromkeys(part.text for part in parts)), at=parts[0].at)
    return records.message(session, whole.id or "", whole.speaker, whole.text, whole.at)
