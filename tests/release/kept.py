"""The stores that released versions wrote, which are kept in this folder."""

import shutil
from pathlib import Path

from support.stores import raw_connection

HERE = Path(__file__).parent
RELEASED = {1: "56c3cdf51f057b67", 2: "2380830dcb7f1437"}
"""The formats that have been released, each with the start of the SHA-256 of its migration.

One that has not been released may still change, so no store of it is kept.
"""


def database_of(url):
    return "postgres" if url.startswith("postgresql://") else "sqlite"


def put(name, url):
    """Put a kept store at `url`, as it was written."""
    if database_of(url) == "postgres":
        with raw_connection(url) as connection:
            connection.execute((HERE / f"{name}.sql").read_text())
    else:
        shutil.copy(HERE / f"{name}.db", url)
