"""Reads the MCP reference memory server's graph of entities, observations and relations."""

from collections.abc import Iterator

from decklog._importing.sources import records
from decklog._importing.sources.records import Fact, Item, MalformedInput, Record, Skipped, field, keyword

_SYSTEM = "mcp-memory"


def recognises(record: Record) -> bool:
    return keyword(record, "type") in ("entity", "relation") or "entityType" in record or "relationType" in record


def read(record: Record) -> Iterator[Item]:
    is_relation = keyword(record, "type") == "relation" or "relationType" in record
    return _read_relation(record) if is_relation else _read_entity(record)


def _read_entity(record: Record) -> Iterator[Item]:
    name, kind = _required_name(record, "name"), field(record, "entityType", str).strip()
    if not (observations := field(record, "observations", list)):
        yield Skipped("entity without observations")
    for text in observations:
        if isinstance(text, dict | list):
            raise MalformedInput(f"an observation is {records.describe(text)}, where text belongs")
        if text is None or not str(text).strip():
            yield Skipped("memory without text")
        else:  # An observation seldom names its entity, and a brief shows the text alone.
            label = f"{name} ({records.to_name(kind)})" if kind else name
            yield from records.split_fact(Fact(f"{label}: {text}", _SYSTEM, about=name))


def _read_relation(record: Record) -> Iterator[Item]:
    words = [_required_name(record, key) for key in ("from", "relationType", "to")]
    return records.split_fact(Fact(" ".join(words), _SYSTEM, about=words[0]))


def _required_name(record: Record, key: str) -> str:
    if (found := records.to_name(record.get(key))) is None:
        raise MalformedInput(f"`{key}` is missing or blank")
    return found
