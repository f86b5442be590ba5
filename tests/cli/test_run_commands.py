import re

import pytest

ACME = ("--agent", "billing", "--subject", "Acme Corp")


@pytest.mark.usefixtures("on_both")
def test_runs_and_events_show_the_newest_and_count_the_rest(cli, store):
    for day in ("mon", "tue", "wed"):
        with store.agent("default").run(day, reason="on schedule"):
            pass
    listed = cli.json("runs", "--limit", 2)
    assert ([run["key"] for run in listed["runs"]], listed["omitted"]) == (["tue", "wed"], 1)
    shown = cli("runs", "--limit", 1)
    assert re.search(r"^wed +success", shown.stdout, re.MULTILINE)
    assert "2 more" in shown.stderr
    assert {event["run"] for event in cli.json("events", "--run", "tue")["events"]} == {"tue"}
    assert "on schedule" in cli("events").stdout


def test_a_run_is_released_cancelled_and_reopened_on_the_record(cli, acme):
    acme.runs.begin("monday")
    statuses = [cli.json(verb, "monday", "--reason", verb, *ACME)["status"] for verb in ("release", "cancel", "reopen")]
    assert statuses == ["failed", "cancelled", "pending"]
    assert [event.reason for event in acme.events()][-3:] == ["release", "cancel", "reopen"]
