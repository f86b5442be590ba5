"""Which store a URL leads to, when two handles are one store, and what is too old to use."""

import shutil
import sqlite3
import subprocess

import psycopg
import pytest

import decklog
from decklog.integrations import once
from support.stores import write, written


def schema_of(url):
    return url.rpartition("%3D")[2]


@pytest.mark.parametrize(
    ("scheme", "parameters"),
    [
        ("postgresql+psycopg", ""),
        ("postgresql+psycopg2", ""),
        ("postgresql+asyncpg", "&ssl=disable&prepared_statement_cache_size=0"),
        ("postgres", "&pgbouncer=true&connection_limit=1&pool_timeout=20"),
        ("postgres", "&supa=base-pooler.x&sslmode=prefer&channel_binding=prefer&"),
    ],
)
def test_a_url_that_another_client_wrote_leads_to_the_same_store(postgres_url, scheme, parameters):
    with decklog.open(postgres_url.replace("postgresql", scheme, 1) + parameters) as store:
        write(store, "a")

    with decklog.open(postgres_url) as store:
        assert written(store) == ["a"]


def test_the_schema_parameter_chooses_the_store(postgres_server, postgres_url):
    with decklog.open(f"{postgres_server.url}&schema={schema_of(postgres_url)}") as store:
        write(store, "a")

    with decklog.open(postgres_url) as store:
        assert written(store) == ["a"]


@pytest.mark.parametrize(
    ("parameter", "said"),
    [("schema=absent", "no schema 'absent'"), ("schema=", "one schema"), ("colour=red", "parameter 'colour'")],
)
def test_a_parameter_that_cannot_be_used_is_named(postgres_url, parameter, said):
    with pytest.raises(decklog.InvalidInput, match=said):
        decklog.open(f"{postgres_url}&{parameter}")


def test_a_store_further_down_the_search_path_is_neither_used_nor_replaced_in_silence(postgres_server, postgres_url):
    with decklog.open(postgres_url) as store:
        write(store, "paid")
    with postgres_server.schema() as staging_url:
        staging, public = schema_of(staging_url), schema_of(postgres_url)
        both = f"{staging_url},{public}"

        with pytest.raises(decklog.InvalidInput, match=f"schema={public} .*schema={staging}"):
            decklog.open(both)

        for url, expected in [
            (f"{both}&schema={public}", ["paid"]),
            (f"{postgres_url},{staging}", ["paid"]),
            (f"{both}&schema={staging}", []),
            (both, []),
        ]:
            with decklog.open(url) as store:
                assert written(store) == expected


def test_an_old_driver_is_named(postgres_url, monkeypatch):
    monkeypatch.setattr(psycopg, "__version__", "3.2.13")

    with pytest.raises(decklog.InvalidInput, match=r"psycopg 3\.2\.13 is installed.*3\.3 or later"):
        decklog.open(postgres_url)


def test_an_old_sqlite_is_named_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    with pytest.raises(decklog.StoreUnavailable, match=r"needs 3\.35 or later"):
        decklog.open(tmp_path / "agent.db")

    assert list(tmp_path.iterdir()) == []


@pytest.fixture(params=["import", "copy"])
def copy_of(request, url, tmp_path, postgres_server, children):
    """Makes another store with the same id and contents, and returns its URL."""

    def dump_and_restore():
        postgres_server.execute(f"CREATE DATABASE {schema_of(url)}")
        request.addfinalizer(lambda: postgres_server.execute(f"DROP DATABASE {schema_of(url)} WITH (FORCE)"))
        target = url.replace("/postgres?", f"/{schema_of(url)}?")
        dump = subprocess.check_output([postgres_server.programs / "pg_dump", "--schema", schema_of(url), url])
        subprocess.run([postgres_server.programs / "psql", target], input=dump, check=True, capture_output=True)
        return target

    def copy():
        on_postgres = url.startswith("postgresql://")
        if request.param == "copy":
            return dump_and_restore() if on_postgres else shutil.copy(url, tmp_path / "copy.db")
        target = empty if on_postgres else tmp_path / "imported.db"
        children.start("decklog", "export", tmp_path / "all.jsonl", env={"DECKLOG_URL": url}).output()
        children.start("decklog", "import", tmp_path / "all.jsonl", env={"DECKLOG_URL": str(target)}).output()
        return target

    with postgres_server.schema() as empty:
        yield copy


def test_a_copy_is_another_store_though_it_has_the_same_id(url, copy_of):
    with decklog.open(url) as store:
        write(store, "a")
    paid = []

    with decklog.open(copy_of()) as copy, decklog.open(url) as source:

        @once(source.agent("billing"), "pay:{order}")
        def pay(order):
            paid.append(order)

        assert written(copy) == ["a"]
        with copy.agent("billing").run("monday"):
            pay(1)
        pay(1)
        assert source.agent("billing").effects.get("pay:1").status == "done"
        with copy.agent("billing").claim("bank"):
            source.agent("billing").effect("other", dict)

    assert paid == [1]


def is_called_in_the_run(one, other):
    with one.agent("billing").run("monday"):
        once(other.agent("billing"), "pay")(lambda: "paid")()
    return [effect.run for effect in one.agent("billing").effects.all()] == ["monday"]


def test_two_spellings_of_an_address_are_one_store(store, url, tmp_path):
    if url.startswith("postgresql://"):
        spelling = url.replace("&port=5432", "").replace("host=", "host=/.")
    else:
        (spelling := tmp_path / "link.db").symlink_to(url)

    with decklog.open(spelling) as other:
        assert is_called_in_the_run(store, other)


def test_handles_opened_before_and_after_a_restart_are_one_store(own_postgres_server):
    with decklog.open(own_postgres_server.url) as before:
        own_postgres_server.restart(immediate=False)

        with decklog.open(own_postgres_server.url.replace("&port=5432", "")) as after:
            assert is_called_in_the_run(before, after)
