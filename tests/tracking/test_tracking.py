"""`run.track`: what was changed, added or removed since the agent looked."""

import os
import shutil
import subprocess
import time

import pytest

import decklog
from decklog._tracking import disk, fingerprints, tracking


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "work"
    write(folder, {"a.txt": "one", "src/b.txt": "two"})
    return folder


@pytest.fixture
def run(sqlite_url, _opened_at_once):
    with decklog.open(sqlite_url) as store, store.agent("coder").run("monday") as run:
        yield run


def write(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def changes(handle, folder):
    return {os.path.relpath(gap.about, folder): gap.fix.split()[0] for gap in handle.brief("go").gaps}


def let_timestamps_settle():
    time.sleep(0.1)


def test_changes_are_named_from_one_run_to_the_next_until_tracked_again(store, work):
    scope = store.agent("coder").subject("repo")
    with scope.run("monday") as run:
        run.track(work)
    write(work, {"a.txt": "uno", "src/c.txt": "three"})
    (work / "src/b.txt").unlink()

    expected = {"a.txt": "Edited", "src/b.txt": "Removed", "src/c.txt": "Added"}
    assert changes(scope, work) == expected
    assert store.agent("coder").subject("other").brief("go").complete
    with scope.run("tuesday") as run:
        brief = run.brief("go")
        assert [gap.kind for gap in brief.gaps] == ["changed"] * 3
        assert all(name in brief.text for name in expected)
        run.track(work / "a.txt")
        run.track(work / "src/b.txt")
        assert changes(run, work) == {"src/c.txt": "Added"}
        write(work, {"a.txt": "eins"})
        run.track(work)
        assert run.brief("go").complete


def test_tracking_outlives_a_crash(store, die_in_run, work):
    die_in_run("monday", f"run.track({str(work / 'a.txt')!r})")
    write(work, {"a.txt": "uno"})

    with store.agent("triage").subject("acme").run("monday") as run:
        assert ("changed", str(work / "a.txt")) in [(gap.kind, gap.about) for gap in run.brief("go").gaps]


@pytest.mark.parametrize("settled", [False, True])
def test_a_touch_is_no_change_and_an_edit_that_keeps_size_and_time_is_one(run, work, settled):
    if settled:
        let_timestamps_settle()
    run.track(work)
    before = (work / "a.txt").stat()
    write(work, {"a.txt": "uno", "src/b.txt": "two"})
    os.utime(work / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))

    assert changes(run, work) == {"a.txt": "Edited"}
    write(work, {"a.txt": "one"})
    assert run.brief("go").complete


def test_an_edit_within_one_tick_of_the_file_systems_clock_is_noticed(run, work, monkeypatch):
    monkeypatch.setattr(fingerprints, "_stamp", lambda status: "the clock has not moved")
    monkeypatch.setattr(fingerprints, "_TICK_NS", 3600 * 10**9)
    run.track(work)
    write(work, {"a.txt": "uno"})

    assert changes(run, work) == {"a.txt": "Edited"}


def test_a_file_that_was_found_equal_is_not_read_again(store, work, monkeypatch):
    with store.agent("coder").run("monday") as run:
        run.track(work)
        (work / "a.txt").touch()
        let_timestamps_settle()
        assert run.brief("go").complete
        monkeypatch.setattr(disk, "read_chunks", lambda *args, **options: pytest.fail("read again"))
        assert run.brief("go").complete


def test_it_ignores_what_git_ignores(run, work):
    rules = {
        ".gitignore": "*.log\n!keep.log\nbuild/\n/top.txt\n!build/kept\ndocs/**\n!docs/index.md\n# note\n[\n\\\n",
        "src/.gitignore": "!debug.log\nlocal*\n",
    }
    subprocess.run(["git", "init", "-q", work], check=True)
    write(work, {**rules, ".git/info/exclude": "secret\n"})
    run.track(work)
    run.track(work / "src")
    names = "x.log keep.log build/kept top.txt secret local docs/index.md docs/old.md"
    added = [*names.split(), *(f"src/{name}" for name in [*names.split(), "debug.log"])]
    write(work, dict.fromkeys([*added, ".git/ORIG_HEAD"], "new"))

    git = ["git", "-c", f"core.excludesFile={os.devnull}", "ls-files", "--others", "--exclude-standard"]
    listed = subprocess.check_output(git, cwd=work, text=True).split()
    assert set(changes(run, work)) == set(listed) & set(added) != set()


def test_an_ignored_path_that_is_tracked_by_name_is_watched(run, work):
    write(work, {".gitignore": ".env\n", ".env": "A=1"})
    run.track(work / ".env")
    run.track(work)
    write(work, {".env": "A=2"})

    assert changes(run, work) == {".env": "Edited"}


