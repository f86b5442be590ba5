"""The graph of the MCP reference memory server: entities with observations, and relations between them."""

from collections.abc import Iterator

from decklog._importing.sources import records
from decklog._importing.sources.records import Damaged, Fact, Item, Record, Skipped, field, keyword

_SYSTEM = "mcp-memory"


def recognises(record: Record) -> bool:
    return keyword(record, "type") in ("entity", "relation") or "entityType" in record or "relationType" in record


def read(record: Record) -> Iterator[Item]:
    return _relation(record) if keyword(record, "type") == "relation" or "relationType" in record else _entity(record)


def _entity(record: Record) -> Iterator[Item]:
    name, kind = _required(record, "name"), field(record, "entityType", str).strip()
    if not (observations := field(record, "observations", list)):
        yield Skipped("entity without observations")
    for text in observations:
        if isinstance(text, dict | list):
            raise Damaged(f"an observation is {records.quoted(text)}, where text belongs")
        if text is None or not str(text).strip():
            yield Skipped("memory without text")
        else:  # An observation seldom names its entity, and a brief shows the text alone.
            label = f"{name} ({records.name(kind)})" if kind else name
            yield from records.fact(Fact(f"{label}: {text}", _SYSTEM, about=name))


def _relation(record: Record) -> Iterator[Item]:
    words = [_required(record, key) for key in ("from", "relationType", "to")]
    return records.fact(Fact(" ".join(words), _SYSTEM, about=words[0]))


def _required(record: Record, key: str) -> str:
    if (found := records.name(record.get(key))) is None:
        raise Damaged(f"`{key}` is missing or blank")
    return found
