"""Reads an export, and refuses a damaged one with the line and the cause."""

import base64
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, get_args

from decklog._effects import records as effect_records, transitions as effect_transitions
from decklog._export.layouts import Layout
from decklog._limits import ledger
from decklog._memory import memories, origins, requests
from decklog._runs import transitions as run_transitions
from decklog._runtime import holders
from decklog._runtime.holders import Holder
from decklog._storage import Address, migrate, tombstones, values, zones
from decklog._storage.database import Column
from decklog._storage.migrate import FORMAT
from decklog._tracking.ties import Tie
from decklog._waits import records as waits
from decklog.errors import InvalidInput

MAX_LINE_BYTES = 128 * 1024 * 1024  # This fits several of the largest values, fully escaped.

Fields = dict[str, Any]

_FIRST_MOMENT = values.parse_timestamp("0001-01-01", "first moment")
_TIME_COLUMN = re.compile(r"(^|_)(at|since|until|tick|from)$")
_NAME_COLUMNS = frozenset(
    {
        "id",
        "key",
        "run",
        "name",
        "conversation",
        "digest",
        "slot",
        "kind",
        "effect",
        "chain",
        "agent",
        "task",
        "account",
        "queue",
    }
)
_SCOPE_ID, _STORE_ID = re.compile(r"[\w-]{16}", re.ASCII), re.compile(r"[0-9a-f]{24}")


@dataclass(frozen=True)
class ExportedScope:
    """An erased scope has an id but no address."""

    id: str
    address: Address | None

    def require_address(self) -> Address:
        assert self.address is not None  # The reader refuses rows that need a missing address.
        return self.address


ExportedRow = tuple[ExportedScope, Layout, Fields]


def _json_of(kind: type = object) -> Callable[[str], bool]:
    return lambda text: isinstance(json.loads(text), kind)


def _one_of(*allowed: object) -> Callable[[Any], bool]:
    return allowed.__contains__


def _list_of(is_valid: Callable[[Any], object]) -> Callable[[str], bool]:
    return lambda text: isinstance(items := json.loads(text), list) and all(map(is_valid, items))


def _all_are(kind: Any, *given: object) -> bool:
    return all(isinstance(value, kind) for value in given)


def _is_holder(holder: Holder | None) -> bool:
    return (
        holder is not None
        and _all_are(str, holder.actor)
        and _all_are(str | None, holder.host, holder.file)
        and _all_are(int | None, holder.pid, holder.device, holder.inode)
    )


def _is_attempt(attempt: effect_records.Attempt) -> bool:
    return (
        _is_holder(attempt.holder)
        and attempt.outcome in (None, *get_args(effect_records.OutcomeKind))
        and _all_are(bool, attempt.cleared)
        and _all_are(str, attempt.id)
        and _all_are(str | None, attempt.recover, attempt.run_ticket)
        and _all_are(int, attempt.number, attempt.duration, attempt.expires_at)
        and _all_are(int | None, attempt.over_at)
    )


def _is_denial(denial: Any) -> bool:
    args, reason = denial
    return _json_of(dict)(args) and _all_are(str | None, reason)


def _is_run_error(entry: Any) -> bool:
    attempt, at, error, step = entry
    has_valid_time = _all_are(int, attempt, at) and _FIRST_MOMENT <= at <= memories.MAX_TIMESTAMP
    return has_valid_time and _all_are(str, error) and _all_are(str | None, step)


def _is_wait(wait: Any) -> bool:
    kind, name, until = wait
    has_valid_time = until is None or (_all_are(int, until) and _FIRST_MOMENT <= until <= memories.MAX_TIMESTAMP)
    return kind in get_args(waits.Kind) and _all_are(str, name) and has_valid_time


def _is_duration(micros: Any) -> bool:
    return _all_are(int, micros) and 0 <= micros <= values.MAX_DURATION


def _is_amount(amount: int) -> bool:
    return 0 <= amount <= ledger.MAX_AMOUNT


def _is_name(value: object) -> bool:
    return _all_are(str, value)


def _is_list_of_names(names: object) -> bool:
    return isinstance(names, list) and _all_are(str, *names)


def _is_spends(text: str) -> bool:
    return bool(ledger.check_spends(json.loads(text)))


def _is_cron_line(line: str) -> bool:
    from decklog._schedules import cron

    return bool(cron.parse(line, "UTC"))


def _is_tie(fields: Any) -> bool:
    return _is_list_of_names(fields) and b"\0" not in os.fsencode("".join(Tie(*fields)))


def _is_reading_reference(pair: Any) -> bool:
    scope_id, key = pair
    return _all_are(str, scope_id, key) and "\0" not in key and len(key.encode()) <= values.MAX_NAME_BYTES


