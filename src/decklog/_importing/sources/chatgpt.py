"""Reads ChatGPT's export, where each conversation is a `mapping` of nodes that name their parents."""

from collections.abc import Iterator

from decklog._importing.sources import branches, chatgpt_marks, records, times
from decklog._importing.sources.branches import VisibleMessage
from decklog._importing.sources.records import Item, Record, Skipped, field, keyword

_TEXT_TYPES = ("", "text", "multimodal_text")
_REASONING_TYPES = ("thoughts", "reasoning_recap")
_CONTEXT_TYPES = ("user_editable_context", "model_editable_context")


def recognises(record: Record) -> bool:
    if isinstance(nodes := record.get("mapping"), dict) and nodes:
        return any(isinstance(node, dict) and ("message" in node or "parent" in node) for node in nodes.values())
    markers = record.keys() & {"mapping", "current_node", "title", "create_time", "conversation_id"}
    return {"title", "create_time"} <= markers or ("mapping" in markers and len(markers) > 1)


def read(record: Record) -> Iterator[Item]:
    if records.flag(record, "is_do_not_remember"):
        yield Skipped("conversation marked do not remember")
        return
    mapping = field(record, "mapping", dict)
    nodes = {key: field(mapping, key, dict) for key in mapping}
    messages = {key: found for key, node in nodes.items() if (found := field(node, "message", dict))}
    active = [key for key in _active_branch(record, nodes, messages) if key in messages]
    yield Skipped(records.OFF_BRANCH, len(messages) - len(active))
    yield from branches.conversation_items(
        records.to_name(record.get("conversation_id")) or records.to_name(record.get("id")),
        record.get("title"),
        times.parse_time(record.get("create_time")),
        [_parse_message(key, messages[key]) for key in active],
    )


def _active_branch(record: Record, nodes: dict[str, Record], messages: dict[str, Record]) -> list[str]:
    parents = {_node_key(child): key for key, node in nodes.items() for child in field(node, "children", list)}
    parents |= {key: parent for key, node in nodes.items() if (parent := _node_key(node.get("parent"))) in nodes}
    if not parents:
        return list(nodes)
    leaf: str | None = _node_key(record.get("current_node"))
    if leaf not in nodes:
        parents_in_use = {parent for child, parent in parents.items() if child in nodes}
        leaves = [key for key in nodes if key not in parents_in_use] or nodes
        leaf = branches.latest_node((key, times.parse_time(messages.get(key, {}).get("create_time"))) for key in leaves)
    return branches.path_from_root(leaf, parents.get)


def _parse_message(key: str, message: Record) -> VisibleMessage | Skipped:
    role = keyword(field(message, "author", dict), "role")
    content, metadata = field(message, "content", dict), field(message, "metadata", dict)
    kind = keyword(content, "content_type")
    if role == "tool" or keyword(message, "recipient") not in ("", "all"):
        return Skipped(records.TOOL)
    hidden = records.flag(metadata, "is_visually_hidden_from_conversation")
    if hidden or role not in ("user", "assistant") or kind in _CONTEXT_TYPES:
        return Skipped(records.HIDDEN)
    if kind in _REASONING_TYPES or message.get("channel") == "analysis":
        return Skipped(records.REASONING)
    parts = (part.get("text") if isinstance(part, dict) else part for part in field(content, "parts", list))
    marked = "\n".join(part for part in parts if isinstance(part, str) and part)
    text = chatgpt_marks.as_shown(marked, is_reply=role == "assistant")
    if kind not in _TEXT_TYPES or not text.strip():
        return Skipped(records.NO_TEXT)
    message_id = records.to_name(message.get("id")) or records.to_name(key)
    return VisibleMessage(message_id, role, text, times.parse_time(message.get("create_time")))


def _node_key(link: object) -> str:
    return link if isinstance(link, str) else records.to_name(link) or ""
