"""The commands of the operations page that need a PostgreSQL server."""

import os
import subprocess
import sys
from pathlib import Path

import decklog
from support import pages
from transfer.stocking import never

PAGE = Path(__file__).parents[2] / "docs" / "operations.md"


def test_a_store_moved_to_postgres_backed_up_and_restored_pays_nothing_again(own_postgres_server, sqlite_url, tmp_path):
    with decklog.open(sqlite_url) as store:
        store.agent("billing").effect("refund:1", lambda: "receipt")
        store.agent("billing").memory.remember("Refunds take three days")
    own_postgres_server.execute("CREATE DATABASE restored")
    restored = own_postgres_server.url.replace("/postgres?", "/restored?")
    variables = {
        "PATH": os.pathsep.join(
            [os.path.dirname(sys.executable), str(own_postgres_server.programs), os.environ["PATH"]]
        ),
        "SQLITE_FILE": sqlite_url,
        "POSTGRES_URL": own_postgres_server.url,
        "EMPTY_DATABASE_URL": restored,
    }
    back_up, move = (block.code for block in pages.blocks(PAGE) if block.run_by)

    for commands in (move, back_up):
        subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", commands], cwd=tmp_path, env=os.environ | variables, check=True
        )

    with decklog.open(restored, create=False) as store:
        assert store.agent("billing").effect("refund:1", never) == "receipt"
        assert len(store.agent("billing").memory.recall("refunds")) == 1
