"""The costs that the guarantees state: one disk sync, and what a worker that is frozen in a write holds up."""

import re
import shutil
import sys

import pytest

import decklog

EFFECTS = """
import decklog, sys
with decklog.open(sys.argv[1]).agent("billing").run("monday") as run:
    for order in range(int(sys.argv[2])):
        run.effect(f"refund:{order}", dict, args={"order": order})
"""


@pytest.mark.skipif(shutil.which("strace") is None, reason="strace is not installed")
def test_an_effect_costs_one_disk_sync(children, tmp_path):
    def syncs(effects):
        trace, store = tmp_path / f"{effects}.trace", tmp_path / f"{effects}.db"
        tracing = ("strace", "-f", "-e", "trace=fsync,fdatasync", "-o", trace)
        children.start(*tracing, sys.executable, "-c", EFFECTS, store, effects).output()
        return len(re.findall(r"sync\(", trace.read_text()))

    assert 100 <= syncs(110) - syncs(10) <= 110  # A checkpoint adds a few.


def test_on_postgres_a_frozen_write_holds_up_only_its_own_key_and_not_for_good(children, postgres_server, postgres_url):
    code = """
        import os, signal, sys
        import decklog
        from decklog._trail import events

        def freeze(*args, **details):
            print("frozen")
            os.kill(os.getpid(), signal.SIGSTOP)

        scope = decklog.open(sys.argv[1]).agent("billing")
        events.record = freeze  # It is called inside the intent's transaction, with the key locked.
        scope.effect("refund:1", dict, after=["refund:0"])  # A plain effect would be decided before it locks anything.
    """
    locks = "SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock'"
    with decklog.open(postgres_url) as store:
        scope = store.agent("billing")
        scope.effect("refund:0", dict)
        assert children.python(code, postgres_url).read_line() == "frozen"

        assert (scope.effect("refund:2", lambda: "paid"), postgres_server.execute(locks)) == ("paid", [(2,)])
        assert (scope.effect("refund:1", lambda: "paid"), postgres_server.execute(locks)) == ("paid", [(0,)])
