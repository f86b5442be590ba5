"""What `decklog learn` keeps, replaces and records. The student is scripted here, and real in `tests/with_torch`."""

import shutil
import sys

import pytest

import decklog
from decklog._learning import folder as folders, learner
from decklog._learning.scores import Scores
from support.lessons import BASE, BETTER, ScriptedStudent, contents, correct, run, teach
from support.store_contents import exported, restore, traces

LEARN_IN_A_CHILD = """
    import os, resource, signal, sys
    from decklog._cli import main
    from decklog._learning import folder, learner
    from support.lessons import ScriptedStudent

    def die_after(function, count):
        def call(*args):
            function(*args)
            if next(count) == 0:
                os.kill(os.getpid(), signal.SIGKILL)
        return call

    learner._import_student = lambda: ScriptedStudent
    {statement}
    main()
"""


@pytest.fixture
def student(monkeypatch):
    scripted = type("Student", (ScriptedStudent,), {})
    monkeypatch.setattr(learner, "_import_student", lambda: scripted)
    return scripted


@pytest.fixture
def out(tmp_path):
    return tmp_path / "adapter"


@pytest.fixture
def lone(sqlite_url, _opened_at_once):
    with decklog.open(sqlite_url) as store:
        teach(store.agent("desk"), range(12))
        yield store.agent("desk")


@pytest.fixture
def learn(lone, sqlite_url, out):
    return lambda *words, code=0: run(sqlite_url, "learn", "--base", "tiny", "--out", out, *words, code=code)


def named_by_audit(url, *words):
    findings = run(url, "audit", "--json", *words, code=1)["findings"]
    return [finding["about"] for finding in findings if finding["kind"] == "erased_lesson"]


def test_lessons_are_held_back_once_each_and_from_the_last_adapter_too(student, lone, learn):
    for number in range(12):
        correct(lone, f"copy{number}", f"Where is parcel {number}?", "Depot")
    printed = learn()
    assert "Trained on 10 lessons (cpu), and held back 2" in printed
    assert all(words in printed for words in ("before", "after", "0 of 2", "1 of 2", "2.000", "2.100"))
    seen = set(student.trained)
    assert len(seen | set(student.tested)) == 12

    teach(lone, range(12, 50))
    learn()

    assert (len(student.trained), len(student.tested)) == (45, 5)
    assert seen <= set(student.trained)
    assert set(student.tested).isdisjoint(student.trained)


def test_nothing_is_trained_until_a_lesson_changes(student, lone, learn):
    outcomes = [learn("--json")["outcome"] for _ in range(2)]
    lone.history.rate("t0", "1", good=False, better="Oak")

    assert [*outcomes, learn("--json")["outcome"]] == ["written", "unchanged", "written"]


@pytest.mark.parametrize(
    ("after", "why"),
    [
        (Scores(2, 0.1, 2.31), "ordinary answers"),
        (Scores(2, 0.1, float("nan")), "ordinary answers"),
        (BASE, "than the base model"),
        (Scores(0, 0.9, 2.0), "than the last adapter"),
        (Scores(1, 1.1, 2.0), "than the last adapter"),
    ],
)
def test_a_worse_adapter_does_not_replace_the_last(student, lone, learn, out, sqlite_url, after, why):
    learn()
    before = contents(out), run(sqlite_url, "adapters", "--json")
    teach(lone, [12])
    student.after = after

    assert why in learn(code=1)
    assert (contents(out), run(sqlite_url, "adapters", "--json")) == before


def test_erase_and_audit_name_an_adapter_until_it_is_trained_again(student, desk, url, out):
    teach(desk, range(13))
    command = (url, "learn", "--base", "tiny", "--out", out)
    run(*command)
    correct(desk, "later", "Never trained on", "Oak")
    assert str(out) not in run(url, "erase", "--conversation", "later", "--yes")

    assert str(out) in run(url, "erase", "--conversation", "t3", "--id", "0", "--yes")
    assert run(url, "erase", "--conversation", "t4", "--yes", "--json")["adapters"] == [str(out)]
    assert named_by_audit(url) == [str(out)]

    student.after = BASE
    assert "still holds 2 erased lessons" in run(*command, code=1)
    student.after, student.last = ScriptedStudent.after, BETTER  # It has to go, however well it does.
    run(*command)
    assert run(url, "audit", "--json")["healthy"]


def test_a_lesson_that_is_erased_during_the_training_is_named_too(student, lone, learn, out, sqlite_url):
    student.meanwhile = lambda self: lone.history.erase("t3")

    assert "still holds 1 erased lesson," in learn()
    assert named_by_audit(sqlite_url) == [str(out)]