# Other code relies on these checks, beyond the column types. A check may also fail by raising.
_CHECKS: dict[str, dict[str, Callable[[Any], object]]] = {
    "erasure": {"parent": _SCOPE_ID.fullmatch, "last_version": lambda version: 0 <= version < 2**62},
    "remnant": {"status": _one_of(*tombstones.STATUS_PRECEDENCE)},
    "effect": {
        "status": _one_of(*effect_transitions.STATUSES),
        "attempts": lambda text: _json_of(list)(text) and all(map(_is_attempt, effect_records.decode_attempts(text))),
        "denials": _list_of(_is_denial),
        "args": _json_of(dict),
        "result": _json_of(),
        "handle": _json_of(),
        "invalidates": _list_of(_is_reading_reference),
        "refusals": lambda count: count >= 0,
        "rejections": _list_of(_is_denial),
        "follows": _list_of(_is_name),
        "spends": _is_spends,
    },
    "run": {
        "status": _one_of(*run_transitions.TRANSITIONS),
        "repeats": _json_of(dict),
        "input": _json_of(),
        "result": _json_of(),
        "errors": _list_of(_is_run_error),
        "awaits": _list_of(_is_name),
        "queue_state": _one_of("resting", "ready", "blocked"),
        "waits": _list_of(_is_wait),
        "forgone": lambda text: _json_of(dict)(text) and all(map(_is_list_of_names, json.loads(text).values())),
        "backoff": lambda text: _list_of(_is_duration)(text) and len(json.loads(text)) == 2,
    },
    "timer": {"kind": _one_of(*waits.TIMER_KINDS), "outcome": _one_of("met", "timed_out")},
    "signal": {"value": _json_of()},
    "limit": {"amount": _is_amount, "per": lambda per: per > 0 and _is_duration(per)},
    "spending": {"amount": _is_amount},
    "limit_waiter": {"spends": _is_spends},
    "schedule": {"cron": _is_cron_line, "zone": lambda zone: zone == "UTC" or zones.parse_zone(zone)},
    "step": {"result": _json_of()},
    "reading": {"value": _json_of()},
    "memory": {
        "kind": _one_of(*memories.KINDS),
        "status": _one_of("live", "replaced", "retired"),
        "origin": origins.decode,
        "drawn_from": _list_of(_is_name),
        "ties": _list_of(_is_tie),
    },
    "message": {"consolidated_to": lambda characters: characters >= 0},
    "request": {"action": _one_of(*get_args(requests.Action))},
    "note": {"ttl": _is_duration},
    "brief": {
        "gaps": _list_of(lambda gap: len(gap) == 3 and _all_are(str, *gap)),
        "shown": _list_of(_is_name),
    },
    "adapter": {"parent": _SCOPE_ID.fullmatch, "lessons": _list_of(_is_name)},
    "briefing": {"shown": lambda text: _json_of(dict)(text) and _all_are(str, *json.loads(text).values())},
    "reply": {"reply": _json_of()},
    "session_item": {"item": _json_of()},
    "event": {"detail": _json_of(dict)},
    "lease": {"holder": lambda text: _is_holder(holders.decode(text))},
}
_ERASED_SCOPE_RECORDS = ("erasure", "remnant", "spending", "adapter", "event")


