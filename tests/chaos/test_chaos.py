"""A short run of the chaos harness on each database, with every kind of fault."""

from chaos import backups, faults, harness

FAULTS = 150


def assert_sound(url, backups, outside=()):
    every_kind = {*faults.OF_WORKERS, faults.RESTORE, *(fault.name for fault in outside)}

    report = harness.run(url, FAULTS, seed=1, outside=outside, backups=backups, including=every_kind)

    assert not report.violations, "\n".join(report.violations)
    assert report.hits.total() >= FAULTS
    assert every_kind <= set(report.hits)


def test_nothing_is_done_twice_or_lost_under_faults_on_sqlite(sqlite_url):
    assert_sound(sqlite_url, backups.OfSQLite(sqlite_url))


def test_nothing_is_done_twice_or_lost_under_faults_on_postgres(own_postgres_server):
    # This server does not sync, which a crash of its processes cannot show: the system still has what they wrote.
    server = own_postgres_server

    assert_sound(server.url, backups.OfPostgres(server), faults.of_server(server, FAULTS))
