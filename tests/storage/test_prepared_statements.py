"""Prepared statements make PostgreSQL faster, and change nothing else."""

import pytest
from hypothesis import given, strategies as st

import decklog
from decklog._storage import postgres_prepared
from support import wait_until
from support.proxy import Proxy
from support.stores import raw_connection, write, written
from support.workers import Calls

WARM = [f"warm:{number}" for number in range(8)]  # The server keeps one plan for a statement from its sixth use.
COPIES = """
    INSERT INTO decklog_effects (scope, key, status, version, created_at, updated_at, attempts, vouched, denials)
    SELECT {scope}, 'copy:' || n, 'done', 1, 0, 0, '[]', 0, '[]' FROM generate_series(1, {count}) n
"""
MEMORY_COPIES = """
    INSERT INTO decklog_memories
        (scope, id, slot, kind, trusted, locked, at, confirmed_at, days, since, expires_at, status, text)
    SELECT {scope}, n, n, 'summary', 1, 0, at, at, 1, at, at + n, status, text
    FROM (SELECT * FROM decklog_memories WHERE seq = 1) first, generate_series(1, {count}) n
"""
THE_SCOPE = "(SELECT scope FROM decklog_scopes)"


def on_each_intent(url, statement, when="TRUE"):
    with raw_connection(url) as connection:
        connection.execute(
            f"""
            CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN NULL; END $$;
            CREATE TRIGGER meddle AFTER INSERT ON decklog_effects FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION meddle()
            """
        )


def rows_read(url, inserted, table="decklog_effects"):
    """How many of its rows the server has read. A connection reports its counts by the time that it has closed."""
    query = "SELECT n_tup_ins, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relid = %s::regclass"
    with raw_connection(url) as connection:
        wait_until(lambda: connection.execute(query, [table]).fetchone()[0] == inserted)
        return connection.execute(query, [table]).fetchone()[1]


@pytest.mark.parametrize(("pooled", "prepares"), [(False, True), (True, False)])
def test_nothing_is_left_on_a_connection_that_a_pooler_may_hand_to_others(
    postgres_server, postgres_url, pooled, prepares
):
    with Proxy(postgres_server, own_greeting=pooled) as proxy, decklog.open(proxy.url(postgres_url)) as store:
        proxy.drop("before", b"PREPARE")
        store.agent("billing").runs.create("monday")
        write(store, "refund")
        assert (written(store), bool(proxy.dropped)) == (["refund"], prepares)


def test_effects_happen_once_if_the_server_keeps_losing_the_statements(postgres_url):
    pay = Calls()
    with decklog.open(postgres_url) as store:
        on_each_intent(postgres_url, "EXECUTE 'DEALLOCATE ALL'")
        with store.agent("billing").run("monday") as run:
            for key in WARM:
                assert run.effect(key, pay) == "ok"
        changes = [event.kind for event in store.agent("billing").events() if event.kind.startswith("effect.")]
    assert (len(pay), changes) == (len(WARM), ["effect.started", "effect.done"] * len(WARM))


def test_a_message_that_failed_halfway_leads_to_no_further_error(postgres_server, postgres_url):
    log = postgres_server.folder / "server.log"
    with decklog.open(postgres_url) as store:
        on_each_intent(postgres_url, "RAISE 'no room'", when="NEW.key = 'refused'")
        errors_before = log.read_text().count("ERROR:")
        with pytest.raises(decklog.StoreUnavailable, match="no room"):
            write(store, "refused")
        write(store, "refund")
        assert (written(store), log.read_text().count("ERROR:") - errors_before) == (["refund"], 1)


def test_a_connection_keeps_only_so_many_statements(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_prepared, "_MOST_STATEMENTS", 3)
    with decklog.open(postgres_url) as store:
        on_each_intent(postgres_url, "ASSERT (SELECT COUNT(*) FROM pg_prepared_statements) BETWEEN 1 AND 4")
        for key in WARM:
            write(store, key)
        assert written(store) == WARM


def test_a_plan_for_a_small_table_is_not_kept_once_it_has_grown(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_prepared, "_PLAN_SECONDS", (0, 0))
    with decklog.open(postgres_url) as store, raw_connection(postgres_url) as connection:
        connection.execute("ALTER TABLE decklog_effects SET (autovacuum_enabled = off)")
        for key in WARM:
            write(store, key)
        connection.execute(COPIES.format(scope=THE_SCOPE, count=5000))
        write(store, "refund")
    assert rows_read(postgres_url, inserted=5001 + len(WARM)) < 1000


def test_a_large_scope_among_many_of_one_row_is_not_read_whole(postgres_url):
    with decklog.open(postgres_url) as store, raw_connection(postgres_url) as connection:
        write(store, "first")
        connection.execute(COPIES.format(scope="md5(n::text)", count=10_000))
        connection.execute(COPIES.format(scope=THE_SCOPE, count=2000))
        connection.execute("ANALYZE decklog_effects")
        for key in WARM:
            write(store, key)
    assert rows_read(postgres_url, inserted=12_001 + len(WARM)) < 1000


def test_the_end_of_a_run_does_not_read_all_the_memories_of_such_a_scope(postgres_url):
    with decklog.open(postgres_url) as store, raw_connection(postgres_url) as connection:
        store.agent("billing").memory.remember("Invoices are due in 30 days")
        for scope, count in [("md5(n::text)", 10_000), ("scope", 2000)]:
            connection.execute(MEMORY_COPIES.format(scope=scope, count=count))
        connection.execute("ANALYZE decklog_memories")
        for key in WARM:
            with store.agent("billing").run(key):
                pass
    assert rows_read(postgres_url, inserted=12_001 + len(WARM), table="decklog_memories") < 1000


@pytest.mark.parametrize("backslashes", ["on", "off"])
def test_any_text_is_stored_as_it_is(postgres_url, backslashes):
    pieces = st.sampled_from(["'", "\\", "%s", "%", "?", "$1", ";", "--", '"', "\n", "é", "𝄞"]) | st.text("ab ")
    with decklog.open(f"{postgres_url}%20-cstandard_conforming_strings%3D{backslashes}") as store:
        scope = store.agent("writer")

        @given(st.lists(pieces, max_size=6).map(lambda chosen: "k" + "".join(chosen)))
        def round_trip(text):
            assert scope.effect(text, lambda: text, reason=text) == text
            assert (scope.effects.get(text).key, scope.effects.get(text).reason) == (text, text)

        round_trip()