class Reader:
    def __init__(self, file: BinaryIO, name: str, layouts: Mapping[str, Layout]) -> None:
        self.store_id = ""
        self.format = FORMAT
        self.owners: dict[str, ExportedScope] = {}
        self._file = file
        self._name = name
        self._layouts = layouts
        self._line = 0
        self._newer_columns: set[tuple[str, str]] = set()
        self._checks = {
            record: [(column, _check_for(record, column)) for column in layout.columns]
            for record, layout in layouts.items()
        }

    def read_rows(self) -> Iterator[ExportedRow]:
        """Yield each row from the start of the file. A column newer than the file's format is `None`."""
        self._file.seek(0)
        self._line = 0
        lines = self._read_objects()
        self._read_header(next(lines, {}))
        self.owners = {}
        for count, fields in enumerate(lines):
            record = fields.pop("record", None)
            if record == "end":
                if fields.get("records") != count:
                    raise self._damaged(f"it should end after {fields.get('records')!r:.20} records, but has {count:,}")
                if next(lines, None) is not None:
                    raise self._damaged("it goes on after its end")
                return
            if record == "scope":
                declared = self._parse_scope(fields)
                self.owners[declared.id] = declared
            elif not isinstance(record, str) or record not in self._layouts:
                raise self._damaged(f"there is no kind of record called {record!r:.50}")
            elif (owner := self.owners.get(str(fields.pop("scope", None)))) is None or (
                owner.address is None and record not in _ERASED_SCOPE_RECORDS
            ):
                raise self._damaged(f"this {record} belongs to no scope")
            else:
                yield owner, self._layouts[record], self._parse_row(owner, record, fields)
        raise self._damaged("it is cut short, without its last line")

    def _read_objects(self) -> Iterator[Fields]:
        while line := self._file.readline(MAX_LINE_BYTES + 1):
            self._line += 1
            if len(line) > MAX_LINE_BYTES:
                raise self._damaged(f"the line is longer than {MAX_LINE_BYTES:,} bytes")
            if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                try:
                    fields = json.loads(line.decode())
                except (ValueError, RecursionError) as error:
                    raise self._damaged(f"it is not JSON in UTF-8 ({getattr(error, 'msg', error)})") from None
                if not isinstance(fields, dict):
                    raise self._damaged("it is not a JSON object")
                yield fields

    def _read_header(self, fields: Fields) -> None:
        version, store_id = fields.get("decklog"), fields.get("store")
        if isinstance(version, int) and version > FORMAT:
            raise InvalidInput(
                f"{self._name} has format {version}, from a newer version of decklog; this one reads up to format "
                f"{FORMAT}. Upgrade decklog."
            )
        if not (type(version) is int and version >= 1 and isinstance(store_id, str) and _STORE_ID.fullmatch(store_id)):
            raise self._damaged("it does not begin with the heading of an export")
        self.store_id, self.format = store_id, version
        self._newer_columns = migrate.columns_added_since(version)

    def _parse_scope(self, fields: Fields) -> ExportedScope:
        scope_id, agent, subject = fields.get("id"), fields.get("agent"), fields.get("subject")
        if not isinstance(scope_id, str) or not _SCOPE_ID.fullmatch(scope_id):
            raise self._damaged("the scope has no valid id")
        if agent is None and subject is None:
            return ExportedScope(scope_id, None)
        try:
            address = Address(
                values.check_name(agent, "agent"), None if subject is None else values.check_name(subject, "subject")
            )
        except InvalidInput:
            raise self._damaged("the scope's agent or subject is not a valid name") from None
        if address.id != scope_id:
            raise self._damaged("the scope's id does not match its agent and subject")
        return ExportedScope(scope_id, address)

    def _parse_row(self, owner: ExportedScope, record: str, fields: Fields) -> Fields:
        row = {}
        table = self._layouts[record].table.name
        for column, check in self._checks[record]:
            # An older worker that is still running after an upgrade exports the newer columns too.
            if column.name not in fields and (table, column.name) not in self._newer_columns:
                raise self._damaged(f"the {record} lacks `{column.name}`")
            given = fields.pop(column.name, None)
            try:
                value = row[column.name] = _to_stored_value(column, given)
                valid = value is None or check is None or check(value)
            except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
                valid = False
            if not valid:
                raise self._damaged(f"`{column.name}` of the {record} cannot be {values.excerpt(repr(given), 60)}")
        if fields:
            raise self._damaged(f"the {record} has an unknown field, {next(iter(fields))!r:.50}")
        if record == "effect" and row["status"] in effect_records.UNDER_WAY and not json.loads(row["attempts"]):
            raise self._damaged(f"the effect is {row['status']}, but has no attempt")
        if row.get("agent") is not None and row["agent"] != owner.require_address().agent:
            raise self._damaged(f"the {record} names another agent than its scope does")
        if record == "effect" and row["invalidates"] is not None and owner.address is not None:
            lineage = {scope.id for scope in owner.address.lineage}
            if any(scope_id not in lineage for scope_id, _ in json.loads(row["invalidates"])):
                raise self._damaged("the effect invalidates a reading of another scope")
        return row

    def _damaged(self, cause: str) -> InvalidInput:
        return InvalidInput(
            f"{self._name} is damaged at line {max(self._line, 1)}: {cause}. Nothing was imported. Export it again."
        )


def _check_for(record: str, column: Column) -> Callable[[Any], object] | None:
    if column.type is int and _TIME_COLUMN.search(column.name):
        return lambda time: (
            _FIRST_MOMENT <= time <= memories.MAX_TIMESTAMP or (time == memories.NEVER and column.name == "expires_at")
        )
    if check := _CHECKS.get(record, {}).get(column.name):
        return check
    if column.type is str and column.name in _NAME_COLUMNS:  # These are indexed, and PostgreSQL refuses a long one.
        return lambda name: len(name.encode()) <= values.MAX_NAME_BYTES
    return None


def _to_stored_value(column: Column, value: Any) -> Any:
    """Return the value as it is stored, or raise `ValueError` if either database would refuse or alter it."""
    if value is None and column.optional:
        return None
    if column.type is str and isinstance(value, str) and "\0" not in value:
        if not value.isascii():
            value.encode()
        return value
    if column.type is int and type(value) is int and -(2**63) <= value < 2**63:
        return value
    if column.type is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if column.type is bytes and isinstance(value, str):
        return base64.b64decode(value, validate=True)
    raise ValueError
