"""On PostgreSQL, queries share round trips, and none is answered with rows that its transaction has since changed."""

import pytest

import decklog
from decklog._storage.postgres_session import Session

ACTORS = "SELECT actor FROM decklog_events"
AGENTS = "SELECT agent FROM decklog_scopes"


@pytest.fixture
def trips(monkeypatch):
    sent, send = [], Session.send
    monkeypatch.setattr(Session, "send", lambda *args, **options: sent.append(args[1]) or send(*args, **options))
    return sent


@pytest.mark.parametrize(
    "add_scope",
    [
        lambda tx: tx.execute("INSERT INTO decklog_scopes (scope, agent) VALUES (?, ?)", "id", "desk"),
        lambda tx: tx.insert("decklog_scopes (scope, agent)", [("id", "desk")]),
    ],
)
def test_a_write_outdates_only_the_prefetched_rows_of_its_table(postgres_url, trips, add_scope):
    def work(tx):
        tx.prefetch(ACTORS)
        tx.prefetch(AGENTS)
        tx.all("SELECT 1")
        trips.clear()
        add_scope(tx)
        assert (tx.all(ACTORS), len(trips)) == ([], 0)
        assert (tx.all(AGENTS), len(trips)) == ([("desk",)], 1)

    with decklog.open(postgres_url) as store:
        store._core.database.write(work)


def test_a_run_ends_in_three_round_trips_with_its_summary(postgres_url, trips):
    with decklog.open(postgres_url) as store:
        desk = store.agent("desk")
        for day in ("monday", "tuesday"):
            with desk.run(day) as run:
                run.step("fetch", list)
                run.effect(f"pay:{day}", dict)
                trips.clear()
            assert len(trips) == 3
        assert desk.memory.all()[-1].text == "Run tuesday succeeded. Effects done: pay:tuesday. Steps: fetch."
