import json
import os
import signal
import sys
from pathlib import Path

import pytest

import decklog
from support import wait_until

pytestmark = pytest.mark.usefixtures("on_both")

PAY = "echo paid >> ledger"


def payments():
    return len(Path("ledger").read_text().splitlines()) if Path("ledger").exists() else 0


def effect():
    with decklog.open() as store:
        return store.agent("default").effects.get("k")


def once(cli, script, *options):
    return cli("exec", "--key", "k", *options, "--", "sh", "-c", script)


def group_is_gone(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    return False


def test_the_key_alone_decides_that_a_command_has_run(cli):
    first, second = once(cli, f"{PAY}; echo out"), once(cli, f"{PAY}; echo reworded")
    assert (first.returncode, first.stdout, first.stderr) == (0, "out\n", "")
    assert (second.returncode, second.stdout, second.stderr) == (0, "", "")
    assert payments() == 1
    assert once(cli, PAY, "--subject", "acme").returncode == 0
    assert payments() == 2


def test_a_failure_is_not_repeated_until_a_person_says_that_it_did_not_happen(cli):
    failed = once(cli, f"{PAY}; exit 9")
    assert failed.returncode == 9
    assert "decklog resolve" in failed.stderr
    assert once(cli, PAY).returncode == 76
    assert payments() == 1
    assert cli("resolve", "k", "--not-happened").returncode == 0
    assert once(cli, PAY).returncode == 0
    assert payments() == 2


def test_only_a_listed_exit_code_is_safe_to_retry(cli):
    codes = [once(cli, f"exit {code}", "--safe-exit", 6, "--safe-exit", 7).returncode for code in (6, 7, 8, 0)]
    assert codes == [6, 7, 8, 76]


def test_a_command_that_cannot_start_is_safe_to_retry(cli):
    Path("plain").write_text(PAY)
    assert cli("exec", "--key", "k", "--", "./absent").returncode == 127
    refused = cli("exec", "--key", "k", "--capture", "--", "./plain")
    assert (refused.returncode, effect().status) == (126, "failed")
    assert "Cannot run './plain'" in refused.stderr
    Path("plain").chmod(0o700)
    assert cli("exec", "--key", "k", "--", "./plain").returncode == 0
    assert payments() == 1


def test_repeat_runs_a_doubtful_command_again(cli):
    assert [once(cli, f"{PAY}; exit {code}", "--repeat").returncode for code in (1, 0, 0)] == [1, 0, 0]
    assert payments() == 2


@pytest.mark.parametrize(("answer", "code", "paid"), [(0, 0, 1), (3, 0, 2), (1, 76, 1)])
def test_a_probe_settles_a_doubt_only_with_a_clear_answer(cli, answer, code, paid):
    once(cli, f"{PAY}; exit 1")
    ended = once(cli, PAY, "--probe", f"echo asking; exit {answer}", "--settle", 0)
    assert (ended.returncode, ended.stdout, payments()) == (code, "", paid)


def test_a_running_command_makes_others_busy(cli, children):
    first = children.start("decklog", "exec", "--key", "k", "--", "sh", "-c", "echo up; read line")
    first.read_line()
    second = once(cli, PAY, "--json")
    assert (second.returncode, json.loads(second.stdout)["error"]["code"], payments()) == (75, "busy", 0)
    assert [item["key"] for item in cli.json("status")["running"]] == ["k"]
    first.send_line()
    assert first.wait().returncode == 0


def test_a_command_that_outlives_its_killed_exec_is_not_run_beside_it(cli, children):
    probe = ("--probe", "exit 3", "--settle", 0)
    first = children.start("decklog", "exec", "--key", "k", "--", "sh", "-c", "echo $$; read line")
    group = int(first.read_line())
    first.kill()
    assert once(cli, PAY, *probe).returncode == 76
    assert "--worker-stopped" in cli.process("resolve", "k", "--not-happened").stderr
    assert payments() == 0
    os.killpg(group, signal.SIGKILL)
    wait_until(lambda: group_is_gone(group))
    assert once(cli, PAY, *probe).returncode == 0
    assert payments() == 1


@pytest.mark.parametrize("output", ["héllo\r\n\x1b[1m".encode(), bytes(range(256)), b"\0" * 2**20], ids=len)
def test_captured_output_is_replayed_byte_for_byte(cli, output):
    Path("output").write_bytes(output)
    for program in ("cat", "false"):
        ended = cli("exec", "--key", "k", "--capture", "--", program, "output", text=False)
        assert (ended.returncode, ended.stdout, ended.stderr) == (0, output, b"")


def test_output_past_the_limit_passes_through_and_the_replay_says_what_it_lacks(cli):
    flood = ("exec", "--key", "k", "--capture", "--", sys.executable, "-c", "print('x' * (6 * 2**20 - 1))")
    first, replay = cli(*flood), cli(*flood)
    assert (first.returncode, len(first.stdout), effect().status) == (0, 6 * 2**20, "done")
    assert (replay.returncode, replay.stdout) == (0, "x" * 2**20)
    assert "5,242,880 bytes" in replay.stderr


def test_json_keeps_the_commands_output_out_of_the_document(cli):
    first, second = once(cli, "echo hi", "--json", "--capture"), once(cli, "echo hi", "--json", "--capture")
    assert first.stderr == "hi\n"
    assert json.loads(first.stdout) == {**json.loads(second.stdout), "ran": True}
    assert json.loads(second.stdout)["result"]["stdout"] == "hi\n"
