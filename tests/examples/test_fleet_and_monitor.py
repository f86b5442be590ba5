import json
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_fleet_reports_each_file_once_and_gives_up_on_the_poisoned_one(url, store, children, tmp_path):
    files = [tmp_path / f"{words}.txt" for words in range(1, 13)]
    for words, file in enumerate(files, 1):
        file.write_text("word " * words)
    (poison := tmp_path / "poison.txt").write_bytes(b"\xff")

    for _ in range(2):
        command = [sys.executable, EXAMPLES / "fleet.py", poison, *files, "--out", tmp_path / "out"]
        printed = children.start(*command, env={"DECKLOG_URL": url}).output()

    report = (tmp_path / "out" / "counts.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["words"] for line in report) == list(range(1, 13))
    assert printed.count("success") == 12
    (tasks,) = store.scopes()
    assert [alert.kind for alert in tasks.alerts()] == ["gave_up"]
    assert tasks.runs.get(f"count:{poison}").attempts == 3


def test_the_monitor_pages_once_for_each_incident(sqlite_url, children):
    def pages(check):
        command = [EXAMPLES / "monitor.sh", "shop", check, "echo paged"]
        return children.start(*command, env={"DECKLOG_URL": sqlite_url}).output() == "paged"

    assert [pages(check) for check in ["true", "false", "false", "true", "false"]] == [False, True, False, False, True]
