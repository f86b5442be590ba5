"""A short run of the chaos harness for each work on each database, with every kind of fault."""

import pytest

from chaos import backups, faults, harness
from chaos.desk import process

FAULTS = {"jobs": 100, "desk": 60}
KINDS = {"jobs": (*faults.OF_WORKERS, faults.RESTORE), "desk": process.FAULTS}


def assert_sound(work, url, backups, outside=()):
    every_kind = {*KINDS[work], *(fault.name for fault in outside)}

    report = harness.run(url, FAULTS[work], seed=1, work=work, outside=outside, backups=backups, including=every_kind)

    assert not report.violations, "\n".join(report.violations)
    assert report.hits.total() >= FAULTS[work]
    assert every_kind <= set(report.hits)


@pytest.mark.parametrize("work", harness.WORKS)
def test_nothing_is_done_twice_or_lost_under_faults_on_sqlite(sqlite_url, work):
    assert_sound(work, sqlite_url, backups.OfSQLite(sqlite_url))


@pytest.mark.parametrize("work", harness.WORKS)
def test_nothing_is_done_twice_or_lost_under_faults_on_postgres(own_postgres_server, work):
    # This server does not sync, which a crash of its processes cannot show: the system still has what they wrote.
    server = own_postgres_server

    assert_sound(work, server.url, backups.OfPostgres(server), faults.of_server(server, FAULTS[work]))
