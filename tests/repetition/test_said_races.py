"""Of workers that make one point at once, one gets it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import decklog
from support import wait_until
from support.stores import raw_connection
from support.workers import Calls, race, start_worker

REWORDINGS = [
    "We should add an index on the orders table to speed up this query.",
    "Adding an index to the orders table would speed up this query.",
    "This query would be faster with an index on the orders table.",
    "An index on the orders table would make this query faster.",
]


def test_one_of_several_processes_gets_a_point_that_each_words_differently(url, store, real_model, children):
    code = """
    for line in sys.stdin:
        night, text = line.strip().split("|")
        try:
            print(bool(scope.subject(night).said.reserve(text)))
        except decklog.Repeated:
            print(False)
    """
    workers = [start_worker(children, url, code) for _ in REWORDINGS]
    for night in range(10):
        for worker, text in zip(workers, REWORDINGS, strict=True):
            worker.send_line(f"{night}|{text}")
        assert [worker.read_line() for worker in workers].count("True") == 1


def test_threads_with_different_points_all_get_through(scope):
    entries = race(8, lambda number: scope.said.reserve(f"Invoice {number} is overdue"))
    assert set(entries) == set(scope.said.all())


@pytest.mark.parametrize("key", [None, "slow-query"])
def test_rule_7_reservations_are_serialised_per_scope(postgres_url, key):
    """Both have found nothing, and the first has yet to write. SQLite has one writer, so this cannot happen there."""
    post = Calls()
    with decklog.open(postgres_url) as store, ThreadPoolExecutor(2) as pool:
        scope, say = store.agent("agent"), decklog.Say(REWORDINGS[0], key=key)
        scope.state.set("listed", True)  # Or the second would wait anyway, for the first to list the scope.
        with raw_connection(postgres_url) as connection, connection.transaction():
            connection.execute("LOCK TABLE decklog_said IN SHARE MODE")
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            first = pool.submit(scope.effect, "post:1", post, says=say)
            wait_until(lambda: connection.execute(waiting).fetchone()[0] == 1)
            second = pool.submit(scope.effect, "post:2", post, says=say)
            wait_until(lambda: connection.execute(waiting).fetchone()[0] == 2)

        assert first.result() == "ok"
        assert isinstance(second.exception(), decklog.Repeated)
        assert len(post) == 1
