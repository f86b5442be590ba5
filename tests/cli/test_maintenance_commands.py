import os
import pty
import stat
from datetime import timedelta

import pytest
from click.testing import CliRunner

import decklog
from decklog._cli.group import cli
from support.store_contents import exported, leave_unknown, never, orphans, populate, restore, traces

LONG_AGO = timedelta(days=-100)


@pytest.fixture
def past(url, clock, _opened_at_once):
    """A subject of the default agent, a hundred days ago."""
    clock.now += LONG_AGO.total_seconds()
    with decklog.open(url, clock=clock) as store:
        yield store.agent("default").subject("acme")


@pytest.fixture
def acme(store):
    return store.agent("default").subject("acme")


def test_export_writes_a_private_file_or_standard_output(command, store, acme, tmp_path):
    acme.memory.remember("Tea at four")
    (path := tmp_path / "out.jsonl").write_text("the last export")

    command("export", path, "--agent", "nobody", code=1)
    command("export", path, "--subject", "", code=1)
    assert "Cannot write" in command("export", tmp_path / "missing" / "out", code=1).stderr
    assert (path.read_text(), os.listdir(tmp_path)) == ("the last export", ["out.jsonl"])

    assert command("export", path, "--json")["memories"] == 1
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.read_bytes() == command("export", "-").stdout_bytes == exported(store)


def test_export_never_overwrites_its_store(sqlite_url):
    decklog.open(sqlite_url).close()
    assert "is the store itself" in CliRunner().invoke(cli, ["export", sqlite_url, "--store", sqlite_url]).stderr


def test_import_takes_an_export(command, tmp_path):
    with decklog.open(tmp_path / "source.db") as source:
        populate(source.agent("a"), "zanzibar", tmp_path)
        (path := tmp_path / "out.jsonl").write_bytes(exported(source))

    assert command("import", path, "--json")["messages"] == 3
    assert command("export", "-").stdout_bytes == path.read_bytes()


def test_erase_does_nothing_unless_told_clearly(command, store, acme):
    acme.memory.remember("It stays", key="k")
    before = exported(store)
    for words in (
        ["--subject", "acme"],
        ["--yes"],
        ["--yes", "--subject", ""],
        ["--yes", "--agent", "default", "--subject", " "],
        ["--yes", "--subject", "acmee"],
        ["--yes", "--subject", "acme", "--key", ""],
        ["--yes", "--subject", "acme", "--conversation", ""],
        ["--yes", "--subject", "acme", "--key", "k", "--force"],
    ):
        command("erase", *words, code=1)
    assert exported(store) == before


def test_erase_takes_a_memory_a_conversation_or_a_scope(command, acme, url, tmp_path):
    populate(acme, "zanzibar", tmp_path)
    leave_unknown(acme, "refund")
    erase = ["erase", "--subject", "acme", "--yes", "--json"]

    assert command(*erase, "--key", "zanzibar-plan")["memories"] == 2
    assert command(*erase, "--conversation", "zanzibar", "--id", "0")["messages"] == 1
    assert "refund" in command(*erase, code=1)["error"]["message"]
    command(*erase, "--force")
    assert traces(url, "zanzibar") == []


def on_a_terminal(children, answers, *words):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, answers.encode())
        return children.start("sh", "-c", '"$@" <"$0" >"$0"', os.ttyname(theirs), "decklog", *words).wait().returncode
    finally:
        os.close(ours)
        os.close(theirs)


def test_erase_asks_on_a_terminal(sqlite_url, children):
    with decklog.open(sqlite_url) as store:
        store.agent("a").memory.remember("Tea at four")
        for answer, code, scopes in (("\n", 1, 1), ("y\n", 0, 0)):
            assert on_a_terminal(children, answer, "erase", "--agent", "a", "--store", sqlite_url) == code
            assert len(store.scopes()) == scopes


def test_a_correction_has_its_reason_in_the_trail(command, store):
    command("correct", "Never flag partners", "--all-subjects", "--reason", "ticket 7")

    assert [event.reason for event in store.agent("default").events()] == ["ticket 7"]


