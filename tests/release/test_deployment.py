"""The commands in the deployment guide's unit and Dockerfile, run in a folder that stands for the machine's root.

Neither systemd nor Docker is started, so `User=`, `Restart=`, `FROM` and `USER` have no effect here.
"""

import configparser
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

import decklog
from decklog._worker.worker import DEFAULT_GRACE_SECONDS
from support import pages

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "how-to" / "deploy.md"
UNIT, DOCKERFILE, SERVE = (
    each.code for each in pages.blocks(PAGE) if each.run_by == "tests/release/test_deployment.py"
)

DESK = """
import decklog

worker = decklog.Worker(decklog.open().agent("desk"))

def pay():
    print("paying")
    return input()

@worker.task("refund")
def refund(run):
    return run.effect(run.key, pay)
"""


def assert_it_finishes_a_payment_after_sigterm(start, url):
    with decklog.open(url) as store:
        acme = store.agent("desk").subject("acme")
        acme.runs.create("refund:1")
        worker = start()
        assert worker.read_line() == "paying"

        worker.process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            worker.process.wait(timeout=0.5)
        worker.send_line("receipt")

        worker.output()
        assert (acme.effects.get("refund:1").status, acme.runs.get("refund:1").result) == ("done", "receipt")


@pytest.fixture
def unit(tmp_path):
    """The unit's file, with its paths moved below `tmp_path`, where the page's installation has been made."""
    (tmp_path / "srv/desk").mkdir(parents=True)
    (tmp_path / "srv/desk/.venv").symlink_to(sys.prefix)
    (tmp_path / "srv/desk/desk.py").write_text(DESK)
    file = tmp_path / "desk.service"
    file.write_text(re.sub(r"(=-?)/", rf"\1{tmp_path}/", UNIT))
    return file


def test_the_units_command_works_and_stops_cleanly(unit, tmp_path, children):
    parsed = configparser.ConfigParser()
    parsed.read(unit)
    service = parsed["Service"]
    (tmp_path / "var/lib" / service["StateDirectory"]).mkdir(parents=True)
    variables = dict(each.split("=", 1) for each in shlex.split(service["Environment"]))

    assert_it_finishes_a_payment_after_sigterm(
        lambda: children.start(*shlex.split(service["ExecStart"]), cwd=service["WorkingDirectory"], env=variables),
        variables["DECKLOG_URL"],
    )


def test_systemd_accepts_the_unit(unit):
    if shutil.which("systemd-analyze") is None:
        pytest.skip("systemd-analyze is not installed")

    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)

    assert checked.returncode == 0, checked.stderr
    assert unit.name not in checked.stderr  # A directive that it does not know is only a warning.


def test_both_supervisors_wait_for_longer_than_the_grace():
    waits = re.findall(r"(?:TimeoutStopSec=|--stop-timeout )(\d+)", PAGE.read_text())

    assert [int(seconds) > DEFAULT_GRACE_SECONDS for seconds in waits] == [True, True]


def test_the_dockerfiles_commands_install_a_worker_that_works_and_stops_cleanly(postgres_url, tmp_path, children):
    context, app, python = tmp_path / "context", tmp_path / "app", tmp_path / "python"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", context, ROOT], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, python], check=True)
    (context / "desk.py").write_text(DESK)
    app.mkdir()
    # uv stands in for pip, which would take a minute, and no user is added to this machine.
    pip = shlex.join([*uv, "pip"]) + ' "$@" ' + shlex.join(["--python", str(python), "-c", f"{ROOT}/constraints.txt"])
    stand_ins = f"pip() {{ {pip}; }}; useradd() {{ :; }}"

    instructions = [line.split(" ", 1) for line in DOCKERFILE.splitlines()]
    for name, rest in instructions:
        if name == "COPY":
            *patterns, target = rest.split()
            for file in (file for pattern in patterns for file in context.glob(pattern)):
                shutil.copy(file, app / target)
        elif name == "RUN":
            subprocess.run(["sh", "-e", "-c", f"{stand_ins}; {rest}"], cwd=app, check=True)
    variables = {
        "PATH": os.pathsep.join([str(python / "bin"), os.defpath]),
        "PYTHONPATH": "",
        "DECKLOG_URL": postgres_url,
    }

    command = json.loads(dict(instructions)["CMD"])
    assert_it_finishes_a_payment_after_sigterm(lambda: children.start(*command, cwd=app, env=variables), postgres_url)


def test_the_server_signs_in_a_person_who_comes_through_the_proxy(sqlite_url, children):
    server = children.start(*shlex.split(SERVE), "--port", "0", "--json", env={"DECKLOG_URL": sqlite_url})
    link = json.loads(server.read_line())["sign_in"]

    def visit(host):
        return httpx2.post(link, headers={"Host": host, "X-Forwarded-Proto": "https"}, trust_env=False)

    assert visit("other.example.com").status_code == 421
    assert "Secure" in visit("decklog.example.com").headers["set-cookie"]
