"""ChatGPT's export: each conversation is a `mapping` of nodes that name their parents."""

import re
from collections.abc import Iterator

from decklog._importing.sources import branches, records, times
from decklog._importing.sources.branches import Spoken
from decklog._importing.sources.records import Item, Record, Skipped, field, keyword

_PROSE = ("", "text", "multimodal_text")
_THOUGHTS = ("thoughts", "reasoning_recap")
_CONTEXT = ("user_editable_context", "model_editable_context")
_CITATION = re.compile("\ue200(?:file)?cite\ue202[^\ue200\ue201]*\ue201")  # Drawn as a link, never as text.


def recognises(record: Record) -> bool:
    if isinstance(nodes := record.get("mapping"), dict) and nodes:
        return any(isinstance(node, dict) and ("message" in node or "parent" in node) for node in nodes.values())
    signs = record.keys() & {"mapping", "current_node", "title", "create_time", "conversation_id"}
    return {"title", "create_time"} <= signs or ("mapping" in signs and len(signs) > 1)


def read(record: Record) -> Iterator[Item]:
    if records.flag(record, "is_do_not_remember"):
        yield Skipped("conversation marked do not remember")
        return
    mapping = field(record, "mapping", dict)
    nodes = {key: field(mapping, key, dict) for key in mapping}
    messages = {key: found for key, node in nodes.items() if (found := field(node, "message", dict))}
    active = [key for key in _active(record, nodes, messages) if key in messages]
    yield Skipped(records.OFF_BRANCH, len(messages) - len(active))
    yield from branches.conversation(
        records.name(record.get("conversation_id")) or records.name(record.get("id")),
        record.get("title"),
        times.moment(record.get("create_time")),
        [_entry(key, messages[key]) for key in active],
    )


def _active(record: Record, nodes: dict[str, Record], messages: dict[str, Record]) -> list[str]:
    parents = {_key(child): key for key, node in nodes.items() for child in field(node, "children", list)}
    parents |= {key: parent for key, node in nodes.items() if (parent := _key(node.get("parent"))) in nodes}
    if not parents:
        return list(nodes)
    leaf: str | None = _key(record.get("current_node"))
    if leaf not in nodes:
        inner = {parent for child, parent in parents.items() if child in nodes}
        leaves = [key for key in nodes if key not in inner] or nodes
        leaf = branches.latest((key, times.moment(messages.get(key, {}).get("create_time"))) for key in leaves)
    return branches.upwards(leaf, parents.get)


def _entry(key: str, message: Record) -> Spoken | Skipped:
    role = keyword(field(message, "author", dict), "role")
    content, metadata = field(message, "content", dict), field(message, "metadata", dict)
    kind = keyword(content, "content_type")
    if role == "tool" or keyword(message, "recipient") not in ("", "all"):
        return Skipped(records.TOOL)
    hidden = records.flag(metadata, "is_visually_hidden_from_conversation")
    if hidden or role not in ("user", "assistant") or kind in _CONTEXT:
        return Skipped(records.HIDDEN)
    if kind in _THOUGHTS or message.get("channel") == "analysis":
        return Skipped(records.REASONING)
    parts = (part.get("text") if isinstance(part, dict) else part for part in field(content, "parts", list))
    text = _CITATION.sub("", "\n".join(part for part in parts if isinstance(part, str) and part))
    if kind not in _PROSE or not text.strip():
        return Skipped(records.NO_TEXT)
    message_id = records.name(message.get("id")) or records.name(key)
    return Spoken(message_id, role, text, times.moment(message.get("create_time")))


def _key(link: object) -> str:
    return link if isinstance(link, str) else records.name(link) or ""
