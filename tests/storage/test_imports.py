"""Start-up is paid on every run from cron, so nothing is loaded before it is needed."""

import sys


def packages_loaded_by(children, statement):
    code = f"import sys; before = set(sys.modules); {statement}; print(*set(sys.modules) - before)"
    return {module.partition(".")[0] for module in children.python(code).output().split()}


def test_importing_loads_no_numpy_model_driver_or_web_library(children):
    loaded = packages_loaded_by(children, "import decklog")

    assert loaded - sys.stdlib_module_names == {"decklog"}
    assert loaded & {"sqlite3", "http", "ssl", "asyncio"} == set()


def test_an_effect_on_sqlite_needs_only_the_standard_library(children, sqlite_url):
    loaded = packages_loaded_by(children, f"import decklog; decklog.open({sqlite_url!r}).agent('a').effect('k', dict)")

    assert loaded - sys.stdlib_module_names == {"decklog"}
