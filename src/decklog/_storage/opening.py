"""Opens the database that a path or URL names."""

import os
import re

from decklog._storage import values
from decklog._storage.database import Clock, Database
from decklog.errors import InvalidInput

_POSTGRES = re.compile(r"^postgres(ql)?(\+\w+)?://")  # SQLAlchemy names a driver after the plus.
# A mistyped URL must not become the name of a new, empty store.
_NOT_A_PATH = re.compile(r"^:memory:$|://|^\W?(postgres(ql)?|sqlite|file):|(^|\s)(host|dbname|password)=")


def connect(url: str | os.PathLike[str] | None, *, actor: str, create: bool, clock: Clock | None) -> Database:
    """Open the store at `url`, else at `$DECKLOG_URL`, else in the user's data folder."""
    from decklog._storage import migrate

    database = _open_database(_locate(url), actor, create, clock)
    try:
        migrate.prepare(database, create=create)
        database.identify()
    except BaseException:
        database.close()
        raise
    return database


def _locate(url: str | os.PathLike[str] | None) -> str | None:
    if url is None:
        return os.environ.get("DECKLOG_URL") or None
    location = os.fspath(url) if isinstance(url, os.PathLike) else url
    return values.check_text(location, "store's location", limit=4096)


def _open_database(location: str | None, actor: str, create: bool, clock: Clock | None) -> Database:
    if location is not None and _POSTGRES.match(location):
        try:
            from decklog._storage.postgres import Postgres
        except ImportError as error:
            raise InvalidInput(
                f"PostgreSQL needs its driver ({error}). Install decklog with its extra: pip install '.[postgres]'"
            ) from None
        return Postgres(_POSTGRES.sub("postgresql://", location), actor, clock)
    # The location is not quoted, since it may hold a password.
    if location is not None and _NOT_A_PATH.search(location):
        raise InvalidInput("The store's location must be a file path or a postgresql://… URL. Pass one of those.")
    from decklog._storage.sqlite import SQLite

    return SQLite(location, actor, clock, create=create)