def test_review_lists_old_facts_and_untrusted_memories(command, past, acme):
    for text, options in {"old": {}, "said again": {}, "rule": {"kind": "rule"}, "ttl": {"ttl": 1e8}}.items():
        past.memory.remember(text, **options)
    acme.memory.remember("said again")
    acme.memory.remember("web\x1b[2J", trusted=False)

    assert [memory["text"] for memory in command("review", "--json")["memories"]] == ["old", "web\x1b[2J"]
    assert command("review", "--json", "--limit", "1")["omitted"] == 1
    assert "web\\x1b[2J" in command("review").stdout


def test_review_keeps_accepts_retires_and_skips(command, past, acme, url, children):
    for text in ("kept", "retired", "skipped"):
        past.memory.remember(text)
    acme.memory.remember("accepted", trusted=False)

    assert on_a_terminal(children, "k\nretire\n\na\n", "review", "--store", url) == 0

    assert [(each.text, each.trusted) for each in acme.memory.all()] == [("kept", 1), ("skipped", 1), ("accepted", 1)]
    assert [memory["text"] for memory in command("review", "--json")["memories"]] == ["skipped"]


def test_prune_takes_each_kind_at_its_age_and_a_dry_run_counts_the_same(command, store, past, acme, url):
    for scope, age in ((past, "old"), (acme, "new")):
        scope.memory.remember(f"{age} expired", kind="mention", ttl=0.001)
        scope.memory.remember(f"{age} mention", kind="mention")
        scope.memory.remember(f"{age} replaced", key=age)
        scope.memory.remember(f"{age} fact", key=age)
        scope.history.append("talk", [{"speaker": "ana", "text": age}])
    ages = [word for kind in ("expired", "replaced", "mentions", "history", "trail") for word in (f"--{kind}", 90)]
    before = exported(store)

    foreseen = command("prune", *ages, "--dry-run", "--json")
    assert exported(store) == before
    assert command("prune", "--dry-run", "--json") == {"dry_run": True, "expired": 1}
    counts = command("prune", *ages, "--compact", "--json")

    assert counts == {**foreseen, "dry_run": False}
    assert counts == {"dry_run": False, "expired": 1, "replaced": 1, "mentions": 1, "history": 1, "trail": 6}
    assert [memory.text for memory in acme.memory.all()] == ["old fact", "new mention", "new fact"]
    assert [message.text for message in acme.history.read("talk")] == ["new"]
    assert (len(acme.memory.versions("new")), acme.history.conversations()[0].messages, orphans(url)) == (2, 1, [])


def test_a_pruned_run_stays_finished_and_its_effects_done(command, store, past, acme, url, tmp_path):
    past.runs.create("queued", input=1)
    backup = exported(store)
    with past.runs.next():
        pass
    populate(past, "zanzibar", tmp_path)
    past.runs.create("stopped")
    past.runs.cancel("stopped")

    assert command("prune", "--runs", 30, "--json")["runs"] == 3

    assert ([run.key for run in acme.runs.all()], orphans(url)) == (["zanzibar again"], [])
    assert acme.runs.create("queued", input=1).status == "success"
    restore(store, backup, tmp_path)
    for key, error in (
        ("zanzibar", decklog.AlreadyDone),
        ("queued", decklog.AlreadyDone),
        ("stopped", decklog.Cancelled),
    ):
        with pytest.raises(error):
            acme.runs.begin(key)
    acme.runs.reopen("zanzibar")
    with acme.run("zanzibar") as run:
        assert run.effect("pay:zanzibar", never, args={"zanzibar": "zanzibar"}) == {"zanzibar": "zanzibar"}


def test_pruning_a_replaced_value_does_not_bring_it_back_through_a_summary(command, past, acme, clock):
    past.memory.remember("The billing queue is amber", key="queue")
    with past.run("monday") as run:
        run.summarize("The billing queue is amber.")
    clock.advance(60)
    past.memory.remember("The billing queue is violet", key="queue")

    command("prune", "--replaced", 0)

    assert "amber" not in acme.brief("billing queue").text
