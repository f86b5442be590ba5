"""Claude.ai's export: conversations with `chat_messages`, and what Claude remembers of the user."""

import re
from collections.abc import Iterator
from datetime import datetime

from decklog._importing.sources import branches, records, times
from decklog._importing.sources.branches import Spoken
from decklog._importing.sources.records import Damaged, Fact, Item, Record, Skipped, field, keyword

_SPEAKERS = {"human": "user", "user": "user", "assistant": "assistant"}
_ROOT = "00000000-0000-4000-8000-000000000000"
_MEMORIES = ("conversations_memory", "project_memories", "memory_files")
_PLACEHOLDER = re.compile(r"(```\n)?This block is not supported on your current device yet\.(\n```)?")
_HEADING = re.compile(r"#{1,6} (.{1,100})|\*\*([^*]{1,100})\*\*:?|\*([^* ][^*]{0,100})\*")
_BULLET = re.compile(r"^[-*•] ", re.MULTILINE)


def recognises(record: Record) -> bool:
    return "chat_messages" in record or any(key in record for key in _MEMORIES)


def read(record: Record) -> Iterator[Item]:
    return _conversation(record) if "chat_messages" in record else _memories(record)


def _conversation(record: Record) -> Iterator[Item]:
    messages = _objects(record, "chat_messages")
    active = _active(messages, records.name(record.get("current_leaf_message_uuid")))
    yield Skipped(records.OFF_BRANCH, len(messages) - len(active))
    yield from branches.conversation(
        records.name(record.get("uuid")),
        record.get("name"),
        times.moment(record.get("created_at")),
        [_entry(messages[place]) for place in active],
    )


def _active(messages: list[Record], leaf_id: str | None) -> list[int]:
    places = {uuid: place for place, each in enumerate(messages) if (uuid := records.name(each.get("uuid")))}
    links = [records.name(each.get("parent_message_uuid")) or "" for each in messages]
    if not any(link in places for link in links):
        return list(range(len(messages)))  # Older exports hold one branch, in order.

    def parent(place: int) -> int | None:
        return places.get(links[place], None if links[place] == _ROOT or place == 0 else place - 1)

    if (leaf := places.get(leaf_id or "")) is None:
        inner = set(map(parent, range(len(messages))))
        leaves = [place for place in range(len(messages)) if place not in inner] or [len(messages) - 1]
        leaf = branches.latest((place, times.moment(messages[place].get("created_at"))) for place in leaves)
    return branches.upwards(leaf, parent)


def _entry(message: Record) -> Spoken | Skipped:
    if (speaker := _SPEAKERS.get(keyword(message, "sender"))) is None:
        return Skipped(records.HIDDEN)
    content = message.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else _objects(message, "content")
    texts = [field(block, "text", str) for block in blocks if keyword(block, "type") in ("text", "voice_note")]
    text = "\n\n".join(text for text in texts if text.strip())
    if not text and any(keyword(block, "type") == "thinking" for block in blocks):
        return Skipped(records.REASONING)  # The flat text would repeat the thoughts.
    if not (text := text or _PLACEHOLDER.sub("", field(message, "text", str))).strip():
        return Skipped(records.NO_TEXT)
    return Spoken(records.name(message.get("uuid")), speaker, text, times.moment(message.get("created_at")))


def _memories(record: Record) -> Iterator[Item]:
    yield from _facts(field(record, "conversations_memory", str), "claude.ai")
    projects = field(record, "project_memories", dict) if record.get("project_memories") else {}
    for project in projects:
        yield from _facts(field(projects, project, str), f"claude.ai project {project}")
    for file in _objects(record, "memory_files"):
        yield from _facts(field(file, "content", str), "claude.ai", times.moment(file.get("updated_at")))


def _facts(page: str, system: str, at: datetime | None = None) -> Iterator[Item]:
    """One fact for each paragraph or bullet, after its heading, since a whole page would match every query."""
    heading = ""
    for paragraph in re.split(r"\n[ \t]*\n", page.replace("\r\n", "\n")):
        first, _, rest = paragraph.strip().partition("\n")
        if found := _HEADING.fullmatch(first.strip()):
            heading = f"{found[found.lastindex or 0].rstrip(':')}: "
        for text in _BULLET.split(rest if found else paragraph):
            if any(map(str.isalnum, text)):
                yield from records.fact(Fact(heading + text.strip(), system, at=at))


def _objects(record: Record, key: str) -> list[Record]:
    found = [each for each in field(record, key, list) if each is not None]
    for each in found:
        if not isinstance(each, dict):
            raise Damaged(f"`{key}` holds {records.quoted(each)}, where an object belongs")
    return found
