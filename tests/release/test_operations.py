"""The commands of the deployment guide that need a PostgreSQL server, or a store that was restored."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import decklog
from support import pages
from support.store_contents import never
from support.workers import approve, ask_approval

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "deploy.md"
MOVE, COPY, BACK_UP, MARK, PRUNE = (
    each.code for each in pages.blocks(PAGE) if each.run_by == "tests/release/test_operations.py"
)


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
    for commands in (MOVE, BACK_UP):
        subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", commands], cwd=tmp_path, env=os.environ | variables, check=True
        )

    with decklog.open(restored, create=False) as store:
        assert store.agent("billing").effect("refund:1", never) == "receipt"
        assert len(store.agent("billing").memory.recall("refunds")) == 1


def test_a_copy_of_a_live_sqlite_store_has_its_latest_effect(sqlite_url, children, tmp_path):
    with decklog.open(sqlite_url) as live:
        live.agent("billing").effect("refund:1", lambda: "receipt")
        children.start("bash", "-e", "-c", COPY, cwd=tmp_path, env={"SQLITE_FILE": sqlite_url}).output()

    (backup,) = tmp_path.glob("desk-*.db")
    with decklog.open(backup, create=False) as store:
        assert store.agent("billing").effect("refund:1", never) == "receipt"


@pytest.mark.parametrize("at_the_backup", ["no such subject", "no such effect", "approved"])
def test_an_effect_that_is_marked_as_the_page_says_is_not_sent_again(store, url, children, at_the_backup):
    """The store stands for one that was restored to a time before the refund was paid."""
    billing = store.agent("billing")
    acme = billing.subject("acme")
    billing.effect("report", dict)
    if at_the_backup == "no such effect":
        acme.effect("refund:4710", dict)
    elif at_the_backup == "approved":
        ask_approval(acme, "refund:4711", amount=40)
        approve(acme, "refund:4711")

    command = MARK.replace("--version 0", "") if at_the_backup == "approved" else MARK
    children.start("bash", "-e", "-c", command, env={"RESTORED_URL": url}).output()

    assert acme.effect("refund:4711", never, args={"amount": 40}) == "R-1002"
    assert billing.effects.get("refund:4711") is None
    assert store.agent("default").effects.get("refund:4711") is None


def test_pruning_as_the_page_says_removes_an_old_run_and_keeps_its_effect(sqlite_url, children):
    with decklog.open(sqlite_url, clock=lambda: time.time() - 91 * 86_400) as store:
        acme = store.agent("desk").subject("acme")
        with acme.run("refund:1") as run:
            run.effect("pay:1", lambda: "receipt")

        children.start("bash", "-e", "-c", PRUNE, env={"DECKLOG_URL": sqlite_url}).output()

        assert (acme.runs.get("refund:1"), acme.effect("pay:1", never)) == (None, "receipt")
