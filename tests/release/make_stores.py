"""Writes a small store of the current format, with every kind of row, for each database, and an export of it.

Run it once when a format is released, and never again for that one, then add the format to `kept.RELEASED`:
PYTHONPATH=tests python tests/release/make_stores.py
"""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import decklog
from decklog._storage.migrate import FORMAT
from release import desk_in_flight
from support import PostgresServer
from support.store_contents import exported, leave_unknown, populate, populate_format_2, tables

HERE = Path(__file__).parent
WRITTEN_AT = 1_800_000_000


def vowels(texts):
    """An embedder that will give the same vectors in any year."""
    return [[text.count(vowel) + 0.5 for vowel in "aeiou"] for text in texts]


def fill(url, folder):
    with decklog.open(url, actor="ana", embedder=vowels, clock=lambda: WRITTEN_AT) as store:
        agent = store.agent("triage")
        acme, gone = agent.subject("acme"), agent.subject("gone")
        populate(acme, "walrus", folder)
        agent.memory.remember("Never refund twice", kind="correction", locked=True)
        agent.memory.remember("The plan is risky", kind="belief", key="plan", source="Bo", about="Cy")
        leave_unknown(acme, "refund:1")
        with contextlib.suppress(decklog.ApprovalPending):
            acme.effect("transfer:2", dict, args={"amount": 10_000}, approval=True)
        acme.effect("deploy:3", lambda: decklog.Pending("job-3"), holds="production")
        acme.runs.create("queued", input={"ticket": 7})
        populate_format_2(agent, "acme")
        gone.effect("refund:4", dict)
        gone.erase()
        desk_in_flight.leave(store)
    assert [name for name, rows in tables(url).items() if not rows] == []


if __name__ == "__main__":
    scratch = Path("/tmp/decklog-example")  # The stores keep its name, and the host's.
    scratch.mkdir()
    os.environ["DECKLOG_LOCK_DIR"] = tempfile.tempdir = str(scratch)
    with mock.patch("decklog._runtime.holders.host_name", return_value="example"), PostgresServer() as server:
        fill(f"{scratch}/store.db", scratch)
        with decklog.open(f"{scratch}/store.db", actor="ana", embedder=vowels, clock=lambda: WRITTEN_AT) as written:
            (HERE / f"format-{FORMAT}.jsonl").write_bytes(exported(written))
        shutil.copyfile(scratch / "store.db", HERE / f"format-{FORMAT}.db")
        fill(server.url, scratch)
        dump = subprocess.check_output([server.programs / "pg_dump", "--inserts", "--no-owner", server.url], text=True)
    shutil.rmtree(scratch)
    # Without its session settings and its schema's name, it loads into any schema.
    statements = re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog.set_config).*\n|\bpublic\.", "", dump)
    (HERE / f"format-{FORMAT}.sql").write_text(re.sub(r"\n{3,}", "\n\n", statements).lstrip())
