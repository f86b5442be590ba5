import json
import os
from pathlib import Path

import pytest

import decklog

both = pytest.mark.usefixtures("on_both")


def leave_in_doubt(scope, key):
    def time_out():
        raise TimeoutError("no reply")

    with pytest.raises(TimeoutError):
        scope.effect(key, time_out)


@both
def test_status_covers_the_whole_store_unless_narrowed(cli, store):
    leave_in_doubt(store.agent("a").subject("acme"), "one")
    leave_in_doubt(store.agent("b"), "two")
    with pytest.raises(ZeroDivisionError), store.agent("b").run("nightly"):
        raise ZeroDivisionError
    for narrowing, keys in [((), ["one", "two"]), (("--agent", "a"), ["one"]), (("--subject", "acme"), ["one"])]:
        assert [item["key"] for item in cli.json("status", *narrowing)["needs_person"]] == keys
    assert "run nightly  failed" in cli("status").stdout


def test_the_commands_that_status_prints_work_when_pasted_elsewhere(cli, store, url):
    scope = store.agent("an agent").subject("-o'brien")
    keys = ["plain", "--dashes", "it's $HOME", "line\nbreak \x1b[2J é"]
    for key in keys:
        leave_in_doubt(scope, key)
    given = url if "://" in url else os.path.relpath(url)
    lines = [line for line in cli("status", "--store", given).stdout.splitlines() if " --happened" in line]
    assert cli.shell(" && ".join(lines), cwd="/").returncode == 0
    assert [scope.effects.get(key).status for key in keys] == ["done"] * 4
    assert cli("status", "--store", url).stdout == "Nothing waits for a person.\n"


def test_the_command_in_an_error_names_the_store(cli):
    cli("exec", "--key", "k", "--store", "other.db", "false")
    advice = cli("exec", "--key", "k", "--store", "other.db", "true").stderr
    assert cli.shell(advice[advice.index("decklog resolve") :], cwd="/").returncode == 0
    assert cli("exec", "--key", "k", "--store", "other.db", "false").returncode == 0


def test_no_password_is_printed(cli, postgres_url):
    url = postgres_url.replace("decklog@", "decklog:hunter2@") + "&password=hunter2"
    shown = cli("exec", "--key", "k", "--store", url, "false").stderr + cli("status", "--store", url).stdout
    assert shown.count("--store") == 3
    assert "hunter2" not in shown


@both
def test_resolve_stores_the_result_and_reason_and_refuses_a_stale_version(cli, store):
    scope = store.agent("default")
    leave_in_doubt(scope, "k")
    stale = cli("resolve", "k", "--happened", "--version", 99, "--json")
    assert json.loads(stale.stdout)["error"]["code"] == "version_conflict"
    cli.json("resolve", "k", "--happened", "--result", '{"id": 7}', "--reason", "seen in the ledger")
    assert scope.effect("k", lambda: "again") == {"id": 7}
    assert scope.events(key="k")[-1].reason == "seen in the ledger"


@both
def test_stored_text_cannot_control_the_terminal(cli, store):
    noisy = "alarm \x1b]0;title\x07 \x9b2J \r \u202e"
    scope = store.agent("default")
    scope.memory.remember(noisy, kind="rule")
    with pytest.raises(RuntimeError), scope.run(noisy, reason=noisy):
        raise RuntimeError(noisy)
    for words in (["recall", "alarm"], ["brief", "alarm"], ["runs"], ["events"], ["status"]):
        shown = cli(*words, text=False).stdout.decode()
        assert "alarm" in shown
        assert not set(shown) & set("\x1b\x07\x9b\r\u202e")


@pytest.mark.parametrize("line", ["recall x", "brief x", "status", "runs", "events", "resolve k --happened"])
def test_a_mistyped_store_is_reported_and_not_created(cli, line):
    ended = cli(*line.split(), "--store", "typo/store.db")
    assert ended.returncode == 1
    assert "typo" in ended.stderr
    assert not Path("typo").exists()


@pytest.mark.parametrize(
    "words",
    [
        ["remember", " "],
        ["remember", "x", "--kind", "rumour"],
        ["remember", "x", "--ttl", "nan"],
        ["remember", "\udcff"],
        ["remember", "x", "--agent", ""],
        ["remember", "x", "--subject", ""],
        ["runs", "--status", "late"],
        ["resolve", "k"],
        ["resolve", "k", "--happened", "--not-happened"],
        ["resolve", "k", "--happened", "--result", "{"],
        ["exec", "--key", "", "true"],
        ["exec", "--key", "k", "--probe", " ", "true"],
        ["exec", "--key", "k", "--probe", "true", "--repeat", "true"],
        ["exec", "--key", "k", "--settle", "1", "true"],
    ],
    ids=ascii,
)
def test_bad_input_gets_a_message_and_a_code_and_changes_nothing(cli, words):
    with decklog.open() as store:
        ended = cli.process(words[0], "--json", *words[1:])
        error = json.loads(ended.stdout)["error"]
        assert (ended.returncode, error["code"], ended.stderr) == (1, "invalid_input", f"decklog: {error['message']}\n")
        assert store.scopes() == []


def test_exec_loads_no_other_command_and_no_heavy_library(cli, children):
    probe = """
        import atexit, runpy, sys
        atexit.register(lambda: print(*sys.modules))
        runpy.run_module("decklog", run_name="__main__")
    """
    loaded = set(children.python(probe, "exec", "--key", "k", "true").output().split())
    assert "decklog._cli.exec.command" in loaded
    assert not loaded & {"rich", "numpy", "psycopg", "asyncio", "http", "decklog._cli.status", "decklog._cli.demo"}