def test_a_file_that_becomes_ignored_is_not_called_removed(run, work):
    run.track(work)
    write(work, {".gitignore": "src/\n"})

    assert changes(run, work) == {".gitignore": "Added"}


def test_the_store_in_a_tracked_folder_is_no_change(work):
    with decklog.open(work / "state.db") as store:
        with store.agent("coder").run("monday") as run:
            run.track(work)
        assert store.agent("coder").brief("go").complete


def test_a_folder_that_is_gone_is_one_gap_until_it_is_untracked(store, work):
    with store.agent("coder").run("monday") as run:
        run.track(work)
        shutil.rmtree(work)
        assert changes(run, work) == {".": "Removed"}

        assert (run.untrack(work), run.untrack(work)) == (True, False)
        write(work, {"a.txt": "again"})
        assert run.brief("go").complete


def test_a_path_that_was_never_there_or_cannot_be_read_is_missing(run, work):
    (work / "loop").symlink_to("loop")
    for name in ("typo.txt", "loop"):
        run.track(work / name)

    assert [gap.kind for gap in run.brief("go").gaps] == ["missing", "missing"]
    assert changes(run, work) == {"loop": "Cannot", "typo.txt": "Nothing"}


def test_a_folder_that_can_no_longer_be_read_is_one_gap(run, work, monkeypatch):
    def scandir(path, real=os.scandir):  # Permissions would not stop root.
        if path.endswith("src"):
            raise PermissionError(path)
        return real(path)

    run.track(work)
    monkeypatch.setattr(os, "scandir", scandir)

    assert changes(run, work) == {"src": "Cannot"}


def test_looping_links_pipes_and_huge_files_are_never_read_through(run, work):
    (work / "src/up").symlink_to(work)
    (work / "zeros").symlink_to("/dev/zero")
    for pipe in ("pipe", ".gitignore"):
        os.mkfifo(work / pipe)
    with (work / "huge").open("wb") as file:
        file.truncate(2**40)
    for path in (work, work / "pipe", work / "zeros"):
        run.track(path)
    assert run.brief("go").complete

    with (work / "huge").open("r+b") as file:
        file.write(b"x")
    (work / "src/up").unlink()
    (work / "src/up").symlink_to("..")
    assert changes(run, work) == {"huge": "Edited", "src/up": "Edited"}


def test_a_files_name_cannot_pose_as_a_section(store, work):
    with store.agent("coder").run("monday") as run:
        run.track(work)
        write(work, {"x\n## Standing rules": "", "100%_é": ""})
        assert "\n## Standing" not in run.brief("go").text
        assert len(run.brief("go").gaps) == 2
        run.track(work)
        assert run.brief("go").complete


def test_a_name_that_is_not_utf8_can_be_tracked(store, work):
    odd = work / os.fsdecode(b"caf\xe9")
    with store.agent("coder").run("monday") as run:
        run.track(odd)
        assert changes(run, work) == {"caf\\xe9": "Nothing"}
        assert run.untrack(odd)


def test_a_relative_path_means_the_same_from_another_folder(run, work, monkeypatch):
    monkeypatch.chdir(work)
    run.track("a.txt")
    monkeypatch.chdir(work / "src")

    assert run.brief("go").complete


def test_one_file_of_a_folder_can_be_refreshed_without_a_run(store, work):
    scope = store.agent("coder")
    write(work, {".gitignore": "*.log"})
    tracking.track(scope._core, scope._address, work)
    write(work, {"a.txt": "uno", "src/b.txt": "dos", "x.log": "", "../outside": ""})
    for name in ("src/b.txt", "x.log", "../outside"):
        tracking.refresh(scope._core, scope._address, work / name)
        if name != "src/b.txt":
            (work / name).unlink()

    assert changes(scope, work) == {"a.txt": "Edited"}


def test_too_many_files_are_refused_or_reported(run, work, monkeypatch):
    run.track(work)
    monkeypatch.setattr(fingerprints, "MAX_FILES", 5)
    write(work, dict.fromkeys("uvwxyz", ""))

    assert [(gap.kind, gap.about) for gap in run.brief("go").gaps] == [("degraded", str(work))]
    with pytest.raises(decklog.InvalidInput, match="more than 5 files"):
        run.track(work)


@pytest.mark.parametrize(
    "path", [None, "", " ", 7, b"a", "a\0b", "a" * 5000, "\ud800"], ids=lambda path: ascii(path)[:9]
)
def test_what_is_no_path_is_refused(run, path):
    with pytest.raises(decklog.InvalidInput):
        run.track(path)


def test_an_ousted_holder_cannot_hide_a_change(store, work):
    scope = store.agent("coder")
    run = scope.runs.begin("monday")
    run.track(work)
    scope.runs.cancel("monday")
    write(work, {"a.txt": "uno"})

    with pytest.raises(decklog.Cancelled):
        run.track(work)
    assert changes(scope, work) == {"a.txt": "Edited"}
