"""The stores that released versions wrote, which are kept in this folder."""

import shutil
from pathlib import Path

from support.stores import raw_connection

HERE = Path(__file__).parent
RELEASED = (1,)
"""The formats that have been released. One that has not may still change, so no store of it is kept."""


def database_of(url):
    return "postgres" if url.startswith("postgresql://") else "sqlite"


def put(name, url):
    """Put a kept store at `url`, as it was written."""
    if database_of(url) == "postgres":
        with raw_connection(url) as connection:
            connection.execute((HERE / f"{name}.sql").read_text())
    else:
        shutil.copy(HERE / f"{name}.db", url)
