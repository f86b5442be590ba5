import contextlib
import gc
import logging
import os
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import hypothesis
import pytest

import decklog
from support import Children, Clock, PostgresServer, PostgresUnavailable

collect_ignore = ["with_torch"]  # `make test-torch` runs these, in an environment of their own.

_PATIENT = hypothesis.settings(
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture, hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.register_profile("quick", _PATIENT, max_examples=50, derandomize=True, database=None)
hypothesis.settings.register_profile("thorough", _PATIENT, max_examples=2000, derandomize=False)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def _new_folder(tmp_path_factory: pytest.TempPathFactory) -> Callable[[], Path]:
    """pytest numbers a new folder by listing all the earlier ones, which is slow after some thousands."""
    parent = tmp_path_factory.mktemp("folders")
    return lambda: Path(tempfile.mkdtemp(dir=parent))


@pytest.fixture(autouse=True)
def _isolated_from_the_users_store(_new_folder: Callable[[], Path], monkeypatch: pytest.MonkeyPatch) -> None:
    home = _new_folder()
    for name in [name for name in os.environ if name.startswith(("DECKLOG_", "PG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DECKLOG_MODEL", "off")  # A test that wants the real model asks for `real_model`.
    monkeypatch.setenv("DECKLOG_LOCK_DIR", str(home / "locks"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))


@pytest.fixture(autouse=True)
def _keep_the_loggers_handlers(monkeypatch):
    """A command that is run in this process replaces them."""
    monkeypatch.setattr(logging.getLogger("decklog"), "handlers", list(logging.getLogger("decklog").handlers))


@pytest.fixture
def real_model(_isolated_from_the_users_store: None, monkeypatch: pytest.MonkeyPatch) -> None:
    """Stores opened after this, here and in children, use the default model, which is downloaded once."""
    monkeypatch.delenv("DECKLOG_MODEL")


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[PostgresServer]:
    """The server that this worker's tests share. A test that stops a server uses `own_postgres_server`."""
    with _server_or_skip() as server:
        yield server


@pytest.fixture
def own_postgres_server() -> Iterator[PostgresServer]:
    with _server_or_skip() as server:
        yield server


@pytest.fixture
def postgres_url(request: pytest.FixtureRequest, postgres_server: PostgresServer) -> Iterator[str]:
    is_ready = _opens_a_store_on(request, "postgres")
    with request.getfixturevalue("_ready_postgres").url() if is_ready else postgres_server.schema() as url:
        yield url


@pytest.fixture
def sqlite_url(request: pytest.FixtureRequest, _new_folder: Callable[[], Path]) -> str:
    path = str(_new_folder() / "decklog.db")
    if _opens_a_store_on(request, "sqlite"):
        request.getfixturevalue("_ready_sqlite").put_at(path)
    return path


@pytest.fixture(scope="session")
def _ready_postgres(postgres_server):
    from support.ready_stores import ReadyPostgres

    with contextlib.closing(ReadyPostgres(postgres_server)) as ready:
        yield ready


@pytest.fixture(scope="session")
def _ready_sqlite(tmp_path_factory):
    from support.ready_stores import ReadySqlite

    return ReadySqlite(tmp_path_factory.mktemp("template"))


@pytest.fixture
def _opened_at_once() -> None:
    """A fixture that opens `url` or `sqlite_url` asks for this. The store is then ready, with no migration to run."""


def _opens_a_store_on(request: pytest.FixtureRequest, database: str) -> bool:
    if "_opened_at_once" not in request.fixturenames or request.path.parent.name in ("release", "storage"):
        return False
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    return parameters.get("url", "sqlite") == database


@pytest.fixture(params=["sqlite", "postgres"])
def url(request: pytest.FixtureRequest) -> str:
    """A place with no store in it yet, on each database in turn."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(url: str, _opened_at_once: None) -> Iterator["decklog.Store"]:
    with decklog.open(url) as store:
        yield store


@pytest.fixture
def clock() -> Clock:
    return Clock()


@pytest.fixture
def scope(url: str, clock: Clock, _opened_at_once: None) -> Iterator[decklog.Scope]:
    """A scope on the settable clock, so that no lease runs out unless the test says so."""
    with decklog.open(url, actor="tester", clock=clock) as store:
        yield store.agent("agent")


@pytest.fixture
def timed(url, clock, _opened_at_once):
    """A store on each database, whose time moves only with `clock`."""
    with decklog.open(url, clock=clock) as store:
        yield store


@pytest.fixture
def desk(timed):
    return timed.agent("desk")


@pytest.fixture
def worker(desk):
    return decklog.Worker(desk)


@pytest.fixture
def die_in_run(children, url):
    """Kills a real worker inside a run of triage/acme, once it has carried out a statement."""

    def die(key, statement="pass"):
        code = f"""
            import sys, decklog
            scope = decklog.open(sys.argv[1]).agent("triage").subject("acme")
            with scope.run(sys.argv[2]) as run:
                {statement}
                print("in")
                input()
        """
        worker = children.python(code, url, key)
        worker.read_line()
        worker.kill()

    return die


@pytest.fixture
def children() -> Iterator[Children]:
    with Children() as children:
        yield children


def pytest_collection_finish() -> None:
    """The frameworks that the tests import have a million objects, which each full collection would visit again."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """End a test's children before any fixture is torn down, since a frozen one may hold the store's locks."""
    try:
        return (yield)
    finally:
        if children := getattr(item, "funcargs", {}).get("children"):
            children.reap()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return _fail_if_skipped_in_ci((yield))


def _fail_if_skipped_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped when CI=true. {report.longrepr[-1]}"
    return report


def _server_or_skip() -> PostgresServer:
    try:
        return PostgresServer({"fsync": "off"})
    except PostgresUnavailable as missing:
        pytest.skip(str(missing))
