"""No statement on a hot path reads a whole table, so a scope costs the same however large the store is."""

import re

import pytest

import decklog
from decklog._storage.postgres_session import Session
from decklog._storage.postgres_transaction import PostgresTransaction
from decklog._storage.sqlite import SQLiteTransaction
from support.stores import raw_connection


def an_effect_in_a_run(scope):
    reading = scope.state.set("balance", 5)
    scope.runs.create("queued")
    with scope.claim("bank"), scope.runs.next() as run:
        run.step("fetch", list)
        run.query("look", list)
        run.plan({"pay": {}})
        for _ in range(2):
            run.effect("pay", dict, requires=[reading], says="We have paid you")
        run.note("Paid", keep=True)


def a_search(scope):
    scope.history.append("chat", [{"speaker": "ana", "text": "The parcel is late"}])
    hit = scope.history.search("parcel")[0]
    scope.history.read(hit.conversation, around=hit.id)
    scope.said.check("The parcel is late")


def a_brief(scope):
    for days in (30, 45):
        scope.memory.remember(f"Invoices are due in {days} days", key="terms")
    with scope.run("today") as run:
        run.brief("chase the invoices", needs=["terms", "balance"])
    scope.memory.recall("invoices")


def whole_reads(connection, url, sql, params):
    if not url.startswith("postgresql://"):
        plan = [row[-1] for row in connection.execute(f"EXPLAIN QUERY PLAN {sql}", params)]
        subqueries = {step.split()[1] for step in plan if step.startswith(("CO-ROUTINE", "MATERIALIZE"))}
        return [step for step in plan if step.startswith("SCAN") and step.split()[1] not in {*subqueries, "CONSTANT"}]
    import psycopg

    cursor = psycopg.ClientCursor(connection)
    # Its tables are tiny, so the planner must be told to use an index wherever one can serve.
    cursor.execute("SET enable_seqscan = off")
    nodes = [cursor.execute(f"EXPLAIN (FORMAT JSON) {sql.replace('?', '%s')}", params).fetchone()[0][0]["Plan"]]
    for node in nodes:
        nodes += node.get("Plans", [])
    scans = [node for node in nodes if node["Node Type"] == "Seq Scan" or "Index Name" in node]
    return [
        node.get("Index Name") or node["Relation Name"]
        for node in scans
        if not re.search(r"\((scope|seq|agent) ", node.get("Index Cond", ""))
    ]


@pytest.mark.parametrize("path", [an_effect_in_a_run, a_search, a_brief])
def test_every_statement_starts_from_its_scope_or_its_row(url, path, monkeypatch):
    statements = {}

    def noting(method):
        return lambda tx, sql, *params: statements.setdefault(sql, params) is None or method(tx, sql, *params)

    with decklog.open(url, embedder=lambda texts: [[len(text), 1] for text in texts]) as store:
        monkeypatch.setattr(Session, "seems_alive", lambda session: False)  # Nothing is assumed in place of a query.
        for kind in (SQLiteTransaction, PostgresTransaction):
            for name in ("all", "execute"):
                monkeypatch.setattr(kind, name, noting(getattr(kind, name)))
        path(store.agent("triage").subject("acme"))

    with raw_connection(url) as connection:
        slow = {
            sql: found for sql, params in statements.items() if (found := whole_reads(connection, url, sql, params))
        }
        assert whole_reads(connection, url, "SELECT 1 FROM decklog_messages WHERE text = ?", ["x"])
    assert len(statements) > 8
    assert not slow, "\n".join(f"{found}: {sql}" for sql, found in slow.items())


@pytest.mark.parametrize("path", [an_effect_in_a_run, a_search, a_brief])
def test_sqlite_does_no_more_work_in_a_scope_with_a_long_past(sqlite_url, path, monkeypatch):
    steps, begin = [0], SQLiteTransaction.__init__

    def counting(tx, connection, *others):
        connection.set_progress_handler(lambda: steps.append(steps.pop() + 1), 1)
        begin(tx, connection, *others)

    def work_after(days, scope):
        for day in range(days):
            with scope.run(f"day {day}") as run:
                run.effect(f"pay {day}", dict, says=f"Payment {day}")
                run.note(f"Note {day}", keep=True)
            scope.history.append("chat", [{"speaker": "ana", "text": f"Day {day}"}])
        for warm_up in (scope.history.search, scope.memory.recall, scope.said.check):
            warm_up("anything")
        with monkeypatch.context() as patch:
            patch.setattr(SQLiteTransaction, "__init__", counting)
            before = steps[0]
            path(scope)
        return steps[0] - before

    monkeypatch.setattr("decklog._brief.news._EVENTS_READ", 100)  # A fixed cost, which a short past would not reach.
    with decklog.open(sqlite_url) as store:
        short, long = (work_after(days, store.agent(f"{days} days")) for days in (30, 130))

    assert long < 1.1 * short


def test_postgres_finds_a_slot_without_reading_its_scope_before_the_table_is_analysed(postgres_url, monkeypatch):
    queries, fetch = [], PostgresTransaction.all
    with decklog.open(postgres_url, embedder=None) as store, raw_connection(postgres_url) as connection:
        for number in range(300):  # While an index has a single page, reading all of it costs nothing.
            store.agent("desk").memory.remember(f"Fact {number}", key=f"fact {number}", ttl=3600)
        monkeypatch.setattr(PostgresTransaction, "all", lambda tx, *query: queries.append(query) or fetch(tx, *query))
        store.agent("desk").memory.remember("One more", key="more")

        ((sql, *params),) = [query for query in queries if re.search(r"\bslot (>=|=|IN)", query[0])]
        connection.execute("SET enable_seqscan = off")
        plan = connection.execute(f"EXPLAIN {sql.replace('?', '%s')}", params).fetchall()

    assert set(re.findall(r"decklog_memories_\D\w+", str(plan))) == {"decklog_memories_live"}
