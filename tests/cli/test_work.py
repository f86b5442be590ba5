"""`decklog work`, and the commands with which an operator feeds and steers a worker."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

import decklog
from support.waiting import wait_until

DESK = """
import threading, decklog

worker = decklog.Worker(decklog.open().agent("default"), concurrency=1)
number = 7


@worker.task("refund")
def refund(run):
    run.effect(run.key, dict, args=run.input, spends={"refunds": run.input["cents"]})
    return run.wait_for("settled", timeout=3600)


@worker.task("report", cron="0 9 1 1 *", zone="Asia/Tokyo")
def report(run):
    pass


@worker.task("hang", timeout=0.1)
def hang(run):
    helper = threading.Thread(target=threading.Event().wait, daemon=False)
    helper.start()
    helper.join()


@worker.task("slow")
def slow(run):
    threading.Event().wait()
"""
ASYNC_DESK = """
import asyncio, decklog.aio


async def make():
    worker = decklog.aio.Worker((await decklog.aio.open()).agent("default"))
    loop = asyncio.get_running_loop()

    @worker.task("job")
    async def job(run):
        return asyncio.get_running_loop() is loop

    return worker
"""


@pytest.fixture(autouse=True)
def _desk(tmp_path):
    (tmp_path / "desk.py").write_text(DESK)


def work(cli, target="desk:worker", *flags):
    ended = cli("work", target, "--until-idle", *flags)
    assert ended.returncode == 0, ended.stderr
    return ended


def test_an_operator_sees_a_run_through_a_limit_and_a_signal(cli, on_both, store):
    cli.json("limits", "set", "refunds", "100", "--per", "1d")
    for key in ("refund:1", "refund:2"):
        cli.json("create", key, "--input", '{"cents": 60}', "--subject", "acme")

    assert "INFO" in work(cli).stderr

    waiting = {item["key"]: item["waits"][0] for item in cli.json("status")["waiting"]}
    assert [(wait["kind"], wait["name"]) for wait in waiting.values()] == [("signal", "settled"), ("limit", "refund:2")]
    deadline = waiting["refund:1"]["until"][:19].replace("T", " ")
    for shown in (cli("status").stdout, cli("runs", "--all-subjects").stdout):
        assert f"signal 'settled', until {deadline}Z" in shown
    assert cli("limits").stdout.split()[-7:] == ["default", "refunds", "100", "1d", "60", "40", "1"]

    sent = ["signal", "refund:1", "settled", "--subject", "acme", "--value"]
    assert [cli.json(*sent, value)["stored"] for value in ('"first"', '"second"')] == [True, False]
    cli.json("limits", "set", "refunds", "120", "--per", "24h")
    work(cli)

    acme = store.agent("default").subject("acme")
    assert (acme.runs.get("refund:1").result, acme.effects.get("refund:2").status) == ("first", "done")
    cli.json("limits", "remove", "refunds")
    assert cli.json("limits")["limits"] == []


def test_a_pause_outlasts_a_restart_and_a_schedule_can_be_resumed_and_removed(cli, on_both):
    work(cli)
    cli.json("schedules", "pause", "report")
    work(cli)

    assert "paused" in cli("schedules").stdout
    assert cli.json("schedules", "resume", "report")["next_tick"].endswith("-01-01T00:00:00+00:00")
    cli.json("schedules", "remove", "report")
    assert cli.json("schedules")["schedules"] == []


def test_a_run_is_not_entered_before_its_time(cli):
    later = datetime.now(UTC) + timedelta(hours=1)
    assert cli.json("create", "slow:1", "--not-before", later.isoformat())["due_at"] == later.isoformat()
    assert cli.json("create", "slow:2", "--not-before", "2h")["due_at"] > later.isoformat()

    work(cli)

    assert [(item["key"], item["state"]) for item in cli.json("status")["waiting"]] == [
        ("slow:1", "sleeping"),
        ("slow:2", "sleeping"),
    ]


BAD_COMMANDS = {
    "create job --input {": "--input is not JSON",
    "create job --not-before 2030-01-01T09:00": "no time zone",
    "create job --not-before tomorrow": "not a time or a delay",
    "create job --not-before 999999999999w": "at most a thousand years",
    "signal nothing settled": "There is no run 'nothing'",
    "limits set refunds -5 --per 1d": "whole number",
    "limits set refunds 1.5 --per 1d": "whole number",
    "limits set refunds 5 --per 0": "--per is '0'",
    "limits set refunds 5 --per month": "--per is 'month'",
    "limits remove nothing": "no limit 'nothing'",
    "schedules pause nothing": "no schedule 'nothing'",
}


def test_bad_input_is_explained_and_stores_nothing(cli):
    with decklog.open() as store:
        for line, expected in BAD_COMMANDS.items():
            ended = cli(*line.split())
            assert (ended.returncode, expected in ended.stderr) == (1, True), (line, ended.stderr)
        assert store.scopes() == []


@pytest.mark.parametrize(
    ("target", "code", "expected"),
    [
        ("desk", "", "MODULE:NAME"),
        ("absent.desk:worker", "", "There is no module 'absent.desk'"),
        ("desk:wrker", "", "has no 'wrker'. Did you mean desk:worker?"),
        ("desk:number", "", "is not a decklog.Worker"),
        ("app:worker", "import absent", "No module named 'absent'"),
        ("app:worker", "\n1 / 0", 'app.py", line 2'),
        ("app:worker", "def (", "SyntaxError"),
        ("app:worker", "raise SystemExit(0)", "SystemExit"),
        ("app:worker", "from desk import worker\nworker.run()", "__main__"),
        ("app:worker", "from desk import worker\nworker.task('slow')", "already has a task 'slow'"),
        ("app:worker", "from desk import worker\nworker.task('x', cron='61 * * * *')", "'61 * * * *'"),
        ("app:worker", "from desk import worker\nworker.task('x', cron='0 9 * * *', zone='Mars')", "'Mars'"),
        ("app:dict()", "from builtins import dict", "is not a decklog.Worker"),
    ],
)
def test_what_cannot_be_run_is_explained(target, code, expected, cli, tmp_path):
    (tmp_path / "app.py").write_text(code)

    ended = cli("work", target, "--until-idle")

    assert (ended.returncode, expected in ended.stderr) == (1, True), ended.stderr
    assert "importlib" not in ended.stderr
    with decklog.open() as store:
        assert store.scopes() == []


def test_sigterm_during_a_slow_import_is_a_clean_stop(cli, children, tmp_path):
    (tmp_path / "app.py").write_text("import time\nprint('importing')\ntime.sleep(600)")
    worker = children.start("decklog", "work", "app:worker", cwd=tmp_path)
    worker.read_line()

    worker.process.send_signal(signal.SIGTERM)

    assert (worker.wait().returncode, worker.stderr) == (0, "")


def test_a_forgotten_subject_or_a_mistyped_signal_is_pointed_out(cli, on_both, store):
    worker = decklog.Worker(desk := store.agent("default"))
    worker.task("listen")(lambda run: run.wait_for("settled"))
    desk.subject("Acme Corp").runs.create("listen")
    store.agent("another").subject("globex").runs.create("listen")
    with pytest.raises(decklog.ApprovalPending):
        desk.effect("pay", dict, approval=True)
    worker.run(until_idle=True)

    forgotten, needless = cli("signal", "listen", "settled"), cli("approve", "pay", "--subject", "Acme Corp")
    mistyped = cli("signal", "listen", "setled", "--subject", "Acme Corp")

    assert (forgotten.returncode, forgotten.stderr.endswith("pass --subject 'Acme Corp'.\n")) == (1, True)
    assert (needless.returncode, needless.stderr.endswith("pass no --subject.\n")) == (1, True)
    assert (mistyped.returncode, "waits for signal 'settled'" in mistyped.stderr) == (0, True)
    assert desk.subject("Acme Corp").runs.get("listen").due_at is None
    assert desk.effects.get("pay").status == "awaiting_approval"


def test_a_signal_after_its_deadline_is_pointed_out_and_counts_once_the_run_is_reopened(cli):
    def work_with(store):
        worker = decklog.Worker(store.agent("default"))
        worker.task("listen")(lambda run: run.wait_for("settled", timeout=60))
        worker.run(until_idle=True)
        return store.agent("default").runs.get("listen")

    with decklog.open(clock=(datetime.now(UTC) - timedelta(hours=2)).timestamp) as store:
        store.agent("default").runs.create("listen")
        work_with(store)

    assert "decklog reopen" in cli("signal", "listen", "settled", "--value", "7").stderr
    with decklog.open() as store:
        store.agent("default").runs.reopen("listen")
        assert work_with(store).result == 7


def test_status_and_schedules_say_when_no_worker_has_made_a_tick(cli):
    with decklog.open(clock=(datetime.now(UTC) - timedelta(hours=2)).timestamp) as store:
        worker = decklog.Worker(store.agent("desk"))
        worker.task("hourly", cron="0 * * * *")(lambda run: None)
        worker.run(until_idle=True)

    assert "Schedule 'hourly' of desk is overdue" in cli("status").stderr
    assert "overdue" in cli("schedules").stdout


def test_an_async_worker_runs_on_the_loop_that_made_it_and_on_the_named_store(cli, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs" / "app.py").write_text(ASYNC_DESK)
    cli.json("create", "job", "--store", "other.db")

    ended = work(cli, "jobs/app.py:make()", "--store", "other.db", "--json")

    assert json.loads(ended.stdout) == {"agent": "default", "status": "idle"}
    assert cli.json("runs", "--store", "other.db")["runs"][0]["result"] is True


def test_a_worker_with_stuck_threads_really_exits(cli):
    cli.json("create", "hang")

    ended = cli("work", "desk:worker")

    assert (ended.returncode, "still running after their time-out" in ended.stderr) == (1, True)


def test_sigterm_hands_back_what_does_not_end_in_time(cli, children, tmp_path):
    cli.json("create", "slow")
    worker = children.start("decklog", "work", "desk:worker", "--grace", "0.1", cwd=tmp_path)
    with decklog.open() as store:
        runs = store.agent("default").runs
        wait_until(lambda: runs.get("slow").status == "in_progress")

        worker.process.send_signal(signal.SIGTERM)

        assert (worker.wait().returncode, runs.get("slow").status) == (0, "waiting")


def test_status_stays_short_however_many_runs_wait(cli):
    with decklog.open() as store:
        worker = decklog.Worker(desk := store.agent("desk"))
        desk.limits.set("posts", 1, per=3600)
        desk.effect("first", dict, spends={"posts": 1})
        worker.task("nap")(lambda run: run.sleep("nap", 3600))
        worker.task("listen")(lambda run: run.wait_for("word"))
        worker.task("post")(lambda run: run.effect(run.key, dict, spends={"posts": 1}))
        worker.task("ask")(lambda run: run.effect(run.key, dict, approval=True))
        desk.runs.create("ask")
        for number in range(45):
            desk.subject(f"s{number % 5}").runs.create(f"{['nap', 'listen', 'post'][number % 3]}:{number}")
        worker.run(until_idle=True)

    report = cli.json("status")

    assert (len(report["waiting"]), report["omitted_from"]["waiting"]) == (20, 25)
    assert [(item["key"], item["waits"][0]["kind"]) for item in report["running"]] == [("ask", "approval")]
