"""Reads Claude.ai's export, which holds conversations and Claude's memories of the user."""

import re
from collections.abc import Iterator
from datetime import datetime

from decklog._importing.sources import branches, markdown, records, times
from decklog._importing.sources.branches import VisibleMessage
from decklog._importing.sources.records import Fact, Item, MalformedInput, Record, Skipped, field, keyword

_SPEAKERS = {"human": "user", "user": "user", "assistant": "assistant"}
_ROOT_UUID = "00000000-0000-4000-8000-000000000000"
_MEMORY_KEYS = ("conversations_memory", "project_memories", "memory_files")
_PLACEHOLDER = re.compile(r"(```\n)?This block is not supported on your current device yet\.(\n```)?")
_HEADING = re.compile(r"#{1,6} (.{1,100})|\*\*([^*]{1,100})\*\*:?|\*([^* ][^*]{0,100})\*")
_ZIP_NAME = re.compile(r"\w[\w .()-]{0,200}\.zip", re.ASCII | re.IGNORECASE)
_BULLET = re.compile(r"^[-*•] ", re.MULTILINE)


def recognises(record: Record) -> bool:
    return "chat_messages" in record or any(key in record for key in _MEMORY_KEYS)


def read(record: Record) -> Iterator[Item]:
    return _read_conversation(record) if "chat_messages" in record else _read_memories(record)


def listed_zips(record: Record) -> list[str] | None:
    """If this is an export's manifest, return the names of its zips. Their links are secrets, and are never read."""
    if not isinstance(parts := record.get("data_files"), list):
        return None
    names = (part.get("filename") for part in parts if isinstance(part, dict))
    return [name for name in names if isinstance(name, str) and _ZIP_NAME.fullmatch(name)] or None


def _read_conversation(record: Record) -> Iterator[Item]:
    messages = _object_list(record, "chat_messages")
    active = _active_branch(messages, records.to_name(record.get("current_leaf_message_uuid")))
    yield Skipped(records.OFF_BRANCH, len(messages) - len(active))
    yield from branches.conversation_items(
        records.to_name(record.get("uuid")),
        record.get("name"),
        times.parse_time(record.get("created_at")),
        [_parse_message(messages[position]) for position in active],
    )


def _active_branch(messages: list[Record], leaf_id: str | None) -> list[int]:
    positions = {
        uuid: position for position, each in enumerate(messages) if (uuid := records.to_name(each.get("uuid")))
    }
    links = [records.to_name(each.get("parent_message_uuid")) or "" for each in messages]
    if not any(link in positions for link in links):
        return list(range(len(messages)))  # Older exports hold one branch, in order.

    def parent(position: int) -> int | None:
        return positions.get(links[position], None if links[position] == _ROOT_UUID or position == 0 else position - 1)

    if (leaf := positions.get(leaf_id or "")) is None:
        parents_in_use = set(map(parent, range(len(messages))))
        leaves = [at for at in range(len(messages)) if at not in parents_in_use] or [len(messages) - 1]
        leaf = branches.latest_node((at, times.parse_time(messages[at].get("created_at"))) for at in leaves)
    return branches.path_from_root(leaf, parent)


def _parse_message(message: Record) -> VisibleMessage | Skipped:
    if (speaker := _SPEAKERS.get(keyword(message, "sender"))) is None:
        return Skipped(records.HIDDEN)
    content = message.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else _object_list(message, "content")
    texts = [field(block, "text", str) for block in blocks if keyword(block, "type") in ("text", "voice_note")]
    text = "\n\n".join(text for text in texts if text.strip())
    if not text and any(keyword(block, "type") == "thinking" for block in blocks):
        return Skipped(records.REASONING)  # The flat text would repeat the thoughts.
    if not (text := text or _PLACEHOLDER.sub("", field(message, "text", str))).strip():
        return Skipped(records.NO_TEXT)
    return VisibleMessage(
        records.to_name(message.get("uuid")), speaker, text, times.parse_time(message.get("created_at"))
    )


def _read_memories(record: Record) -> Iterator[Item]:
    yield from _split_page(field(record, "conversations_memory", str), "claude.ai")
    projects = field(record, "project_memories", dict) if record.get("project_memories") else {}
    for project in projects:
        yield from _split_page(field(projects, project, str), f"claude.ai project {project}")
    for file in _object_list(record, "memory_files"):
        yield from _split_page(field(file, "content", str), "claude.ai", times.parse_time(file.get("updated_at")))


def _split_page(page: str, system: str, at: datetime | None = None) -> Iterator[Item]:
    """Make each paragraph or bullet a fact under its heading, since a whole page would match every query."""
    heading = ""
    for paragraph in re.split(r"\n[ \t]*\n", markdown.without_front_matter(page.replace("\r\n", "\n"))):
        first, _, rest = paragraph.strip().partition("\n")
        if found := _HEADING.fullmatch(first.strip()):
            heading = f"{found[found.lastindex or 0].rstrip(':')}: "
        for text in _BULLET.split(rest if found else paragraph):
            if any(map(str.isalnum, text)):
                yield from records.split_fact(Fact(heading + text.strip(), system, at=at))


def _object_list(record: Record, key: str) -> list[Record]:
    found = [each for each in field(record, key, list) if each is not None]
    for each in found:
        if not isinstance(each, dict):
            raise MalformedInput(f"`{key}` holds {records.describe(each)}, where an object belongs")
    return found