@pytest.mark.parametrize("erased", ["subject", "agent"])
def test_an_erased_scopes_adapter_is_named_until_it_is_deleted(student, desk, url, out, tmp_path, caplog, erased):
    teach(desk.subject("zanzibar"), range(10), "zanzibar")
    run(url, "learn", "--base", "tiny", "--out", out, "--subject", "zanzibar")

    (desk if erased == "agent" else desk.subject("zanzibar")).erase()

    assert f"{out} still holds 10 erased lessons" in caplog.text
    assert traces(url, "zanzibar") == []
    assert named_by_audit(url) == named_by_audit(url, "--subject", "zanzibar") == [str(out)]
    with decklog.open(moved := str(tmp_path / "moved.db")) as other:
        restore(other, exported(decklog.Store(desk._core)), tmp_path)
    assert named_by_audit(moved) == [str(out)]

    assert "Delete the folder first" in run(url, "adapters", "--forget", out, code=1)
    shutil.rmtree(out)
    run(url, "adapters", "--forget", out)
    assert run(url, "adapters", "--json") == {"adapters": []}


@pytest.mark.parametrize(
    ("statement", "is_replaced"),
    [
        ("os.fsync = die_after(os.fsync, iter([3, 2, 1, 0]))", False),  # The new weights are written, not yet renamed.
        ("folder.replace = die_after(folder.replace, iter([0]))", True),
    ],
)
def test_a_kill_leaves_a_whole_adapter_that_an_erasure_names(
    student, lone, learn, out, sqlite_url, children, statement, is_replaced
):
    learn()
    teach(lone, [12])
    command = ["learn", "--base", "tiny", "--out", out, "--agent", "desk", "--store", sqlite_url]

    assert children.python(LEARN_IN_A_CHILD.format(statement=statement), *command).wait().returncode == -9

    assert len(folders.read_manifest(out).lessons) == 12 + is_replaced
    lone.history.erase("t12")
    assert named_by_audit(sqlite_url) == [str(out)]
    learn()
    assert run(sqlite_url, "audit", "--json")["healthy"]
    assert sorted(contents(out)) == [folders.CONFIG, folders.WEIGHTS]


def test_a_full_disk_leaves_the_last_adapter_and_its_record(student, lone, learn, out, sqlite_url, children):
    learn()
    before = contents(out), run(sqlite_url, "adapters", "--json")
    teach(lone, [12])
    statement = "ScriptedStudent.size = 2**24; resource.setrlimit(resource.RLIMIT_FSIZE, (2**23, 2**23))"
    command = ["learn", "--base", "tiny", "--out", out, "--agent", "desk", "--store", sqlite_url]

    ended = children.python(LEARN_IN_A_CHILD.format(statement=statement), *command).wait()

    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False)
    assert "Cannot write the adapter" in ended.stderr
    assert (contents(out), run(sqlite_url, "adapters", "--json")) == before


def test_a_folder_keeps_to_one_scope_one_base_model_and_one_training(student, lone, learn, out):
    learn()
    before = contents(out)
    teach(lone.subject("acme"), range(10))

    assert "an adapter is of one scope" in learn("--subject", "acme", code=1)
    assert "for the base model tiny" in learn("--base", "other", code=1)
    with folders.locked(out):
        assert "Another `decklog learn`" in learn(code=75)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", b"{}", "did not write"),
        (folders.WEIGHTS, ScriptedStudent("").save({"format": "pt"})[1], "did not write"),
        (folders.WEIGHTS, b"cut short", "Cannot read"),
    ],
    ids=["a model", "another's adapter", "damaged"],
)
def test_what_decklog_cannot_vouch_for_is_not_overwritten(student, learn, out, name, content, message):
    out.mkdir()
    (out / name).write_bytes(content)

    assert message in learn(code=1)
    assert contents(out) == {name: content}


def test_bad_input_is_named_before_anything_is_trained_or_made(student, lone, learn, out, sqlite_url):
    teach(lone.subject("few"), range(9))

    assert "too few lessons" in learn("--subject", "few", code=1)
    assert "is blank" in learn("--out", "", code=1)
    assert "Cannot write the adapter" in learn("--out", sqlite_url, code=1)
    assert (student.trained, out.exists()) == ((), False)


def test_a_missing_extra_is_named(learn, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)

    assert "pip install '.[learn]'" in learn(code=1)
