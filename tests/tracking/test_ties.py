"""A memory that is tied to a file is marked once that file has changed or gone."""

import asyncio
import json
import os
import shutil

import pytest
from click.testing import CliRunner

import decklog
from decklog import aio
from decklog._cli.group import cli
from decklog._server.operations import OPERATIONS
from decklog.integrations import memory_tools
from support.repositories import Repository


@pytest.fixture
def shop(tmp_path, monkeypatch):
    repository = Repository(tmp_path / "shop")
    repository.commit("Begin", dict.fromkeys(["src/pay.py", "src/cart.py", "Makefile", "build", "a b.md"], "one"))
    monkeypatch.chdir(repository.root)
    return repository


@pytest.fixture
def coder(sqlite_url, _opened_at_once):
    with decklog.open(sqlite_url) as store:
        yield store.agent("default")


@pytest.fixture
def run():
    return lambda *words: CliRunner().invoke(cli, list(map(str, words)))


def test_it_is_marked_until_it_is_said_again_and_only_a_brief_that_shows_it_has_the_gap(scope, shop):
    def remember():
        return scope.memory.remember("Refunds are rounded down", key="rounding")

    stored = scope.memory.remember("Refunds are rounded down", key="rounding", paths=["src/pay.py", "src/cart.py"])
    shop.write({"src/pay.py": "one"})
    assert (stored.paths, scope.brief("refunds").complete) == (("src/pay.py", "src/cart.py"), True)

    shop.write({"src/pay.py": "two", "src/cart.py": None})
    memory = scope.memory
    for (found,) in (memory.recall("refunds"), memory.all(), memory.related("refunds"), memory.versions("rounding")):
        assert (found.changed, found.gone) == (stored.paths, ("src/cart.py",))
    brief = scope.brief("refunds")
    assert [(gap.kind, gap.about) for gap in brief.gaps] == [("changed", path) for path in stored.paths]
    assert '[may be out of date: "src/pay.py" has changed, "src/cart.py" is gone]' in brief.text
    assert scope.brief("holidays").complete

    memory.remember("Refunds are rounded down", key="rounding", trusted=False)
    assert memory.all()[0].changed
    assert (remember().changed, scope.brief("refunds").complete) == ((), True)
    shop.write({"src/pay.py": "three"})
    assert memory.all()[0].changed == ("src/pay.py",)
    memory.remember("Refunds are rounded up", key="rounding")
    assert (scope.brief("refunds").complete, memory.versions("rounding")[0].changed) == (True, ())


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("The code is in src/pay.py.", ("src/pay.py",)),
        ("See (./cart.py:12), `a b.md` and the Makefile's targets", ("src/cart.py", "a b.md", "Makefile")),
        ("Run `build` or `python src/pay.py`", ("build", "src/pay.py")),
        ("The build in src/ is slow, e.g. src/gone.py, .git/HEAD, ../../outside.txt, example.com/src/pay.py", ()),
    ],
)
def test_inside_a_repository_it_is_tied_to_the_files_that_it_names(text, paths, coder, shop, monkeypatch):
    (shop.root.parent / "outside.txt").write_text("")
    monkeypatch.chdir("src")

    assert coder.memory.remember(text).paths == paths


def test_nothing_is_tied_unasked_outside_git_or_for_a_remote_caller_or_a_frameworks_model(coder, shop):
    coder.memory.remember("One is in src/pay.py", paths=[])
    for name in ("memory.remember", "memory.correct"):
        OPERATIONS[name].perform(coder, {"text": f"{name} is in src/pay.py"})
        with pytest.raises(decklog.InvalidInput, match="paths"):
            OPERATIONS[name].perform(coder, {"text": "Two", "paths": ["src/pay.py"]})
    next(tool for tool in memory_tools(coder) if tool.name == "remember")(text="Three is in src/pay.py")
    shutil.rmtree(".git")
    coder.memory.remember("Four is in src/pay.py")

    assert [memory.paths for memory in coder.memory.all()] == [()] * 5
    assert coder.memory.remember("Five", paths="Makefile").paths == (str(shop.root / "Makefile"),)
    shop.write({"Makefile": None})
    assert coder.memory.all()[-1].gone


def test_each_worktree_judges_by_its_own_copy_and_a_moved_repository_still_agrees(coder, shop, monkeypatch, tmp_path):
    def changed_as_seen_from(folder):
        monkeypatch.chdir(folder)
        return bool(coder.memory.all()[0].changed)

    monkeypatch.chdir((fix := shop.worktree("fix")).root)
    coder.memory.remember("The code is in src/pay.py")
    assert not changed_as_seen_from(shop.root)
    fix.write({"src/pay.py": "two"})
    assert list(map(changed_as_seen_from, (fix.root, shop.root / "src", tmp_path))) == [True, False, True]
    shutil.rmtree(fix.root)
    assert not changed_as_seen_from(tmp_path)
    assert not changed_as_seen_from(shop.root.rename(tmp_path / "moved"))


@pytest.mark.parametrize("paths", [["nothing.py"], ["src"], [""], ["a\0b"], [1], 1, b"Makefile", ["Makefile"] * 51])
def test_what_is_not_a_list_of_files_is_refused(paths, coder, shop):
    with pytest.raises(decklog.InvalidInput):
        coder.memory.remember("Refunds are rounded down", paths=paths)
    assert coder.memory.all() == []


def test_the_command_line_and_aio_tie_and_show(coder, shop, run, sqlite_url):
    async def remember():
        async with await aio.open(sqlite_url) as store:
            await store.agent("default").memory.remember("Refunds are slow", paths=[shop.root / "src/pay.py"])

    asyncio.run(remember())
    assert "tied to 'src/pay.py'" in run("remember", "Refunds are in src/pay.py", "--store", sqlite_url).stderr
    run("remember", "Refunds are tested", "--path", "src/pay.py", "--store", sqlite_url)
    shop.write({"src/pay.py": None})

    assert run("recall", "refunds", "--store", sqlite_url).stdout.count("fact ('src/pay.py' is gone)") == 3
    run("keep", coder.memory.all()[0].id, "--store", sqlite_url)
    assert [bool(memory.gone) for memory in coder.memory.all()] == [False, True, True]


def test_ties_travel_in_an_export_and_go_with_an_erasure(coder, shop, run, sqlite_url, tmp_path):
    (odd := shop.root / os.fsdecode(b"salary-\xff.py")).write_text("one")
    stored = coder.memory.remember("Refunds are rounded down", paths=[odd])
    odd.write_text("two")
    run("export", export := tmp_path / "all.jsonl", "--store", sqlite_url)

    assert run("import", export, "--store", tmp_path / "copy.db").exit_code == 0
    with decklog.open(tmp_path / "copy.db") as copy:
        assert copy.agent("default").memory.all()[0].changed == ("salary-\\xff.py",)
    lines = [json.loads(line) for line in export.read_text().splitlines()]
    export.write_text("\n".join(json.dumps(line | {"ties": "[[1]]"} if "ties" in line else line) for line in lines))
    assert "`ties`" in run("import", export, "--store", tmp_path / "other.db").stderr

    with coder.run("monday") as monday:
        assert monday.brief("refunds").gaps
    coder.memory.erase(id=stored.id)
    assert "salary" not in run("export", "-", "--store", sqlite_url).stdout
