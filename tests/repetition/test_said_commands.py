"""The commands `check` and `dismiss`, and the examples that use the guard."""

import json
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(children, sqlite_url):
    return lambda *words: children.start(*words, env={"DECKLOG_URL": sqlite_url}).wait()


@pytest.fixture
def example(run):
    def outcomes(name, *words):
        ended = run(sys.executable, EXAMPLES / name, *words)
        assert ended.returncode == 0, ended.stderr
        return [line.split()[0] for line in ended.stdout.splitlines() if not line.startswith(" ")]

    return outcomes


def test_a_script_reserves_checks_and_dismisses(run):
    text = "The disk is \x1b[31mfull"
    entry = json.loads(run("decklog", "check", text, "--reserve", "--json").stdout)
    assert run("decklog", "dismiss", entry["id"], "--reason", "A new one is ordered").returncode == 0

    held, looked = run("decklog", "check", text, "--reserve"), run("decklog", "check", text, "--json")
    assert (held.returncode, looked.returncode) == (3, 0)
    assert entry["id"] in held.stdout
    assert "A new one is ordered" in held.stdout
    assert "\x1b" not in held.stdout
    assert json.loads(looked.stdout)["matches"][0]["text"] == text


def test_the_commenter_posts_each_point_once_over_two_nights(example, tmp_path):
    drafts = [
        "1\tHi all! Retries need jitter.",
        "2\tGreat thread. Retries need jitter. Cheers!",
        "3\tPin your versions.",
    ]
    (file := tmp_path / "drafts.tsv").write_text("\n".join(drafts))
    for _ in range(2):
        assert example("commenter.py", file, "--out", tmp_path / "posts") == ["posted", "held", "posted"]
    assert len((tmp_path / "posts").read_text().splitlines()) == 2


def test_the_reviewer_explains_a_pattern_once_and_flags_each_place_once(example, tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text("total = eval(text)\n")
    assert example("reviewer.py", tmp_path) == ["comment", "mention"]
    assert example("reviewer.py", tmp_path) == ["held", "held"]


def test_the_lead_scorer_never_flags_what_a_person_dismissed(example, run, tmp_path):
    (file := tmp_path / "leads.csv").write_text("company,employees,visits\nAcme,900,12\nGlobex,800,9\nTiny,2,1\n")
    assert example("lead_scorer.py", file) == ["flagged", "flagged"]
    found = json.loads(run("decklog", "check", "?", "--key", "lead:acme", "--agent", "leads", "--json").stdout)
    run("decklog", "dismiss", found["matches"][0]["id"], "--agent", "leads", "--reason", "A partner")
    assert example("lead_scorer.py", file, "--days", "0.0000001") == ["held", "flagged"]
