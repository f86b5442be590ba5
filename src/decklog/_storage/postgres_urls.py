"""Parses PostgreSQL URLs as libpq, SQLAlchemy, Prisma and hosted providers write them."""

from typing import Any, NamedTuple
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from decklog.errors import InvalidInput

# Without these, a call over a broken network would wait for the system's own time-outs, which take many minutes.
_DEFAULTS = {
    "application_name": "decklog",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

# These tune another client's pool or statement cache, or label a provider's pooler. They choose no store.
_IGNORED_PARAMETERS = {
    "connection_limit",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "pgbouncer",
    "pool_mode",
    "pool_timeout",
    "prepare_threshold",
    "prepared_statement_cache_size",
    "socket_timeout",
    "statement_cache_size",
    "supa",
    "uselibpqcompat",
    "workaround",
}
_SCHEMA_PARAMETERS = {"schema", "currentSchema"}
_ALIASES = {
    "ssl=true": "sslmode=require",
    "ssl=1": "sslmode=require",
    "ssl=false": "sslmode=disable",
    "sslmode=no-verify": "sslmode=require",
    "sslaccept=strict": "sslmode=verify-full",
    "sslaccept=accept_invalid_certs": "",
}
_UNREADABLE = (
    "The PostgreSQL URL cannot be read. Write postgresql://user:password@host:port/database, and percent-encode any "
    "special characters in the password."
)


class ParsedUrl(NamedTuple):
    parameters: dict[str, Any]
    schema: str | None
    location: str


def parse(url: str) -> ParsedUrl:
    # As in libpq, a question mark before the "@" belongs to the password.
    credentials = url.find("@", 0, (url + "/").index("/", len("postgresql://"))) + 1
    rest, _, query = url[credentials:].partition("?")
    kept, schema = [], None
    # A demand to verify the certificate comes last, where no other parameter can weaken it.
    for pair in sorted(query.split("&"), key=lambda pair: pair == "sslaccept=strict"):
        name, _, value = _ALIASES.get(pair, pair).partition("=")
        if name in _SCHEMA_PARAMETERS:
            schema = _check_schema(unquote(value))
        elif name and name not in _IGNORED_PARAMETERS:
            kept.append(f"{'sslmode' if name == 'ssl' else name}={value}")
    given = _parse_with_driver(url[:credentials] + rest, kept)
    port = f":{given['port']}" if "port" in given else ""
    location = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
    return ParsedUrl({**_DEFAULTS, **given, "client_encoding": "utf8"}, schema, location)


def _check_schema(name: str) -> str:
    if not name or not name.isprintable() or "," in name:
        raise InvalidInput("The `schema` of a PostgreSQL URL must be the name of one schema, such as schema=public.")
    return name


def _parse_with_driver(base: str, pairs: list[str]) -> dict[str, Any]:
    # The driver's own message quotes the URL, and a stray "@" or "/" would put part of a password in the host.
    try:
        given = conninfo_to_dict(f"{base}?{'&'.join(pairs)}")
    except (psycopg.Error, UnicodeDecodeError):
        raise InvalidInput(_unknown_parameter(pairs) or _UNREADABLE) from None
    host, name, port = (str(given.get(part, "")) for part in ("host", "dbname", "port"))
    if "@" in host[1:] + name or port.strip("0123456789,"):
        raise InvalidInput(_UNREADABLE)
    return given


def _unknown_parameter(pairs: list[str]) -> str | None:
    if any("@" in pair or pair.startswith("password=") for pair in pairs):
        return None  # What looks like a name may be part of a password.
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    for name in (pair.partition("=")[0] for pair in pairs):
        if name not in known:
            return f"The PostgreSQL URL has the parameter {name!r}, which the driver does not know. Remove it."
    return None
